"""A study: the images to show a new participant, and all that is needed to fit them afterwards."""

import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError

from fpsp_ray.core.scenes import Scenes, Tensors
from fpsp_ray.data.dataset import Dataset
from fpsp_ray.data.grid import grid
from fpsp_ray.data.stored import read_dataset, write_dataset
from fpsp_ray.errors import UserError
from fpsp_ray.pipeline.builder import Builder
from fpsp_ray.pipeline.cache import read_tensors, write_tensors
from fpsp_ray.pipeline.config import validate
from fpsp_ray.pipeline.evaluate import selected_images
from fpsp_ray.pipeline.graph import Flat, Graph
from fpsp_ray.pipeline.runs import Recipe, recipe, with_sigma
from fpsp_ray.pipeline.sides import Side
from fpsp_ray.pipeline.stages import upstream

MARKER = "study.json"
M = TypeVar("M", bound=BaseModel)


class Shown(BaseModel):
    name: str
    width: int
    height: int
    sigma: float


class Manifest(BaseModel):
    format: Literal[1] = 1
    dataset: str
    simulated: bool
    has_images: bool
    grid: tuple[int, int]
    settings: dict[str, Any]
    images: list[Shown]  # in the order of showing


def read_manifest(path: Path, kind: type[M]) -> M:
    what = path.stem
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


@dataclass(frozen=True, eq=False)
class Study:
    manifest: Manifest
    layers: Tensors  # of the images to show
    models: dict[str, Tensors]
    pool: Dataset | None  # under `seen`, the pool's gaze, from which a target's universal map comes

    @property
    def images(self) -> list[str]:
        """The names of the images to show, in order."""
        return [image.name for image in self.manifest.images]

    @property
    def settings(self) -> dict[str, Any]:
        return dict(validate(self.manifest.settings))

    @property
    def scenes(self) -> Scenes:
        return Scenes(self.layers, self.models, training=True)

    def write(self, folder: Path) -> None:
        (folder / MARKER).write_text(json.dumps(self.manifest.model_dump(), indent=1), "utf-8")
        parts = {"": self.layers, **self.models}
        tensors = {f"{part}/{name}": tensor for part in parts for name, tensor in parts[part].items()}
        write_tensors(folder / "study.safetensors", tensors)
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
        return cls(manifest, parts.pop(""), parts, pool)


class Design:
    """A study on all of a dataset's viewers and images, before its stages are built."""

    def __init__(self, dataset: Dataset, flat: Flat) -> None:
        self.dataset, self.flat = with_sigma(dataset, flat["maps.sigma"]), flat
        if len(dataset.subjects) < 2:
            raise UserError(f"A study needs the gaze of at least two viewers, and {dataset.name} has fewer.")
        subjects, self.images = np.flatnonzero(dataset.viewed.any(0)), np.flatnonzero(dataset.viewed.any(1))
        self.shape = grid(self.dataset)
        train, target = (Side(self.dataset, subjects, self.images, self.shape, training) for training in (True, False))
        self.recipe: Recipe = recipe(Graph(train, target), flat)
        if not (self.recipe.train and self.recipe.ranking):
            raise UserError(f"method={flat['method']} with shots={flat['shots']} learns nothing about a viewer.")
        self.train = self.recipe.train
        self.models = [stage for stage in upstream(self.recipe.target.stages.values()) if stage.kind == "model"]
        self.stages = [*self.train.stages.values(), self.recipe.ranking, *self.models]

    def write(self, builder: Builder, folder: Path) -> Study:
        dataset, rows = self.dataset, list(selected_images(self.recipe, builder))
        chosen = self.images[rows]
        manifest = Manifest(
            dataset=dataset.name,
            simulated=dataset.simulated,
            has_images=dataset.files is not None,
            grid=self.shape,
            settings=dict(self.flat),
            images=[
                Shown(name=dataset.images[i], width=width, height=height, sigma=dataset.sigmas[i])
                for i, (width, height) in zip(chosen, dataset.sizes[chosen].tolist(), strict=True)
            ],
        )
        layers = {name: layer[rows] for name, layer in builder.scenes(self.train).layers.items()}
        models = {stage.name: builder.get(stage) for stage in self.models}
        pool = replace(dataset, files=None, boxes=None) if self.flat["protocol"] == "seen" else None
        study = Study(manifest, layers, models, pool)
        study.write(folder)
        (folder / "images.txt").write_text("".join(f"{name}\n" for name in study.images), "utf-8")
        for name, file in zip(study.images, [dataset.files[i] for i in chosen] if dataset.files else (), strict=False):
            # Under their own names, which a tracker will record, unless a name would lead out of the folder.
            copy = folder / "images" / (file.name if Path(name).is_absolute() or ".." in Path(name).parts else name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
        return study
