"""A run: one configuration on one split, resolved into the stages that it needs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from fpsp_ray.core.devices import best_precision
from fpsp_ray.core.scenes import Scenes, Shots
from fpsp_ray.core.settings import Settings
from fpsp_ray.data.dataset import Dataset
from fpsp_ray.data.grid import grid
from fpsp_ray.data.splits import Split, split
from fpsp_ray.errors import UserError
from fpsp_ray.methods import NEED_IMAGES, STAND_INS
from fpsp_ray.pipeline.code import code_digest, read_again
from fpsp_ray.pipeline.config import DEFAULTS, SETUP, SPLIT, validate
from fpsp_ray.pipeline.evaluate import Run, evaluate
from fpsp_ray.pipeline.functions import Function, declaration_of, load, own_settings
from fpsp_ray.pipeline.graph import Graph, content, merged
from fpsp_ray.pipeline.sources import Subset
from fpsp_ray.pipeline.stages import Inputs, Source, Stage, Unavailable, digest, upstream


@contextmanager
def _asked_by(setting: str, settings: Settings) -> Iterator[None]:
    try:
        yield
    except Unavailable as error:
        hint = " selection=ispsm needs no images." if setting == "selection" else ""
        raise Unavailable(f"{setting}={settings[setting]} {error}.{hint}", setting) from None


def method_of(settings: Settings) -> tuple[Function, Settings]:
    """The method, and the settings that it gets."""
    method = load(settings.method)
    return method, own_settings(method, declaration_of(method, "selection", "shots", "tau"), settings)


def method_inputs(graph: Graph, subset: Subset, settings: Settings) -> Inputs:
    method, own = method_of(settings)
    with _asked_by("method", settings):
        return graph.inputs(declaration_of(method), own, subset, settings)


def ranking_of(graph: Graph, settings: Settings) -> Stage | None:
    """The strategy's ranking of the training images, if the method takes any shots."""
    if "shots" not in method_of(settings)[1] or not settings.shots:
        return None
    with _asked_by("selection", settings):
        ranking = graph.stage(load(settings.selection), graph.train, settings)
    if settings.shots > len(graph.train.images):
        raise Unavailable(
            f"shots={settings.shots} is more than the {len(graph.train.images)} training images.", "shots"
        )
    return ranking


def _sources(stages: list[Stage]) -> set[str]:
    """The names of those that come straight from the dataset."""
    return {stage.name for stage in stages if isinstance(stage, Source)}


def reads_paths(inputs: Inputs) -> bool:
    """Whether a method asks for the pool's scanpaths, itself or through a model. It then gets its viewer's too."""
    return "paths" in _sources(upstream(inputs.stages))


def with_sigma(dataset: Dataset, sigma: float | None) -> Dataset:
    if sigma is None:
        return dataset
    if dataset.maps is not None:
        raise UserError(f"maps.sigma needs fixations, and {dataset.name} has maps that are blurred already.")
    blurred = replace(dataset, sigmas=np.full(len(dataset.images), sigma))
    vars(blurred).update(key=dataset.key, digests=dataset.digests)  # neither depends on the blur
    return blurred


@dataclass(frozen=True, eq=False)
class _Parts:
    """One split: the pool's stages, and the held-out viewers' gaze."""

    split: Split
    graph: Graph
    known: Subset  # on the training images, of which a method gets C
    truth: Subset  # on the test images, for the scorer alone


