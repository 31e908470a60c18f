"""Fitting the held-out viewers of a block of runs, and scoring them."""

import base64
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fpsp_ray.core.devices import repeatable
from fpsp_ray.core.maps import finish, resize
from fpsp_ray.core.scenes import Fit, Scenes, Shots, Weighted
from fpsp_ray.core.scoring import score
from fpsp_ray.core.settings import Settings
from fpsp_ray.data.splits import Split
from fpsp_ray.errors import UserError
from fpsp_ray.pipeline.code import is_ours
from fpsp_ray.pipeline.config import IMAGE_GROUPS
from fpsp_ray.pipeline.failures import cause
from fpsp_ray.pipeline.functions import Function, call, random_state
from fpsp_ray.pipeline.stages import Get, Inputs, Stage
from fpsp_ray.pipeline.store import Record

BLOCK_RUNS = 100
BLOCK_TRIALS = 12_000_000  # runs × viewers × test images, whose scores are held at once
Report = Callable[[float], None]  # takes the share of the work that is done


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    key: str
    used: Mapping[str, Any]  # the settings that matter to it
    method: Function
    settings: Settings  # as the method gets them
    # `target`: what the method knows of the test images. `truth`: the held-out viewers' gaze there, for the scorer.
    # With shots, also `train` and `known`: the same of the training images.
    inputs: Mapping[str, Inputs]
    ranking: Stage | None
    usm: Stage
    split: Split
    shape: tuple[int, int]
    blind: bool  # the method never sees anyone's gaze on a test image

    @property
    def stages(self) -> list[Stage]:
        return [*(stage for side in self.inputs.values() for stage in side.stages), *filter(None, [self.ranking])]

    @property
    def scores_paths(self) -> bool:
        return self.used["metrics"] == "scanpath"

    @property
    def on_gpu(self) -> bool:
        return self.used["scoring.device"] == "cuda"


