"""Writing a viewer's predictions: an array, and a picture to look at."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageDraw

from fpsp_ray.console import progress
from fpsp_ray.data.images import SUFFIXES, read_image
from fpsp_ray.errors import UserError
from fpsp_ray.files import new_file
from fpsp_ray.study.viewer import Viewer


def overlay(image: np.ndarray, saliency: np.ndarray, simulated: bool) -> Image.Image:
    level = Image.fromarray((saliency * (255 / saliency.max())).astype(np.uint8))
    heat = level.copy()
    heat.putpalette(colormaps["inferno"](np.arange(256), bytes=True)[:, :3].tobytes())
    picture = Image.composite(heat.convert("RGB"), Image.fromarray(image), level.point(lambda value: 80 + value // 2))
    if simulated:
        ImageDraw.Draw(picture).text((4, 4), "from simulated gaze", "white", stroke_width=1, stroke_fill="black")
    return picture


def write_predictions(viewer: Viewer, sources: Sequence[Path], folder: Path) -> int:
    """Writes `<stem>.npy` and `<stem>.png` for each image, or for each image in a folder, and counts them."""
    listed = [sorted(p for p in s.iterdir() if p.suffix.lower() in SUFFIXES) if s.is_dir() else [s] for s in sources]
    images: dict[str, Path] = {}
    for image in (image for files in listed for image in files):
        viewer.target(image)
        if not images.setdefault(image.stem.lower(), image).samefile(image):
            raise UserError(f"{image} and {images[image.stem.lower()]} would be written to one name. Rename one.")
        if folder.exists() and folder.samefile(image.parent):
            raise UserError(
                f"The overlays would be written among, or over, the images in {folder}. Choose another --to."
            )
    if not images:
        raise UserError(f"There are no images in {sources[0]}.")
    with progress(f"Predicting {len(images):,} image(s)", len(images)) as advance:
        for image in images.values():
            saliency = viewer.predict(image)
            with new_file(folder / f"{image.stem}.npy") as aside, aside.open("wb") as file:
                np.save(file, saliency)
            with new_file(folder / f"{image.stem}.png") as aside:
                overlay(read_image(image), saliency, viewer.study.manifest.simulated).save(
                    aside, "PNG", compress_level=1
                )
            advance(1)
    return len(images)
