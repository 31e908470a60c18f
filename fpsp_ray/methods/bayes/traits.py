"""A viewer's weights in plain numbers. Each is read off the predicted maps, so it is linear in the weights."""

import torch
from torch import Tensor

from fpsp_ray.methods.bayes.terms import shifts
from fpsp_ray.methods.bayes.warp import plane

NAMED_CONCEPTS = 3
HOTSPOT = 0.25  # of the consensus's peak


def traits(bases: Tensor, mean: Tensor, concepts: Tensor | None) -> dict[str, Tensor]:
    """What one unit of each weight adds to each trait on each image: (n, K). `mean` is the average viewer.

    An offset is in percent of the image's width or height. The rest are percentage points of the viewer's gaze.
    """
    m = bases[:, 0]
    height, width = m.shape[1:]
    # How far the average viewer's map would have to move to resemble each basis, as the consensus's slopes see it.
    probe, average = shifts(m[:, None]).mT, torch.einsum("k,nkhw->nhw", mean, bases)
    cells = bases.flatten(2) @ probe @ torch.linalg.pinv(shifts(average[:, None]) @ probe)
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
    shares = (
        bases.flatten(2) @ torch.stack([region.expand_as(m) for region in regions.values()], -1).flatten(1, 2).float()
    )
    found = {"offset/x": cells[..., 0] / width, "offset/y": cells[..., 1] / height}
    return {name: 100 * value for name, value in (found | dict(zip(regions, shares.unbind(2), strict=True))).items()}
