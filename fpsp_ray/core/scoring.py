"""Scoring many predictions of many viewers in one pass over the test images."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fpsp_ray.core.fixation_metrics import auc_judd, information_gain, nss
from fpsp_ray.core.maps import finish, resize
from fpsp_ray.core.metrics import Truth
from fpsp_ray.core.scenes import Scenes, Weighted

MAP_METRICS = ("CC", "Sim", "KLdiv")
FIXATION_METRICS = ("NSS", "AUC", "IG")
CHUNK_IMAGES = 16
RUNS_AT_ONCE = 100

Predictor = Callable[[Scenes], Tensor]


@dataclass(frozen=True)
class _Batch:
    """Predictions of one viewer that are weighted sums of the same bases."""

    viewer: int
    bases: Callable[..., Tensor]
    arguments: tuple[Hashable, ...]
    weights: Tensor  # (R, K)
    rows: slice  # of the scores


def _whole(targets: Scenes, predict: Predictor) -> Tensor:
    maps = predict(targets)
    if maps.ndim != 3 or len(maps) != len(targets):
        raise ValueError(f"A prediction for {len(targets)} images must be (images, H, W), not {tuple(maps.shape)}.")
    return maps[:, None]


def _batches(predictions: Sequence[tuple[int, Predictor]], device: torch.device) -> tuple[list[_Batch], list[int]]:
    """Also gives each prediction's row. Many τ give the same weights, and those share one."""
    groups: dict[tuple, dict[bytes, Tensor]] = defaultdict(dict)
    places = []
    for viewer, predict in predictions:
        summed = predict if isinstance(predict, Weighted) else Weighted(_whole, torch.ones(1), (predict,))
        places.append(((viewer, summed.bases, summed.arguments), summed.weights.numpy().tobytes()))
        groups[places[-1][0]][places[-1][1]] = summed.weights.float()
    rows = {place: i for i, place in enumerate((group, key) for group in groups for key in groups[group])}
    batches, start = [], 0
    for (viewer, bases, arguments), distinct in groups.items():
        for weights in torch.stack(list(distinct.values())).to(device).split(RUNS_AT_ONCE):
            batches.append(_Batch(viewer, bases, arguments, weights, slice(start, start + len(weights))))
            start += len(weights)
    return batches, [rows[place] for place in places]


def _bases(
    targets: Scenes, bases: Callable[..., Tensor], arguments: tuple, shape: tuple, device: torch.device
) -> Tensor:
    maps = bases(targets, *arguments).to(device, torch.float32)
    return (maps if maps.shape[2:] == shape else resize(maps, shape)).flatten(2)


@torch.no_grad()
def score(
    predictions: Sequence[tuple[int, Predictor]], targets: Scenes, truth: Scenes, floor: float, device: torch.device
) -> dict[str, Tensor]:
    """Each metric's scores (predictions, images), on the CPU. They are NaN where the viewer did not see the image.

    `truth` has the held-out viewers' `gaze` and `viewed`. With `hits` and `center_prior`, fixations are scored too.
    """
    batches, rows = _batches(predictions, device)
    names = MAP_METRICS + (FIXATION_METRICS if "hits" in truth else ())
    found = torch.empty(len(targets), max(rows) + 1, len(names), device=device)
    shape = tuple(truth["gaze"].shape[2:])
    for start in range(0, len(targets), CHUNK_IMAGES):
        scenes, recorded = (side.take(slice(start, start + CHUNK_IMAGES)) for side in (targets, truth))
        truths = [Truth(maps) for maps in recorded["gaze"].to(device).transpose(0, 1)]
        viewed = recorded["viewed"].to(device)
        for batch in batches:
            bases = scenes.derived(_bases, batch.bases, batch.arguments, shape, device)
            scores = _score_chunk(batch, bases, truths[batch.viewer], recorded, floor)
            scores = scores.where(viewed[:, batch.viewer, None, None], torch.nan)
            found[start : start + CHUNK_IMAGES, batch.rows] = scores
    return dict(zip(names, found.cpu()[:, rows].permute(2, 1, 0), strict=True))


def _score_chunk(batch: _Batch, bases: Tensor, truth: Truth, recorded: Scenes, floor: float) -> Tensor:
    """(n, R, metrics), an image at a time, in buffers that stay in the cache."""
    flat, scratch = bases.new_empty(2, len(batch.weights), bases.shape[2])
    maps, sums = flat.unflatten(1, recorded["gaze"].shape[2:]), bases.new_empty(len(bases), 4, len(flat))
    on_fixations = []
    for image in range(len(bases)):
        _product(batch.weights, bases[image], flat)
        finish(maps, floor, out=maps)
        if "hits" in recorded:
            hits = recorded["hits"][image, batch.viewer].to(maps)
            baseline = finish(recorded["center_prior"][image].to(maps), floor)
            found = nss(maps, hits), auc_judd(maps, hits), information_gain(maps, baseline, hits)
            on_fixations.append(torch.stack(found, 1))
        truth.sums(image, flat, scratch, sums[image].unbind())
    return torch.cat([truth.scores(sums), *([torch.stack(on_fixations)] if on_fixations else [])], 2)


def _product(weights: Tensor, bases: Tensor, out: Tensor) -> None:
    if out.is_cpu:  # NumPy's BLAS uses wide vectors on every maker's processors, and torch's on one's
        np.matmul(weights.numpy(), bases.numpy(), out=out.numpy())
    else:
        torch.mm(weights, bases, out=out)
