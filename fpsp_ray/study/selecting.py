"""Making a study, with its models trained as a sweep's are."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fpsp_ray.cluster.scheduler import RayScheduler
from fpsp_ray.core.scenes import Tensors
from fpsp_ray.core.settings import Settings
from fpsp_ray.data.dataset import Dataset
from fpsp_ray.data.grid import grid
from fpsp_ray.data.sources import open_dataset
from fpsp_ray.errors import UserError
from fpsp_ray.files import check_free, new_folder
from fpsp_ray.methods import STUDY_DEFAULTS, STUDY_PATHS
from fpsp_ray.pipeline.config import PARAMS
from fpsp_ray.pipeline.evaluate import ranked
from fpsp_ray.pipeline.graph import Graph, merged
from fpsp_ray.pipeline.labels import plain
from fpsp_ray.pipeline.provenance import provenance
from fpsp_ray.pipeline.runs import Planner, method_inputs, method_of, ranking_of, reads_paths, with_sigma
from fpsp_ray.pipeline.scheduler import Scheduler
from fpsp_ray.pipeline.sources import Subset
from fpsp_ray.pipeline.stages import Inputs, Stage, Unavailable, upstream
from fpsp_ray.study.reference import misses, of_the_pool
from fpsp_ray.study.study import MARKER, Manifest, Shown, Study, usual_size, weights_of


def select_study(
    data: str, to: Path, given: Mapping[str, Any], command: str, workdir: Path, address: str | None, overwrite: bool
) -> Study:
    check_free(to, MARKER, overwrite)
    dataset = open_dataset(data, workdir)
    with RayScheduler(workdir, address) as scheduler:
        study = fit_study(dataset, given, command, scheduler)
    with new_folder(to, MARKER, overwrite) as folder:
        study.write(folder)
        _write_images(study, dataset, folder)
    return study


def fit_study(dataset: Dataset, given: Mapping[str, Any], command: str, scheduler: Scheduler) -> Study:
    """On all of a dataset's viewers and images."""
    if len(dataset.subjects) < 2:
        raise UserError(f"A study needs the gaze of at least two viewers, and {dataset.name} has fewer.")
    planner = Planner(dataset, scheduler.gpus)
    usual = STUDY_DEFAULTS | {"protocol": "unseen" if dataset.files else "seen"}
    settings = planner.settings({**usual, **given})
    dataset = with_sigma(dataset, settings["maps.sigma"])
    subjects, images = np.flatnonzero(dataset.viewed.any(0)), np.flatnonzero(dataset.viewed.any(1))
    shape = grid(dataset)
    graph = Graph(Subset(dataset, subjects, images, shape, True), Subset(dataset, subjects, images, shape, False))
    train, target = (method_inputs(graph, subset, settings) for subset in (graph.train, graph.target))
    if not (ranking := ranking_of(graph, settings)):
        raise UserError(f"method={settings.method} with shots={settings.shots} learns nothing about a viewer.")
    used = merged(method_of(settings)[1], train, target, ranking)
    if unread := [key for key in given if key.startswith(PARAMS) and key not in used]:
        raise UserError(f"No method, strategy or model of this study has the keyword-only argument behind {unread[0]}.")

    for_paths = _inputs_for_paths(graph, settings, target)
    scheduler.request(settings["train.workers"], settings["train.gpus"])
    stages = [stage for inputs in filter(None, (train, for_paths)) for stage in (*inputs.stages, *_models(inputs))]
    if failures := scheduler.build([*stages, ranking]):
        raise UserError(f"The study could not be fitted. {next(iter(failures.values()))}")
    get = scheduler.cache.get
    rows = ranked(ranking, settings.shots, get)[: settings.shots]
    chosen = images[rows.numpy()]
    on_shown = dataset.subset(subjects, chosen)
    manifest = Manifest(
        dataset=dataset.name,
        simulated=dataset.simulated,
        has_images=dataset.files is not None,
        grid=shape,
        settings={key: plain(value) for key, value in (settings | used).items()},
        images=[
            Shown(name=dataset.images[i], width=width, height=height, sigma=dataset.sigmas[i])
            for i, (width, height) in zip(chosen, dataset.sizes[chosen].tolist(), strict=True)
        ],
        weights=weights_of(upstream(target.stages, stop=lambda stage: stage.is_model)),
        provenance=provenance(command, {key: [value] for key, value in given.items()}, planner.settings(usual)),
        screen=usual_size(dataset.sizes[images].tolist()),
        fixations=len(on_shown.fixations) / on_shown.viewed.sum() or None,
        needs_paths=reads_paths(train),
        path_method=STUDY_PATHS[settings.method] if for_paths else None,
    )
    pool = replace(dataset, files=None, boxes=None) if settings.protocol == "seen" else None

    def fitted(inputs: Inputs) -> tuple[Tensors, dict[str, Tensors]]:
        shown = inputs.scenes(get).take(rows)
        return {name: shown[name] for name in shown.layers}, {one.name: get(one) for one in _models(inputs)}

    study = Study(
        manifest, *fitted(train), pool, of_the_pool(on_shown, shape), fitted(for_paths) if for_paths else None
    )
    errors = misses(study, train.scenes(get), dataset.subset(subjects, images))
    return replace(study, reference=study.reference | errors)


def _models(inputs: Inputs) -> list[Stage]:
    return [stage for stage in upstream(inputs.stages) if stage.is_model]


def _inputs_for_paths(graph: Graph, settings: Settings, target: Inputs) -> Inputs | None:
    """Those of the method's partner for scanpaths, if the data allows it and it needs no other pretrained network."""
    if settings.method not in STUDY_PATHS:
        return None
    try:
        inputs = method_inputs(graph, graph.train, settings | {"method": STUDY_PATHS[settings.method]})
    except Unavailable:
        return None
    wanted, at_hand = (weights_of(upstream(own.stages)).items() for own in (inputs, target))
    return inputs if wanted <= at_hand else None


def _write_images(study: Study, dataset: Dataset, folder: Path) -> None:
    (folder / "images.txt").write_text("".join(f"{name}\n" for name in study.images), "utf-8")
    files = dict(zip(dataset.images, dataset.files or (), strict=False))
    for name in filter(files.__contains__, study.images):
        # Under their own names, which a tracker will record, unless a name would lead out of the folder.
        copy = folder / "images" / (files[name].name if Path(name).is_absolute() or ".." in Path(name).parts else name)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(files[name], copy)
