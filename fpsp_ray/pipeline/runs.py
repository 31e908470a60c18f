"""A run: one configuration at one seed, resolved into the stages that it needs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from fpsp_ray.core.settings import Settings
from fpsp_ray.data.dataset import Dataset
from fpsp_ray.data.grid import grid
from fpsp_ray.data.splits import Split, split
from fpsp_ray.errors import UserError
from fpsp_ray.methods import STRATEGIES
from fpsp_ray.methods.universal import center_prior
from fpsp_ray.pipeline.graph import Flat, Graph, content, expand, identity, load, method_of, method_step
from fpsp_ray.pipeline.sides import Side
from fpsp_ray.pipeline.stages import Inputs, Stage, Unavailable, digest, upstream

SCORING_VERSION = 1
# What decides the split and the scoring, whatever the method. A run's `usm` control shares these.
SETUP = ("protocol", "seed", "fold", "metrics", "maps.sigma", "maps.floor", "usm.folder")


@dataclass(frozen=True, eq=False)
class Recipe:
    """How a method is applied. Only a personal method with shots has a ranking and training inputs."""

    method: Callable[..., Any]
    settings: Settings  # as the method sees them
    reads: frozenset[str]
    target: Inputs
    train: Inputs | None = None
    ranking: Stage | None = None

    @property
    def stages(self) -> list[Stage]:
        trained = [*self.train.stages.values(), self.ranking] if self.train and self.ranking else []
        return [*self.target.stages.values(), *trained]


@dataclass(frozen=True, eq=False)
class Run:
    key: str
    used: dict[str, Any]  # the settings that matter to it, by dotted key
    recipe: Recipe
    split: Split
    shots: Inputs  # the held-out viewers' gaze on the training images, of which the method gets C
    truth: Inputs  # and on the test images, for the scorer alone
    usm: Inputs  # the test images' universal maps
    blind: bool

    @property
    def stages(self) -> list[Stage]:
        return [*self.recipe.stages, *self.truth.stages.values(), *self.usm.stages.values()]


@contextmanager
def _asked_by(setting: str, flat: Flat) -> Iterator[None]:
    try:
        yield
    except Unavailable as error:
        hint = " selection=ispsm needs no images." if setting == "selection" else ""
        named = Unavailable(f"{setting}={flat[setting]} {error}.{hint}")
        named.setting = setting
        raise named from None


def recipe(graph: Graph, flat: Flat) -> Recipe:
    method, settings = method_of(flat)
    step = method_step(method)
    keys = expand(step.reads)
    if graph.fitted is None:
        with _asked_by("protocol", flat):
            graph.stage("usm", graph.target, flat)
    if flat["network.image"] and graph.target.dataset.files is None:
        raise UserError(f"network.image=true needs the images, and {graph.target.dataset.name} has gaze alone.")
    with _asked_by("method", flat):
        target = graph.inputs(step, graph.target, flat)
    if "shots" not in keys or not flat["shots"] or graph.fitted is not None:
        found = Recipe(method, settings, frozenset(keys) - {"selection"}, target)
    else:
        with _asked_by("selection", flat):
            ranking = graph.stage(load(STRATEGIES.get(flat["selection"], flat["selection"])), graph.train, flat)
        if flat["shots"] > len(graph.train.images):
            error = Unavailable(f"shots={flat['shots']} is more than the {len(graph.train.images)} training images.")
            error.setting = "shots"
            raise error
        train = graph.inputs(step, graph.train, flat)
        found = Recipe(method, settings, frozenset([*keys, "selection", "fit"]), target, train, ranking)
    return replace(found, reads=found.reads.union(*(stage.reads for stage in found.stages)))


def with_sigma(dataset: Dataset, sigma: float | None) -> Dataset:
    if sigma is None:
        return dataset
    if dataset.maps is not None:
        raise UserError(f"maps.sigma needs fixations, and {dataset.name} has maps that are blurred already.")
    blurred = replace(dataset, sigmas=np.full(len(dataset.images), sigma))
    vars(blurred).update(key=dataset.key, digests=dataset.digests)  # neither depends on the blur
    return blurred


class Planner:
    """Resolves settings into runs on one dataset. It computes nothing."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self._split = cache(self._make_split)

    def _make_split(self, seed: int, fold: int | None, sigma: float | None) -> tuple[Split, Graph, Side, Side]:
        dataset = with_sigma(self.dataset, sigma)
        parts, shape = split(dataset, seed, fold), grid(dataset)
        train, test, shots, truth = (
            Side(dataset, subjects, images, shape, training=images is parts.train)
            for subjects in (parts.pool, parts.held_out)
            for images in (parts.train, parts.test)
        )
        return parts, Graph(train, test), shots, truth

    def graph(self, flat: Flat) -> Graph:
        return self._split(flat["seed"], flat["fold"], flat["maps.sigma"])[1]

    def run(self, flat: Flat) -> Run:
        parts, graph, shots, truth = self._split(flat["seed"], flat["fold"], flat["maps.sigma"])
        found = recipe(graph, flat)
        scored = {"gaze": truth.gaze}
        if flat["metrics"] == "all":
            with _asked_by("metrics", flat):
                scored |= {"hits": truth.hits, "center_prior": graph.stage(center_prior, graph.target, flat)}
        if "fit" in found.reads and flat["fit"] == "other" and len(parts.held_out) < 2:
            raise UserError("fit=other needs two held-out viewers, and this split has one.")
        used = {key: value for key, value in flat.items() if key in found.reads or key in ("method", *SETUP)}
        own = [key for key in (*expand(method_step(found.method).reads), *SETUP, "fit") if key in used]
        usm = graph.stage("usm", graph.target, flat)
        key = digest(
            SCORING_VERSION,
            identity(found.method),
            content(flat, own),
            [stage.key for stage in (*found.stages, *scored.values(), usm)],
        )
        blind = graph.target.gaze not in upstream(found.target.stages.values(), lambda stage: stage.kind == "model")
        known = Inputs(len(parts.train), True, {"gaze": shots.gaze})
        tested = partial(Inputs, len(parts.test), False)
        return Run(key, used, found, parts, known, tested(scored), tested({"usm": usm}), blind)
