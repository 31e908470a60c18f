"""The pictures for a report: some predictions beside the truth, and the selected images."""

from dataclasses import replace

import numpy as np
import torch

from fpsp_ray.core.devices import repeatable
from fpsp_ray.core.maps import finish
from fpsp_ray.data.dataset import Dataset
from fpsp_ray.data.gaze import gaze
from fpsp_ray.data.images import read_image
from fpsp_ray.experiment.results import Results
from fpsp_ray.pipeline.cache import Cache
from fpsp_ray.pipeline.evaluate import Run, fit_viewers, predicted, ranked

METHODS, IMAGES, VIEWERS, SELECTED = 4, 3, 3, 10
PHOTO = 180, 240


@repeatable(torch.device("cpu"))
def exhibit(results: Results, cache: Cache) -> dict[str, np.ndarray]:
    """`Outcome.exhibit`. It is left out rather than trained for again."""
    runs, dataset = _examples(results), results.dataset
    if not runs or cache.missing(stage for run in runs for stage in (*run.stages, run.usm)):
        return {}
    first, rows = runs[0], slice(IMAGES)
    (usm,) = cache.get(first.usm).values()
    pictures = _shown(dataset, first.split.test[rows], usm[rows], "") | {
        "labels": np.array([results.label(run) for run in runs]),
        "subjects": np.array(dataset.subjects)[first.split.held_out[:VIEWERS]],
        "truth": first.inputs["truth"].scenes(cache.get).take(rows)["gaze"][:, :VIEWERS].transpose(0, 1).numpy(),
        "predicted": np.stack([_predicted(run, cache) for run in runs]),
    }
    if first.ranking:
        chosen = ranked(first.ranking, 0, cache.get)[: min(SELECTED, first.used["shots"])]
        images = first.split.train[chosen.numpy()]
        pool = gaze(dataset.subset(first.split.pool, images), first.shape)["gaze"]
        pictures |= _shown(dataset, images, finish(pool.sum(1), 0), "selected_")
        pictures["selection"] = np.array(first.used["selection"])
        if boxes := first.ranking.inputs.layers.get("boxes"):
            (layer,) = cache.get(boxes).values()
            pictures["selected_boxes"] = layer[chosen].numpy()
    return pictures


def _examples(results: Results) -> list[Run]:
    """For each method on the first split, the most shots and the highest τ without a fallback. Scores play no part."""
    runs = [run for run in results.grid.runs.values() if run.key in results.records]
    first = [run for run in runs if run.inputs["truth"].keys == runs[0].inputs["truth"].keys]
    by_method: dict[str, list[Run]] = {}
    for run in first:
        if run.used["method"] != "usm" and run.used.get("fit") != "other":
            by_method.setdefault(run.used["method"], []).append(run)
    chosen = []
    for own in by_method.values():
        own = [run for run in own if run.used.get("selection") == own[0].used.get("selection")]
        own = [run for run in own if not any(one["fallback"] for one in results.records[run.key]["viewers"])] or own
        chosen.append(max(own, key=lambda run: (run.used.get("shots", 0), run.used.get("tau", 0))))
    return sorted(chosen, key=lambda run: run.ranking is None)[:METHODS]


def _predicted(run: Run, cache: Cache) -> np.ndarray:
    few = replace(run, split=replace(run.split, held_out=run.split.held_out[:VIEWERS]))
    targets = run.inputs["target"].scenes(cache.get).take(slice(IMAGES))
    maps = [predicted(fit, targets, run.shape, run.used["maps.floor"]) for fit, _ in fit_viewers([few], cache.get)[few]]
    return torch.stack(maps).numpy()


def _shown(dataset: Dataset, images: np.ndarray, usm: torch.Tensor, prefix: str) -> dict[str, np.ndarray]:
    width, height = dataset.sizes[images].T
    found = {"images": np.array(dataset.images)[images], "aspects": width / height, "usm": usm.numpy()}
    if dataset.files:
        found["photos"] = np.stack([read_image(dataset.files[i], PHOTO) for i in images])
    return {prefix + name: array for name, array in found.items()}
