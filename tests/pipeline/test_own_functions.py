"""A user's own strategy, model and method."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pytest
import torch
from pydantic import Field

from fpsp_ray.api import Fit, Weighted, model, needs
from fpsp_ray.errors import UserError
from fpsp_ray.pipeline.cache import CHECKPOINT, Cache
from fpsp_ray.pipeline.config import DEFAULTS
from fpsp_ray.pipeline.evaluate import evaluate_apart
from fpsp_ray.pipeline.scheduler import Scheduler
from tests.support import Bench


@pytest.fixture
def bench(dataset):
    return Bench(dataset)


def universal(targets):
    return targets["usm"]


def failure(bench, settings):
    run = bench.run(settings)
    return evaluate_apart([run], bench.cache.get)[run.key]


def test_the_documented_example_runs(bench, tmp_path, monkeypatch):
    example = re.search(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/extending.md").read_text(), re.S)[1]
    (tmp_path / "documented.py").write_text(example)
    monkeypatch.syspath_prepend(tmp_path)
    settings = {"method": "documented:habit", "selection": "documented:spread_out"}
    usm = bench.mean({"method": "usm"})
    assert bench.mean(settings | {"shots": 0}) == pytest.approx(usm) != bench.mean(settings | {"shots": 5})


def test_undecorated_functions_may_give_arrays_and_tensors(bench):
    def backwards(train, settings):
        return np.arange(len(train))[::-1]

    def with_tensors(shots, settings):
        learned = torch.ones((), requires_grad=True) * 2
        return Fit(predict=universal, neighbours=torch.tensor(2), fallback=torch.tensor(False), traits={"a": learned})

    record = json.loads(json.dumps(bench.record({"method": with_tensors, "selection": backwards, "shots": 2})))
    assert record["selected"] == [15, 14]
    assert (record["viewers"][0]["neighbours"], record["viewers"][0]["traits"]) == (2, {"a": 2})


@pytest.mark.parametrize(("ranking", "message"), [([0, 0, 1], "distinct image indices"), ([0], "fewer than shots=2")])
def test_a_faulty_strategy_is_named(bench, ranking, message):
    def faulty(train, settings):
        return ranking

    with pytest.raises(UserError, match=message):
        bench.record({"selection": faulty, "shots": 2})


def test_an_undeclared_setting_is_an_error_that_names_what_to_declare(bench):
    @needs("usm")
    def forgetful(shots, settings):
        return Fit(predict=universal, traits={"tau": getattr(settings, "tau", 0.7)})

    assert 'Add reads=("tau",)' in failure(bench, {"method": forgetful, "tau": 0.2})


OTHER = {
    **{"method": None, "selection": "random", "protocol": "unseen", "fit": "other", "metrics": "all", "fold": 1},
    **{
        "device": "cuda",
        "precision": "float32",
        "blend.maps": "recorded",
        "blend.weights": "equal",
        "blend.nearest": 2,
    },
    **{"train.recipe": "paper", "train.gpus": None, "maps.sigma": 15, "test.subject": None, "split": "leave-one-out"},
    **{"scoring.device": "cuda", "test.viewers": 0.5, "test.images": 0.5, "usm.folder": None},
}


@pytest.mark.parametrize("key", [key for key in DEFAULTS if OTHER.get(key, True) is not None])
def test_every_setting_that_a_function_reads_changes_its_key(bench, key):
    @model(reads=(key,))
    def fitted(train, settings):
        return {}

    @needs(reads=(key, "shots"))
    def method(shots, settings):
        pass

    base = {"method": method, "precision": "bfloat16", "selection": "ispsm"}
    usual = bench.planner.settings(base | {"method": "usm"})
    value = usual[key]
    changed = not value if isinstance(value, bool) else f"{value}x" if isinstance(value, str | None) else value / 2
    other = {key: OTHER.get(key, value + 1 if type(value) is int else changed)}
    other |= {"test.subject": "1"} if key == "split" else {}
    graph = bench.graph()
    assert bench.run(base).key != bench.run(base | other).key
    assert graph.stage(fitted, graph.train, usual).key != graph.stage(fitted, graph.train, usual | other).key


def test_a_folder_or_a_file_that_a_method_is_given_counts_by_what_it_holds(dataset, tmp_path):
    @needs(reads=("folder",))
    def method(shots, settings, *, weights: Path = tmp_path / "weights"):
        pass

    def key(folder):
        return Bench(dataset).run({"method": method, "folder": tmp_path / folder}).key

    keys = [key("a"), key("b")]
    for name in ("a/map.npy", "weights"):
        (tmp_path / "a").mkdir(exist_ok=True)
        for content in "12":
            (tmp_path / name).write_text(content)
            keys.append(key("a"))
    assert len(set(keys)) == 6 and key("a") == keys[-1]


@model("gaze")
def spread(train, settings, *, width: int = 4):
    return {"width": torch.tensor(width), "random": torch.rand(1), "numpy": np.random.rand(1)}


@needs("usm", spread, reads=("shots", "selection"))
def tuned(shots, settings, *, lam: Annotated[float, Field(gt=0)] = 10.0, kind: Literal["none", "l2"] = "l2", on=True):
    width = shots.scenes.models["spread"]["width"]
    return Fit(predict=universal, traits={"lam": lam, "width": width, "l2": kind == "l2", "on": on})


def test_hyperparameters_reach_the_functions_that_declare_them_and_only_their_keys(bench):
    typed = {"params.lam": "3e-2", "params.width": "8", "params.kind": "none", "params.on": "False"}
    assert bench.record({"method": tuned} | typed)["viewers"][0]["traits"] == {
        "lam": 0.03,
        "width": 8,
        "l2": 0,
        "on": 0,
    }

    def keys(settings):
        run = bench.run({"method": tuned} | settings)
        return run.key, run.inputs["target"].models["spread"].key

    usual, lam, width = keys({}), keys({"params.lam": 1}), keys({"params.width": 5})
    assert keys({"params.lam": "10", "params.width": 4.0}) == usual and keys({"params.lam": "1.0"}) == lam
    assert len({usual[0], lam[0], width[0]}) == 3 and usual[1] == lam[1] != width[1]
    assert bench.run({"method": "fpsp", "params.lam": 1}).key == bench.run({"method": "fpsp"}).key


@pytest.mark.parametrize(
    "wrong", [{"lam": "-1"}, {"lam": "nan"}, {"lam": "1,5"}, {"width": "2.5"}, {"kind": "l3"}], ids=str
)
def test_a_hyperparameter_is_checked_by_its_annotation(bench, wrong):
    ((name, value),) = wrong.items()
    with pytest.raises(UserError, match=f"params.{name}={value} is refused"):
        bench.run({"method": tuned, f"params.{name}": value})


def test_a_model_that_draws_random_numbers_is_the_same_every_time(dataset):
    first, second = (Cache().get(Bench(dataset).run({"method": tuned}).inputs["train"].models["spread"]) for _ in "12")
    assert all(torch.equal(first[name], second[name]) for name in first)


def test_a_prediction_that_draws_random_numbers_is_the_same_every_time(bench):
    def with_dropout(shots, settings):
        return Fit(predict=lambda targets: torch.nn.Dropout()(targets["usm"]))

    assert bench.mean({"method": with_dropout}) == bench.mean({"method": with_dropout}) < bench.mean({"method": "usm"})


def test_a_model_goes_on_from_its_checkpoint(dataset, tmp_path):
    @model()
    def interrupted(train, settings, job):
        if not job.checkpoint:
            job.save({"step": torch.tensor(7)})
            raise KeyboardInterrupt
        return job.checkpoint

    bench = Bench(dataset)
    stage = bench.graph().stage(interrupted, bench.graph().train, bench.planner.settings({}))
    with pytest.raises(KeyboardInterrupt):
        Cache(tmp_path).get(stage)
    assert Cache(tmp_path).get(stage)["step"] == 7 and not list(tmp_path.glob(f"{CHECKPOINT}/*"))


def test_a_module_needs_no_no_grad_and_maps_may_be_arrays(bench):
    def with_module(shots, settings):
        scale = torch.nn.PReLU()
        return Fit(predict=lambda targets: scale(targets["usm"]))

    def with_weights(shots, settings):
        return Fit(predict=Weighted(lambda targets: targets["usm"][:, None], torch.ones(1, requires_grad=True) * 2))

    def with_arrays(shots, settings):
        return Fit(predict=lambda targets: targets["usm"].double().numpy())

    for method in (with_module, with_weights, with_arrays):
        assert bench.mean({"method": method}) == pytest.approx(bench.mean({"method": "usm"}), abs=1e-6)


def test_changing_a_layer_in_place_spoils_no_other_viewer_or_run(bench):
    @needs("usm", reads=("selection", "shots"))
    def careless(shots, settings):
        difference = shots.gaze.sub_(shots.scenes["usm"].mul_(2).div_(2)).mean(0)
        shots.scenes["usm"].zero_()
        return Fit(predict=lambda targets: targets["usm"].add_(difference))

    @needs("usm", reads=("selection", "shots"))
    def careful(shots, settings):
        difference = (shots.gaze - shots.scenes["usm"]).mean(0)
        return Fit(predict=lambda targets: targets["usm"] + difference)

    usm, expected = bench.mean({"method": "usm"}), bench.mean({"method": careful})
    assert bench.mean({"method": careless}) == expected and bench.mean({"method": "usm"}) == usm


def test_a_failure_shows_the_line_and_costs_only_its_own_runs(dataset, tmp_path):
    @model("gaze")
    def broken(train, settings):
        return {"x": train["gaze"].view(7, -1, 1000)}

    @needs(broken)
    def on_broken(shots, settings):
        pass

    def exits(shots, settings):
        raise SystemExit(3)

    def blank(shots, settings):
        return Fit(predict=lambda targets: targets["usm"] * torch.nan)

    scheduler = Scheduler(tmp_path)
    runs = [Bench(dataset).run({"method": method}) for method in (on_broken, exits, blank, "usm")]
    scheduler.complete(runs)
    on_model, exited, not_finite = (scheduler.failures[run.key] for run in runs[:3])
    line = broken.__code__.co_firstlineno + 2
    assert f"(test_own_functions.py, line {line}, in broken)" in on_model.splitlines()[0]
    assert 'train["gaze"].view(7, -1, 1000)' in on_model and "stages.py" not in on_model
    assert exited.startswith("SystemExit") and "not finite" in not_finite and list(scheduler.records) == [runs[3].key]
    with pytest.raises(RuntimeError, match="shape"):
        Scheduler(tmp_path, debug=True).complete(runs)


def test_each_viewer_gets_the_best_ranked_images_that_they_saw(dataset):
    def in_order(train, settings):
        return range(len(train))

    @needs(reads=("selection", "shots"))
    def telling(shots, settings):
        traits = {str(i): image for i, image in enumerate(shots.scenes["index"])}
        return Fit(predict=lambda targets: torch.ones(len(targets), 1, 1), traits=traits | {"sum": shots.gaze.sum()})

    split, fixations = Bench(dataset).run({}).split, dataset.fixations
    skipped = (fixations.subject == split.held_out[0]) & np.isin(fixations.image, np.delete(split.train, [4, 9, 12]))
    bench = Bench(replace(dataset, fixations=fixations[~skipped]))
    for shots, sparse, dense in ((1, [4], [0]), (2, [4, 9], [0, 1]), (5, [4, 9, 12], [0, 1, 2, 3, 4])):
        viewers = bench.record({"method": telling, "selection": in_order, "shots": shots})["viewers"]
        for viewer, images in zip(viewers, (sparse, dense), strict=True):
            assert list(viewer["traits"].values()) == pytest.approx([*images, len(images)], abs=1e-4)
            assert viewer["shots_seen"] == len(images)
