"""From what functions declare (`core/declarations.py`) to the stages of one split, and their keys."""

import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from fpsp_ray.core.declarations import Declaration
from fpsp_ray.core.scenes import Scenes, Tensors
from fpsp_ray.core.settings import Settings
from fpsp_ray.data.images import read_image
from fpsp_ray.errors import UserError, unknown
from fpsp_ray.methods import LAYERS
from fpsp_ray.pipeline.code import Code, code_digest, folder_digest, path_digest
from fpsp_ray.pipeline.config import PARAMS
from fpsp_ray.pipeline.functions import Function, declaration_of, load, own_settings
from fpsp_ray.pipeline.sources import Subset
from fpsp_ray.pipeline.stages import ImagePass, Inputs, LazyLayer, Source, Stage, Unavailable, digest

LAYER_BYTES = 400_000_000
FOLDERS = "folder", "usm.folder"


def content(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Settings as they enter a key: with what a folder or a file holds, and not only its name."""

    def one(key: str, value: Any) -> Any:
        if value is not None and (key in FOLDERS or isinstance(value, Path)):
            return str(value), path_digest(value) or folder_digest(value)
        if key.startswith(PARAMS) and isinstance(value, str):
            return value, path_digest(value)
        return value if value is None or isinstance(value, str | int | float) else Code([value]).digest

    return {key: one(key, value) for key, value in settings.items()}


def merged(own: Mapping[str, Any], *inputs: Inputs | Stage | None) -> dict[str, Any]:
    """A function's settings, with those that its inputs use."""
    used = dict(own)
    stages = [stage for one in inputs if isinstance(one, Inputs) for _, stage in one.named]
    for stage in (*stages, *(one for one in inputs if isinstance(one, Stage))):
        for key, value in stage.used.items():
            if used.setdefault(key, value) != value:
                raise UserError(f"Two functions declare {key}, as {used[key]!r} and {value!r}. Rename one of them.")
    return used


class Graph:
    """The stages of one pool, its training images and some target images. `fitted` models are taken as given."""

    def __init__(self, train: Subset, target: Subset, fitted: Mapping[str, Tensors] | None = None) -> None:
        self.train, self.target, self.fitted = train, target, fitted
        self._known: dict[tuple, dict[tuple[str, ...], dict[str, Stage]]] = {}

    def inputs(self, declaration: Declaration, own: Settings, subset: Subset, settings: Settings) -> Inputs:
        layers: dict[str, Stage] = {}
        models: dict[str, Stage] = {}
        for wanted in declaration.inputs:
            if wanted.when and not wanted.when(own):
                continue
            try:
                stage = self.stage(wanted.source, subset, settings)
            except Unavailable:
                if wanted.optional:
                    continue
                raise
            if isinstance(wanted.source, str):
                layers[wanted.source] = stage
                continue
            found = models if declaration_of(wanted.source).kind == "model" else layers
            if found.setdefault(wanted.source.__name__, stage).key != stage.key:
                raise UserError(f"Two inputs of one function are named {wanted.source.__name__}. Rename one.")
        return Inputs(len(subset.images), subset.training, layers, models)

    def stage(self, source: str | Function, subset: Subset, settings: Settings) -> Stage:
        """Thousands of runs share a few stages, so each is remembered under the settings that it turned out to read."""

        def values(keys: tuple[str, ...]) -> str:
            return repr([(key, settings[key]) for key in keys if key in settings])

        known = self._known.setdefault((source, subset, settings["protocol"], settings["usm.folder"]), {})
        for keys, stages in known.items():
            if stage := stages.get(values(keys)):
                return stage
        if isinstance(source, str):
            stage = self._named(source, subset, settings)
        else:
            stage = self._declared(source, subset, settings)
        known.setdefault(keys := tuple(stage.used), {})[values(keys)] = stage
        return stage

    def _named(self, name: str, subset: Subset, settings: Settings) -> Stage:
        match name:
            case "gaze" | "paths" if settings.protocol == "unseen" and not subset.training:
                raise Unavailable("needs the pool's gaze on the target image, which protocol=unseen withholds")
            case "gaze" | "paths" | "pixels":
                return getattr(subset, name)
            case "usm" if settings.usm.folder:
                return subset.outside("usm.folder", settings.usm.folder)
            case "usm":
                return self.stage("recorded_usm" if settings.protocol == "seen" else "saliency", subset, settings)
            case "boxes" if subset.dataset.boxes is not None and settings.detector.weights is None:
                return subset.boxes
            case "boxes":
                return self.stage("detections", subset, settings)
            case "outside":
                return subset.outside("folder", settings.folder)
        if name not in LAYERS:
            raise UserError(unknown("layer", name, ["usm", "gaze", "paths", "pixels", "boxes", *LAYERS]))
        return self.stage(load(LAYERS[name]), subset, settings)

    def _declared(self, function: Function, subset: Subset, settings: Settings) -> Stage:
        declaration, name = declaration_of(function, "seed", "draw"), function.__name__
        if declaration.kind == "model" and self.fitted is not None:
            if name not in self.fitted:
                raise Unavailable(f"needs the model {name!r}, which the study lacks")
            return Source(name, digest("fitted", name), partial(self.fitted.__getitem__, name))
        own = own_settings(function, declaration, settings)
        if declaration.kind == "reader":
            return _image_pass(function, own, subset)
        inputs = self.inputs(declaration, own, self.train if declaration.kind == "model" else subset, settings)
        code = code_digest(function), code_digest(Stage.compute, Inputs.scenes, Scenes)
        key = digest(name, code, content(own), inputs.images, inputs.training, inputs.keys)
        map_bytes = 4 * math.prod(subset.shape)
        is_large = declaration.per_viewer and inputs.images * len(self.train.subjects) * map_bytes > LAYER_BYTES
        return (LazyLayer if is_large else Stage)(name, key, function, own, inputs, merged(own, inputs))


def _image_pass(function: Function, own: Settings, subset: Subset) -> ImagePass:
    images, name = subset.files, function.__name__
    weights = {key: identify(own[key]) for key, identify in declaration_of(function).weights.items()}
    reader = digest(name, code_digest(function, read_image), content(own | weights))
    order = tuple(digest(reader, image) for image, _ in images)
    files = {key: path for key, (_, path) in zip(order, images, strict=True)}
    return ImagePass(name, digest(order), function, own, used=dict(own), files=files, order=order, weights=weights)
