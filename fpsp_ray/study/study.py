"""A study: the images to show a new participant, and all that is needed to fit them afterwards."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError

from fpsp_ray.core.scenes import Scenes, Tensors
from fpsp_ray.core.settings import Settings
from fpsp_ray.data.dataset import Dataset
from fpsp_ray.data.stored import read_dataset, write_dataset
from fpsp_ray.errors import UserError
from fpsp_ray.files import recover
from fpsp_ray.pipeline.config import validate
from fpsp_ray.pipeline.stages import ImagePass, Stage
from fpsp_ray.pipeline.tensors import read_tensors, write_tensors

MARKER = "study.json"
M = TypeVar("M", bound=BaseModel)


class Shown(BaseModel):
    name: str
    width: int
    height: int
    sigma: float


class Manifest(BaseModel):
    format: Literal[1, 2] = 2
    dataset: str
    simulated: bool
    has_images: bool
    grid: tuple[int, int]
    settings: dict[str, Any]
    images: list[Shown]  # in the order of showing
    weights: dict[str, str] = {}  # the digest of each pretrained network that a prediction needs; from format 2
    provenance: dict[str, Any] = {}  # from format 2
    screen: tuple[int, int] | None = None  # the width and height of the dataset's usual image; from format 2
    fixations: float | None = None  # of a pool viewer on an image to show; from format 2
    needs_paths: bool = False  # its method reads a participant's scanpaths; from format 2
    path_method: str | None = None  # a second method, for scanpaths, where the first gives only maps; from format 2


def usual_size(sizes: Iterable[Sequence[int]]) -> tuple[int, int]:
    """The width and height of the image with the median shape."""
    ordered = sorted((width / height, width, height) for width, height in sizes)
    return ordered[len(ordered) // 2][1:]


def read_manifest(path: Path, kind: type[M]) -> M:
    what = path.stem
    recover(path.parent)
    try:
        return kind.model_validate_json(path.read_bytes())
    except OSError as error:
        raise UserError(f"{path.parent} is not a {what}: it has no {path.name}. Check the path.") from error
    except ValidationError as error:
        newer = error.errors()[0]["loc"] == ("format",)
        cause = "is in a newer format. Upgrade fpsp_ray" if newer else "is damaged. Copy it again"
        raise UserError(f"The {what} {path.parent} {cause}.") from error


def read_sound(path: Path) -> Tensors:
    if (tensors := read_tensors(path)) is None:
        raise UserError(f"{path} is missing or damaged. Copy its folder again.")
    return tensors


def _write_fitted(path: Path, layers: Tensors, models: dict[str, Tensors]) -> None:
    parts = {"": layers, **models}
    write_tensors(path, {f"{part}/{name}": tensor for part in parts for name, tensor in parts[part].items()})


def _read_fitted(path: Path) -> tuple[Tensors, dict[str, Tensors]]:
    parts: dict[str, Tensors] = {}
    for key, tensor in read_sound(path).items():
        part, _, name = key.partition("/")
        parts.setdefault(part, {})[name] = tensor
    return parts.pop(""), parts


def weights_of(stages: Iterable[Stage]) -> dict[str, str]:
    return {key: digest for stage in stages if isinstance(stage, ImagePass) for key, digest in stage.weights.items()}


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    manifest: Manifest
    layers: Tensors  # of the images to show
    models: dict[str, Tensors]
    pool: Dataset | None  # under `seen`, the pool's gaze, from which a target's universal map comes
    reference: Tensors  # what a participant is held against (reference.py); empty in format 1
    for_paths: tuple[Tensors, dict[str, Tensors]] | None = None  # the layers and models of `manifest.path_method`

    def __repr__(self) -> str:
        data = self.manifest.dataset + " (simulated)" * self.manifest.simulated
        return f"Study({self.settings.method} on {data}: {len(self.images)} images, protocol {self.settings.protocol})"

    @property
    def images(self) -> list[str]:
        """The names of the images to show, in order."""
        return [image.name for image in self.manifest.images]

    @cached_property
    def settings(self) -> Settings:
        """A study predicts on the CPU, wherever it was trained."""
        return validate({**self.manifest.settings, "device": "cpu"})

    @property
    def sizes(self) -> np.ndarray:
        """(C, 2): the width and height of each image to show."""
        return np.array([[image.width, image.height] for image in self.manifest.images])

    @property
    def sigmas(self) -> np.ndarray:
        return np.array([image.sigma for image in self.manifest.images])

    @property
    def screen(self) -> tuple[int, int]:
        """The width and height of a screenful."""
        return self.manifest.screen or usual_size(self.sizes.tolist())

    @property
    def scenes(self) -> Scenes:
        return Scenes(self.layers, self.models, training=True)

    @cached_property
    def of_paths(self) -> "Study":
        """The same study, with the method that it predicts scanpaths by."""
        if not self.for_paths:
            return self
        settings = self.manifest.settings | {"method": self.manifest.path_method}
        manifest = self.manifest.model_copy(update={"settings": settings, "needs_paths": True, "path_method": None})
        return replace(self, manifest=manifest, layers=self.for_paths[0], models=self.for_paths[1], for_paths=None)

    def write(self, folder: Path) -> None:
        (folder / MARKER).write_text(json.dumps(self.manifest.model_dump(), indent=1), "utf-8")
        _write_fitted(folder / "study.safetensors", self.layers, self.models)
        if self.for_paths:
            _write_fitted(folder / "scanpaths.safetensors", *self.for_paths)
        if self.reference:
            write_tensors(folder / "reference.safetensors", self.reference)
        if self.pool:
            write_dataset(self.pool, folder / "pool")

    @classmethod
    def load(cls, folder: str | Path) -> "Study":
        folder = Path(folder)
        manifest = read_manifest(folder / MARKER, Manifest)
        layers, models = _read_fitted(folder / "study.safetensors")
        for_paths = _read_fitted(folder / "scanpaths.safetensors") if manifest.path_method else None
        pool = read_dataset(folder / "pool") if manifest.settings["protocol"] == "seen" else None
        reference = read_sound(folder / "reference.safetensors") if manifest.format > 1 else {}
        return cls(manifest, layers, models, pool, reference, for_paths)
