"""The scorer: its compiled kernel against the plain functions, and whatever a method may give it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import fpsp_ray
from fpsp_ray.core import scoring
from fpsp_ray.core.fixation_metrics import auc_judd, information_gain, nss
from fpsp_ray.core.maps import finish, normalise
from fpsp_ray.core.metrics import cc, kldiv, sim
from fpsp_ray.core.scenes import Scenes, Weighted
from fpsp_ray.core.scoring import score
from fpsp_ray.core.trials import Trials

CPU = torch.device("cpu")


class Lazy:
    """The least that a layer offers."""

    def __init__(self, tensor):
        self.__tensor = tensor

    def __len__(self):
        return len(self.__tensor)

    def __getitem__(self, rows):
        return self.__tensor[rows].clone()


def pool(targets):
    return targets["pool"]


def study(seed=0, images=20, bases=5, shape=(9, 13), seen=0.8, fixations=False):
    """The layers of the targets and of three viewers' truth, and six rows of weights."""
    random = torch.Generator().manual_seed(seed)
    maps = torch.rand(images, bases + 3, *shape, generator=random) ** 6
    viewed = torch.rand(images, 3, generator=random) < seen
    truth = {"gaze": normalise(maps[:, bases:] * (maps[:, bases:] > 0.01)) * viewed[..., None, None], "viewed": viewed}
    if fixations:
        truth |= {"hits": (maps[:, bases:] * 3).short(), "center_prior": maps.mean(1)}
    weights = torch.randn(6, bases, generator=random) + 0.5
    return {"pool": maps[:, :bases], "index": torch.arange(images)}, truth, weights


def scored(predictions, targets, truth, floor=0.01):
    """(predictions, images, metrics)"""
    sides = (Scenes({name: Lazy(layer) for name, layer in side.items()}) for side in (targets, truth))
    return torch.stack(list(score(predictions, *sides, floor, CPU).values()), 2)


def assert_same(one, other):
    torch.testing.assert_close(one, other, rtol=0, atol=0, equal_nan=True)


@given(st.integers(0, 999), st.integers(1, 11), st.integers(3, 40), st.sampled_from([0, 0.01, 0.5]), st.floats(0, 1))
def test_the_kernel_gives_what_the_plain_functions_do(seed, bases, height, floor, seen):
    targets, truth, weights = study(seed, 4, bases, (height, 41), seen)
    found = scored([(1, Weighted(pool, own)) for own in weights], targets, truth, floor)
    maps = finish(torch.einsum("rk,nkhw->rnhw", weights.double(), targets["pool"].double()), floor)
    expected = torch.stack([metric(maps, truth["gaze"][:, 1].double()) for metric in (cc, sim, kldiv)], 2)
    expected[:, ~truth["viewed"][:, 1]] = torch.nan
    torch.testing.assert_close(found, expected.float(), atol=2e-5, rtol=1e-5, equal_nan=True)


def test_the_path_that_a_gpu_takes_gives_what_the_kernel_does():
    targets, truth, weights = study(seen=1, fixations=True)
    truth["hits"][0], truth["hits"][1] = 0, 1  # no fixation, and no unfixated cell
    bases = targets["pool"].flatten(2).contiguous()
    bases[3], bases[4, 2, 7], weights[5] = 0.3, -torch.inf, 0
    trials = Trials(Scenes(truth), 0, 0.01, CPU)
    plain, compiled = trials.plain(weights, bases), trials.compiled(weights, bases)
    torch.testing.assert_close(plain, compiled, atol=1e-5, rtol=0)


@given(st.integers(0, 999), st.sampled_from([2, 5, 1000]))
def test_the_kernel_scores_fixations_as_the_plain_functions_do(seed, levels):
    targets, truth, weights = study(seed, seen=1, fixations=True)
    targets["pool"], weights = (targets["pool"] * levels).round(), (2 * weights).round()  # few levels make many ties
    found = scored([(2, Weighted(pool, weights[0]))], targets, truth)[0]
    maps, hits = finish(Weighted(pool, weights[0])(Scenes(targets)), 0.01), truth["hits"][:, 2]
    expected = nss(maps, hits), auc_judd(maps, hits), information_gain(maps, finish(truth["center_prior"], 0.01), hits)
    torch.testing.assert_close(found[:, 3:], torch.stack(expected, 1), atol=1e-5, rtol=0)


