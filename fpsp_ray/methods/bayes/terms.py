"""The basis maps that describe a viewer: the consensus on an image, and the ways in which one person departs from it.

Distances are in cells. The grid follows the maps' blur, so a cell is about 0.6 σ on any dataset.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fpsp_ray.core.maps import blur, normalise, plane, resize, slopes
from fpsp_ray.core.scenes import Scenes, Tensors
from fpsp_ray.core.settings import Settings
from fpsp_ray.methods.bayes.pool import CHOICE_BLUR, Pool, pool_of

BACKGROUND = 0.3  # of the uniform map, added wherever a map divides
MOVING_CONCEPTS = 6
CHUNK = 8  # images whose bases are made at once

# Stacks of maps (n, k, H, W) by name. A family's weights share one prior variance.
Families = dict[str, list[Tensor]]


@dataclass(frozen=True)
class Cues:
    """What is known about some images, before the viewer is."""

    usm: Tensor  # (n, H, W)
    pool: Pool | None
    saliency: Tensor | None  # (n, H, W), where that is not already the USM
    concepts: Tensor | None  # (n, D, H, W)

    def take(self, rows: Tensor) -> "Cues":
        return replace(self, **{name: cue[rows] for name, cue in vars(self).items() if cue is not None})

    def consensus(self, trust: Tensor) -> Tensor:
        """Eq. B3, (n, H, W): the best guess at an average viewer, with the share `trust` given to the predicted map."""
        # Maps are scaled to one length, as CC scales them: a viewer with few fixations does not dominate the peaks.
        recorded = self.usm if self.pool is None else normalise(self.pool.levelled[:, 0])
        return recorded if self.saliency is None else torch.lerp(recorded, self.saliency, trust)


def cues(scenes: Scenes, fitted: Tensors, groups: Settings, seen: bool) -> Cues:
    usm = scenes["usm"]
    pixels = groups.meaning and "concepts" in scenes
    return Cues(
        usm=usm,
        pool=pool_of(scenes, fitted) if seen and groups.pool else None,
        saliency=scenes["saliency"] if seen and pixels else None,
        concepts=resize(scenes["concepts"], (usm.shape[1], usm.shape[2])) if pixels else None,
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


def _shape(m: Tensor, focus: Tensor) -> Families:
    dx, dy = slopes(m)
    position = plane(m.shape)[1:]
    soft, wide, sharp = (normalise(part) for part in (blur(m, 1.5), blur(m, 4), m * m))
    return {
        "spread": [soft, wide, sharp, normalise(m.sqrt()), normalise(m * wide)],
        "spread by focus": [focus * wide, focus * sharp],
        "spread by place": [(soft - m) * position, (sharp - m) * position],
        "curvature": [*slopes(dx), slopes(dy)[1]],
        "surround": [part for sigma in (1.8, 3, 7) for part in _surround(m, sigma)],
    }


def _offset(m: Tensor, focus: Tensor) -> Families:
    dx, dy = slopes(m)
    position, fields = plane(m.shape)[1:], _cosines(m.shape, 4)
    return {
        "shift": [dx, dy],
        "shift by focus": [focus * dx, focus * dy],
        "stretch": [dx * position, dy * position],
        "bend": [dx * fields, dy * fields],
        "peak shift": [*slopes(normalise(m * m)), *slopes(blur(m, 3))],
    }


def _space(m: Tensor, focus: Tensor, habit: Tensor) -> Families:
    position = plane(m.shape)[1:]
    return {
        "centre": [habit],
        "region": [m * _cosines(m.shape, 4)],
        "region by focus": [focus * m * position / 2, focus * habit],
        "wander": [normalise((m * habit).sqrt()) * _cosines(m.shape, 6)],
    }


def _pool(m: Tensor, pool: Pool) -> Families:
    recorded, spots = pool.mean(), pool.contrasts()
    share = m / (blur(recorded, CHOICE_BLUR) + BACKGROUND / m[0].numel())
    agreed, anyone = pool.roots.square(), pool.squares.sqrt()
    return {
        "pool spots": [spots],
        "pool choices": [blur(spots, CHOICE_BLUR) * share],
        "recorded": [recorded, normalise(agreed), normalise(anyone)],
    }


def _predicted(m: Tensor, saliency: Tensor) -> Families:
    product = m * saliency
    return {"predicted": [saliency, normalise(product.sqrt()), normalise(product)]}


def _meaning(m: Tensor, concepts: Tensor, offset: bool) -> Families:
    concepts = blur(concepts, 1)
    tastes = m * (concepts - (m * concepts).sum((2, 3), keepdim=True))
    moving = {"meaning shift": [*slopes(tastes[:, :MOVING_CONCEPTS])]} if offset else {}
    return {"meaning": [tastes]} | moving


def families(known: Cues, fitted: Tensors, groups: Settings) -> Families:
    """The consensus, then the maps f of Eq. B6. Stored weights follow this order."""
    m = known.consensus(fitted["trust"])[:, None]
    # A habit can show more, or less, on an image with one clear subject than on a cluttered one.
    focus = (m.flatten(1).norm(dim=1) / fitted["length"]).clamp(0.2, 5).log()[:, None, None, None]
    found = {"consensus": [m]}
    if groups.shape:
        found |= _shape(m, focus)
    if groups.offset:
        found |= _offset(m, focus)
    if groups.space:
        found |= _space(m, focus, fitted["habit"].expand_as(m))
    if known.pool is not None:
        found |= _pool(m, known.pool)
    if known.saliency is not None:
        found |= _predicted(m, known.saliency[:, None])
    if known.concepts is not None:
        found |= _meaning(m, known.concepts, groups.offset)
    return found


def shifts(m: Tensor) -> Tensor:
    """(n, 2, H × W): how maps (n, 1, H, W) that keep summing to 1 change, per cell moved right and per cell down."""
    slope = torch.cat(slopes(m), 1)
    return (slope.sum((2, 3), keepdim=True) * m - slope).flatten(2)


def stack(known: Cues, fitted: Tensors, groups: Settings) -> Tensor:
    """Eq. B6, (n, 1 + K, H, W): the consensus, which sums to 1, then the departures, which move gaze and sum to 0."""
    maps = torch.cat([part for parts in families(known, fitted, groups).values() for part in parts], 1)
    m, departures = maps[:, :1], maps[:, 1:]
    departures.addcmul_(departures.sum((2, 3), keepdim=True), m, value=-1)
    if not groups.offset:
        # Other terms can imitate a shift, such as a pull to the right on a lone peak. That part of them goes too.
        shift = shifts(m)
        departures -= (departures.flatten(2) @ torch.linalg.pinv(shift) @ shift).view_as(departures)
    return maps


def bases(scenes: Scenes, groups: Settings, seen: bool) -> Tensor:
    fitted = scenes.models["prior"]
    return stack(cues(scenes, fitted, groups, seen), fitted, groups)


def with_consensus(weights: Tensor) -> Tensor:
    """Eq. B1: the weights of all the bases, from those of the departures."""
    return torch.cat([torch.ones(1), weights.float()])
