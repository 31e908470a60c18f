"""From a new image to what a study's method needs to know of it."""

import os
from dataclasses import replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from fpsp_ray.core.declarations import Reader
from fpsp_ray.core.scenes import Scenes
from fpsp_ray.data.dataset import Dataset, Fixations
from fpsp_ray.data.images import image_size
from fpsp_ray.errors import UserError
from fpsp_ray.pipeline.cache import Cache
from fpsp_ray.pipeline.graph import Graph
from fpsp_ray.pipeline.runs import method_inputs
from fpsp_ray.pipeline.sources import Subset
from fpsp_ray.pipeline.stages import ImagePass, upstream
from fpsp_ray.study.screens import Picture, Screens, pixels_of, screenful, starts
from fpsp_ray.study.study import Study, weights_of
from fpsp_ray.vision.backbone import STRETCH

TOO_LONG = "{} is longer than a screen, and a scanpath knows nothing of scrolling. Crop it, or add --whole."


class _Stretching(Cache):
    """The models of a format 1 study were fitted on images that reached the backbone stretched."""

    def reader(self, stage: ImagePass) -> Reader:
        return super().reader(replace(stage, settings=stage.settings | {STRETCH: True}))


def cache_for(study: Study) -> Cache:
    return _Stretching() if study.manifest.format == 1 else Cache()


def as_dataset(study: Study, image: Path) -> Dataset:
    """The image as a dataset of one: alone, or under `seen` with the pool's gaze on it."""
    size, pool, name = np.array([image_size(image)]), study.pool, study.manifest.dataset
    files = (image,) if study.manifest.has_images else None
    if pool is None:
        return Dataset(name, (), (image.name,), size, np.ones(1), Fixations.none(), files)
    matches = [i for i, own in enumerate(pool.images) if f"/{image.absolute().as_posix()}".endswith(f"/{own}")]
    index = max(matches, key=lambda i: len(pool.images[i]), default=None)
    if index is None or (pool.sizes[index] != size).any() or not pool.viewed[index].any():
        raise UserError(
            f"This study has protocol=seen, so it needs the pool's gaze, and {name} has none on an image "
            f"named {image.name} of {size[0, 0]}×{size[0, 1]}. For new images, select with protocol=unseen."
        )
    return replace(pool.subset(np.flatnonzero(pool.viewed.any(0)), np.array([index])), files=files)


def goes_by_name(study: Study) -> bool:
    """Whether its maps come from the pool or from a folder, and so belong to whole, named images."""
    return bool(study.pool or study.manifest.settings["usm.folder"])


def is_scrolled(study: Study, size: tuple[int, int]) -> bool:
    return not goes_by_name(study) and not np.allclose(screenful(size, study.screen), size)


def _scenes(study: Study, image: Path, cache: Cache) -> Scenes:
    dataset, settings = as_dataset(study, image), study.settings
    subset = Subset(dataset, np.arange(len(dataset.subjects)), np.arange(1), study.manifest.grid, training=False)
    inputs = method_inputs(Graph(subset, subset, study.models), subset, settings)
    for key, digest in weights_of(upstream(inputs.stages)).items():
        if study.manifest.weights.get(key, digest) != digest:
            raise UserError(f"{key}={settings[key]} is not the file that this study was fitted with. Put that back.")
    return inputs.scenes(cache.get)


def screens(study: Study, image: Picture, cache: Cache, whole: bool = False, rounded: bool = True) -> Screens:
    """`whole` takes even a long image as seen at once."""
    grid = study.manifest.grid
    if isinstance(image, str | os.PathLike):
        size, by_name = image_size(Path(image)), goes_by_name(study)
        if whole or not is_scrolled(study, size):
            return Screens(size, grid, [(0, 0)], [_scenes(study, Path(image), cache)], rounded and not by_name)
    elif goes_by_name(study):
        raise UserError("This study finds an image's universal map by its name. Give the image's path.")

    picture = Image.fromarray(pixels_of(image))
    width, height = picture.size if whole else screenful(picture.size, study.screen)
    shape = round(grid[0] * picture.height / height), round(grid[1] * picture.width / width)
    corners, scenes = list(product(starts(shape[0], grid[0]), starts(shape[1], grid[1]))), []
    down, across = picture.height / shape[0], picture.width / shape[1]
    # Through a file, since that is how every layer reads an image.
    with TemporaryDirectory() as folder:
        for top, left in corners:
            part = picture.crop((left * across, top * down, (left + grid[1]) * across, (top + grid[0]) * down))
            part.save(file := Path(folder, f"{top}-{left}.bmp"))
            scenes.append(_scenes(study, file, cache))
    return Screens(picture.size, shape, corners, scenes, rounded)
