import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fpsp_ray.core.maps import finish
from fpsp_ray.core.metrics import cc
from tests.support import score_maps

# CC, SIM and MIT_KLDiv of pysaliency 0.2.22 on `pair(seed)`.
PYSALIENCY = [
    (-0.046412, 0.647525, 0.506019),
    (0.402154, 0.487405, 7.239793),
    (0.913670, 0.793269, 0.198673),
    (-0.021974, 0.099541, 19.525164),
    (0.639644, 0.523873, 0.628386),
    (0.657832, 0.541604, 12.958134),
]


def pair(seed):
    random = np.random.RandomState(seed)
    predicted, truth = random.rand(2, 12, 16) ** (1 + 3 * seed)
    predicted += truth * (seed % 3)
    if seed % 2:
        predicted[random.rand(12, 16) < 0.3] = 0
        truth[random.rand(12, 16) < 0.3] = 0
    return torch.tensor(predicted / predicted.sum()).float(), torch.tensor(truth / truth.sum()).float()


def scores(predicted, truth):
    return score_maps(predicted[None], truth[None])


@pytest.mark.parametrize("seed", range(len(PYSALIENCY)))
def test_metrics_equal_pysaliency(seed):
    assert scores(*pair(seed)) == pytest.approx(PYSALIENCY[seed], abs=1e-4)
    assert cc(*pair(seed)) == pytest.approx(PYSALIENCY[seed][0], abs=1e-4)


@pytest.mark.parametrize("level", [-1, 0, 1e-9, 0.3, 7e5])
def test_a_constant_prediction_has_no_correlation(level):
    constant, truth = finish(torch.full((12, 16), float(level)), 0.01), pair(0)[1]
    assert scores(constant, truth)[0] == cc(constant, truth) == 0
    assert constant.sum() == pytest.approx(1)


@given(st.integers(0, 9), st.floats(0, 0.9))
def test_scores_are_bounded_and_best_for_the_truth(seed, floor):
    predicted, truth = pair(seed)
    correlation, intersection, divergence = scores(finish(predicted - predicted.mean() / 2, floor), truth)
    assert -1 <= correlation <= 1 and 0 <= intersection <= 1 and divergence >= 0
    assert scores(truth, truth) == pytest.approx([1, 1, 0], abs=1e-5)
