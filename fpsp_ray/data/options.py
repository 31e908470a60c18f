"""What a user says about a recording that its files do not. It imports nothing heavy, so `--help` can use it."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from fpsp_ray.errors import UserError, unknown

ROLES = ("subject", "image", "x", "y", "duration", "time", "trial", "eye", "event", "index")


class Placement(StrEnum):
    FIT = "fit"
    NATIVE = "native"
    STRETCH = "stretch"


class Origin(StrEnum):
    TOP_LEFT = "top-left"
    ONE_BASED = "one-based"  # the top-left pixel is (1, 1), as in MATLAB
    BOTTOM_LEFT = "bottom-left"
    CENTER = "center"  # y points up, as in PsychoPy
    CENTER_DOWN = "center-down"


class Units(StrEnum):
    PIXELS = "pixels"
    FRACTION = "fraction"
    PERCENT = "percent"
    DEGREES = "degrees"
    HEIGHT = "height"  # PsychoPy's: both axes in heights of the screen
    NORM = "norm"  # PsychoPy's: both axes from -1 to 1


class TimeUnit(StrEnum):
    S = "s"
    MS = "ms"
    US = "us"
    NS = "ns"


SECONDS = {TimeUnit.S: 1.0, TimeUnit.MS: 1e-3, TimeUnit.US: 1e-6, TimeUnit.NS: 1e-9}


class RowKind(StrEnum):
    FIXATIONS = "fixations"
    SAMPLES = "samples"


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


@dataclass(frozen=True)
class Geometry:
    """How to read a recording. None leaves it to the file."""

    screen: tuple[int, int] | None = None  # without it, coordinates are the image's own
    placement: Placement | None = None
    origin: Origin | None = None
    units: Units | None = None
    distance: float | None = None  # from the eye to the screen, in cm
    screen_width: float | None = None  # cm
    duration_unit: TimeUnit | None = None
    decimal: DecimalMark | None = None
    encoding: str | None = None
    force: bool = False  # go on although the data look misread
    on_image: bool = False  # positions are on the image, and `screen` serves only the blur
    pattern: str | None = None  # what a table's path says, such as {subject}/{image}.csv
    rows: RowKind | None = None
    rate: float | None = None  # samples a second, where they have no times
    dispersion: float | None = None  # pixels that a detected fixation stays within
    min_duration: float | None = None  # ms that it lasts at least
    drop_first: bool = False  # leave out each viewing's first fixation

    def __post_init__(self) -> None:
        for name, least, most in (("rate", 5, 10_000), ("dispersion", 1, 10_000), ("min_duration", 10, 5000)):
            if (value := getattr(self, name)) is not None and not least <= value <= most:
                raise UserError(f"--{name.replace('_', '-')} is {value:g}. Give a number from {least} to {most:,}.")

    def distance_in_pixels(self) -> float:
        if not (self.screen and self.distance and self.screen_width):
            raise UserError("Degrees need --screen, and --distance and --screen-width in cm. Give all three.")
        if not (5 <= self.distance <= 2000 and 2 <= self.screen_width <= 2000):
            raise UserError("--distance and --screen-width are in cm, such as 60 and 53. Correct them.")
        return self.distance * self.screen[0] / self.screen_width


def parse_screen(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"\s*([1-9]\d{1,4})\s*[x×*, ]\s*([1-9]\d{1,4})\s*(?:px)?", text.lower())):
        raise UserError(f"--screen {text!r} is not a size. Give width and height in pixels, such as 1920x1080.")
    return int(match[1]), int(match[2])


def parse_sigma(text: str | None, geometry: Geometry) -> float | None:
    """Pixels, from `24`, `24px` or `1deg`."""
    if text is None:
        return None
    match = re.fullmatch(r"\s*(\d*[.,]?\d+)\s*(?:px|pixels?|(deg|degrees?|°))?\s*", text.lower())
    value = float(match[1].replace(",", ".")) if match else 0
    if not match or not 0 < value < (90 if match[2] else 10_000):
        raise UserError(f"--sigma {text!r} is not a blur. Give pixels, such as 24, or degrees, such as 1deg.")
    return math.tan(math.radians(value)) * geometry.distance_in_pixels() if match[2] else value


def parse_columns(pairs: Iterable[str] | None) -> dict[str, str]:
    columns: dict[str, str] = {}
    for pair in pairs or ():
        role, _, name = (part.strip() for part in pair.partition("="))
        if not name:
            raise UserError(f"--column {pair!r} names no column. Write ROLE=NAME, such as image=picture.")
        if role.lower() not in ROLES:
            raise UserError(unknown("--column role", role, ROLES))
        if columns.setdefault(role.lower(), name) != name:
            raise UserError(f"--column gives {role} twice. Keep one.")
    return columns
