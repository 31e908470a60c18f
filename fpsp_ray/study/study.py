"""A study: the images to show a new participant, and all that is needed to fit them afterwards."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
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


def weights_of(stages: Iterable[Stage]) -> dict[str, str]:
    return {key: digest for stage in stages if isinstance(stage, ImagePass) for key, digest in stage.weights.items()}


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    manifest: Manifest
    layers: Tensors  # of the images to show
    models: dict[str, Tensors]
    pool: Dataset | None  # under `seen`, the pool's gaze, from which a target's universal map comes
    reference: Tensors  # what a participant is held against (reference.py); empty in format 1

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

    def write(self, folder: Path) -> None:
        (folder / MARKER).write_text(json.dumps(self.manifest.model_dump(), indent=1), "utf-8")
        parts = {"": self.layers, **self.models}
        tensors = {f"{part}/{name}": tensor for part in parts for name, tensor in parts[part].items()}
        write_tensors(folder / "study.safetensors", tensors)
        if self.reference:
            write_tensors(folder / "reference.safetensors", self.reference)
        if self.pool:
            write_dataset(self.pool, folder / "pool")

    @classmethod
    def load(cls, folder: str | Path) -> "Study":
        folder = Path(folder)
        manifest = read_manifest(folder / MARKER, Manifest)
        parts: dict[str, Tensors] = {}
        for key, tensor in read_sound(folder / "study.safetensors").items():
            part, _, name = key.partition("/")
            parts.setdefault(part, {})[name] = tensor
        pool = read_dataset(folder / "pool") if manifest.settings["protocol"] == "seen" else None
        reference = read_sound(folder / "reference.safetensors") if manifest.format > 1 else {}
        return cls(manifest, parts.pop(""), parts, pool, reference)
