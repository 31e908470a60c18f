"""The demo: drawn scenes, and simulated viewers whose tastes differ."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from fpsp_ray.data.dataset import Dataset, Fixations
from fpsp_ray.files import write_bytes

WIDTH, HEIGHT, SIGMA = 320, 240, 14.0
FIXATIONS_PER_TRIAL = 30
# A class is a colour and a number of corners. Each viewer favours one of the first three.
CLASSES = [((215, 60, 50), 32), ((50, 160, 80), 4), ((50, 95, 215), 3), ((235, 195, 50), 6)]
TASTES = 3
MAX_OBJECTS = 5
# Nothing to download, and sized for a laptop.
DEFAULTS = {
    "features.model": "colour",
    "backbone.model": "colour",
    "salgan.encoder": "random",
    "salgan.steps": 40,
    "scanpath.samples": 8,
    "train.steps": 250,
    "readout.steps": 150,
}


def demo(folder: Path, viewers: int = 18, images: int = 160) -> Dataset:
    """The same dataset every time. Its images are written into `folder`."""
    random = np.random.default_rng(0)
    taste = random.uniform(0.7, 1.3, (viewers, len(CLASSES)))
    taste[np.arange(viewers), np.arange(viewers) % TASTES] *= 5
    offset = random.normal(0, 3, (viewers, 1, 2))
    files = tuple(folder / f"scene{i:04d}.png" for i in range(images))
    boxes = np.full((images, MAX_OBJECTS, 5), -1, np.float32)
    looks = []
    for i, file in enumerate(files):
        kinds, centres, radii = _layout(random)
        write_bytes(file, _draw(kinds, centres, radii, grey=int(random.integers(170, 230))))
        corners = np.hstack([centres - radii[:, None], centres + radii[:, None]]) / (2 * [WIDTH, HEIGHT])
        boxes[i, : len(kinds)] = np.column_stack([corners, kinds])
        # The largest of Gumbel-perturbed logs is a draw in proportion to the appeal.
        appeal = np.log(taste[:, None, kinds] * radii)
        chosen = (appeal + random.gumbel(size=(viewers, FIXATIONS_PER_TRIAL, len(kinds)))).argmax(2)
        on_object = centres[chosen] + random.normal(0, 0.35, (*chosen.shape, 2)) * radii[chosen, None]
        wandering = random.normal([WIDTH / 2, HEIGHT / 2], [60, 45], on_object.shape)
        looks.append(np.where(random.random((*chosen.shape, 1)) < 0.15, wandering, on_object) + offset)
    points = np.clip(looks, 0, [WIDTH - 1, HEIGHT - 1]).astype(np.float32).reshape(-1, 2)
    image, subject, order = np.indices((images, viewers, FIXATIONS_PER_TRIAL), np.int32).reshape(3, -1)
    durations = random.gamma(4, 0.06, len(points)).astype(np.float32)
    return Dataset(
        name="demo",
        subjects=tuple(str(i + 1) for i in range(viewers)),
        images=tuple(file.name for file in files),
        sizes=np.tile([WIDTH, HEIGHT], (images, 1)),
        sigmas=np.full(images, SIGMA),
        fixations=Fixations(subject, image, points[:, 0].copy(), points[:, 1].copy(), durations, 0 * order, order),
        files=files,
        boxes=boxes,
        simulated=True,
        defaults=DEFAULTS,
    )


def _layout(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Objects in distinct cells of a 4 × 3 lattice, so that none hides another."""
    count = int(random.integers(2, MAX_OBJECTS + 1))
    row, column = np.divmod(random.choice(12, count, replace=False), 4)
    centres = (np.column_stack([column, row]) + 0.5) * 80 + random.uniform(-10, 10, (count, 2))
    return random.integers(len(CLASSES), size=count), centres, random.uniform(16, 29, count)


def _draw(kinds: np.ndarray, centres: np.ndarray, radii: np.ndarray, grey: int) -> bytes:
    image = Image.new("P", (WIDTH, HEIGHT), (grey, grey, grey))
    for kind, (x, y), radius in zip(kinds, centres, radii, strict=True):
        colour, corners = CLASSES[kind]
        ImageDraw.Draw(image).regular_polygon((x, y, radius), corners, fill=colour)
    image.save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()
