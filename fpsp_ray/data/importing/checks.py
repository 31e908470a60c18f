"""Signs of a misread. Swapped axes or a wrong screen give plausible scores, so the import stops instead."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import numpy as np

from fpsp_ray.data.dataset import Fixations
from fpsp_ray.data.geometry import on_image, place
from fpsp_ray.data.importing.orientation import better_reading, chosen_images
from fpsp_ray.data.importing.recordings import Recording
from fpsp_ray.data.options import Geometry, Origin, Placement, Units
from fpsp_ray.errors import UserError

SAMPLE = 200_000
MOST_OFF = 0.25  # of the fixations; real recordings lose a few per cent
SUSPECT_OFF, SUSPECT_COUNT = 0.03, 3  # from here on, a reading that loses far fewer is taken seriously
MANY = 200  # enough fixations to judge how they are spread
UPSIDE_DOWN = {
    Origin.BOTTOM_LEFT: Origin.TOP_LEFT,
    Origin.CENTER: Origin.CENTER_DOWN,
    Origin.CENTER_DOWN: Origin.CENTER,
}
PSYCHOPY = "--units height for PsychoPy's height units, or --units norm for its range of -1 to 1"


def _stop(cause: str) -> NoReturn:
    raise UserError(f"{cause} If the data are right as they are, add --force.")


def _sample(fixations: Fixations) -> Fixations:
    if len(fixations) <= SAMPLE:
        return fixations
    return fixations[np.random.default_rng(0).integers(len(fixations), size=SAMPLE)]


def check_units(recording: Recording, sizes: np.ndarray) -> None:
    """Small units put every point on the image, in one corner, so counting those off it would not find them."""
    fixations, geometry = _sample(recording.fixations), recording.geometry
    if len(fixations) < SUSPECT_COUNT or geometry.units == Units.DEGREES:
        return
    reach = np.quantile(np.maximum(abs(fixations.x), abs(fixations.y)), 0.9)
    frame = max(geometry.screen or np.median(sizes[fixations.image], 0))
    seen = f"The positions in {recording.table.label} reach about {reach:.3g}, so they do not look like"
    if geometry.units in (Units.FRACTION, Units.HEIGHT, Units.NORM):
        if reach > 2:
            _stop(f"{seen} fractions. Give --units pixels, percent or degrees.")
        if (geometry.units, geometry.origin) == (Units.FRACTION, Origin.CENTER):
            _stop(
                f"{recording.table.label} has y pointing up from the centre, as in PsychoPy, which has no fractions of "
                f"both the width and the height. Give {PSYCHOPY}."
            )
    elif reach <= 1.5 and (geometry.origin == Origin.CENTER or (fixations.x < 0).mean() > MOST_OFF):
        _stop(f"{seen} {geometry.units}. Give {PSYCHOPY}.")
    elif reach <= 1.5:
        _stop(f"{seen} {geometry.units}. If they are fractions of the screen or image, give --units fraction.")
    elif geometry.units == Units.PIXELS and len(fixations) >= 20 and reach <= min(100, frame / 6):
        _stop(f"{seen} pixels on a width of {frame:.0f}. Give --units percent or --units degrees.")


def check_boxes(placed: Fixations, sizes: np.ndarray, recording: Recording) -> None:
    """A file's own placement is believed, unless most of the gaze misses it."""
    if (share := 1 - on_image(placed, sizes).mean()) > 0.5 and len(placed) >= 20:
        _stop(
            f"{share:.0%} of the fixations fall off their images, where {recording.table.label} says that those were. "
            "If they were elsewhere, give --screen and --placement."
        )


def _swap(recording: Recording) -> str:
    x, y = map(recording.table.header.name, "xy")
    return f"--column {'x=' + y!r} --column {'y=' + x!r}"


def check_orientation(fixations: Fixations, sizes: np.ndarray, recording: Recording, files: Sequence[Path]) -> None:
    if not len(images := chosen_images(fixations)):
        return
    is_chosen = np.isin(np.arange(len(sizes)), images)
    fixations, geometry = _sample(fixations[is_chosen[fixations.image]]), recording.geometry
    flipped = replace(geometry, origin=UPSIDE_DOWN.get(geometry.origin or Origin.TOP_LEFT, Origin.BOTTOM_LEFT))
    swapped = replace(fixations, x=fixations.y, y=fixations.x)
    origin, swap = f"--origin {flipped.origin}", _swap(recording)
    rivals = {
        f"y looks flipped: give {origin}": place(fixations, sizes, flipped),
        f"x and y look swapped: give {swap}": place(swapped, sizes, geometry),
        f"x and y look swapped, and y flipped: give {swap} {origin}": place(swapped, sizes, flipped),
    }
    if remedy := better_reading(place(fixations, sizes, geometry), rivals, sizes, files):
        _stop(f"Over {len(images)} images, gaze fits their contrast far better another way round. {remedy}.")


