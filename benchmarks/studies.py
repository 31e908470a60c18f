"""Two large simulated studies."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from fpsp_ray.data.dataset import Dataset, Fixations
from fpsp_ray.data.demo import demo
from fpsp_ray.data.stored import write_dataset

SIZE, SIGMA, FIXATIONS = (800, 600), 24.0, 10


def crowd(folder: Path, viewers: int = 1000, images: int = 1000, each: int = 30) -> Path:
    """The demo's scenes at 800×600. Each viewer has tastes and an offset, and sees a few of them."""
    scenes, random = demo(folder / "scenes", 1, images), np.random.default_rng(0)
    for file in scenes.files:
        Image.open(file).resize(SIZE).save(file, compress_level=1)
    subject = np.repeat(np.arange(viewers, dtype=np.int32), each * FIXATIONS)
    image = np.repeat(random.random((viewers, images)).argsort(1)[:, :each], FIXATIONS).astype(np.int32)
    boxes, tastes = scenes.boxes[image], random.normal(0, 0.8, (viewers, 4))
    kinds = boxes[..., 4].astype(int)
    appeal = np.where(kinds >= 0, tastes[subject[:, None], kinds] + random.gumbel(size=kinds.shape), -np.inf)
    looked = boxes[np.arange(len(image)), appeal.argmax(1)]
    aims = (looked[:, :2] + looked[:, 2:4]) / 2 * SIZE + random.normal(0, 8, (viewers, 2))[subject]
    x, y = (aims + random.normal(0, 24, aims.shape)).clip(0, np.subtract(SIZE, 1)).astype(np.float32).T.copy()
    order = np.arange(len(x), dtype=np.int32) % FIXATIONS
    durations = random.gamma(4, 0.06, len(x)).astype(np.float32)
    dataset = replace(
        scenes,
        name="crowd",
        subjects=tuple(str(i + 1) for i in range(viewers)),
        sizes=np.tile(SIZE, (images, 1)),
        sigmas=np.full(images, SIGMA),
        fixations=Fixations(subject, image, x, y, durations, 0 * order, order),
    )
    write_dataset(dataset, folder / "crowd")
    return folder / "crowd"


def ten_times(psm: Dataset, folder: Path) -> Path:
    """PSM's gaze, jittered, repeated for twice the viewers and five times the images."""
    random, old = np.random.default_rng(0), psm.fixations
    copies = np.repeat(np.arange(10, dtype=np.int32), len(old))
    x, y = (
        (np.tile(column, 10) + random.normal(0, 30, len(copies))).clip(0, edge - 1).astype(np.float32)
        for column, edge in ((old.x, 1920), (old.y, 1080))
    )
    subject, image = np.tile(old.subject, 10) + copies % 2 * 30, np.tile(old.image, 10) + copies // 2 * 1606
    dataset = replace(
        psm,
        name="large",
        simulated=True,
        subjects=tuple(str(i + 1) for i in range(60)),
        images=tuple(f"{i:04d}.jpg" for i in range(8030)),
        sizes=np.tile(psm.sizes, (5, 1)),
        sigmas=np.tile(psm.sigmas, 5),
        fixations=Fixations(subject, image, x, y, np.tile(old.duration, 10)),
    )
    write_dataset(dataset, folder / "large")
    return folder / "large"
