"""The features of each cell as the place of a next fixation. Its log chance is their weighted sum, less a constant.

S paths so far are handled at once. A term is some maps times some gates: numbers that depend on the path alone.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from fpsp_ray.core.scanpaths import cells_of, lengths
from fpsp_ray.methods.scanpath.cues import Cues

SACCADE_LENGTHS = 0.7, 1.5, 3, 6, 12, 24  # cells; each is the middle of a bump in the length's logarithm
MEMORY_BLURS = 1.5, 4  # cells
EARLY_CONCEPTS = 4


@dataclass(frozen=True)
class Term:
    gates: Tensor  # (S, g)
    maps: Tensor  # (k, cells), or (S, k, cells) where they depend on the path

    @property
    def size(self) -> int:
        return self.gates.shape[1] * self.maps.shape[-2]


Terms = dict[str, Term]  # by family: a family's weights share one prior variance


def logits(terms: Terms, weights: Tensor) -> Tensor:
    """(S, cells)"""
    first = next(iter(terms.values()))
    total = torch.zeros(len(first.gates), first.maps.shape[-1])
    for term, own in zip(terms.values(), weights.float().split([term.size for term in terms.values()]), strict=True):
        strengths = term.gates @ own.view(term.gates.shape[1], term.maps.shape[-2])
        if term.maps.ndim == 2:
            total.addmm_(strengths, term.maps)
        else:
            total[:, None].baddbmm_(strengths[:, None], term.maps)
    return total


def features(terms: Terms, cells: Tensor) -> Tensor:
    """(S, M, K), at M cells for each path."""
    found = []
    for term in terms.values():
        maps = term.maps.expand(len(cells), -1, -1)
        values = maps.gather(2, cells[:, None].expand(-1, maps.shape[1], -1)).mT
        found.append((term.gates[:, None, :, None] * values[:, :, None]).flatten(2))
    return torch.cat(found, 2)


def _of_the_image(known: Cues, gate: Tensor) -> Terms:
    names = "salience", "offset", "stretch", "place", "concepts"
    return {name: Term(gate, getattr(known, name)) for name in names}


def map_terms(known: Cues, earlier: Tensor) -> Terms:
    """For any fixation, whatever came before it. These give the viewer's map."""
    always = torch.ones(len(earlier), 1)
    return _of_the_image(known, always) | {"start": Term(always, known.start[:3])}


@dataclass(frozen=True)
class History:
    """Of paths so far (S, L, 3). Where a path is too short to have something, that is zero."""

    count: Tensor  # (S,)
    recent: Tensor  # (S, L, 3), the last fixation first
    heading: Tensor  # (S, 2): the last saccade's direction
    stride: Tensor  # (S,): the logarithm of its length, about a usual one's

    @classmethod
    def of(cls, earlier: Tensor, shape: tuple[int, int]) -> "History":
        count = lengths(earlier)
        back = count[:, None] - 1 - torch.arange(max(2, earlier.shape[1]))
        recent = earlier[torch.arange(len(earlier))[:, None], back.clamp_min(0)].where(back[..., None] >= 0, 0)
        saccade = (recent[:, 0, :2] - recent[:, 1, :2]) * torch.tensor(shape[::-1]) * (count > 1)[:, None]
        length = saccade.norm(dim=1) + 0.5
        return cls(count, recent, saccade / length[:, None], (length / 8).log() * (count > 1))


@cache
def _saccade_maps(height: int, width: int) -> np.ndarray:
    """(H, W, k, H, W): from any cell, the length and direction of the saccade to each cell.

    It is a view of one small table. NumPy copies from such a view several times as fast as torch.
    """
    down, across = torch.meshgrid(*(torch.arange(1.0 - side, side) for side in (height, width)), indexing="ij")
    length, angle = torch.hypot(across, down), torch.atan2(down, across)
    octaves = (length + 0.3).log2()
    bumps = [torch.exp(-((octaves - math.log2(middle)) / 0.8).square().clamp_max(20)) for middle in SACCADE_LENGTHS]
    far = length / (length + 2)  # a very short saccade's direction is mostly noise
    directions = [angle.cos(), angle.sin(), (2 * angle).cos(), (4 * angle).cos()]
    table = torch.stack([octaves / 2, *bumps, *(far * direction for direction in directions)])
    return table.unfold(1, height, 1).unfold(2, width, 1).permute(1, 2, 0, 3, 4).numpy()[::-1, ::-1]


def _memory(history: History, shape: tuple[int, int]) -> Tensor:
    """(S, k, cells): nearness to the fixation before the last, and to all those before that."""
    back = torch.arange(1, history.recent.shape[1])
    exists = back < history.count[:, None]
    found = []
    for sigma in MEMORY_BLURS:
        across, down = (
            torch.exp(-((torch.arange(side) + 0.5 - side * at[..., None]) / sigma).square().clamp_max(40) / 2)
            for side, at in zip(shape[::-1], history.recent[:, 1:, :2].unbind(2), strict=True)
        )
        down = down.mT * exists[:, None]
        found += [down[..., :1] * across[:, :1], (down[..., 1:] @ across[:, 1:]).clamp_max_(1)]
    return torch.stack(found, 1).flatten(2)


def path_terms(known: Cues, earlier: Tensor) -> Terms:
    history, (height, width) = History.of(earlier, known.shape), known.shape
    count, last = history.count[:, None].float(), cells_of(history.recent[:, 0], known.shape)
    later = (count > 0).float()
    when = later * torch.cat([torch.exp(1 - count), (count.clamp_min(1) / 4).log()], 1)

    saccades = torch.from_numpy(_saccade_maps(height, width)[divmod(last.numpy(), width)]).flatten(2)
    length, direction = saccades.split([1 + len(SACCADE_LENGTHS), 4], 1)
    forward = history.heading[:, None] @ direction[:, :2]
    here = known.salience[0, last][:, None] / 2 - 0.5
    terms = _of_the_image(known, later) | {
        "start": Term(1 - later, known.start),
        "salience in time": Term(when, known.salience),
        "place in time": Term(when, known.place[:4]),
        "concepts in time": Term(when, known.concepts[:EARLY_CONCEPTS]),
        "length": Term(later, length),
        "length by context": Term(torch.cat([when, history.stride[:, None], later * here], 1), length[:, :5:2]),
        "length by salience": Term(later, length[:, :5:2] * known.salience[0] / 2),
        "direction": Term(later, direction),
        "direction in time": Term(when, direction[:, :2]),
        "turn": Term(later, torch.cat([forward, forward.square()], 1)),
        "memory": Term(later, _memory(history, known.shape)),
    }
    if len(known.concepts):
        terms["likeness"] = Term(later, (known.looks[:, last].T @ known.looks)[:, None])
    return terms
