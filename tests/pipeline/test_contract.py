"""What holds for every method and every strategy."""

import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from fpsp_ray.errors import UserError
from fpsp_ray.methods import METHODS, STRATEGIES
from fpsp_ray.pipeline.cache import Cache
from fpsp_ray.pipeline.evaluate import evaluate_apart, ranked
from tests.support import Bench, scrambled

QUICK = {"params.steps": 5}
OURS = [method for method in METHODS if method != "folder"]
CASES = [
    *({"method": method} for method in OURS),
    *({"method": method, "protocol": "unseen"} for method in ("usm", "fpsp", "bayes", "scanpath", "mixture")),
    *({"method": "fpsp", "selection": selection} for selection in STRATEGIES),
    {"method": "fpsp", "blend.maps": "recorded"},
]


def bench_of(dataset, tmp_path_factory):
    return Bench(dataset, Cache(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="module")
def bench(dataset, tmp_path_factory):
    return bench_of(dataset, tmp_path_factory)


@pytest.fixture(scope="module")
def with_other_truth(bench, tmp_path_factory):
    split = bench.run({}).split
    return bench_of(scrambled(bench.dataset, split.held_out, split.test), tmp_path_factory)


def predictions(bench, settings):
    run = bench.run(settings)
    selected = ranked(run.ranking, 0, bench.cache.get)[: run.used.get("shots", 0)].tolist()
    return selected, torch.stack([fit.predict(bench.scenes(run)["target"]) for fit in bench.fits(run)])


@pytest.mark.parametrize("case", CASES, ids=str)
def test_held_out_gaze_on_test_images_reaches_only_the_scorer(bench, with_other_truth, case):
    settings = {"shots": 5, "tau": 0.5} | QUICK | case
    (selected, maps), (selected_too, maps_too) = predictions(bench, settings), predictions(with_other_truth, settings)
    assert selected == selected_too and torch.equal(maps, maps_too)
    for viewer, other in zip(
        bench.record(settings)["viewers"], with_other_truth.record(settings)["viewers"], strict=True
    ):
        assert all(
            math.isfinite(viewer[metric]) and viewer[metric] != other[metric] for metric in ("CC", "Sim", "KLdiv")
        )
        assert all(viewer[key] == other[key] for key in ("similarity", "traits", "neighbours"))


@pytest.mark.parametrize("method", ["fpsp", "bayes", "embedding"])
def test_a_method_gets_only_the_selected_images_of_a_new_viewer(bench, method):
    settings = {"method": method, "shots": 5, "tau": 0.5} | QUICK
    split, (selected, maps) = bench.run(settings).split, predictions(bench, settings)
    others = Bench(scrambled(bench.dataset, split.held_out, np.delete(split.train, selected)))
    shown = Bench(scrambled(bench.dataset, split.held_out, split.train[list(selected)]))
    assert torch.equal(predictions(others, settings)[1], maps)
    assert not torch.equal(predictions(shown, settings)[1], maps)


@pytest.mark.parametrize("method", ["usm", "fpsp", "bayes", "embedding", "salgan", "baseline2"])
def test_under_unseen_nobodys_gaze_on_a_test_image_is_used(bench, method):
    settings = {"method": method, "protocol": "unseen", "shots": 5, "tau": 0} | QUICK
    blinded = Bench(scrambled(bench.dataset, np.arange(6), bench.run(settings).split.test))
    assert torch.equal(predictions(blinded, settings)[1], predictions(bench, settings)[1])
    assert bench.run(settings).blind and not bench.run({"method": "fpsp"}).blind


@pytest.mark.parametrize("selection", STRATEGIES)
def test_a_strategy_ranks_every_training_image(bench, selection):
    assert sorted(bench.ranking({"selection": selection})) == list(range(16))


@pytest.mark.parametrize("method", ["fpsp", "bayes", "scanpath", "embedding", "baseline1", "baseline2"])
def test_a_viewer_who_skipped_every_shot_and_one_with_no_shots_are_scored_alike(bench, method):
    split, fixations = bench.run({}).split, bench.dataset.fixations
    absent = (fixations.subject == split.held_out[0]) & np.isin(fixations.image, split.train)
    settings = {"method": method} | QUICK
    skipped = Bench(replace(bench.dataset, fixations=fixations[~absent])).record(settings | {"shots": 3})
    none = bench.record(settings | {"shots": 0})
    assert skipped["viewers"][0]["CC"] == pytest.approx(none["viewers"][0]["CC"], abs=1e-6)


def test_scoring_in_a_block_changes_no_score_and_a_failing_run_takes_no_other_with_it(bench):
    settings = [{"tau": tau, "shots": shots} for tau in (0, 0.6, 0.7, 0.99) for shots in (1, 4)]
    runs = [bench.run(one) for one in settings]
    broken = replace(runs[0], key="broken", method=lambda shots, settings: 1 / 0)
    block = evaluate_apart([*runs[:3], broken, *runs[3:]], bench.cache.get)
    assert block.pop("broken").startswith("ZeroDivisionError: division by zero")
    for run, one in zip(runs, settings, strict=True):
        together, alone = block[run.key]["viewers"], bench.record(one)["viewers"]
        assert [v["KLdiv"] for v in together] == pytest.approx([v["KLdiv"] for v in alone], abs=1e-6)


def test_another_viewers_fit_is_the_next_viewers(bench):
    own, other = (bench.record({"tau": 0, "fit": fit})["viewers"] for fit in ("own", "other"))
    assert [viewer["similarity"] for viewer in other] == [viewer["similarity"] for viewer in own[::-1]]
    assert own[0]["CC"] != other[0]["CC"]


def test_fixation_metrics_come_on_request(bench):
    assert "NSS" not in bench.record({"method": "usm"})["viewers"][0]
    assert bench.mean({"method": "center", "metrics": "all"}, "IG") == pytest.approx(0, abs=1e-5)
    for metric, chance in (("NSS", 1), ("AUC", 0.7), ("IG", 0.3)):
        assert bench.mean({"method": "usm", "metrics": "all"}, metric) > chance


def test_a_folder_of_maps_is_a_method_or_the_usm(bench, tmp_path):
    graph = bench.graph()
    for side in (graph.train, graph.target):
        for image, maps in zip(side.images, bench.cache.get(side.gaze)["gaze"][:], strict=True):
            np.save(tmp_path / bench.dataset.images[image].upper().replace(".PNG", ".npy"), maps.sum(0))
    scored = {"method": "folder", "folder": str(tmp_path)}
    assert bench.mean(scored) == pytest.approx(bench.mean({"method": "usm"}), abs=1e-6)
    assert bench.mean({"tau": 0, "usm.folder": str(tmp_path)}) == pytest.approx(bench.mean({"tau": 0}), abs=1e-4)
    assert bench.run({"usm.folder": tmp_path}).blind and bench.run({"method": "usm", "usm.folder": tmp_path}).blind
    name = bench.dataset.images[graph.target.images[0]]
    (tmp_path / name.upper().replace(".PNG", ".npy")).unlink()
    with pytest.raises(UserError, match=f"0 maps for {name}"):
        Bench(bench.dataset).run(scored)


def test_the_pipeline_runs_with_ray_optuna_mlflow_and_ultralytics_absent(tmp_path):
    script = (
        "import sys, pathlib; sys.modules.update(dict.fromkeys(['ray', 'optuna', 'mlflow', 'ultralytics']));"
        "import fpsp_ray.study.predictions, fpsp_ray.api; from tests.support import Bench, small;"
        "print(Bench(small(pathlib.Path(sys.argv[1]))).mean({}))"
    )
    assert float(subprocess.check_output([sys.executable, "-c", script, tmp_path])) > 0.5
