from dataclasses import replace

import numpy as np
import pytest

from fpsp_ray.data.splits import split
from fpsp_ray.errors import UserError
from fpsp_ray.experiment.grid import Grid
from fpsp_ray.experiment.results import Results
from fpsp_ray.experiment.sweepfile import read_sweep
from fpsp_ray.pipeline.cache import Cache
from fpsp_ray.pipeline.config import DEFAULTS
from fpsp_ray.pipeline.runs import Planner
from tests.support import Bench, scrambled


def planned(dataset, name, *overrides, cache=None):
    return Grid(Planner(dataset), cache or Cache(), read_sweep(name, overrides)).add_all()


def values(plan, key):
    return {run.used[key] for run in plan.runs.values() if key in run.used}


@pytest.fixture(scope="module")
def gaze_alone(dataset):
    return replace(dataset, files=None, boxes=None)


def test_the_range_of_tau_comes_from_the_pool_alone(dataset):
    parts, taus = split(dataset, DEFAULTS), values(planned(dataset, "tau"), "tau")
    assert {0, 0.7} < taus and len(taus) > 8
    hidden = scrambled(scrambled(dataset, parts.held_out, np.arange(24)), np.arange(6), parts.test)
    assert values(planned(hidden, "tau"), "tau") == taus
    assert values(planned(scrambled(dataset, parts.pool, parts.train), "tau"), "tau") != taus


def test_the_median_tau_of_a_split_does_not_depend_on_the_other_splits(dataset):
    both = planned(dataset, "tau", "tau=median", "method=fpsp", "seed=0,1")
    alone = [values(planned(dataset, "tau", "tau=median", f"seed={seed}"), "tau") for seed in (0, 1)]
    assert alone[0] != alone[1] and values(both, "tau") == alone[0] | alone[1]
    assert {Results(both, {}, "").label(run) for run in both.runs.values()} == {"usm", "fpsp ais shots=16 tau=median"}


def test_under_unseen_tau_lies_where_that_protocols_similarities_do(dataset, tmp_path):
    arguments, cache = ("tau", "method=fpsp", "tau=median", "protocol=unseen", "readout.steps=1"), Cache(tmp_path)
    for stage in planned(dataset, *arguments, cache=cache).awaited.values():
        cache.get(stage)
    (tau,), (seen,) = (
        values(planned(dataset, *arguments, cache=cache), "tau"),
        values(planned(dataset, *arguments[:3]), "tau"),
    )
    viewers = Bench(dataset, cache).record({"protocol": "unseen", "shots": 16, "readout.steps": 1})["viewers"]
    beta = np.median([viewer["similarity"] for viewer in viewers])
    assert abs(tau - beta) < 0.01 and abs(seen - beta) > 0.02


def test_recorded_maps_get_the_lower_median_of_single_viewers(dataset):
    plan = planned(dataset, "tau", "tau=median", "method=fpsp", "blend.maps=predicted,recorded")
    taus = {run.used["blend.maps"]: run.used["tau"] for run in plan.runs.values() if "tau" in run.used}
    assert 0.3 < taus["recorded"] < taus["predicted"] - 0.05


@pytest.mark.parametrize("name", ["tau", "shots", "selection", "paper", "ablation"])
def test_shipped_sweeps_adapt_to_a_small_study_without_images_and_name_each_run_apart(dataset, gaze_alone, name):
    for data in (dataset, gaze_alone):
        plan = planned(data, name, "seed=0,1")
        assert max(values(plan, "shots")) == 16
        assert any("only 16 training images" in note for note in plan.notes)
        names = Results(plan, {}, "")
        assert len({names.name(run) for run in plan.runs.values()}) == len(plan.runs)
        assert {plan.runs[key].used["method"] for key in plan.controls.values()} == {"usm"}
    assert "ispsm" in values(plan, "selection") and not values(plan, "selection") & {"ais", "isvf"}
    assert any("ispsm stands in for ais" in note for note in plan.notes)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("selection=ais", "selection=ais needs the images"),
        ("selection=isvf", "selection=isvf needs the images"),
        ("method=itti", "method=itti needs the images"),
        ("protocol=unseen", "protocol=unseen needs the images"),
        ("network.image=true", "network.image=true needs the images"),
        ("shots=17", "more than the 16 training images"),
        ("fold=4", "no fold=4"),
        ("maps.sigma=0.1", "the limit is 65,536"),
        ("method=folder", "folder=None is not a folder"),
        ("method=no_such_module:f", "Cannot load"),
        ("params.lam=1", "keyword-only argument behind params.lam"),
        ("tau=uniform(0.1, 0.9)", "needs a search"),
        ("split=nowhere.json", "is not a file"),
        ("train.workers=10", "more than train.batch"),
    ],
)
def test_what_was_typed_and_cannot_run_is_refused_by_name(gaze_alone, override, message):
    with pytest.raises(UserError, match=message):
        planned(gaze_alone, "tau", override)


def test_missing_weights_are_refused(dataset):
    with pytest.raises(UserError, match=r"detector\.weights=nowhere/yolo11n\.pt is not a file"):
        planned(dataset, "tau", "detector.weights=nowhere/yolo11n.pt")


def test_recorded_maps_are_refused_under_unseen(dataset):
    with pytest.raises(UserError, match="withholds"):
        planned(dataset, "tau", "method=fpsp", "protocol=unseen", "blend.maps=recorded")
