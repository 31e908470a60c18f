"""A fit's scanpaths on one image: its own or, for a method that gives only a map, paths read off that map."""

from collections.abc import Callable

import torch
from torch import Tensor

from fpsp_ray.core.maps import as_floats, finish
from fpsp_ray.core.scanpaths import draw_cells, lengths, listed, points_in, random_for
from fpsp_ray.core.scenes import Fit, Scenes

INHIBITION = 0.06  # the σ of what a fixation takes from the map, as a share of the image's sides
LONGEST_FIXATION = 60  # seconds; more is a mistake of units


@torch.no_grad()
def predicted_paths(fit: Fit, image: Scenes, samples: int, usual: Tensor | None = None) -> Tensor:
    """(1 + samples, L, 3), the typical path first. A fit without `scanpaths` needs the pool's `usual` path."""
    if fit.scanpaths:
        return image.derived(_own_paths, fit.scanpaths, samples)
    return image.derived(_from_the_map, fit.predict, samples, usual)


def _own_paths(image: Scenes, scanpaths: Callable[[Scenes, int], Tensor], samples: int) -> Tensor:
    given = as_floats(scanpaths(image, samples))
    if given.ndim != 4 or (*given.shape[:2], given.shape[3]) != (1, 1 + samples, 3):
        raise ValueError(f"For one image, scanpaths must give (1, {1 + samples}, L, 3), not {tuple(given.shape)}.")
    paths = given[0]
    is_fixation = torch.arange(paths.shape[1]) < lengths(paths)[:, None]
    limits = torch.tensor([1, 1, LONGEST_FIXATION])
    fixations = paths[is_fixation]
    if not lengths(paths).all() or not ((fixations >= 0) & (fixations <= limits)).all():
        raise ValueError(
            "A scanpath needs at least one fixation, each with x and y from 0 to 1 and a duration in seconds. "
            "Only its end may be NaN."
        )
    return listed(paths.where(is_fixation[..., None], torch.nan))


def _from_the_map(image: Scenes, predict: Callable[[Scenes], Tensor], samples: int, usual: Tensor) -> Tensor:
    """The typical path goes from peak to peak, and a sample's fixations are drawn one by one, with no memory.

    All start where the usual path does, and have its length and durations.
    """
    saliency = finish(as_floats(image.derived(predict))[0], 0)
    later, random = len(usual) - 1, random_for(saliency)
    drawn = draw_cells(saliency.flatten().expand(samples, -1), later, random)
    paths = usual.repeat(1 + samples, 1, 1)
    paths[0, 1:, :2] = _peaks(saliency, later)
    paths[1:, 1:, :2] = points_in(drawn, saliency.shape, torch.rand(samples, later, 2, generator=random))
    return paths


def _peaks(saliency: Tensor, count: int) -> Tensor:
    """(count, 2), by winner-take-all with inhibition of return."""
    left, points = saliency.flatten().clone(), points_in(torch.arange(saliency.numel()), saliency.shape)
    peaks = torch.zeros(count, 2)
    for step in range(count):
        peaks[step] = points[left.argmax()]
        left *= 1 - torch.exp(-(points - peaks[step]).square().sum(1).clamp_max(0.25) / (2 * INHIBITION**2))
    return peaks
