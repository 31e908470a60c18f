"""Fitting the held-out viewers of a block of runs, and scoring them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fpsp_ray.core.scenes import Fit, Scenes, Shots
from fpsp_ray.core.scoring import score
from fpsp_ray.errors import UserError
from fpsp_ray.pipeline.builder import Builder
from fpsp_ray.pipeline.config import Settings
from fpsp_ray.pipeline.runs import Recipe, Run
from fpsp_ray.pipeline.stages import Inputs

# {"selected": [training image index], "viewers": [{metric: value, "neighbours", "fallback", "similarity", "traits"}]}
Record = dict[str, Any]


@dataclass(frozen=True)
class Task:
    """What a worker needs to know of one run."""

    key: str
    method: Callable[[Shots, Settings], Fit]
    settings: Settings
    selected: tuple[int, ...]
    swapped: bool


def cause(error: BaseException) -> str:
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"


def selected_images(recipe: Recipe, builder: Builder) -> tuple[int, ...]:
    if recipe.ranking is None:
        return ()
    ranking = builder.ranking(recipe.ranking)
    if len(ranking) < recipe.settings.shots:
        raise UserError(
            f"{recipe.ranking.name} ranked {len(ranking)} images, fewer than shots={recipe.settings.shots}."
        )
    return tuple(ranking[: recipe.settings.shots])


def task(run: Run, builder: Builder) -> Task:
    recipe = run.recipe
    return Task(
        run.key, recipe.method, recipe.settings, selected_images(recipe, builder), run.used.get("fit") == "other"
    )


def sides(run: Run) -> dict[str, Inputs]:
    """The inputs of `evaluate`. Runs with equal ones can be scored as a block."""
    personal = {"train": run.recipe.train, "known": run.shots} if run.recipe.train else {}
    return {"target": run.recipe.target, "truth": run.truth, **personal}


def viewer_shots(scenes: Scenes, gaze: Tensor, viewed: Tensor) -> Shots:
    """One viewer's maps (C, H, W) of the selected images, less those that they skipped."""
    return Shots(scenes, gaze) if viewed.all() else Shots(scenes.take(viewed.nonzero()[:, 0]), gaze[viewed])


def fit_viewers(
    tasks: Sequence[Task], target: Scenes, truth: Scenes, train: Scenes | None = None, known: Scenes | None = None
) -> Iterator[list[Fit]]:
    """Each task's fit for each held-out viewer. Of `truth`, only the shape is read."""
    _, viewers, *shape = truth["gaze"].shape
    nothing = Shots(target.take(slice(0)), torch.zeros(0, *shape))
    shots = [nothing] * viewers
    selected: tuple[int, ...] = ()
    for job in tasks:
        if train and known and job.selected != selected:
            rows, selected = torch.tensor(job.selected), job.selected
            scenes, theirs = train.take(rows), known.take(rows)
            shots = [viewer_shots(scenes, theirs["gaze"][:, v], theirs["viewed"][:, v]) for v in range(viewers)]
        fitted = {own: job.method(own, job.settings) for own in dict.fromkeys(shots)}
        fits = [fitted[own] for own in shots]
        yield fits[1:] + fits[:1] if job.swapped else fits


def evaluate(tasks: Sequence[Task], floor: float, device: torch.device, **scenes: Scenes) -> dict[str, Record | str]:
    """Each task's record, or the cause of its failure."""
    try:
        return _evaluate(tasks, floor, device, scenes)
    except Exception as error:  # a method may raise anything, and must not take the block with it
        if len(tasks) == 1:
            return {tasks[0].key: cause(error)}
    half = len(tasks) // 2
    return evaluate(tasks[:half], floor, device, **scenes) | evaluate(tasks[half:], floor, device, **scenes)


def _evaluate(tasks: Sequence[Task], floor: float, device: torch.device, scenes: dict[str, Scenes]) -> dict[str, Any]:
    fitted = list(fit_viewers(tasks, **scenes))
    predictions = [(viewer, fit.predict) for fits in fitted for viewer, fit in enumerate(fits)]
    scores = score(predictions, scenes["target"], scenes["truth"], floor, device)
    scores = [{name: float(scores[name][i].double().nanmean()) for name in scores} for i in range(len(predictions))]
    if not all(math.isfinite(value) for row in scores for value in row.values()):
        raise ArithmeticError("The method's maps gave scores that are not finite.")
    rows = iter(scores)
    return {
        job.key: {"selected": job.selected, "viewers": [next(rows) | _described(fit) for fit in fits]}
        for job, fits in zip(tasks, fitted, strict=True)
    }


def _described(fit: Fit) -> dict[str, Any]:
    similarity = None if fit.similarity is None else [round(beta, 4) for beta in fit.similarity.tolist()]
    # As plain numbers, since a method may give tensors.
    neighbours = None if fit.neighbours is None else int(fit.neighbours)
    traits = {str(name): float(value) for name, value in fit.traits.items()}
    return {"neighbours": neighbours, "fallback": bool(fit.fallback), "similarity": similarity, "traits": traits}
