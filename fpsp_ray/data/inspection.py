"""Whether a dataset was read rightly: its viewers' agreement, and a sheet of gaze over images."""

import io
import itertools
import re
import warnings
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fpsp_ray.console import progress
from fpsp_ray.core.agreement import with_the_others
from fpsp_ray.data.dataset import Dataset
from fpsp_ray.data.gaze import gaze
from fpsp_ray.data.grid import grid
from fpsp_ray.data.images import read_image
from fpsp_ray.data.summary import printable, title
from fpsp_ray.files import foreign

BLOCK_CELLS = 20_000_000
COLUMNS, PANELS, PANEL_PIXELS, PANEL_POINTS = 4, 12, 480, 400
LOW = 0.6  # of the median viewer's agreement


def agreement(dataset: Dataset) -> np.ndarray:
    """Each viewer's mean CC with the mean map of the others, over the images they share. NaN if they share none."""
    shape, subjects = grid(dataset), np.arange(len(dataset.subjects))
    step = max(1, BLOCK_CELLS // (len(subjects) * shape[0] * shape[1]))
    scores = np.zeros(dataset.viewed.shape)
    with progress("Comparing viewers", len(scores)) as advance:
        for images in np.split(np.arange(len(scores)), range(step, len(scores), step)):
            scores[images] = with_the_others(**gaze(dataset.subset(subjects, images), shape)).numpy()
            advance(len(images))
    with np.errstate(invalid="ignore"):
        return np.nansum(scores, 0) / np.isfinite(scores).sum(0)


def viewer_lines(dataset: Dataset) -> list[str]:
    scores = agreement(dataset)
    known = scores[~np.isnan(scores)]
    typical = np.median(known) if len(known) else np.nan
    counts = np.bincount(dataset.fixations.subject, minlength=len(scores))
    lines = [
        f"Agreement in {title(dataset)}: CC with the mean map of the other viewers (median {typical:.3f})",
        "  images  fixations      CC  viewer",
    ]
    for name, images, count, score in zip(dataset.subjects, dataset.viewed.sum(0), counts, scores, strict=True):
        flag = "  (low: check their calibration)" if score < min(LOW * typical, typical - 0.1) else ""
        lines.append(f"  {images:6,}  {count:9,}  {score:6.3f}  {printable(name)}{flag}".replace("   nan", "     -", 1))
    return lines


def sheet_path(dataset: Dataset, folder: Path) -> Path:
    """Named after the dataset, and numbered if a file that is not ours has that name."""
    stem = re.sub(r"[^\w-]", "_", dataset.name)
    names = (f"{stem}-{number}.png" if number > 1 else f"{stem}.png" for number in itertools.count(1))
    return folder / next(name for name in names if not foreign(folder, [name]))


def chosen_images(dataset: Dataset) -> np.ndarray:
    """Spread over the shapes, since a wrong placement shows on the tallest and the widest."""
    order = np.argsort(dataset.sizes[:, 0] / dataset.sizes[:, 1], kind="stable")
    return order[np.linspace(0, len(order) - 1, min(PANELS, len(order))).round().astype(int)]


def draw_sheet(dataset: Dataset) -> bytes:
    """A PNG."""
    images = chosen_images(dataset)
    columns = min(COLUMNS, len(images))
    rows = -(-len(images) // columns)
    figure = Figure(figsize=(max(4 * columns, 8), 3.2 * rows + 0.5), layout="constrained")
    legend = "a dot for each fixation, a colour for each viewer" if dataset.maps is None else "the viewers' mean map"
    figure.suptitle(f"{title(dataset)}: {legend}", parse_math=False)
    for position, image in enumerate(images, 1):
        _draw(figure.add_subplot(rows, columns, position), dataset, image)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(sheet := io.BytesIO(), format="png", dpi=110)
    return sheet.getvalue()


def _draw(axes: Axes, dataset: Dataset, image: int) -> None:
    width, height = dataset.sizes[image]
    extent = 0, width, height, 0
    if dataset.files:
        shape = np.ceil(np.array([height, width]) * PANEL_PIXELS / max(width, height)).astype(int)
        axes.imshow(read_image(dataset.files[image], (shape[0], shape[1])), extent=extent)
    if dataset.maps is not None:
        mean = dataset.maps[image].sum(0)
        mean = mean / (mean.max() or 1)
        axes.imshow(mean, extent=extent, cmap="inferno", alpha=0.8 * np.sqrt(mean), interpolation="bilinear")
    rows = np.flatnonzero(dataset.fixations.image == image)
    points = dataset.fixations[np.random.default_rng(0).permutation(rows)[:PANEL_POINTS]]
    colours = points.subject % 20
    axes.scatter(points.x, points.y, 14, colours, cmap="tab20", vmin=0, vmax=20, edgecolors="black", linewidths=0.4)
    name = printable(dataset.images[image])
    some = f", {len(points)} of {len(rows):,} fixations" if len(rows) > len(points) else ""
    caption = f"{name if len(name) <= 40 else '…' + name[-39:]}\n{width}×{height}{some}"
    axes.set_title(caption, fontsize=9, parse_math=False)
    axes.set(xlim=(0, width), ylim=(height, 0), xticks=[], yticks=[], aspect="equal", facecolor="0.92")
