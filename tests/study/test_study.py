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
from fpsp_ray.pipeline.builder import Builder
from fpsp_ray.pipeline.evaluate import fit_viewers, task
from fpsp_ray.pipeline.plan import resolve
from fpsp_ray.study.predictions import write_predictions
from fpsp_ray.study.study import Design
from tests.support import Bench, fpsp, imported

SETTINGS = {"selection": "ispsm", "shots": 4, "protocol": "unseen", "tau": 0}


def write_fixations(dataset, subject, images, path):
    own = dataset.fixations[dataset.fixations.subject == subject]
    table = pd.DataFrame({"image": np.array(dataset.images)[own.image], "x": own.x, "y": own.y})
    table[table["image"].isin(images)].to_csv(path, index=False)
    return path


def designed(dataset, folder, **settings):
    folder.mkdir()
    Design(dataset, resolve(dataset, SETTINGS | settings)).write(Builder(None), folder)
    return Study.load(folder)


def scored_maps(dataset, settings):
    bench = Bench(dataset)
    run = bench.run(SETTINGS | settings)
    scenes = bench.scenes(run)
    (fits,) = fit_viewers([task(run, bench.builder)], **scenes)
    return run.split, finish(resize(fits[0].predict(scenes["target"]), (28, 40)), 0.01)


def test_the_three_commands_give_the_maps_that_the_sweep_scored(dataset, tmp_path):
    split, expected = scored_maps(dataset, {"method": "bayes"})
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
    printed = fpsp("predict", "viewer", *images, "--to", "maps", cwd=tmp_path, PYTHONPROFILEIMPORTTIME="1")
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
    found = torch.stack([viewer.predict_on_grid(dataset.files[i]) for i in split.test])
    np.testing.assert_allclose(found, expected, atol=expected.max() / 200)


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
    with pytest.raises(UserError, match=r"also holds recording\.csv"):
        viewer.save(tmp_path / "viewer", overwrite=True)
    with pytest.raises(UserError, match="over, the images"):
        write_predictions(viewer, [dataset.files[0]], dataset.files[0].parent)
    twin = shutil.copy(dataset.files[0], tmp_path)
    with pytest.raises(UserError, match="one name"):
        write_predictions(viewer, [dataset.files[0], tmp_path / twin], tmp_path / "maps")
    assert not (tmp_path / "maps").exists()


def test_a_damaged_or_newer_viewer_is_named(viewer, tmp_path):
    viewer.save(folder := tmp_path / "viewer")
    (folder / "gaze.safetensors").write_bytes(b"")
    with pytest.raises(UserError, match="damaged"):
        Viewer.load(folder)
    (folder / "viewer.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(UserError, match="newer format"):
        Viewer.load(folder)