def blocks(runs: Sequence[Run]) -> list[list[Run]]:
    """Runs that share their inputs, with those that share shots side by side. Workers play no part in this."""
    groups: dict[tuple, list[Run]] = {}
    for run in runs:
        truth, *others = (run.inputs[side].keys for side in sorted(run.inputs, key=lambda side: side != "truth"))
        inputs = truth, len(others), *others  # a split's control comes early, since MLflow waits for it
        # A user's method has blocks of its own, so that a crash takes no other method with it.
        apart = "" if is_ours(run.method) else run.used["method"]
        # Scanpaths are slow to predict, so only runs with the same shots, which may share them, go together.
        shots = (run.ranking.key, run.used["shots"]) if run.scores_paths and run.ranking else ()
        groups.setdefault((tuple(inputs), run.used["maps.floor"], run.on_gpu, apart, shots), []).append(run)
    found = []
    for _, group in sorted(groups.items()):  # split by split
        group.sort(key=lambda run: (run.ranking.key, run.used["shots"]) if run.ranking else ())
        split = group[0].split
        size = max(1, min(BLOCK_RUNS, BLOCK_TRIALS // (len(split.held_out) * len(split.test))))
        found += [group[start : start + size] for start in range(0, len(group), size)]
    return found


def portable(block: Sequence[Run], share: Callable[[Stage], Any]) -> list[Run]:
    """The block for a worker, with `share(stage)` in place of each stage."""
    inputs = {side: given.map(share) for side, given in block[0].inputs.items()}
    none: Any = None
    return [replace(run, inputs=inputs, ranking=run.ranking and share(run.ranking), usm=none) for run in block]


def ranked(ranking: Stage | None, shots: int, get: Get) -> Tensor:
    """The training images, best first."""
    if ranking is None:
        return torch.zeros(0, dtype=torch.long)
    ((name, images),) = get(ranking).items()
    if len(images) < shots:
        raise UserError(f"{name} ranked {len(images)} images, fewer than shots={shots}.")
    return images.long()


def viewers_shots(ranking: Tensor, count: int, train: Scenes, known: Scenes) -> Iterator[Shots]:
    """For each held-out viewer, the best-ranked `count` of the training images that they saw."""
    last = None
    for viewer, viewed in enumerate(known["viewed"].T):
        rows = ranking[viewed[ranking]][:count]
        if last is None or not torch.equal(rows, last):  # else they share what is derived from these images
            last, scenes = rows, train.take(rows)
        each = partial(_each_shot, train, known, rows.tolist(), viewer)
        gaze = torch.stack(each(_own_maps)) if len(rows) else known.take(rows)["gaze"][:, viewer]
        yield Shots(scenes, gaze, each, known.take(rows)["paths"][:, viewer] if "paths" in known else None)


def _own_maps(image: Scenes, gaze: Tensor) -> Tensor:
    return gaze


def _each_shot(train: Scenes, known: Scenes, images: list[int], viewer: int, *function: Any) -> list:
    return [known.derived(_for_all_who_saw, train, image, *function)[viewer] for image in images]


def _for_all_who_saw(known: Scenes, train: Scenes, image: int, function: Function, *arguments: Any) -> dict[int, Any]:
    """An image's layers cost too much to make again for each viewer, and for each run that selects it."""
    row, viewers = slice(image, image + 1), known["viewed"][image].nonzero()[:, 0]
    results = function(train.take(row), known.take(row)["gaze"][0, viewers], *arguments)
    return dict(zip(viewers.tolist(), results, strict=True))


def fit(method: Function, shots: Shots, settings: Settings) -> Fit:
    found = call(method, shots, settings)
    if not isinstance(found, Fit):
        raise UserError(f"{method.__name__} returned {type(found).__name__}. A method returns Fit(predict=...).")
    if is_ours(method):
        return found
    for name in ("scanpaths", "next_fixation"):
        if function := getattr(found, name):
            guarded: dict[str, Any] = {name: partial(_on_one_image, function)}
            found = replace(found, **guarded)
    if isinstance(found.predict, Weighted):
        weighted = found.predict
        return replace(found, predict=Weighted(_on_a_copy, weighted.weights, (weighted.bases, *weighted.arguments)))
    return replace(found, predict=partial(_on_a_copy, function=found.predict))


@torch.no_grad()
def predicted(found: Fit, targets: Scenes, shape: tuple[int, int], floor: float) -> Tensor:
    """The maps (n, H, W) that the scorer would score."""
    return finish(resize(torch.as_tensor(found.predict(targets)).cpu(), shape), floor)


def _on_a_copy(targets: Scenes, function: Function, *arguments: Any) -> Tensor:
    with random_state(0):
        return function(targets.copy(), *arguments)


def _on_one_image(function: Function, image: Scenes, argument: Any) -> Tensor:
    """With one seed for all images, a method's samples would be alike on all."""
    with random_state(int(image["index"][0])):
        return function(image.copy(), argument)


def fit_viewers(block: Sequence[Run], get: Get, report: Report = lambda done: None) -> dict[Run, list[tuple[Fit, int]]]:
    """Each run's fit for each held-out viewer, with the number of images that it was made from."""
    first = block[0]
    if not first.ranking:
        nothing = Shots(first.inputs["target"].scenes(get).take(slice(0)), torch.zeros(0, *first.shape))
        return {run: [(fit(run.method, nothing, run.settings), 0)] * len(run.split.held_out) for run in block}
    train, known = (first.inputs[side].scenes(get) for side in ("train", "known"))
    fitted: dict[Run, list[tuple[Fit, int]]] = {run: [] for run in block}
    done = 0.0
    # Runs that differ only in τ, say, get the same `Shots`, and share what is derived from them.
    for (ranking, count), group in groupby(block, lambda run: (run.ranking, run.used["shots"])):
        runs = list(group)
        each = viewers_shots(ranked(ranking, count, get), count, train, known)
        for shots in islice(each, len(first.split.held_out)):
            for run in runs:
                found = replace(fit(run.method, shots, run.settings), draws=None)  # large, and only a study's
                fitted[run].append((found, len(shots.gaze)))
            done += len(runs) / len(block) / len(first.split.held_out)
            report(done)
    return {run: own[1:] + own[:1] if run.used["fit"] == "other" else own for run, own in fitted.items()}


def evaluate(block: Sequence[Run], get: Get, report: Report = lambda done: None) -> dict[str, Record]:
    """Each run's record. An error in any of them is raised."""
    first = block[0]
    floor, share = first.used["maps.floor"], 0.05 if first.scores_paths else 0.5  # of the work: fitting, and the maps
    with repeatable(device := torch.device(first.used["scoring.device"])):
        fitted = fit_viewers(block, get, lambda done: report(share * done))
        fits = [(viewer, found) for own in fitted.values() for viewer, (found, _) in enumerate(own)]
        viewers = [_described(run, found, seen) for run, own in fitted.items() for found, seen in own]
        targets, truth = (first.inputs[side].scenes(get) for side in ("target", "truth"))
        predictions = [(viewer, found.predict) for viewer, found in fits]
        scores = score(predictions, targets, truth, floor, device, lambda done: report(share * (1 + done)))
        if first.scores_paths:
            from fpsp_ray.core.path_scoring import score_paths  # Numba is slow to import

            by_trial, paths = score_paths(fits, targets, truth, floor, lambda done: report(0.1 + 0.9 * done))
            scores |= by_trial
            viewers = [viewer | own for viewer, own in zip(viewers, paths, strict=True)]
        count = len(first.split.held_out)
        trials = torch.stack(list(scores.values()), 1).split(count)  # for each run: (viewers, metrics, n)
        return {
            run.key: _record(run, viewers[i * count : (i + 1) * count], list(scores), trials[i], truth, get)
            for i, run in enumerate(block)
        }


def evaluate_apart(block: Sequence[Run], get: Get, report: Report = lambda done: None) -> dict[str, Record | str]:
    """Each run's record, or the cause of its failure. A method may raise anything, and costs only its own run."""
    try:
        return dict(evaluate(block, get, report))
    except (Exception, SystemExit) as error:
        if len(block) == 1:
            return {block[0].key: cause(error)}
    half = len(block) // 2
    return evaluate_apart(block[:half], get) | evaluate_apart(block[half:], get)


def _record(run: Run, described: list[dict], metrics: list[str], scores: Tensor, truth: Scenes, get: Get) -> Record:
    viewed = truth["viewed"].T[:, None]
    trials = torch.cat([viewed.double(), scores.where(viewed, 0).double()], 1)
    if not trials.isfinite().all():
        raise UserError("The method's maps gave scores that are not finite.")
    sums = trials.new_zeros(*trials.shape[:2], IMAGE_GROUPS).index_add_(2, truth["group"], trials)
    means = (sums[:, 1:].sum(2) / sums[:, :1].sum(2)).tolist()
    by_images = torch.cat([sums[:, :1], sums[:, 1:] / sums[:, :1]], 1).numpy().astype("<f4")
    viewers = [dict(zip(metrics, own, strict=True)) | rest for own, rest in zip(means, described, strict=True)]
    selected = ranked(run.ranking, 0, get)[: run.used.get("shots", 0)].tolist()
    return {"selected": selected, "viewers": viewers, "by_images": base64.b64encode(by_images.tobytes()).decode()}


def by_images(record: Record) -> np.ndarray:
    """(viewers, 1 + metrics, groups): the trials in each group of images, and then each metric's mean there."""
    values = np.frombuffer(base64.b64decode(record["by_images"]), "<f4")
    return values.reshape(len(record["viewers"]), -1, IMAGE_GROUPS)


def _rounded(values: Tensor) -> list[float]:
    return torch.as_tensor(values).detach().cpu().double().numpy().round(4).tolist()


def _described(run: Run, found: Fit, shots_seen: int) -> dict[str, Any]:
    """As plain numbers, since a method may give tensors."""
    similarity = None if found.similarity is None else _rounded(found.similarity)
    neighbours = None if found.neighbours is None else int(found.neighbours)
    traits = {
        str(name): float(torch.as_tensor(value, dtype=torch.float64).detach()) for name, value in found.traits.items()
    }
    return {
        "neighbours": neighbours,
        "fallback": bool(found.fallback),
        "similarity": similarity,
        "traits": traits,
        "shots_seen": shots_seen if "shots" in run.used else None,
    }
