"""One path that stands for many: by local search, the one that best matches a model's samples on all three metrics."""

import numpy as np
import torch
from torch import Tensor

from fpsp_ray.core.path_metrics import multimatch, scanmatch, sed

SED_WEIGHT, MULTIMATCH_WEIGHT = 0.04, 1.0  # against ScanMatch
ROUNDS = 2
WHOLE = 30  # fixations. Of a longer path only the start is searched, which is its most predictable part
PLACES = 48  # fixations of the samples that are tried at each step
SHORTLIST = 4
PACES = 0.7, 1.4


def _rough_merit(paths: np.ndarray, samples: np.ndarray, scanmatch_weight: float = 1) -> np.ndarray:
    """What is quick to compute: it leaves out durations."""
    return (scanmatch_weight * scanmatch(paths, samples, False) - SED_WEIGHT * sed(paths, samples)).mean(1)


def merit(paths: np.ndarray, samples: np.ndarray) -> np.ndarray:
    slow = scanmatch(paths, samples, True) / 2 + MULTIMATCH_WEIGHT * multimatch(paths, samples)
    return _rough_merit(paths, samples, 1 / 2) + slow.mean(1)


def _edits(path: np.ndarray, step: int, places: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Promising changes at one step: the fixation moved, made briefer or longer, or dropped, or one put before it."""
    moved = np.repeat(path[None], len(places), 0)
    moved[:, step, :2] = places
    inserted = np.insert(moved, step + 1, path[step], 1)
    paced = np.repeat(path[None], len(PACES), 0)
    paced[:, step, 2] *= PACES
    edits = [
        *moved[np.argsort(-_rough_merit(moved, samples), stable=True)[:SHORTLIST]],
        inserted[_rough_merit(inserted, samples).argmax()],
        *paced,
        *[np.delete(path, step, 0)] * (len(path) > 1),
    ]
    stacked = np.full((len(edits), len(path) + 1, 3), np.nan, np.float32)
    for row, edit in zip(stacked, edits, strict=True):
        row[: len(edit)] = edit
    return stacked


def _fixations(paths: np.ndarray) -> np.ndarray:
    return paths[np.isfinite(paths[..., 0])]


def typical(drawn: Tensor) -> Tensor:
    """(1, L, 3), from samples (S, L, 3). It starts from the most central sample, with the mean durations."""
    samples, random = drawn.numpy(), np.random.default_rng(0)
    path = _fixations(samples[_rough_merit(samples, samples).argmax()])
    path[:, 2] = np.nanmean(samples[:, : len(path), 2], 0)
    best, places = merit(path[None], samples)[0], _fixations(samples)[:, :2]
    reach = max(2, WHOLE**3 // len(path) ** 2)  # an edit costs the square of the length
    for _ in range(ROUNDS):
        step = 0
        while step < min(len(path), reach):
            edits = _edits(path, step, places[random.integers(len(places), size=PLACES)], samples)
            merits = merit(edits, samples)
            if merits.max() > best:
                best, path = merits.max(), _fixations(edits[merits.argmax()])
            step += 1
    return torch.from_numpy(path)[None]
