"""A viewer: one participant's gaze on a study's images, and their predicted map of any other."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel
from torch import Tensor

from fpsp_ray.core.maps import normalise, resize
from fpsp_ray.core.scenes import Fit, Shots, Tensors
from fpsp_ray.data.dataset import Dataset, Fixations
from fpsp_ray.data.gaze import gaze
from fpsp_ray.data.images import image_size
from fpsp_ray.data.importing.participant import read_participant
from fpsp_ray.data.options import Geometry
from fpsp_ray.errors import UserError
from fpsp_ray.files import new_folder
from fpsp_ray.pipeline.cache import Cache
from fpsp_ray.pipeline.evaluate import fit, predicted
from fpsp_ray.pipeline.graph import Graph
from fpsp_ray.pipeline.runs import method_inputs, method_of
from fpsp_ray.pipeline.sources import Subset
from fpsp_ray.pipeline.stages import upstream
from fpsp_ray.pipeline.tensors import write_tensors
from fpsp_ray.study.study import Study, read_manifest, read_sound, weights_of

MARKER = "viewer.json"


class Manifest(BaseModel):
    format: Literal[1] = 1
    simulated: bool
    used: list[str]
    notes: list[str]


@dataclass(frozen=True, eq=False, repr=False)
class Viewer:
    """It holds its study and the participant's maps, and is fitted from them when first used."""

    study: Study
    shots: Tensors  # `gaze` (C, H, W) and `viewed` (C,)
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"Viewer({len(self.used)} images of {self.study})"

    @property
    def used(self) -> list[str]:
        """The study's images that the participant looked at."""
        return [name for name, viewed in zip(self.study.images, self.shots["viewed"], strict=True) if viewed]

    @cached_property
    def fit(self) -> Fit:
        method, settings = method_of(self.study.settings)
        seen = self.shots["viewed"].nonzero()[:, 0]
        return fit(method, Shots(self.study.scenes.take(seen), self.shots["gaze"][seen]), settings)

    @cached_property
    def _cache(self) -> Cache:
        return Cache()

    def target(self, image: Path) -> Dataset:
        """The image as a dataset of one: alone, or under `seen` with the pool's gaze on it."""
        size, pool, study = np.array([image_size(image)]), self.study.pool, self.study.manifest
        files = (image,) if study.has_images else None
        if pool is None:
            return Dataset(study.dataset, (), (image.name,), size, np.ones(1), Fixations.none(), files)
        matches = [i for i, name in enumerate(pool.images) if f"/{image.absolute().as_posix()}".endswith(f"/{name}")]
        index = max(matches, key=lambda i: len(pool.images[i]), default=None)
        if index is None or (pool.sizes[index] != size).any() or not pool.viewed[index].any():
            raise UserError(
                f"This study has protocol=seen, so it needs the pool's gaze, and {study.dataset} has none on an image "
                f"named {image.name} of {size[0, 0]}×{size[0, 1]}. For new images, select with protocol=unseen."
            )
        return replace(pool.subset(np.flatnonzero(pool.viewed.any(0)), np.array([index])), files=files)

    def predict_on_grid(self, image: str | Path) -> Tensor:
        """The map that a sweep would score."""
        dataset, settings, shape = self.target(Path(image)), self.study.settings, self.study.manifest.grid
        subset = Subset(dataset, np.arange(len(dataset.subjects)), np.arange(1), shape, training=False)
        inputs = method_inputs(Graph(subset, subset, self.study.models), subset, settings)
        for key, digest in weights_of(upstream(inputs.stages)).items():
            if self.study.manifest.weights.get(key, digest) != digest:
                raise UserError(
                    f"{key}={settings[key]} is not the file that this study was fitted with. Put that back."
                )
        return predicted(self.fit, inputs.scenes(self._cache.get), shape, settings["maps.floor"])[0]

    def predict(self, image: str | Path) -> np.ndarray:
        """Where this viewer will look: float32, the image's height × width, summing to 1."""
        width, height = image_size(Path(image))
        return normalise(resize(self.predict_on_grid(image), (height, width))).numpy()

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        manifest = Manifest(simulated=self.study.manifest.simulated, used=self.used, notes=list(self.notes))
        with new_folder(Path(folder), MARKER, overwrite) as aside:
            (aside / MARKER).write_text(json.dumps(manifest.model_dump(), indent=1), "utf-8")
            write_tensors(aside / "gaze.safetensors", self.shots)
            (aside / "study").mkdir()
            self.study.write(aside / "study")

    @classmethod
    def load(cls, folder: str | Path) -> "Viewer":
        folder = Path(folder)
        notes = tuple(read_manifest(folder / MARKER, Manifest).notes)
        return cls(Study.load(folder / "study"), read_sound(folder / "gaze.safetensors"), notes)


def personalize(
    study: Study,
    fixations: str | Path,
    geometry: Geometry | None = None,
    columns: Mapping[str, str] | None = None,
    subject: str | None = None,
) -> Viewer:
    """A viewer from a participant's fixations on the study's images, in any file that `fpsp import` reads."""
    shown = study.manifest.images
    sizes, sigmas = np.array([[image.width, image.height] for image in shown]), np.array([i.sigma for i in shown])
    found, notes = read_participant(Path(fixations), study.images, sizes, geometry, columns, subject)
    if not len(found):
        raise UserError(f"{fixations} has no fixation on the study's images, such as {study.images[0]}.")
    maps = gaze(Dataset("", ("",), tuple(study.images), sizes, sigmas, found), study.manifest.grid)
    return Viewer(study, {name: layer[:, 0] for name, layer in maps.items()}, notes)
