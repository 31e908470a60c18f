import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from fpsp_ray.api import Study, UserError, Viewer, personalize
from fpsp_ray.core.maps import finish, resize
from fpsp_ray.data.stored import write_dataset
from fpsp_ray.pipeline.scheduler import Scheduler
from fpsp_ray.study.predictions import write_predictions
from fpsp_ray.study.selecting import fit_study
from tests.support import Bench, fpsp, imported

SETTINGS = {"selection": "ispsm", "shots": 4, "protocol": "unseen", "tau": 0}


def write_fixations(dataset, subject, images, path):
    own = dataset.fixations[dataset.fixations.subject == subject]
    table = pd.DataFrame({"image": np.array(dataset.images)[own.image], "x": own.x, "y": own.y})
    table[table["image"].isin(images)].to_csv(path, index=False)
    return path


def designed(dataset, folder, **settings):
    folder.mkdir()
    fit_study(dataset, SETTINGS | settings, "test", Scheduler(folder.with_name("runs"))).write(folder)
    return Study.load(folder)


def scored_maps(dataset, settings):
    bench = Bench(dataset)
    run = bench.run(SETTINGS | settings)
    scenes = bench.scenes(run)
    return run.split, finish(resize(bench.fits(run)[0].predict(scenes["target"]), (28, 40)), 0.01)


def test_the_three_commands_give_the_maps_that_the_sweep_scored(dataset, tmp_path):
    split, expected = scored_maps(dataset, {"method": "mixture"})
    (lab := tmp_path / "lab").mkdir()
    write_dataset(dataset.subset(split.pool, split.train), lab / "pool")
    printed = fpsp("select", "--data", "pool", "--shots", 4, "--to", "study", "selection=ispsm", cwd=lab)
    assert "simulated" in printed
    shutil.move(lab / "study", tmp_path)
    shutil.rmtree(lab)

    shown = (tmp_path / "study/images.txt").read_text().split()
    assert sorted(shown) == sorted(path.name for path in (tmp_path / "study/images").iterdir())
    write_fixations(dataset, split.held_out[0], shown, tmp_path / "new.csv")
    assert "used 4 of the study's 4" in fpsp("personalize", "study", "new.csv", "--to", "viewer", cwd=tmp_path)
    shutil.rmtree(tmp_path / "study")
    images = [dataset.files[i] for i in split.test]
    printed = fpsp(
        "predict", "viewer", *images, "--as-recorded", "--to", "maps", cwd=tmp_path, PYTHONPROFILEIMPORTTIME="1"
    )
    assert imported(printed) & {"torch", "ray"} == {"torch"}

    for image, on_grid in zip(images, expected, strict=True):
        found = np.load(tmp_path / "maps" / f"{image.stem}.npy")
        stretched = np.asarray(Image.fromarray(on_grid.numpy()).resize((320, 240), Image.Resampling.BILINEAR))
        assert found.dtype == np.float32 and found.sum() == pytest.approx(1, abs=1e-5)
        np.testing.assert_allclose(found, stretched / stretched.sum(), atol=found.max() / 200)
        assert Image.open(tmp_path / "maps" / f"{image.stem}.png").size == (320, 240)


@pytest.mark.parametrize("method", ["fpsp", "baseline2"])
def test_other_methods_take_the_same_path(dataset, method, tmp_path):
    split, expected = scored_maps(dataset, {"method": method})
    study = designed(dataset.subset(split.pool, split.train), tmp_path / "study", method=method)
    viewer = personalize(study, write_fixations(dataset, split.held_out[0], study.images, tmp_path / "new.csv"))
    found = torch.stack([viewer.predict_on_grid(dataset.files[i], as_recorded=True) for i in split.test])
    np.testing.assert_allclose(found, expected, atol=expected.max() / 200)
    assert Viewer.average(study).predict(dataset.files[0]).sum() == pytest.approx(1, abs=1e-4)


@pytest.fixture(scope="module")
def viewer(dataset, tmp_path_factory):
    """Under `seen`, from gaze alone, and with one image skipped."""
    folder, pool = tmp_path_factory.mktemp("seen"), dataset.subset(np.arange(5), np.arange(23))
    study = designed(replace(pool, files=None), folder / "study", method="bayes", protocol="seen")
    return personalize(study, write_fixations(dataset, 5, study.images[1:], folder / "new.csv"))


def test_a_seen_study_predicts_for_its_own_images_only(dataset, viewer, tmp_path):
    assert viewer.used == viewer.study.images[1:]
    viewer.save(tmp_path / "viewer")
    assert np.array_equal(Viewer.load(tmp_path / "viewer").predict(dataset.files[0]), viewer.predict(dataset.files[0]))
    with pytest.raises(UserError, match="select with protocol=unseen"):
        viewer.predict(dataset.files[23])


def test_nothing_of_the_users_is_overwritten(dataset, viewer, tmp_path):
    viewer.save(tmp_path / "viewer")
    with pytest.raises(UserError, match="exists already"):
        viewer.save(tmp_path / "viewer")
    viewer.save(tmp_path / "viewer", overwrite=True)
    (tmp_path / "viewer/recording.csv").touch()
    with pytest.raises(UserError, match=r"would delete .*recording\.csv"):
        viewer.save(tmp_path / "viewer", overwrite=True)
    with pytest.raises(UserError, match="over, the images"):
        write_predictions(viewer, [dataset.files[0]], dataset.files[0].parent)
    twin = shutil.copy(dataset.files[0], tmp_path)
    with pytest.raises(UserError, match="one name"):
        write_predictions(viewer, [dataset.files[0], tmp_path / twin], tmp_path / "maps")
    assert not (tmp_path / "maps").exists()


def test_predict_replaces_only_its_own_files_even_through_a_link(dataset, viewer, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    mine = photos / dataset.files[0].name
    shutil.copy(dataset.files[0], mine)
    (link := tmp_path / mine.name).symlink_to(mine)
    for image in (dataset.files[0], link):
        with pytest.raises(UserError, match="hoose another --to"):
            write_predictions(viewer, [dataset.files[1], image], photos)
    assert list(photos.iterdir()) == [mine] and mine.read_bytes() == dataset.files[0].read_bytes()
    assert [write_predictions(viewer, [dataset.files[1]], photos) for _ in range(2)] == [1, 1]


def test_a_study_says_what_made_it_and_refuses_other_weights(dataset, tmp_path):
    study = designed(dataset, tmp_path / "study", method="bayes")
    assert study.manifest.provenance["settings"]["shots"] == [4] and study.manifest.provenance["versions"]["torch"]
    assert repr(study) == "Study(bayes on small (simulated): 4 images, protocol unseen)"
    viewer = personalize(study, write_fixations(dataset, 0, study.images, tmp_path / "new.csv"))
    assert list(study.manifest.weights) == ["backbone.model"]
    study.manifest.weights["backbone.model"] = "the digest of another file"
    with pytest.raises(UserError, match="not the file that this study was fitted with"):
        viewer.predict(dataset.files[0])


def test_a_damaged_or_newer_viewer_is_named(viewer, tmp_path):
    viewer.save(folder := tmp_path / "viewer")
    (folder / "gaze.safetensors").write_bytes(b"")
    with pytest.raises(UserError, match="damaged"):
        Viewer.load(folder)
    (folder / "viewer.json").write_text(json.dumps({"format": 3}))
    with pytest.raises(UserError, match="newer format"):
        Viewer.load(folder)