@pytest.mark.parametrize("fixations", [False, True])
def test_a_score_does_not_depend_on_what_is_scored_with_it(fixations, monkeypatch):
    monkeypatch.setattr(scoring, "CHUNK_VALUES", 9 * 13 * 12)
    targets, truth, weights = study(fixations=fixations)
    predictions = [(viewer, Weighted(pool, own)) for own in weights for viewer in (0, 2)]
    predictions += [(1, lambda scenes: scenes["pool"][:, 0] + len(scenes)), predictions[0]]  # it shows its chunks
    alone = torch.cat([scored([prediction], targets, truth) for prediction in predictions])
    assert_same(scored(predictions, targets, truth), alone)


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
def test_a_map_that_is_not_finite_spoils_only_its_own_score(value):
    targets, truth, weights = study(seen=1, fixations=True)
    spoilt = targets["pool"][:, 0].clone()
    spoilt[7, 8, 12] = value
    good = [(0, Weighted(pool, own)) for own in weights[:3]]
    bad = [(0, Weighted(pool, weights[3] * value)), (0, lambda scenes: spoilt[scenes["index"]])]
    found = scored(bad + good, targets, truth)
    # Infinite, since NaN means that the viewer did not see the image.
    assert found[0].isinf().all() and found[1, 7].isinf().all() and found[1].isfinite().sum() == 19 * 6
    assert_same(found[2:], scored(good, targets, truth))


@pytest.mark.parametrize(
    "kind",
    [
        torch.Tensor.numpy,
        torch.Tensor.double,
        torch.Tensor.half,
        torch.Tensor.bfloat16,
        torch.Tensor.tolist,
        lambda values: values.flip(0).double().numpy()[::-1],
        lambda values: torch.nn.Parameter(values.clone()),
    ],
)
def test_any_kind_of_array_will_do(kind):
    targets, truth, weights = study()
    targets["pool"], weights = (targets["pool"] * 64).round(), (weights[0] * 8).round()  # exact in every type

    def predictions(kind):
        summed = Weighted(lambda scenes: kind(scenes["pool"]), kind(weights))
        return [(0, summed), (1, lambda scenes: kind(scenes["pool"][:, 1]))]

    assert_same(scored(predictions(kind), targets, truth), scored(predictions(torch.clone), targets, truth))


def test_in_a_crowd_a_predictor_is_asked_only_for_the_images_that_its_viewer_saw():
    targets, truth, _ = study(images=60, seen=0.1)
    asked = []

    def predict(scenes):
        asked.extend(scenes["index"].tolist())
        return scenes["pool"][:, 0]

    found = scored([(1, predict)], targets, truth)
    assert asked == np.flatnonzero(truth["viewed"][:, 1]).tolist() != []
    assert torch.equal(found[0].isfinite().all(1), truth["viewed"][:, 1])


def test_many_bases_come_in_shorter_chunks(monkeypatch):
    monkeypatch.setattr(scoring, "CHUNK_VALUES", 9 * 13 * 100)
    (targets, truth, weights), sizes = study(bases=40, seen=1), set()
    scored([(0, Weighted(lambda scenes: sizes.add(len(scenes)) or scenes["pool"], weights[0]))], targets, truth)
    assert sizes == {2}


@pytest.mark.parametrize("predict", [pool, Weighted(pool, torch.ones(4)), Weighted(pool, torch.ones(5, 1))])
def test_a_wrong_shape_is_named(predict):
    with pytest.raises(ValueError, match=r", not \("):
        scored([(0, predict)], *study()[:2])


def test_the_kernel_runs_where_nothing_can_be_cached(tmp_path):
    """Files stand in the place of both caches' folders, which stops root too."""
    copy = tmp_path / "fpsp_ray/core"
    shutil.copytree(Path(fpsp_ray.__file__).parent / "core", copy, ignore=shutil.ignore_patterns("__pycache__"))
    for file in (copy / "__pycache__", copy.parent / "__init__.py", tmp_path / "home"):
        file.touch()
    script = "from fpsp_ray.core.kernel import _log2; assert _log2.stats.cache_path is None; assert _log2(8.0) == 3"
    home = str(tmp_path / "home")
    environment = os.environ | {"HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": ""}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
