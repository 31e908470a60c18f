"""A viewer's weights in plain numbers. Each is read off the predicted maps, so it is linear in the weights."""

import torch
from torch import Tensor

from fpsp_ray.core.maps import plane
from fpsp_ray.methods.bayes.terms import shifts

NAMED_CONCEPTS = 3
HOTSPOT = 0.25  # of the consensus's peak


def traits(bases: Tensor, mean: Tensor, concepts: Tensor | None) -> dict[str, Tensor]:
    """What one unit of each weight adds to each trait on each image: (n, 1 + K). `mean` is the average viewer.

    An offset is in percent of the image's width or height. The rest are percentage points of the viewer's gaze.
    """
    m = bases[:, 0]
    height, width = m.shape[1:]
    across, down = _offsets(bases, mean).unbind(2)
    found = {"offset/x": across / width, "offset/y": down / height}
    regions = _regions(m, concepts)
    masks = torch.stack([region.expand_as(m).flatten(1) for region in regions.values()], 2)
    shares = bases.flatten(2) @ masks.float()
    found |= dict(zip(regions, shares.unbind(2), strict=True))
    return {name: 100 * value for name, value in found.items()}


def _offsets(bases: Tensor, mean: Tensor) -> Tensor:
    """(n, 1 + K, 2): the cells that the average viewer's map would have to move to resemble each basis."""
    probe = shifts(bases[:, :1]).mT  # the consensus's slopes judge the resemblance
    average = torch.einsum("k,nkhw->nhw", mean, bases)
    return bases.flatten(2) @ probe @ torch.linalg.pinv(shifts(average[:, None]) @ probe)


def _regions(m: Tensor, concepts: Tensor | None) -> dict[str, Tensor]:
    _, x, y = plane(m.shape)
    level = m / m.amax((1, 2), keepdim=True)
    regions = {
        "spread/away from hotspots": level < HOTSPOT,
        "space/right half": x > 0,
        "space/lower half": y > 0,
        "space/centre": x.square() + y.square() < 0.25,
        "preference/strongest hotspot": level > 1 - HOTSPOT,
    }
    if concepts is not None:
        for k, concept in enumerate(concepts[:, :NAMED_CONCEPTS].unbind(1), 1):
            regions[f"preference/image feature {k}"] = concept > (m * concept).sum((1, 2), keepdim=True)
    return regions
