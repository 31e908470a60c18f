"""The pictures for a report: some predictions beside the truth, and the selected images."""

from dataclasses import replace

import numpy as np
import torch

from fpsp_ray.core.devices import repeatable
from fpsp_ray.core.maps import finish
from fpsp_ray.core.path_prediction import predicted_paths
from fpsp_ray.core.scanpaths import joined
from fpsp_ray.core.scenes import Fit
from fpsp_ray.data.dataset import Dataset
from fpsp_ray.data.gaze import gaze
from fpsp_ray.data.images import read_image
from fpsp_ray.experiment.results import Results
from fpsp_ray.pipeline.cache import Cache
from fpsp_ray.pipeline.evaluate import Run, fit_viewers, predicted, ranked
from fpsp_ray.pipeline.outcome import Outcome
from fpsp_ray.report.findings import named_runs
from fpsp_ray.report.view import views

IMAGES, VIEWERS, SELECTED = 3, 3, 10
PHOTO = 180, 240


@repeatable(torch.device("cpu"))
def exhibit(outcome: Outcome, results: Results, cache: Cache) -> dict[str, np.ndarray]:
    """`Outcome.exhibit`. It is left out rather than trained for again."""
    runs, dataset = _examples(outcome, results), results.dataset
    if not runs or cache.missing(stage for run in runs for stage in (*run.stages, run.usm)):
        return {}
    first, rows = runs[0], slice(IMAGES)
    fits = {run: _fits(run, cache) for run in runs}
    (usm,) = cache.get(first.usm).values()
    pictures = _shown(dataset, first.split.test[rows], usm[rows], "") | {
        "labels": np.array([results.label(run) for run in runs]),
        "subjects": np.array(dataset.subjects)[first.split.held_out[:VIEWERS]],
        "truth": first.inputs["truth"].scenes(cache.get).take(rows)["gaze"][:, :VIEWERS].transpose(0, 1).numpy(),
        "predicted": np.stack([_predicted(run, fits[run], cache) for run in runs]),
    }
    if of_paths := [run for run in runs if run.scores_paths]:
        pictures |= _scanpaths(of_paths, fits, results, cache)
    first = next((run for run in runs if run.ranking), first)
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


def _examples(outcome: Outcome, results: Results) -> list[Run]:
    """The runs that the report's opening names under each protocol, all on one split, and their controls."""
    found = views(outcome)
    found = [view for view in found if view.validation == found[0].validation]
    by_label: dict[str, list[Run]] = {}
    for run in results.grid.runs.values():
        if run.key in results.records and (run.used["fold"] is not None) == found[0].validation:
            by_label.setdefault(results.label(run), []).append(run)
    labels = [view.configurations[label] for view in found for label in named_runs(view)]
    named = [run for label in dict.fromkeys(labels) for run in by_label[label]]
    chosen: dict[str, Run] = {}
    for run in named:
        if run.inputs["truth"].keys == named[0].inputs["truth"].keys:
            chosen.setdefault(results.label(run), run)
    runs = list(chosen.values())
    controls = dict.fromkeys(results.grid.controls[run.key] for run in runs)
    return runs + [results.grid.runs[key] for key in list(controls)[1:]]


def _fits(run: Run, cache: Cache) -> list[Fit]:
    few = replace(run, split=replace(run.split, held_out=run.split.held_out[:VIEWERS]))
    return [fit for fit, _ in fit_viewers([few], cache.get)[few]]


def _scanpaths(runs: list[Run], fits: dict[Run, list[Fit]], results: Results, cache: Cache) -> dict[str, np.ndarray]:
    truth = runs[0].inputs["truth"].scenes(cache.get).take(slice(IMAGES))
    recorded, usual = truth["paths"][:, :VIEWERS, 0].transpose(0, 1), truth.models["usual_path"]["path"]
    found = []
    for run in runs:
        images = list(run.inputs["target"].scenes(cache.get).take(slice(IMAGES)).chunks(1))
        found += [predicted_paths(fit, image, 1, usual)[None] for fit in fits[run] for image in images]
    return {
        "path_labels": np.array([results.label(run) for run in runs]),
        "recorded_paths": recorded.numpy(),
        "predicted_paths": joined(found).unflatten(0, (len(runs), *recorded.shape[:2])).numpy(),
    }


def _predicted(run: Run, fits: list[Fit], cache: Cache) -> np.ndarray:
    targets = run.inputs["target"].scenes(cache.get).take(slice(IMAGES))
    maps = [predicted(fit, targets, run.shape, run.used["maps.floor"]) for fit in fits]
    return torch.stack(maps).numpy()


def _shown(dataset: Dataset, images: np.ndarray, usm: torch.Tensor, prefix: str) -> dict[str, np.ndarray]:
    width, height = dataset.sizes[images].T
    found = {"images": np.array(dataset.images)[images], "aspects": width / height, "usm": usm.numpy()}
    if dataset.files:
        found["photos"] = np.stack([read_image(dataset.files[i], PHOTO) for i in images])
    return {prefix + name: array for name, array in found.items()}
