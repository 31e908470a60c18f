from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.ndimage import shift

from fpsp_ray.api import Fit, Geometry, UserError, Viewer, needs, personalize
from fpsp_ray.cli import study as cli
from fpsp_ray.core.maps import render
from fpsp_ray.core.metrics import cc
from fpsp_ray.study.offset import moved
from fpsp_ray.study.personalizing import BadRecording
from fpsp_ray.study.selecting import fit_study


def renamed(table, images, order):
    return table.assign(image=table["image"].map(dict(zip(images, np.array(images)[order], strict=True))))


def anywhere(table, low=(0, 0), high=(320, 240)):
    x, y = np.random.default_rng(0).uniform(low, high, (len(table), 2)).T
    return table.assign(x=x, y=y)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda table, images: table.assign(y=240 - table["y"]), "y looks flipped"),
        (lambda table, images: table.assign(x=320 - table["x"]), "x looks mirrored"),
        (lambda table, images: renamed(table, images, np.arange(10) - 1), "the image after"),
        (lambda table, images: renamed(table, images, np.arange(10) - 5), "other images than"),
        (lambda table, images: anywhere(table), "random points"),
        (lambda table, images: anywhere(table, (158, 118), (162, 122)), "stuck"),
        (lambda table, images: table.assign(y=table["y"] + 48), "42 px or more to one side"),
    ],
)
def test_a_bad_recording_is_refused_with_its_cause(study, table, spoil, cause):
    with pytest.raises(BadRecording, match=cause):
        personalize(study, bad := spoil(table, study.images))
    assert cause in personalize(study, bad, force=True).describe_recording()[0]


def test_an_unusual_person_passes(study, table):
    wanders = anywhere(table).where(np.arange(len(table))[:, None].repeat(3, 1) % 3 > 0, table)
    assert personalize(study, wanders).recording.belongs


def test_no_viewer_of_osie_is_refused_and_each_is_when_flipped(osie, runs):
    few = replace(osie.subset(np.arange(15), np.arange(10)), files=None)
    study = fit_study(few.subset(np.arange(10), np.arange(10)), {}, "test", runs)
    for subject in range(10, 15):
        own = few.fixations[few.fixations.subject == subject]
        table = pd.DataFrame({"image": np.array(few.images)[own.image], "x": own.x, "y": own.y})
        assert personalize(study, table).recording.belongs
        assert "flipped" in personalize(study, table.assign(y=600 - own.y), force=True).recording.problem


def test_too_little_gaze_is_said_and_not_refused(study, table):
    little = table[table["image"].isin(study.images[:2])].groupby("image").head(3)
    said = " ".join(personalize(study, little).describe_recording())
    assert "could not be checked" in said and "3.0 fixations on an image, and the pool had 30.0" in said


def test_a_refusal_leaves_a_sheet_and_no_viewer(study, table, tmp_path):
    study.write(tmp_path)
    (bad := table.assign(y=240 - table["y"])).to_csv(tmp_path / "bad.csv")
    (lab := tmp_path / "lab").mkdir()

    def run():
        cli.personalize.__wrapped__(tmp_path, tmp_path / "bad.csv", lab / "p1", geometry=Geometry(), columns={})

    with pytest.raises(UserError, match=r"flipped(.|\n)*p1-refused\.html"):
        run()
    assert [path.name for path in lab.glob("[!.]*")] == ["p1-refused.html"]
    (lab / "p1-refused.html").write_text("mine")
    with pytest.raises(UserError, match=r"flipped(.|\n)*No sheet was drawn"):
        run()
    assert (lab / "p1-refused.html").read_text() == "mine"
    personalize(study, bad, Geometry(force=True)).save(lab / "p1")
    assert "flipped" in Viewer.load(lab / "p1").recording.problem


@pytest.mark.parametrize("by", [(14, 0), (-17, 22)])
def test_an_offset_is_reported_and_left_out(dataset, study, table, person, by):
    off = personalize(study, table.assign(x=table["x"] + by[0], y=table["y"] + by[1]))
    np.testing.assert_allclose(np.subtract(off.recording.offset, person.recording.offset), by, atol=14 / 4)
    true, left_out, kept = (
        viewer.predict_on_grid(dataset.files[22], as_recorded=recorded)
        for viewer, recorded in ((person, False), (off, False), (off, True))
    )
    assert cc(true, left_out) > 0.99 and 1 - cc(true, kept) > 3 * (1 - cc(true, left_out))


def test_a_displacement_that_depends_on_the_image_stays(study, table, person):
    spread = table.assign(x=160 + 1.06 * (table["x"] - 160))
    maps = [viewer.fit.predict(study.scenes) for viewer in (person, personalize(study, spread))]
    reach = [(one.sum(1) * (torch.arange(40) - 19.5).abs()).sum() for one in maps]
    assert reach[1] > 1.005 * reach[0]


def test_moving_a_map_agrees_with_scipy():
    one = render(torch.zeros(1).long(), torch.tensor([[0.4, 0.6]]), torch.tensor([[0.05, 0.07]]), (28, 40))[0]
    expected = shift(one.numpy(), (-2.3, 1.6), mode="nearest")
    np.testing.assert_allclose(moved(one, torch.tensor(1.6), torch.tensor(-2.3)), expected, atol=one.max() / 100)


@needs(reads="shots")
def own_mean(shots, settings):
    return Fit(predict=lambda targets: shots.gaze.mean(0).expand(len(targets), -1, -1))


def test_a_users_method_is_checked_and_corrected_too(dataset, pool, runs, table, tmp_path):
    study = fit_study(pool, {"method": f"{__name__}:own_mean"}, "test", runs)
    with pytest.raises(BadRecording, match="flipped"):
        personalize(study, table.assign(y=240 - table["y"]))
    true, off = personalize(study, table), personalize(study, table.assign(x=table["x"] + 14))
    assert cc(*(viewer.predict_on_grid(dataset.files[22]) for viewer in (true, off))) > 0.99
    true.save(tmp_path / "viewer")
    assert "is not described" in true.describe_person()[0]
    with pytest.raises(UserError, match="work with no shots"):
        Viewer.average(study).predict(dataset.files[22])


def test_a_dataframe_reads_as_its_file(study, table, person, tmp_path):
    table.to_csv(tmp_path / "gaze.csv")
    other = table.astype({"image": "category"}).assign(notes=[None, *[[1]] * (len(table) - 1)]).set_index("image")
    for given in (tmp_path / "gaze.csv", other):
        torch.testing.assert_close(personalize(study, given).shots["gaze"], person.shots["gaze"])
    with pytest.raises(UserError, match=r"^the DataFrame has no x and y"):
        personalize(study, table.drop(columns="x"))
