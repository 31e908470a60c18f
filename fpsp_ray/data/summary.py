"""A dataset in a few lines."""

import numpy as np

from fpsp_ray.data.dataset import Dataset


def printable(name: str) -> str:
    """Control characters would move the terminal's cursor."""
    return name if name.isprintable() else repr(name)


def title(dataset: Dataset) -> str:
    return printable(dataset.name) + (" (simulated gaze)" if dataset.simulated else "")


def _span(values: np.ndarray) -> str:
    low, high = (f"{round(float(value), 1):,g}" for value in (values.min(), values.max()))
    return low if low == high else f"{low}–{high}"


def summary(dataset: Dataset) -> list[str]:
    viewed = dataset.viewed
    gaze = f"{len(dataset.fixations):,} fixations" if dataset.maps is None else f"{viewed.sum():,} maps"
    lines = [
        f"{title(dataset)}: {len(dataset.subjects):,} viewers, {len(dataset.images):,} images, {gaze}",
        f"  Coverage: {viewed.sum():,} of {viewed.size:,} trials ({viewed.mean():.1%}); "
        f"{_span(viewed.sum(1))} viewers an image, {_span(viewed.sum(0))} images a viewer",
        f"  {'Images' if dataset.files else 'No image files; the screen'}: {_span(dataset.sizes[:, 0])} px wide, "
        f"{_span(dataset.sizes[:, 1])} px high; σ {_span(dataset.sigmas)} of those pixels",
    ]
    if dataset.boxes is not None:
        classes = dataset.boxes[..., 4][dataset.boxes[..., 4] >= 0]
        lines.append(f"  Boxes: {len(classes):,}, of {len(np.unique(classes))} classes")
    return lines + [f"  {printable(note)}" for note in dataset.notes]
