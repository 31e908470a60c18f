"""The basis maps that describe a viewer: the consensus on an image, and the ways in which one person departs from it.

Distances are in cells. The grid follows the maps' blur, so a cell is about 0.6 σ on any dataset.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fpsp_ray.core.maps import blur, normalise, pool_mean, resize
from fpsp_ray.core.scenes import Scenes, Tensors
from fpsp_ray.core.settings import Settings
from fpsp_ray.methods.bayes.warp import plane, slopes, warp

BACKGROUND = 0.3  # of the uniform map, added wherever a map divides
MOVING_CONCEPTS = 6


@dataclass(frozen=True)
class Cues:
    """What is known about some images, before the viewer is."""

    usm: Tensor  # (n, H, W)
    gaze: Tensor | None  # (n, P, H, W), aligned
    viewed: Tensor | None
    saliency: Tensor | None  # (n, H, W), where that is not already the USM
    concepts: Tensor | None  # (n, D, H, W)

    def take(self, rows: Tensor) -> "Cues":
        return replace(self, **{name: cue[rows] for name, cue in vars(self).items() if cue is not None})

    def without(self, viewer: int) -> "Cues":
        if self.gaze is None or self.viewed is None:
            return self
        viewed = self.viewed & (torch.arange(self.viewed.shape[1]) != viewer)
        return replace(self, gaze=self.gaze * viewed[..., None, None], viewed=viewed)

    def consensus(self, trust: Tensor) -> Tensor:
        """(n, H, W): the best guess at an average viewer, with the share `trust` given to the predicted map."""
        recorded = self.usm
        if self.gaze is not None:
            # Scaled to one length, as CC scales them: a viewer with few fixations does not dominate the peaks.
            lengths = self.gaze.flatten(2).norm(dim=2).clamp_min(1e-12)
            recorded = normalise(torch.einsum("np,nphw->nhw", 1 / lengths, self.gaze))
        return recorded if self.saliency is None else torch.lerp(recorded, self.saliency, trust)


def cues(scenes: Scenes, fitted: Tensors, groups: Settings, seen: bool) -> Cues:
    usm = scenes["usm"]
    pool, pixels = seen and groups.pool, groups.meaning and "concepts" in scenes
    return Cues(
        usm,
        warp(scenes["gaze"], fitted["moves"]) if pool else None,
        scenes["viewed"] if pool else None,
        scenes["saliency"] if seen and pixels else None,
        resize(scenes["concepts"], (usm.shape[1], usm.shape[2])) if pixels else None,
    )


def _cosines(shape: torch.Size, count: int) -> Tensor:
    """(count² − 1, H, W): smooth fields, weaker as they get finer, without the constant one."""
    order = torch.arange(count)
    down, across = (torch.cos(math.pi * order[:, None] * (torch.arange(side) + 0.5) / side) for side in shape[-2:])
    strength = (1 + (order[:, None] ** 2 + order**2) / 4).rsqrt()
    return torch.einsum("ab,ah,bw->abhw", strength, down, across).flatten(0, 1)[1:]


def _surround(m: Tensor, sigma: float) -> list[Tensor]:
    """Where a point lies within the crowd of gaze around it: to one side, on a ridge, or standing out."""
    wide = blur(m, sigma) + BACKGROUND / m[0].numel()
    dx, dy = slopes(wide)
    return [
        m / wide * part for part in (sigma * dx, sigma * dy, sigma**2 * slopes(dx)[0], sigma**2 * slopes(dy)[1], m / 2)
    ]


def families(known: Cues, fitted: Tensors, groups: Settings) -> dict[str, Tensor]:
    """Stacks of maps (n, k, H, W), starting with the consensus. A family's weights share one prior variance."""
    m = known.consensus(fitted["trust"])[:, None]
    dx, dy = slopes(m)
    position = plane(m.shape)[1:]
    # A habit can show more, or less, on an image with one clear subject than on a cluttered one.
    focus = (m.flatten(1).norm(dim=1) / fitted["length"]).clamp(0.2, 5).log()[:, None, None, None]
    found = {"consensus": [m]}
    if groups.shape:
        soft, wide, sharp = (normalise(part) for part in (blur(m, 1.5), blur(m, 4), m * m))
        found["spread"] = [soft, wide, sharp, normalise(m.sqrt()), normalise(m * wide)]
        found["spread by focus"] = [focus * wide, focus * sharp]
        found["spread by place"] = [(soft - m) * position, (sharp - m) * position]
        found["curvature"] = [*slopes(dx), slopes(dy)[1]]
        found["surround"] = [part for sigma in (1.8, 3, 7) for part in _surround(m, sigma)]
    if groups.offset:
        found["shift"] = [dx, dy]
        found["shift by focus"] = [focus * dx, focus * dy]
        found["stretch"] = [dx * position, dy * position]
        found["bend"] = [slope * _cosines(m.shape, 4) for slope in (dx, dy)]
        found["peak shift"] = [*slopes(normalise(m * m)), *slopes(blur(m, 3))]
    if groups.space:
        habit = fitted["habit"].expand_as(m)
        found["centre"] = [habit]
        found["region"] = [m * _cosines(m.shape, 4)]
        found["region by focus"] = [focus * m * position / 2, focus * habit]
        found["wander"] = [normalise((m * habit).sqrt()) * _cosines(m.shape, 6)]
    if known.gaze is not None and known.viewed is not None:
        recorded = pool_mean(known.gaze, known.viewed)[:, None]
        spots = (known.gaze - recorded) * known.viewed[..., None, None]
        found["pool spots"] = [spots]
        # Blurred, a pool viewer's map says which things they chose, and not which spot on them.
        found["pool choices"] = [blur(spots, 3) * (m / (blur(recorded, 3) + BACKGROUND / m[0].numel()))]
        agreed, anyone = known.gaze.sqrt().sum(1).square(), known.gaze.square().sum(1).sqrt()
        found["recorded"] = [recorded, normalise(agreed)[:, None], normalise(anyone)[:, None]]
    if known.saliency is not None:
        product = m * known.saliency[:, None]
        found["predicted"] = [known.saliency[:, None], normalise(product.sqrt()), normalise(product)]
    if known.concepts is not None:
        concepts = blur(known.concepts, 1)
        concepts = m * (concepts - (m * concepts).sum((2, 3), keepdim=True))
        found["meaning"] = [concepts]
        if groups.offset:
            found["meaning shift"] = [*slopes(concepts[:, :MOVING_CONCEPTS])]
    return {name: torch.cat(parts, 1) for name, parts in found.items()}


def shifts(m: Tensor) -> Tensor:
    """(n, 2, H × W): how maps (n, 1, H, W) that keep summing to 1 change, per cell moved right and per cell down."""
    slope = torch.cat(slopes(m), 1)
    return (slope.sum((2, 3), keepdim=True) * m - slope).flatten(2)


def stack(found: dict[str, Tensor], groups: Settings) -> Tensor:
    """(n, K, H, W): the consensus, which sums to 1, then departures from it, which move gaze and so sum to 0."""
    maps = torch.cat(list(found.values()), 1)
    m, departures = maps[:, :1], maps[:, 1:]
    departures.addcmul_(departures.sum((2, 3), keepdim=True), m, value=-1)
    if not groups.offset:
        # Other terms can imitate a shift, such as a pull to the right on a lone peak. That part of them goes too.
        shift = shifts(m)
        departures -= (departures.flatten(2) @ torch.linalg.pinv(shift) @ shift).view_as(departures)
    return maps


def bases(scenes: Scenes, groups: Settings, seen: bool) -> Tensor:
    fitted = scenes.models["prior"]
    return stack(families(cues(scenes, fitted, groups, seen), fitted, groups), groups)
