"""Reports of sweeps that really ran, against figures worked out from their results."""

import re

import numpy as np
import pytest

from fpsp_ray.api import Fit, needs, sweep
from fpsp_ray.tracking.statistics import compare
from tests.report.reading import Page

TYPICAL = "ScanMatch", "MultiMatch", "SED"
OWN = "scanpath random shots=3"


@pytest.fixture(scope="module")
def paths(stored, tmp_path_factory):
    folder = tmp_path_factory.mktemp("paths")
    settings = {
        "method": ["scanpath", "replay"],
        "metrics": "scanpath",
        "selection": "random",
        "shots": [0, 3],
        "seed": [0, 1],
    }
    quick = {"scanpath.samples": 4, "scanpath.meaning": False}
    done = sweep(None, stored, folder, settings | quick, out=folder / "out", debug=True)
    return done.results, Page(folder / "out/report.html")


def mean(results, column):
    """Each viewer counts once, however many splits they are in."""
    return results[results["label"] == OWN].groupby("subject")[column].mean().mean()


def test_a_scanpath_report_opens_with_the_typical_path_and_a_sample(paths):
    results, page = paths
    opening = re.search(
        r"The typical path of scanpath shots=3 scores (.*), and one sampled path (.*?)\.\s*It", page.text
    )
    for said, prefix in zip(opening.groups(), ("", "sample_"), strict=True):
        figures = {name: float(value) for name, value in re.findall(r"(\w+) ([\d.]+)", said)}
        assert figures == pytest.approx({name: mean(results, prefix + name) for name in TYPICAL}, rel=0.002, abs=5e-4)
    assert f"the next fixation {mean(results, 'bits'):.2f} bits better" in page.text


def test_scanpaths_are_held_against_their_controls(paths):
    results, page = paths
    for control in ("usm", "scanpath shots=0"):
        gap = compare(results, OWN, control, "ScanMatch")
        assert f"{gap.mean:+.3f} [{gap.low:+.3f}, {gap.high:+.3f}]" in page.text.replace("−", "-")


def test_a_real_path_is_not_judged_by_the_map_that_it_borrows(paths):
    _, page = paths
    judged = re.findall(r"a pool viewer's real path on ([^;]*?\))[;.]", page.text)
    assert sorted(re.findall(r"(\w+) \(", " ".join(judged))) == sorted(TYPICAL)
    assert "replay (a pool viewer's real path) has the same CC as usm" in page.text
    assert not re.search(r"real path\)?: [+-][\d.]+ CC", page.text)


def test_samples_stand_beside_recorded_paths(paths):
    results, page = paths
    own = results[results["label"] == OWN]
    for name in ("saccades", "durations"):
        sampled, recorded = (np.stack(own[f"{kind}_{name}"]).sum(0) for kind in ("sample", "recorded"))
        assert f"overlap by {np.minimum(sampled / sampled.sum(), recorded / recorded.sum()).sum():.0%}." in page.text
    sheets = [texts for title, texts in page.figures.items() if title.startswith("Recorded and predicted scanpaths")]
    assert sheets
    assert all(texts.count("typical") == texts.count("sample") > 0 for texts in sheets)


@needs("usm", reads=("selection", "shots"), title="Habit & co", meaning="the <b>usm</b> plus their mean habit")
def habit(shots, settings):
    return Fit(predict=lambda targets: targets["usm"] + (shots.gaze - shots.scenes["usm"]).sum(0) / 50)


@needs("usm", title="Flattest")
def flattest(train, settings):
    return train["usm"].amax((1, 2)).argsort()


def test_a_users_titles_and_meaning_reach_the_paper_and_the_page(stored, tmp_path):
    settings = {"method": habit, "selection": [flattest, "ispsm"], "shots": 3}
    sweep(None, stored, tmp_path, settings, out=tmp_path / "out", debug=True)
    table, page = (tmp_path / "out/summary.tex").read_text(), Page(tmp_path / "out/report.html")
    assert re.findall(r"^(.*?) & \S*0\.", table, re.MULTILINE) == [
        "USM",
        r"Habit \& co, Flattest",
        r"Habit \& co, ISPSM",
    ]
    assert "habit is the <b>usm</b> plus their mean habit." in page.text
    assert "Habit & co, Flattest" in page.figures["Gain in CC over the universal map"]


def test_a_search_under_leave_one_out_has_a_winner_and_trials_for_each_viewer(stored, tmp_path):
    settings = {"method": habit, "selection": "random", "shots": [1, 2, 3, 4], "search.trials": 4}
    settings |= {"split": "leave-one-out", "test.subject": ["1", "2"]}
    results = sweep("search", stored, tmp_path, settings, out=tmp_path / "out", debug=True).results
    chosen = " or ".join(map(str, sorted(results["shots"].dropna().astype(int).unique())))
    page = Page(tmp_path / "out/report.html")
    assert f"Each split chose on its own 5 validation folds alone: shots={chosen}." in page.text  # and no τ
    assert "4 trials: 4 complete. These are from seed 0 without viewer 1;" in page.text
