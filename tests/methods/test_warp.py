import pytest
import torch

from fpsp_ray.core.maps import render, slopes
from fpsp_ray.core.scenes import Scenes
from fpsp_ray.methods.bayes.warp import alignment, warp

SHAPE = 24, 32
CELLS = torch.tensor(SHAPE[::-1])


def peaks(cells):
    """A map for each row of `cells` (n, F, 2), with a Gaussian of σ = 2 cells on each point."""
    trial = torch.arange(len(cells)).repeat_interleave(cells.shape[1])
    return render(trial, cells.flatten(0, 1) / CELLS, (2 / CELLS).expand(len(cells), 2), SHAPE)


def test_slopes_match_the_derivative_of_a_gaussian():
    peak = peaks(torch.tensor([[[15.0, 11.0]]]))[0]
    x, y = torch.arange(32) + 0.5 - 15, torch.arange(24)[:, None] + 0.5 - 11
    for slope, distance in zip(slopes(peak), (x, y), strict=True):
        exact = -distance / 2**2 * peak
        torch.testing.assert_close(slope, exact, atol=0.03 * exact.max(), rtol=0)


def test_warp_moves_a_map_right_and_down():
    start = torch.tensor([[[12.0, 10.0]]])
    moved = warp(peaks(start), torch.tensor([[[1.5, 0, 0], [0.5, 0, 0]]]))
    expected = peaks(start + torch.tensor([1.5, 0.5]))
    torch.testing.assert_close(moved, expected, atol=0.04 * expected.max(), rtol=0)


def test_alignment_undoes_each_viewers_shift_despite_missing_trials():
    random = torch.Generator().manual_seed(0)
    places = (0.2 + 0.6 * torch.rand(80, 3, 2, generator=random)) * CELLS
    shifts = torch.tensor([[1.0, 0.0], [-1.0, 0.5], [0.0, -1.0], [0.0, 0.5]])
    viewed = torch.rand(80, 4, generator=random) < 0.8
    gaze = torch.stack([peaks(places + shift) for shift in shifts], 1) * viewed[..., None, None]
    moves = alignment(Scenes({"gaze": gaze, "viewed": viewed}))
    assert moves[..., 0].numpy() == pytest.approx(-shifts.numpy(), abs=0.15)
    assert moves[..., 1:].abs().max() < 0.15
