"""Writing a viewer's predictions: an array, and a picture to look at."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import ImageDraw

from fpsp_ray.console import progress
from fpsp_ray.data.images import SUFFIXES, read_image
from fpsp_ray.data.overlay import overlay
from fpsp_ray.errors import UserError
from fpsp_ray.files import Outputs
from fpsp_ray.study.viewer import Viewer


def _picture(image: Path, saliency: np.ndarray, simulated: bool) -> bytes:
    picture = overlay(read_image(image), saliency)
    if simulated:
        ImageDraw.Draw(picture).text((4, 4), "from simulated gaze", "white", stroke_width=1, stroke_fill="black")
    picture.save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


def write_predictions(viewer: Viewer, sources: Sequence[Path], folder: Path) -> int:
    """Writes `<stem>.npy` and `<stem>.png` for each image, or for each image in a folder, and counts them."""
    listed = [sorted(p for p in s.iterdir() if p.suffix.lower() in SUFFIXES) if s.is_dir() else [s] for s in sources]
    images: dict[str, Path] = {}
    for image in (image for files in listed for image in files):
        viewer.target(image)
        if not images.setdefault(image.stem.lower(), image).samefile(image):
            raise UserError(f"{image} and {images[image.stem.lower()]} would be written to one name. Rename one.")
        if folder.exists() and any(folder.samefile(path.parent) for path in (image, image.resolve())):
            raise UserError(
                f"The overlays would be written among, or over, the images in {folder}. Choose another --to."
            )
    if not images:
        raise UserError(f"There are no images in {sources[0]}.")
    outputs = Outputs(folder, [f"{image.stem}{suffix}" for image in images.values() for suffix in (".npy", ".png")])
    with progress(f"Predicting {len(images):,} image(s)", len(images)) as advance:
        for image in images.values():
            np.save(array := io.BytesIO(), saliency := viewer.predict(image))
            outputs.write(f"{image.stem}.npy", array.getvalue())
            outputs.write(f"{image.stem}.png", _picture(image, saliency, viewer.study.manifest.simulated))
            advance(1)
    return len(images)
