import numpy as np
import pytest

from fpsp_ray.cluster.engine import Engine
from fpsp_ray.cluster.search import Search
from fpsp_ray.data.splits import split
from fpsp_ray.data.stored import write_dataset
from fpsp_ray.errors import UserError
from fpsp_ray.experiment.sweepfile import read_sweep
from fpsp_ray.pipeline.outcome import Outcome
from fpsp_ray.pipeline.plan import Plan
from fpsp_ray.pipeline.runs import Planner
from tests.support import Bench, fpsp, mlflow_runs, scrambled, small

SPACE = "selection=ais,random", "train.rate=0.00001,0.02", "train.steps=20", "search.trials=12"


class InProcess(Engine):
    """The engine's contract without Ray's start-up, for tests that need many searches."""

    def __init__(self, workdir, dataset):
        workdir.mkdir(exist_ok=True)
        super().__init__(workdir, None)
        self.bench = Bench(dataset, self.cache)

    def complete(self, runs, stored=None):
        for run in runs:
            if not self.store.read([run.key]):
                self.store.write({run.key: self.bench.record(run.used)})
                self.scored.add(run.key)


def searched(dataset, workdir, *overrides):
    engine = InProcess(workdir, dataset)
    plan = Plan(Planner(dataset), engine.builder, read_sweep("search", overrides))
    return Search(plan, engine).run(), engine.scored


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Enough viewers that a fold's pool has some of each taste."""
    return small(tmp_path_factory.mktemp("images"), viewers=12)


@pytest.fixture(scope="module")
def first(dataset, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("search")
    return workdir, *searched(dataset, workdir, *SPACE)


def test_poor_trainings_stop_early_and_the_winner_is_the_best_of_the_rest(first):
    trials = first[1]["trials"]
    stopped, complete = ([trial for trial in trials if trial["state"] == state] for state in ("stopped", "complete"))
    assert {trial["settings"]["train.rate"] for trial in stopped} == {0.00001}
    assert len(stopped) + len(complete) == 12
    assert max(trial["gain"] for trial in complete) in [
        t["gain"] for t in complete if t["settings"] == first[1]["winner"]
    ]


def test_more_trials_continue_the_search_and_the_same_number_cost_nothing(dataset, first):
    workdir, found, scored = first
    assert searched(dataset, workdir, *SPACE) == (found, set())
    longer, added = searched(dataset, workdir, *SPACE[:-1], "search.trials=16")
    assert [(t["settings"], t["gain"]) for t in longer["trials"][:12]] == [
        (t["settings"], t["gain"]) for t in found["trials"]
    ]
    assert len(added) <= 4 * 5 and not added & scored


def test_no_trial_beats_one_on_the_pareto_front_in_both_gain_and_shots(dataset, first):
    trials = searched(
        dataset, first[0], "selection=ais", "train.rate=0.02", SPACE[2], "search.pareto=true", "search.trials=15"
    )[0]["trials"]
    front = [(trial["settings"]["shots"], trial["gain"]) for trial in trials if trial["pareto"]]
    for trial in trials:
        shots, gain = trial["settings"]["shots"], trial["gain"]
        assert any(c <= shots and g >= gain for c, g in front)
        assert not any(shots <= c and gain > g for c, g in front)


def test_a_search_cannot_choose_what_is_measured(dataset, tmp_path):
    with pytest.raises(UserError, match=r"maps\.sigma changes what is measured"):
        searched(dataset, tmp_path, "maps.sigma=10,20")


def test_through_tune_with_the_test_viewers_and_images_scrambled_the_choice_is_the_same(dataset, first, tmp_path):
    parts = split(dataset, 0)
    hidden = scrambled(scrambled(dataset, parts.held_out, np.arange(24)), np.arange(6), parts.test)
    write_dataset(hidden, tmp_path / "hidden")
    fpsp("sweep", "search", "--data", "hidden", "--out", "out", *SPACE, cwd=tmp_path)
    outcome = Outcome.load(tmp_path / "out")
    assert outcome.search["winner"] == first[1]["winner"]
    for trial, other in zip(outcome.search["trials"], first[1]["trials"], strict=True):
        assert trial["settings"] == other["settings"] and trial["gain"] == pytest.approx(other["gain"], abs=1e-5)
    assert list(outcome.results["label"].unique()) == ["usm", "search winner"]
    assert len(mlflow_runs(tmp_path / "fpsp-runs", "search on small (simulated)")) == 2
    assert all(
        run.data.params["fold"] != "None"
        for run in mlflow_runs(tmp_path / "fpsp-runs", "search on small (simulated), validation folds")
    )

    printed = fpsp("select", "--data", "hidden", "--from", "out", "--to", "study", cwd=tmp_path)
    assert f"method=fpsp selection={outcome.search['winner']['selection']} protocol=seen" in printed
    assert len((tmp_path / "study/images.txt").read_text().split()) == outcome.search["winner"]["shots"]
