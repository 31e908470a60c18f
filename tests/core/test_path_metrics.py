"""The compiled scanpath metrics, against their definitions written plainly, and MultiMatch against its package."""

import math
from functools import cache

import multimatch_gaze
import numpy as np
import pytest
import torch

from fpsp_ray.core.path_metrics import multimatch, scanmatch, sed
from fpsp_ray.core.scanpaths import joined


def random_paths(seed, count):
    """Of 1 to 14 fixations about a few spots, so that many come close. Durations are whole milliseconds."""
    random = np.random.default_rng(seed)
    spots, paths = np.random.default_rng(0).random((4, 2)), []
    for length in random.integers(1, 15, count):
        points = (spots[random.integers(4, size=length)] + random.normal(0, 0.08, (length, 2))).clip(0, 1)
        paths.append(np.column_stack([points, random.integers(1, 24, length) * 0.025]).astype(np.float32))
    return paths


def stacked(paths):
    return joined([torch.from_numpy(path)[None] for path in paths]).numpy()


def in_pixels(path):
    fixations = [(float(x) * 512, float(y) * 384, round(float(seconds) * 1000)) for x, y, seconds in path]
    return fixations + [(1, 1, 1)] * (3 - len(fixations))


def plain_scanmatch(path, other, timed):
    def string(fixations):
        bins = [((min(x // 32, 15), min(y // 32, 11)), round(ms / 50) if timed else 1) for x, y, ms in fixations]
        return [place for place, repeats in bins for _ in range(repeats)]

    a, b = string(in_pixels(path)), string(in_pixels(other))
    table = np.zeros((len(a) + 1, len(b) + 1))
    for i, j in np.ndindex(len(a), len(b)):
        table[i + 1, j + 1] = max(table[i, j] + 3.5 - math.dist(a[i], b[j]), table[i, j + 1], table[i + 1, j])
    return table[-1, -1] / (3.5 * max(len(a), len(b), 1))


def plain_sed(path, other):
    @cache
    def edits(a, b):
        if not a or not b:
            return len(a) + len(b)
        return min(edits(a[1:], b) + 1, edits(a, b[1:]) + 1, edits(a[1:], b[1:]) + (a[0] != b[0]))

    return edits(*(tuple((min(x // 102, 4), min(y // 76, 4)) for x, y, _ in in_pixels(own)) for own in (path, other)))


def packaged_multimatch(path, other):
    columns = [("start_x", float), ("start_y", float), ("duration", float)]
    vectors = (np.array(in_pixels(own), columns) for own in (path, other))
    return np.mean(multimatch_gaze.docomparison(*vectors, screensize=[512, 384]))


@pytest.mark.parametrize("seed", range(3))
def test_each_metric_is_its_definition(seed):
    paths, others = random_paths(seed, 5), random_paths(seed + 10, 9)
    both = stacked(paths), stacked(others)
    for timed in (False, True):
        expected = [[plain_scanmatch(path, other, timed) for other in others] for path in paths]
        np.testing.assert_allclose(scanmatch(*both, timed), expected, atol=1e-5)
    np.testing.assert_array_equal(sed(*both), [[plain_sed(path, other) for other in others] for path in paths])


@pytest.mark.parametrize("seed", range(3))
def test_multimatch_is_its_packages(seed):
    paths, others = random_paths(seed, 8), random_paths(seed + 10, 9)
    expected = [[packaged_multimatch(path, other) for other in others] for path in paths]
    np.testing.assert_allclose(multimatch(stacked(paths), stacked(others)), expected, atol=1e-6)


def test_a_path_matches_itself_perfectly_and_the_metrics_are_symmetric():
    paths = stacked(random_paths(4, 20))
    for scores, perfect in ((scanmatch(paths, paths, False), 1), (multimatch(paths, paths), 1), (sed(paths, paths), 0)):
        np.testing.assert_allclose(np.diag(scores), perfect, atol=1e-6)
        np.testing.assert_allclose(scores, scores.T, atol=1e-6)


def test_fixations_too_short_for_a_tick_match_nothing():
    brief = np.full((1, 4, 3), 0.01, np.float32)
    assert scanmatch(brief, brief, True) == 0
