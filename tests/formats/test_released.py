"""Each numbered folder holds simulated samples of what that release stored. Never write them again: migrate."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from fpsp_ray.api import Study, Viewer, personalize
from fpsp_ray.data.stored import read_dataset
from fpsp_ray.pipeline.outcome import Outcome
from fpsp_ray.pipeline.store import Store
from fpsp_ray.report.single import publish


@pytest.fixture
def first(tmp_path):
    return shutil.copytree(Path(__file__).with_name("1"), tmp_path / "1")


def test_a_dataset(first):
    dataset = read_dataset(first / "dataset")
    assert (len(dataset.subjects), len(dataset.files), len(dataset.fixations)) == (5, 6, 900)
    assert dataset.simulated and dataset.boxes.shape == (6, 5, 5)
    assert dataset.key == "964de391c89986ba666b8566c70d6c7780f81e02d3bfcd946c219f10b755c357"


def test_results(first):
    outcome = Outcome.load(first / "results")
    records = Store(first).read(outcome.results["run_key"])
    stored = [viewer["CC"] for record in records.values() for viewer in record["viewers"]]
    assert np.mean(stored) == pytest.approx(outcome.results["CC"].mean()) == pytest.approx(0.657867)
    assert "fpsp" in publish(outcome, first / "results").read_text()


@pytest.mark.parametrize("method", ["fpsp", "bayes"])
def test_a_viewer_and_its_study_predict_as_they_did(first, method):
    predicted = Viewer.load(first / method).predict_on_grid(first / "dataset/images/scene0005.png", as_recorded=True)
    np.testing.assert_allclose(predicted, np.load(first / f"{method}.npy"), atol=1e-5)


@pytest.mark.parametrize("method", ["fpsp", "bayes"])
def test_a_study_takes_a_new_participant_and_says_what_it_cannot_check(first, method):
    viewer = personalize(Study.load(first / method / "study"), first / "dataset", subject="5")
    assert "format 1, which keeps no gaze of the pool" in viewer.describe_recording()[-1]
    viewer.save(first / "new")
    image = first / "dataset/images/scene0005.png"
    assert np.array_equal(Viewer.load(first / "new").predict(image), viewer.predict(image))
