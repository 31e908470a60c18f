"""Scanpaths drawn over their image."""

import numpy as np
from PIL import Image, ImageDraw

DOT, USUAL_SECONDS = 0.022, 0.25  # a usual fixation's radius, as a share of the image's longer side
BRIGHT, FAINT = (255, 214, 10), (90, 220, 255, 150)


def path_overlay(image: np.ndarray, path: np.ndarray, others: np.ndarray | None = None) -> Image.Image:
    """`path` (L, 3) as numbered dots whose areas follow their durations, over thin lines for `others` (S, L, 3)."""
    picture = Image.fromarray(image).point(lambda value: value * 2 // 3)
    draw, unit = ImageDraw.Draw(picture, "RGBA"), DOT * max(picture.size)

    def points(fixations: np.ndarray) -> list[tuple[float, float]]:
        return [(x * picture.width, y * picture.height) for x, y, _ in fixations[np.isfinite(fixations[:, 0])].tolist()]

    for other in () if others is None else others:
        draw.line(points(other), FAINT, max(1, round(unit / 12)))
    draw.line(points(path), BRIGHT, max(1, round(unit / 6)))
    for number, point in enumerate(points(path), 1):
        radius = unit * float(np.sqrt(path[number - 1, 2] / USUAL_SECONDS).clip(0.7, 2))
        draw.circle(point, radius, (*BRIGHT, 215), "black")
        draw.text(point, str(number), "black", anchor="mm", font_size=max(1, 1.1 * unit))
    return picture
