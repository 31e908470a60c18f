import numpy as np
import pytest
import torch

from fpsp_ray.api import Fit, loguniform, model, needs, uniform
from fpsp_ray.data.splits import split
from fpsp_ray.errors import UserError
from fpsp_ray.experiment.grid import Grid
from fpsp_ray.experiment.search import Search
from fpsp_ray.experiment.sweepfile import read_sweep
from fpsp_ray.pipeline.config import DEFAULTS
from fpsp_ray.pipeline.functions import named
from fpsp_ray.pipeline.runs import Planner
from fpsp_ray.pipeline.scheduler import Scheduler
from tests.support import scrambled, small


@model("usm")
def habit(train, settings, job, *, noise: float = 0.0):
    return {"noise": noise * torch.rand(train["usm"].shape[1:]) / 1000}


@needs("usm", habit, reads=("selection", "shots"))
def sharpened(shots, settings, *, power: float = 1.0, repeats: int = 1):
    return Fit(predict=lambda targets: targets["usm"] ** power + targets.models["habit"]["noise"])


SPACE = {"method": sharpened, "params.noise": [0, 50], "params.power": loguniform(0.5, 2), "search.trials": 12}


def searched(dataset, workdir, settings, name=None):
    scheduler = Scheduler(workdir)
    grid = Grid(Planner(dataset), scheduler.cache, read_sweep(name, named({"selection": "random", **settings})))
    return Search(grid, scheduler).run(), scheduler.scored


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Enough viewers that a fold's pool has some of each taste."""
    return small(tmp_path_factory.mktemp("images"), viewers=12)


@pytest.fixture(scope="module")
def first(dataset, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("search")
    return workdir, *searched(dataset, workdir, SPACE)


def test_poor_trainings_stop_after_one_fold_and_the_winner_is_the_best_of_the_rest(first):
    trials = first[1]["trials"]
    stopped, complete = ([trial for trial in trials if trial["state"] == state] for state in ("stopped", "complete"))
    assert len(stopped) >= 4 and len(stopped) + len(complete) == 12
    assert first[2] == 5 + len(stopped) + 5 * len(complete)  # with the five folds' controls
    noise = [np.mean([trial["settings"]["params.noise"] for trial in part]) for part in (stopped, complete)]
    assert noise[0] > noise[1]
    assert first[1]["winner"] == max(complete, key=lambda trial: trial["gain"])["settings"]
    assert first[1]["winner"]["params.noise"] == 0


def test_a_continuous_range_is_explored_and_trains_nothing_again(first):
    powers = {trial["settings"]["params.power"] for trial in first[1]["trials"]}
    assert len(powers) == 12 and all(0.5 <= power <= 2 for power in powers)
    assert len(list(first[0].glob("cache/habit/*"))) <= 2 * 5


def test_more_trials_continue_the_search_and_the_same_number_cost_nothing(dataset, first):
    workdir, found, _ = first
    assert searched(dataset, workdir, SPACE) == (found, 0)
    longer, added = searched(dataset, workdir, SPACE | {"search.trials": 16})
    assert [(t["settings"], t["gain"]) for t in longer["trials"][:12]] == [
        (t["settings"], t["gain"]) for t in found["trials"]
    ]
    assert 0 < added <= 4 * 5


def test_with_the_test_viewers_and_images_scrambled_the_search_is_the_same(dataset, first, tmp_path):
    parts = split(dataset, DEFAULTS)
    hidden = scrambled(scrambled(dataset, parts.held_out, np.arange(24)), np.arange(12), parts.test)
    assert searched(hidden, tmp_path, SPACE)[0] == first[1]


def test_a_range_over_whole_numbers_gives_whole_numbers(dataset, first):
    space = {"method": sharpened, "params.repeats": "uniform(1, 9)", "shots": uniform(1, 8), "search.trials": 3}
    for trial in searched(dataset, first[0], space)[0]["trials"]:
        assert type(trial["settings"]["params.repeats"]) is type(trial["settings"]["shots"]) is int


def test_a_range_takes_its_type_from_whichever_method_declares_it_and_lists_may_be_values(dataset, first):
    def other(shots, settings, *, mix=None, widths: list[int] | None = None):
        return Fit(predict=lambda targets: targets["usm"])

    space = {"method": [other, sharpened], "params.repeats": uniform(1, 9), "params.mix": uniform(0, 1)}
    trials = searched(dataset, first[0], space | {"params.widths": [[1, 2], [3]], "search.trials": 10})[0]["trials"]
    tried = {
        key: [t["settings"][key] for t in trials if key in t["settings"]] for key in ("params.repeats", "params.mix")
    }
    assert {type(value) for value in tried["params.repeats"]} == {int} and 0 < tried["params.mix"][0] < 1
    assert len(tried["params.repeats"]) + len(tried["params.mix"]) == 10  # each trial records only what it used


def test_no_trial_beats_one_on_the_pareto_front_in_both_gain_and_shots(dataset, tmp_path):
    space = {"blend.maps": "recorded", "search.pareto": True, "search.trials": 15}
    trials = searched(dataset, tmp_path, space, "search")[0]["trials"]
    front = [(trial["settings"]["shots"], trial["gain"]) for trial in trials if trial["pareto"]]
    for trial in trials:
        shots, gain = trial["settings"]["shots"], trial["gain"]
        assert any(c <= shots and g >= gain for c, g in front)
        assert not any(shots <= c and gain > g for c, g in front)


@pytest.mark.parametrize("sigma", [[10, 20], uniform(10, 20)], ids=str)
def test_a_search_cannot_choose_what_is_measured(dataset, tmp_path, sigma):
    with pytest.raises(UserError, match=r"maps\.sigma changes what is measured"):
        searched(dataset, tmp_path, {"maps.sigma": sigma}, "search")
