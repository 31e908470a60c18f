"""A study's scanpaths, and what it says of a participant's pace."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fpsp_ray.api import UserError, Viewer, personalize
from fpsp_ray.data.images import read_image
from fpsp_ray.study.predictions import Wanted, write_predictions
from fpsp_ray.study.selecting import fit_study
from tests.support import fpsp


@pytest.fixture(scope="module")
def timed(dataset, table):
    return table.assign(duration=dataset.fixations[dataset.fixations.subject == 5].duration[table.index])


@pytest.fixture(scope="module")
def slow(study, timed):
    return personalize(study, timed.assign(duration=1.5 * timed["duration"]))


def test_a_default_study_writes_scanpaths_and_their_picture(dataset, slow, tmp_path):
    slow.save(tmp_path / "viewer")
    fpsp("predict", "viewer", image := dataset.files[22], "--scanpaths", 3, "--to", "out", cwd=tmp_path)
    written = pd.read_csv(tmp_path / f"out/{image.stem}.scanpaths.csv")
    assert written.pop("simulated").all() and written["path"].unique().tolist() == [0, 1, 2, 3]
    pd.testing.assert_frame_equal(written, slow.scanpaths(image, 3))
    assert written["x"].between(0, 320).all() and written["y"].between(0, 240).all() and written["x"].max() > 240
    assert Image.open(tmp_path / f"out/{image.stem}.scanpaths.png").size == (320, 240)


def test_a_slow_viewer_is_said_to_be_and_gets_longer_fixations(dataset, study, slow):
    fixations, saccades = slow.describe_person()[-2:]
    assert "longer than the pool's" in fixations and 40 < int(fixations.split("%")[0].split()[-1]) < 60
    assert saccades.startswith("Their saccades are")
    own, usual = (one.scanpaths(dataset.files[22], 8)["duration"].median() for one in (slow, Viewer.average(study)))
    assert own > 1.25 * usual


def test_the_recordings_offset_is_left_out_of_paths(study, timed):
    true, moved = (personalize(study, timed.assign(x=(timed["x"] + by).clip(0, 319))) for by in (0, 20))
    gaps = (moved._corrected_paths - true._corrected_paths)[..., 0].nanmedian(2).values * 320
    assert gaps.abs().max() < 4


def test_what_cannot_give_scanpaths_says_why_before_anything_is_written(dataset, pool, runs, person, slow, tmp_path):
    assert "pace and scanpaths are not known" in person.describe_person()[-1]
    unordered = replace(pool, fixations=replace(pool.fixations, order=None, viewing=None))
    plain = Viewer.average(fit_study(unordered, {"protocol": "seen", "bayes.meaning": False}, "test", runs))
    Image.fromarray(np.concatenate([read_image(dataset.files[0])] * 3)).save(page := tmp_path / "page.png")
    for viewer, image, samples, cause in (
        (person, dataset.files[0], 1, "recording has no scanpaths"),
        (plain, dataset.files[0], 1, "This study gives no scanpaths"),
        (slow, page, 1, "longer than a screen"),
        (slow, dataset.files[0], 10**6, "0 to 10,000"),
    ):
        with pytest.raises(UserError, match=cause):
            write_predictions(viewer, [image], tmp_path / "out", Wanted(scanpaths=samples))
    assert not (tmp_path / "out").exists() and slow.scanpaths(page, whole=True)["y"].max() > 240


@pytest.mark.parametrize("protocol", ["seen", "unseen"])
def test_a_study_of_scanpaths_alone_needs_the_participants(dataset, pool, runs, table, timed, protocol, tmp_path):
    study = fit_study(pool, {"method": "scanpath", "protocol": protocol, "readout.steps": 40}, "test", runs)
    with pytest.raises(UserError, match="without a duration"):
        personalize(study, table)
    (viewer := personalize(study, timed)).save(tmp_path / "viewer")
    loaded, image = Viewer.load(tmp_path / "viewer"), dataset.files[3]
    pd.testing.assert_frame_equal(loaded.scanpaths(image, 1), viewer.scanpaths(image, 1))
    assert loaded.predict(image).sum() == pytest.approx(1, abs=1e-4)
