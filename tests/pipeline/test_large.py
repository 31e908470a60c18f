"""What keeps large studies small changes no score."""

import types
from dataclasses import replace

import numpy as np
import psutil
import pytest

from fpsp_ray.data import gaze
from fpsp_ray.errors import UserError
from fpsp_ray.pipeline import graph
from fpsp_ray.pipeline.memory import check_memory
from fpsp_ray.pipeline.stages import LazyLayer, upstream
from tests.support import Bench


@pytest.mark.parametrize(
    "settings", [{"tau": 0.5}, {"method": "uniform"}, {"method": "bayes", "metrics": "all"}], ids=str
)
def test_layers_that_are_made_as_they_are_read_give_the_scores_of_stored_ones(dataset, settings, monkeypatch):
    seen = np.random.default_rng(0).random(dataset.viewed.shape) < 0.7
    sparse = replace(dataset, fixations=dataset.fixations[seen[dataset.fixations.image, dataset.fixations.subject]])
    stored = Bench(sparse).record(settings)["viewers"]
    monkeypatch.setattr(graph, "LAYER_BYTES", 0)
    monkeypatch.setattr(gaze, "HELD_BYTES", 0)
    bench = Bench(sparse)
    assert isinstance(bench.run({}).inputs["target"].layers["predicted"], LazyLayer)
    assert "predicted" not in [stage.name for stage in upstream(bench.run({}).stages)]
    for lazy, viewer in zip(bench.record(settings)["viewers"], stored, strict=True):
        assert [lazy[metric] for metric in ("CC", "KLdiv")] == pytest.approx([viewer["CC"], viewer["KLdiv"]], abs=1e-5)


def test_what_cannot_fit_is_refused_with_its_size_and_a_remedy(dataset, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: types.SimpleNamespace(total=500_000))
    bench = Bench(dataset)
    check_memory([bench.run({"method": "bayes"})])
    with pytest.raises(UserError, match=r"tokens of \d+ images need about [\d.]+ MB.*smaller backbone\.model"):
        check_memory([bench.run({"method": "bayes", "backbone.model": "vit_small_patch14_dinov2.lvd142m"})])
    with pytest.raises(UserError, match="results of 100 runs need about"):
        check_memory([bench.run({"tau": step / 100}) for step in range(100)])
    with pytest.raises(UserError, match="a few images at a time"):
        bench.cache.get(bench.graph().train.gaze)["gaze"][:]
