"""From what functions declare (`core/declarations.py`) to the stages of one split."""

import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

from fpsp_ray.core.declarations import Declaration as Step
from fpsp_ray.core.declarations import Input
from fpsp_ray.core.scenes import Tensors
from fpsp_ray.core.settings import Settings
from fpsp_ray.errors import UserError, unknown
from fpsp_ray.files import file_digest
from fpsp_ray.methods import LAYERS as DECLARED
from fpsp_ray.methods import METHODS
from fpsp_ray.methods.universal import recorded_usm
from fpsp_ray.pipeline.config import DEFAULTS
from fpsp_ray.pipeline.sides import Side
from fpsp_ray.pipeline.stages import Inputs, Stage, Unavailable, digest

Flat = Mapping[str, Any]

WEIGHTS = ("detector.weights", "salgan.weights")
PLACEMENT = ("train.gpus",)  # says where work runs, and changes no result


def is_ours(function: Callable[..., Any]) -> bool:
    return function.__module__.partition(".")[0] == "fpsp_ray"


@cache
def load(name: str) -> Callable[..., Any]:
    """The function `module:function`. As with `python -m`, a module may lie in the current folder."""
    if "" not in sys.path:
        sys.path.append("")
    try:
        function = pkgutil.resolve_name(name)
    except Exception as error:  # whatever importing the user's module raises
        raise UserError(f"Cannot load {name}: {error!r}. Run from its module's folder, or install it.") from error
    # Runs are keyed by a function's name and file, so two from one factory would pass for one.
    if not inspect.isfunction(function) or function.__qualname__ != name.partition(":")[2]:
        raise UserError(f"{name} must be a function that is defined under that name, with `def`.")
    return function


def step_of(function: Callable[..., Any], *reads: str) -> Step:
    """An undecorated function gets whatever costs nothing extra, and is taken to read `reads`."""
    plain = Input("usm"), Input("gaze", optional=True), Input("pixels", optional=True)
    return getattr(function, "declaration", None) or Step("function", plain, reads)


@cache
def identity(function: Callable[..., Any]) -> tuple[str, int | str]:
    """Our functions have versions. A user's changes whenever its file does."""
    return function.__name__, file_digest(Path(sys.modules[function.__module__].__file__ or ""))


@cache
def expand(reads: tuple[str, ...]) -> tuple[str, ...]:
    """Sections as their dotted keys."""
    for read in reads:
        if not any(read in (key, key.partition(".")[0]) for key in DEFAULTS):
            raise UserError(unknown("setting", read, DEFAULTS))
    return tuple(key for key in DEFAULTS if key not in PLACEMENT and (key in reads or key.partition(".")[0] in reads))


def only(flat: Flat, keys: Iterable[str]) -> Settings:
    return Settings({key: flat[key] for key in keys})


def method_step(method: Callable[..., Any]) -> Step:
    return step_of(method, "selection", "shots", "tau")


def method_of(flat: Flat) -> tuple[Callable[..., Any], Settings]:
    """The method, and the settings as it sees them."""
    method = load(METHODS.get(flat["method"], flat["method"]))
    return method, only(flat, expand(method_step(method).reads))


def content(flat: Flat, keys: Iterable[str]) -> dict[str, Any]:
    """Settings as they enter a key: a file counts by what it holds, and a folder through its own stage."""
    values = {key: flat[key] for key in keys if key not in ("folder", "usm.folder", "selection")}
    for key in WEIGHTS:
        if name := values.get(key):
            path = Path(name).expanduser()
            if path.is_file():
                values[key] = file_digest(path)
            elif key != "detector.weights" or not path.match("yolo*.pt") or path.name != name:
                raise UserError(f"{key}={name} is not a file. Check the path.")
    return values


class Graph:
    """The stages of one pool, its training images and some target images. `fitted` models are taken as given."""

    def __init__(self, train: Side | None, target: Side, fitted: Mapping[str, Tensors] | None = None) -> None:
        self.train, self.target, self.fitted = train or target, target, fitted
        self._known: dict[tuple, dict[tuple[str, ...], dict[tuple, Stage]]] = {}

    def inputs(self, step: Step, side: Side, flat: Flat) -> Inputs:
        own = only(flat, expand(step.reads))
        stages = {}
        for wanted in step.inputs:
            if wanted.when is None or wanted.when(own):
                name = wanted.source if isinstance(wanted.source, str) else wanted.source.__name__
                try:
                    stages[name] = self.stage(wanted.source, side, flat)
                except Unavailable:
                    if not wanted.optional:
                        raise
        return Inputs(len(side.images), side.training, stages)

    def stage(self, source: str | Callable[..., Any], side: Side, flat: Flat) -> Stage:
        """Thousands of runs share a few stages, so each is remembered under the settings that it turned out to read."""
        known = self._known.setdefault((source, side, flat["protocol"], flat["usm.folder"]), {})
        for keys, stages in known.items():
            if stage := stages.get(tuple(flat[key] for key in keys)):
                return stage
        stage = self._named(source, side, flat) if isinstance(source, str) else self._declared(source, side, flat)
        keys = tuple(sorted(stage.reads))
        known.setdefault(keys, {})[tuple(flat[key] for key in keys)] = stage
        return stage

    def _named(self, name: str, side: Side, flat: Flat) -> Stage:
        match name:
            case "gaze" if flat["protocol"] == "unseen" and not side.training:
                raise Unavailable("needs the pool's gaze on the target image, which protocol=unseen withholds")
            case "gaze" | "pixels":
                return getattr(side, name)
            case "usm" if flat["usm.folder"]:
                return side.outside("usm.folder", flat["usm.folder"])
            case "usm":
                return self.stage(recorded_usm if flat["protocol"] == "seen" else "saliency", side, flat)
            case "boxes" if side.dataset.boxes is not None and flat["detector.weights"] is None:
                return side.boxes
            case "boxes":
                return self.stage("detections", side, flat)
            case "outside":
                return side.outside("folder", flat["folder"])
        if name not in DECLARED:
            raise UserError(unknown("layer", name, ["usm", "gaze", "pixels", "boxes", *DECLARED]))
        return self.stage(load(DECLARED[name]), side, flat)

    def _declared(self, function: Callable[..., Any], side: Side, flat: Flat) -> Stage:
        step, name = step_of(function, "seed", "draw"), function.__name__
        if step.kind == "model" and self.fitted is not None:
            if name not in self.fitted:
                raise Unavailable(f"needs the model {name!r}, which the study lacks")
            return Stage(name, digest("fitted", name), "model", partial(self.fitted.__getitem__, name))
        keys = expand(step.reads)
        inputs = self.inputs(step, self.train if step.kind == "model" else side, flat)
        files = side.files if step.kind == "reader" else []
        own = digest(identity(function), content(flat, keys))
        entries = tuple((digest(own, image), path) for image, path in files)
        return Stage(
            name=name,
            key=digest(own, inputs.images, inputs.training, inputs.keys, [key for key, _ in entries]),
            kind=step.kind,
            function=function,
            settings=only(flat, keys),
            inputs=inputs,
            reads=frozenset(keys).union(*(stage.reads for stage in inputs.stages.values())),
            heavy=step.gpu and step.kind != "reader",
            entries=entries,
        )
