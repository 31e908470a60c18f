"""Scoring predicted scanpaths against recorded ones, one test image at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fpsp_ray.core.maps import as_floats, finish, resize
from fpsp_ray.core.path_metrics import multimatch, scanmatch, sed
from fpsp_ray.core.path_prediction import predicted_paths
from fpsp_ray.core.path_spread import histograms
from fpsp_ray.core.scanpaths import cells_of, joined, lengths, listed, steps
from fpsp_ray.core.scenes import Fit, Scenes

PATH_METRICS = "bits", "ScanMatch", "MultiMatch", "SED"


@dataclass
class PathScores:
    """One fit against one viewer, on the images that they saw. A trial's viewings are averaged."""

    images: list[int] = field(default_factory=list)
    bits: list[Tensor] = field(default_factory=list)  # of every fixation but the first ones
    likenesses: list[np.ndarray] = field(default_factory=list)  # see `_likenesses`
    predicted: list[Tensor] = field(default_factory=list)  # (2, L, 3): the typical path and a sample
    recorded: list[Tensor] = field(default_factory=list)

    def _of_path(self, path: int) -> dict[str, np.ndarray]:
        plain, timed, multi, edits = np.stack(self.likenesses)[:, :, path].T
        return {"ScanMatch": _harmonic(plain, timed), "MultiMatch": multi, "SED": edits}

    def by_trial(self) -> dict[str, np.ndarray]:
        """Values whose means are the viewer's scores. `bits` is per fixation, so a longer trial counts for more."""
        usual_count = sum(map(len, self.bits)) / len(self.bits)
        bits = np.array([float(own.sum()) for own in self.bits]) / (usual_count or 1)
        return {"bits": bits, **self._of_path(0)}

    def described(self) -> dict[str, Any]:
        """The sample's scores, and what the paths are like."""
        predicted = joined([both[None] for both in self.predicted])
        paths = {"typical": predicted[:, 0], "sample": predicted[:, 1], "recorded": joined(self.recorded)}
        found: dict[str, Any] = {f"sample_{name}": float(own.mean()) for name, own in self._of_path(1).items()}
        found |= {f"{kind}_length": float(lengths(own).double().mean()) for kind, own in paths.items()}
        for kind in ("sample", "recorded"):
            found |= {f"{kind}_{name}": counts for name, counts in histograms(paths[kind].numpy()).items()}
        return found


def _harmonic(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """A value for each trial, whose mean is the harmonic mean of the two means: that mean's linear form."""
    total = a.mean() + b.mean()
    return 2 * (a * b.mean() ** 2 + b * a.mean() ** 2) / (total**2 or 1)


def _likenesses(predicted: Tensor, recorded: Tensor) -> np.ndarray:
    """(4, predicted paths): ScanMatch without and with durations, MultiMatch and SED."""
    both = predicted.numpy(), recorded.numpy()
    return np.stack([scanmatch(*both, False), scanmatch(*both, True), multimatch(*both), sed(*both)]).mean(2)


def _next_maps(fit: Fit, image: Scenes, earlier: Tensor) -> Tensor:
    """(F, H, W). A method that does not follow a path gives its one map for every fixation."""
    if fit.next_fixation is None:
        return as_floats(image.derived(fit.predict))
    maps = as_floats(fit.next_fixation(image, earlier[None]))
    if maps.ndim != 4 or maps.shape[:2] != (1, len(earlier)):
        raise ValueError(
            f"For these paths, next_fixation must give (1, {len(earlier)}, H, W), not {tuple(maps.shape)}."
        )
    return maps[0]


def bits(fit: Fit, image: Scenes, paths: Tensor, centre: Tensor, floor: float) -> Tensor:
    """log2 of each later fixation's likelihood, over the centre prior's. The fit is shown only what came before it."""
    earlier, fixations = steps(paths)
    later = lengths(earlier) > 0
    if not later.any():
        return torch.zeros(0)
    maps = _next_maps(fit, image, earlier[later])
    maps = maps if maps.shape[1:] == centre.shape else resize(maps, (centre.shape[0], centre.shape[1]))
    cells = cells_of(fixations[later], centre.shape)
    chances = finish(maps, floor).flatten(1).expand(len(cells), -1)[torch.arange(len(cells)), cells]
    return (chances / finish(centre, floor).flatten()[cells]).log2()


@torch.no_grad()
def score_paths(
    fits: Sequence[tuple[int, Fit]],
    targets: Scenes,
    truth: Scenes,
    floor: float,
    report: Callable[[float], None] = lambda done: None,
) -> tuple[dict[str, Tensor], list[dict[str, Any]]]:
    """Each metric's scores (fits, images), NaN where the viewer did not see the image; and what the paths are like.

    `truth` has the held-out viewers' `paths`, the `center_prior`, and the pool's `usual_path`.
    """
    found = [PathScores() for _ in fits]
    for i, (image, recorded) in enumerate(zip(targets.chunks(1), truth.chunks(1), strict=True)):
        viewed = recorded["viewed"][0].tolist()
        present = [(viewer, fit, scores) for (viewer, fit), scores in zip(fits, found, strict=True) if viewed[viewer]]
        # Every path is predicted before any fit is shown a recorded one.
        for _, fit, scores in present:
            scores.predicted.append(predicted_paths(fit, image, 1, truth.models["usual_path"]["path"]))
        for viewer, fit, scores in present:
            own = listed(recorded["paths"][0, viewer])
            scores.images.append(i)
            scores.recorded.append(own)
            scores.likenesses.append(_likenesses(scores.predicted[-1], own))
            scores.bits.append(bits(fit, image, own, recorded["center_prior"][0], floor))
        report((i + 1) / len(targets))
    by_trial = {name: torch.full((len(fits), len(targets)), torch.nan) for name in PATH_METRICS}
    for row, scores in enumerate(found):
        for name, values in scores.by_trial().items():
            by_trial[name][row, scores.images] = torch.from_numpy(values).float()
    return by_trial, [scores.described() for scores in found]
