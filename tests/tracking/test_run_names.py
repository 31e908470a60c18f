"""What runs are called in MLflow, whose charts show some 25 characters of a name."""

import pytest

from fpsp_ray.experiment.grid import Grid
from fpsp_ray.experiment.results import Results
from fpsp_ray.experiment.sweepfile import read_sweep
from fpsp_ray.pipeline.cache import Cache
from fpsp_ray.pipeline.runs import Planner
from fpsp_ray.tracking.run_names import run_names


def names(dataset, *command):
    grid = Grid(Planner(dataset), Cache(), read_sweep(command[0], command[1:])).add_all()
    results = Results(grid, {}, "")
    return [results.name(run) for run in grid.runs.values()]


def test_a_case_leads_with_its_name_and_then_what_differs_within_it(dataset):
    found = names(dataset, "ablation", "seed=0,1")
    assert "no CNN: seed=1 fpsp ais shots=16 tau=median blend.maps=recorded" in found
    assert "fpsp: seed=0 ais shots=16 tau=median" in found and "usm seed=1" in found


@pytest.mark.parametrize(
    ("varied", "expected"),
    [
        ("tau=0.5,0.6", "fpsp tau=0.5 ais shots=16 seed=0"),
        ("seed=0,1", "fpsp seed=1 ais shots=16 tau=median"),
        ("network.width=8,32", "fpsp network.width=32 ais shots=16 tau=median seed=0"),
    ],
)
def test_what_differs_comes_straight_after_the_method(dataset, varied, expected):
    assert expected in names(dataset, "tau", *["tau=median"] * ("tau" not in varied), varied)


def test_a_setting_that_differs_only_for_another_method_does_not_lead():
    fpsp = [{"method": "fpsp", "shots": 10, "tau": tau} for tau in (0.5, 0.6)]
    bayes = [{"method": "bayes", "shots": shots} for shots in (1, 10)]
    assert run_names([(None, settings) for settings in fpsp + bayes])[1:3] == ["fpsp tau=0.6 shots=10", "bayes shots=1"]


def test_a_path_is_cut_to_the_end_that_tells_it_apart(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("gaze/maps", "icon/maps", "splits"):
        (tmp_path / name).mkdir(parents=True)
    shared = {"split": "~/splits", "params.ratio": "1/2"}
    runs = [(None, {"method": "folder", **shared, "folder": str(tmp_path / n / "maps")}) for n in ("gaze", "icon")]
    assert run_names(runs) == [f"folder folder={n}/maps split=splits params.ratio=1/2" for n in ("gaze", "icon")]
