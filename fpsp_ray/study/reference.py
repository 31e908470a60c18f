"""What a study keeps of its pool, to check a participant against and to know its own errors.

gaze        (C, H, W)  the pool's mean map of each image to show
advantage   (C,)       how much better a pool viewer fits that map than those of the other images
pace        (C, 2)     see `pace.measured`; only where the pool has scanpaths
photo:I     (bytes,)   image I as a small JPEG
misses      (N, 4)     for boxes on the training images: the average viewer's share, the box's area, and as angles
                       (see `angle`) the pool's share less that, and the part of this that is the pool's own noise
"""

import io

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fpsp_ray.core.maps import pool_mean
from fpsp_ray.core.scanpaths import joined, listed
from fpsp_ray.core.scenes import Scenes, Tensors
from fpsp_ray.data.dataset import Dataset
from fpsp_ray.data.gaze import Paths, gaze_layers
from fpsp_ray.data.images import read_image
from fpsp_ray.study import pace
from fpsp_ray.study.belonging import advantages
from fpsp_ray.study.fitting import average_fit, fit_to, maps_of
from fpsp_ray.study.study import Study

PHOTO_PIXELS = 640
MISS_IMAGES, BOXES_EACH = 120, 40
BOX_SIDES = 0.04, 0.7  # of the image's


def of_the_pool(shown: Dataset, shape: tuple[int, int]) -> Tensors:
    layers = gaze_layers(shown, shape)
    rows = [slice(i, i + 1) for i in range(len(shown.images))]
    pool = torch.cat([pool_mean(layers["gaze"][row], layers["viewed"][row]) for row in rows])
    usual = torch.zeros(len(pool))
    for i, row in enumerate(rows):
        if len(pool) > 1 and len(maps := layers["gaze"][row][layers["viewed"][row]]) > 1:
            usual[i] = advantages(maps, i, pool).mean()
    found = {"gaze": pool, "advantage": usual}
    if not shown.fixations.lack_for_scanpaths():
        found["pace"] = pace.measured(Paths(shown)[:], torch.from_numpy(shown.sizes))
    for i, file in enumerate(shown.files or ()):
        (photo := Image.fromarray(read_image(file))).thumbnail((PHOTO_PIXELS, PHOTO_PIXELS))
        photo.save(jpeg := io.BytesIO(), "JPEG", quality=85)
        found[f"photo:{i}"] = torch.frombuffer(bytearray(jpeg.getvalue()), dtype=torch.uint8)
    return found


def photo(study: Study, image: int) -> np.ndarray | None:
    jpeg = study.reference.get(f"photo:{image}")
    return None if jpeg is None else read_image(jpeg.numpy().tobytes())


def angle(shares: Tensor) -> Tensor:
    """A scale on which small and large shares err about alike."""
    return shares.clamp(0, 1).sqrt().asin()


def _boxes(pool: Tensor, random: torch.Generator) -> Tensor:
    """(BOXES_EACH, H, W). Half lie anywhere, and half on what the pool looked at, as named regions do."""
    height, width = pool.shape
    chances = torch.stack([pool, torch.ones_like(pool)]).flatten(1)
    centres = torch.multinomial(chances, BOXES_EACH // 2, replacement=True, generator=random).view(-1, 1)
    least, most = BOX_SIDES
    sides = least * (most / least) ** torch.rand(3, BOXES_EACH, 1, generator=random)
    down = (torch.arange(height) - centres // width).abs() <= (sides[0] * sides[1]).sqrt() * height / 2
    across = (torch.arange(width) - centres % width).abs() <= (sides[0] * sides[2]).sqrt() * width / 2
    return (down[:, :, None] & across[:, None]).float()


def misses(study: Study, train: Scenes, dataset: Dataset) -> Tensors:
    """Only a method that gives intervals needs them."""
    shown, paths = [dataset.images.index(name) for name in study.images], None
    if study.manifest.needs_paths:
        paths = joined([listed(own)[:1] for own in Paths(dataset)[shown]])[:, None]
    if fit_to(study, torch.arange(len(shown)), study.reference["gaze"], paths).draws is None:
        return {}
    average, layers = average_fit(study), gaze_layers(dataset, study.manifest.grid)
    found, random = [], torch.Generator().manual_seed(0)
    for row in torch.randperm(len(train), generator=random)[:MISS_IMAGES, None]:
        maps = layers["gaze"][row][layers["viewed"][row]]
        boxes = _boxes(maps.mean(0), random)
        recorded = maps.flatten(1) @ boxes.flatten(1).T
        expected = (boxes * maps_of(study, average.predict, train.take(row))).sum((1, 2))
        noise = ((angle(recorded[::2].mean(0)) - angle(recorded[1::2].mean(0))) / 2).nan_to_num()
        miss = angle(recorded.mean(0)) - angle(expected)
        if study.pool and not study.manifest.settings["usm.folder"]:
            # The prediction is made of this same gaze, so its error is the pool's noise.
            miss, noise = noise, 0 * noise
        found.append(torch.stack([expected, boxes.mean((1, 2)), miss, noise], 1))
    return {"misses": torch.cat(found)}
