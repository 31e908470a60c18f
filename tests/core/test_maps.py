import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from fpsp_ray.core.maps import _by_products, finish, render
from fpsp_ray.data.gaze import gaze
from fpsp_ray.data.grid import grid, grid_shape
from tests.support import Bench, score_maps


@given(st.integers(0, 1000))
def test_render_is_a_gaussian_on_every_fixation(seed):
    random = np.random.default_rng(seed)
    trial, points, sigmas = random.integers(4, size=20), random.random((20, 2)), random.uniform(0.1, 0.3, (5, 2))
    maps = render(torch.tensor(trial), torch.tensor(points).float(), torch.tensor(sigmas).float(), (8, 12))
    y, x = np.meshgrid((np.arange(8) + 0.5) / 8, (np.arange(12) + 0.5) / 12, indexing="ij")
    for t, (across, down) in enumerate(sigmas):
        bells = [np.exp(-((x - a) ** 2) / 2 / across**2 - (y - b) ** 2 / 2 / down**2) for a, b in points[trial == t]]
        expected = sum(bells) / np.sum(bells) if bells else np.zeros((8, 12))
        np.testing.assert_allclose(maps[t], expected, atol=1e-6)


@given(st.floats(1, 160), st.floats(1, 160))
def test_the_grid_gives_sigma_at_least_one_and_a_half_cells(high, wide):
    height, width = grid_shape(np.array([[wide, high]]), np.ones(1))
    assert height / high >= 1.5 and width / wide >= 1.5


@given(*4 * [st.integers(1, 20)])
def test_bilinear_on_a_gpu_is_torchs_interpolation(h, w, height, width):
    maps = torch.rand(2, 3, h, w, generator=torch.Generator().manual_seed(0))
    expected = torch.nn.functional.interpolate(maps, (height, width), mode="bilinear")
    torch.testing.assert_close(_by_products(maps, (height, width)), expected)


def test_finish_clips_normalises_and_mixes_in_the_floor():
    finished = finish(torch.tensor([[-5.0, 1], [3, 0]]), 0.2)
    np.testing.assert_allclose(finished, [[0.05, 0.25], [0.65, 0.05]], atol=1e-7)


@pytest.mark.parametrize("name", ["dataset", "osie"])
def test_scores_on_the_grid_are_those_at_full_resolution(name, request):
    whole = request.getfixturevalue(name)
    part = whole.subset(np.arange(6), np.arange(6))
    small = gaze(part, grid(part))["gaze"]
    on_grid = score_maps(small[:, 1:].mean(1), small[:, 0])[:2]
    full = []
    for image, (width, height) in enumerate(part.sizes):
        own = part.fixations[part.fixations.image == image]
        counts = np.zeros((6, height, width))
        np.add.at(counts, (own.subject, own.y.astype(int), own.x.astype(int)), 1)
        counts /= counts.sum((1, 2), keepdims=True)
        maps = [gaussian_filter(c, part.sigmas[image], mode="constant") for c in (counts[0], counts[1:].sum(0))]
        truth, usm = (m.ravel() / m.sum() for m in maps)
        full.append([np.corrcoef(truth, usm)[0, 1], np.minimum(truth, usm).sum()])
    np.testing.assert_allclose(on_grid, np.mean(full, 0), atol=0.005)


@pytest.mark.parametrize(("name", "reference"), [("osie", (0.683, 0.537, 1.12)), ("psm", (0.744, 0.598, 0.68))])
def test_the_universal_map_scores_as_an_independent_prototype_did(name, reference, request):
    bench = Bench(request.getfixturevalue(name))
    records = [bench.record({"method": "usm", "maps.floor": 0, "seed": seed}) for seed in range(5)]
    means = [np.mean([viewer[m] for r in records for viewer in r["viewers"]]) for m in ("CC", "Sim", "KLdiv")]
    # The reference is a mean of five splits, on a slightly finer grid for OSIE.
    assert means[:2] == pytest.approx(reference[:2], abs=0.01)
    assert means[2] == pytest.approx(reference[2], abs=0.04)