class Planner:
    """Resolves settings into runs on one dataset, for a machine or a cluster with so many GPUs. It computes nothing."""

    def __init__(self, dataset: Dataset, gpus: int = 0) -> None:
        read_again()
        self.dataset, self.gpus = dataset, gpus
        self._parts = cache(self._make_parts)
        self._suited: dict[str, Any] = {} if dataset.files else dict.fromkeys(NEED_IMAGES, False)
        if not dataset.files and dataset.boxes is None:
            self._suited["selection"] = STAND_INS[DEFAULTS.selection]

    def settings(self, given: Mapping[str, Any]) -> Settings:
        """Every setting: as given, or else as suits this dataset and this machine."""
        settings = validate({**self._suited, **self.dataset.defaults, **given})
        share, workers = settings["train.gpus"], settings["train.workers"]
        if workers > settings["train.batch"]:
            raise UserError(f"train.workers={workers} is more than train.batch={settings['train.batch']}.")
        if settings["network.image"] and not self.dataset.files:
            raise UserError(f"network.image=true needs the images, and {self.dataset.name} has gaze alone.")
        on_gpu = self.gpus >= workers if share is None else share > 0  # the members of a group cannot share a card
        device = settings["device"] or ("cuda" if on_gpu else "cpu")
        return settings | {"device": device, "precision": settings["precision"] or best_precision(device)}

    def _make_parts(self, settings: Settings) -> _Parts:
        dataset = with_sigma(self.dataset, settings["maps.sigma"])
        parts, shape = split(dataset, settings), grid(dataset)
        train, test, known, truth = (
            Subset(dataset, subjects, images, shape, training=images is parts.train)
            for subjects in (parts.pool, parts.held_out)
            for images in (parts.train, parts.test)
        )
        return _Parts(parts, Graph(train, test), known, truth)

    def graph(self, settings: Settings) -> Graph:
        return self._parts(settings.only([*SPLIT, "maps.sigma"])).graph

    def run(self, settings: Settings) -> Run:
        parts = self._parts(settings.only([*SPLIT, "maps.sigma"]))
        graph, (method, own) = parts.graph, method_of(settings)
        with _asked_by("protocol", settings):
            usm = graph.stage("usm", graph.target, settings)
        inputs = {"target": method_inputs(graph, graph.target, settings), "truth": self._truth(parts, settings)}
        used = {**settings.only(["method", *SETUP]), **own}
        if ranking := ranking_of(graph, settings):
            inputs["train"] = method_inputs(graph, graph.train, settings)
            known = {"gaze": parts.known.gaze} | ({"paths": parts.known.paths} if reads_paths(inputs["train"]) else {})
            inputs["known"] = Inputs(len(parts.split.train), True, known)
            used |= settings.only(["selection", "fit"])
            if settings.fit == "other" and len(parts.split.held_out) < 2:
                raise UserError("fit=other needs two held-out viewers, and this split has one.")
        elif "selection" in own:  # it makes no difference, and so no run
            own, used = own | {"selection": None}, {key: used[key] for key in used if key != "selection"}

        code = code_digest(method), code_digest(evaluate, Scenes, Shots)
        # The split and an outside USM count through the stages, wherever their files lie.
        keyed = {key: value for key, value in used.items() if key in own or key not in ("split", "usm.folder")}
        key = digest(code, content(keyed), [side.keys for side in inputs.values()], usm.key, ranking and ranking.key)
        read = upstream(inputs["target"].layers.values(), lambda stage: stage.is_model)
        blind = _sources(read).isdisjoint(["gaze", "paths"])
        used = merged(used, *inputs.values(), usm, ranking)
        return Run(key, used, method, own, inputs, ranking, usm, parts.split, graph.train.shape, blind)

    def _truth(self, parts: _Parts, settings: Settings) -> Inputs:
        layers: dict[str, Stage] = {"gaze": parts.truth.gaze, "group": parts.truth.groups}
        models: dict[str, Stage] = {}
        with _asked_by("metrics", settings):
            if settings.metrics != "maps":
                layers["center_prior"] = parts.graph.stage("center_prior", parts.graph.target, settings)
            if settings.metrics == "all":
                layers["hits"] = parts.truth.hits
            if settings.metrics == "scanpath":
                layers["paths"] = parts.truth.paths
                models["usual_path"] = parts.graph.stage("usual_path", parts.graph.train, settings)
        return Inputs(len(parts.split.test), False, layers, models)
