"""The pictures for a report: some predictions beside the truth, and the selected images."""

from collections.abc import Mapping

import numpy as np
import torch

from fpsp_ray.core.maps import finish, resize
from fpsp_ray.core.scenes import Tensors
from fpsp_ray.data.dataset import Dataset
from fpsp_ray.data.gaze import gaze
from fpsp_ray.data.images import read_image
from fpsp_ray.pipeline.builder import Builder
from fpsp_ray.pipeline.evaluate import fit_viewers, selected_images, sides, task
from fpsp_ray.pipeline.runs import Run
from fpsp_ray.pipeline.stages import digest

VERSION = 1
IMAGES, VIEWERS, SELECTED = 3, 3, 10
PHOTO = 180, 240


def exhibit(runs: Mapping[str, Run], dataset: Dataset, builder: Builder) -> dict[str, np.ndarray]:
    """`Outcome.exhibit` for these runs of one split, by label. It is left out rather than trained for again."""
    assert builder.cache
    key = digest(VERSION, [run.key for run in runs.values()], dataset.digests)
    if not (tensors := builder.cache.read("exhibit", key)):
        if not runs or builder.missing(stage for run in runs.values() for stage in run.stages):
            return {}
        builder.cache.write("exhibit", key, tensors := _pictures(list(runs.values()), dataset, builder))
    arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
    first = next(iter(runs.values()))
    for prefix in ("", "selected_") if first.recipe.ranking else ("",):
        images = arrays[f"{prefix}images"]
        arrays[f"{prefix}aspects"] = dataset.sizes[images, 0] / dataset.sizes[images, 1]
        arrays[f"{prefix}images"] = np.array(dataset.images)[images]
    subjects = np.array(dataset.subjects)[first.split.held_out[:VIEWERS]]
    selection = {"selection": np.array(first.used["selection"])} if first.recipe.ranking else {}
    return arrays | selection | {"labels": np.array(list(runs)), "subjects": subjects}


def _pictures(runs: list[Run], dataset: Dataset, builder: Builder) -> Tensors:
    first, predicted = runs[0], []
    truth = builder.scenes(first.truth)["gaze"][:IMAGES, :VIEWERS]
    shape = truth.shape[2], truth.shape[3]
    for run in runs:
        scenes = {name: builder.scenes(inputs) for name, inputs in sides(run).items()}
        (fits,) = fit_viewers([task(run, builder)], **scenes)
        targets = scenes["target"].take(slice(IMAGES))
        maps = torch.stack([fit.predict(targets) for fit in fits[:VIEWERS]])
        predicted.append(finish(resize(maps, shape), run.used["maps.floor"]))

    def shown(images: np.ndarray, usm: torch.Tensor, prefix: str) -> Tensors:
        found = {"images": torch.from_numpy(images), "usm": usm}
        if dataset.files:
            found["photos"] = torch.from_numpy(np.stack([read_image(dataset.files[i], PHOTO) for i in images]))
        return {prefix + name: tensor for name, tensor in found.items()}

    pictures = {"truth": truth.transpose(0, 1), "predicted": torch.stack(predicted)}
    pictures |= shown(first.split.test[:IMAGES], builder.scenes(first.usm)["usm"][:IMAGES], "")
    if ranking := first.recipe.ranking:
        rows = list(selected_images(first.recipe, builder)[:SELECTED])
        pool = gaze(dataset.subset(first.split.pool, first.split.train[rows]), shape)
        pictures |= shown(first.split.train[rows], finish(pool["gaze"].sum(1), 0), "selected_")
        if "boxes" in ranking.inputs.stages:
            pictures["selected_boxes"] = builder.scenes(ranking.inputs)["boxes"][rows]
    return pictures