def check_geometry(fixations: Fixations, sizes: np.ndarray, recording: Recording) -> list[str]:
    """Stops if another reading fits far better, and returns milder warnings. `recording` is one of those read."""
    fixations, geometry = _sample(fixations), recording.geometry

    def off(points: Fixations, reading: Geometry) -> int:
        return int((~on_image(place(points, sizes, reading), sizes)).sum())

    lost = off(fixations, geometry)
    share = lost / len(fixations)
    seen = (
        f"{share:.0%} of the fixations fall off their images (x runs to {np.quantile(fixations.x, 0.99):.4g} and y "
        f"to {np.quantile(fixations.y, 0.99):.4g})."
    )
    if share >= SUSPECT_OFF and lost >= SUSPECT_COUNT:
        swapped = replace(fixations, x=fixations.y, y=fixations.x)
        rivals = {f"x and y look swapped: give {_swap(recording)}": off(swapped, geometry)}
        if geometry.screen:
            own = replace(geometry, screen=None)
            or_else = "" if recording.table.header.layout.on == "screen" else ", or leave out --screen"
            rivals[f"They look like positions on the image: add --on-image{or_else}"] = off(fixations, own)
        if geometry.origin != Origin.TOP_LEFT or (fixations.x < 0).mean() > MOST_OFF:
            for origin in (Origin.CENTER, Origin.TOP_LEFT):
                remedy = f"The origin looks different: try --origin {origin}"
                rivals[remedy] = off(fixations, replace(geometry, origin=origin))
        for remedy, count in rivals.items():
            if count <= lost / 5:
                _stop(f"{seen} {remedy}.")
        if share > MOST_OFF:
            if geometry.screen:
                screen = "Check --screen, --placement,"
            elif geometry.on_image:
                screen = "Check that --images holds them at the size that the positions refer to. Then check"
            else:
                screen = "For screen positions, give --screen. Check"
            _stop(f"{seen} {screen} --origin, --units, and that x and y are not swapped.")
    if len(fixations) < MANY:
        return []
    return _check_placement(fixations, sizes, geometry) + _check_centre(fixations, sizes, geometry)


def _check_placement(fixations: Fixations, sizes: np.ndarray, geometry: Geometry) -> list[str]:
    """Images are taken to fit the screen only while the data do not speak against it."""
    if geometry.placement or not geometry.screen:
        return []
    fit, native, stretch = (
        on_image(place(fixations, sizes, replace(geometry, placement=placement)), sizes) for placement in Placement
    )
    native = native[(sizes / geometry.screen).max(1)[fixations.image] < 0.75]
    if len(native) >= MANY and native.mean() > 0.93:
        _stop(
            f"{native.mean():.0%} of the fixations on small images lie where those would be at their own size. "
            "Give --placement native, or fit if they were enlarged."
        )
    margins = (stretch & ~fit).mean()
    seen = (
        f"{margins:.0%} of the fixations lie in the margins. Give --placement stretch if the images filled the screen"
    )
    if margins > 0.1:
        _stop(f"{seen}, or fit if they kept their shape.")
    return [f"Warning: {seen}."] if margins > 0.02 else []


def _check_centre(fixations: Fixations, sizes: np.ndarray, geometry: Geometry) -> list[str]:
    """Over many images, people look at the middle. On a screen of another size, that is somewhere else."""
    placed = place(fixations, sizes, geometry)
    x, y = np.median(np.column_stack([placed.x, placed.y]) / sizes[placed.image], 0)
    seen = f"centres on {x:.0%} of the images' width and {y:.0%} of their height, not on the middle."
    distance = max(abs(x - 0.5), abs(y - 0.5))
    if distance > 0.15 and geometry.screen and len(np.unique(placed.image)) >= 10:
        _stop(f"Gaze {seen} Check --screen, which is the resolution during the recording, and --origin.")
    if max(x, y) < 0.35 and not geometry.on_image and len(np.unique(placed.image)) >= 10:
        _stop(f"Gaze {seen} If it is on smaller copies of them, give that size as --screen, with --placement stretch.")
    return [f"Warning: gaze {seen} Look at the sheet from `fpsp inspect`."] if distance > 0.12 else []
