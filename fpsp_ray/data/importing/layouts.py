"""What each tracker calls its columns, and how a header row is recognised."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fpsp_ray.data.options import ROLES, TimeUnit, Units
from fpsp_ray.errors import UserError


@dataclass(frozen=True, eq=False)
class Layout:
    """Headers and values are alternatives between bars, best first, in any case and spacing. A unit may follow."""

    name: str
    columns: dict[str, str]  # by role: the five of ROLES, and any that the fields below name
    keep: dict[str, str] = field(default_factory=dict)  # a row is a fixation if its roles have these values
    units: Units = Units.PIXELS
    duration_unit: TimeUnit | None = None
    file_ending: str | None = None  # what follows the viewer's name, where only the file's name gives it


# Three more roles mean something to the reader. Rows that share an `index` within a `trial` are one fixation, and of
# each `trial` only one `eye` is kept.
VENDORS = (
    Layout(
        "EyeLink Data Viewer",
        {
            "subject": "RECORDING_SESSION_LABEL | DATA_FILE",
            "image": "image | image name | image file | stimulus",
            "x": "CURRENT_FIX_X",
            "y": "CURRENT_FIX_Y",
            "duration": "CURRENT_FIX_DURATION",
        },
        duration_unit=TimeUnit.MS,
    ),
    Layout(
        "Tobii Pro Lab",
        {
            "subject": "Participant name",
            "image": "Presented Media name | Presented Stimulus name",
            "x": "Fixation point X",
            "y": "Fixation point Y",
            "duration": "Gaze event duration | Eye movement event duration",
            "sensor": "Sensor",
            "event": "Eye movement type",
            "trial": "Recording name",
            "index": "Eye movement type index",
        },
        keep={"sensor": "Eye Tracker", "event": "Fixation"},
        duration_unit=TimeUnit.MS,
    ),
    Layout(
        "Gazepoint",
        {"image": "MEDIA_NAME", "x": "FPOGX", "y": "FPOGY", "duration": "FPOGD", "valid": "FPOGV", "index": "FPOGID"},
        keep={"valid": "1 | 1.0 | 1.00 | true"},
        units=Units.FRACTION,
        duration_unit=TimeUnit.S,
        file_ending="_fixations|_all_gaze",
    ),
    Layout(
        "SMI BeGaze",
        {
            "subject": "Participant | Subject",
            "image": "Stimulus",
            "x": "Fixation Position X | Visual Intake Position X",
            "y": "Fixation Position Y | Visual Intake Position Y",
            "duration": "Event Duration | Fixation Duration",
            "event": "Category",
            "trial": "Trial",
            "eye": "Eye L/R",
            "index": "Index",
        },
        keep={"event": "Fixation | Visual Intake"},
        duration_unit=TimeUnit.MS,
    ),
)
_AXIS = "{0} | fix {0} | fixation {0} | gaze {0} | {0} pos | pos {0} | {0} position | position {0} | {0} coord"
PLAIN = Layout(
    "plain table",
    {
        "subject": "subject | subject id | subject name | subj | sub | participant | participant id | participant name"
        " | viewer | viewer id | observer | observer id | user | user id",
        "image": "image | image name | image file | image id | img | stimulus | stimulus name | stim | picture"
        " | file name | file",
        "x": _AXIS.format("x"),
        "y": _AXIS.format("y"),
        "duration": "duration | dur | fix duration | fixation duration | fix dur",
        "event": "event type | eye movement type",
    },
    keep={"event": "fixation | fix"},
)

OF_THE_IMAGE = "mcsnorm"  # Tobii's fractions of the image, which need no screen and so come first
POSITION_UNITS: dict[str, Units | None] = {
    OF_THE_IMAGE: Units.FRACTION,
    "": None,
    **dict.fromkeys(("px", "pix", "pixel", "pixels", "dacspx", "adcspx"), Units.PIXELS),
    **dict.fromkeys(("norm", "normalized", "normalised"), Units.FRACTION),
    **dict.fromkeys(("deg", "degrees"), Units.DEGREES),
    "percent": Units.PERCENT,
}
TIME_UNITS: dict[str, TimeUnit | None] = {
    "": None,
    **dict.fromkeys(("ms", "msec", "milliseconds"), TimeUnit.MS),
    **dict.fromkeys(("us", "μs", "microseconds"), TimeUnit.US),
    **dict.fromkeys(("sec", "secs", "seconds"), TimeUnit.S),
}
UNITS_BY_ROLE: dict[str, Mapping[str, object]] = {"x": POSITION_UNITS, "y": POSITION_UNITS, "duration": TIME_UNITS}


def folded(text: str) -> str:
    """Without case, width, spaces or punctuation. A lone `s` and `%` are spelt out, so that they stay units."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("%", "percent")
    return re.sub(r"[\W_]+", "", re.sub(r"[\W_]s\W*$", "sec", text))


def alternatives(text: str) -> list[str]:
    return [folded(part) for part in text.split("|")]


@dataclass(frozen=True, eq=False)
class Header:
    layout: Layout
    names: Sequence[str]
    positions: dict[str, int]  # by role

    def name(self, role: str) -> str:
        return self.names[self.positions[role]].strip()

    def unit(self, role: str) -> str:
        """The unit that the role's header ends with, as a key of its table above."""
        return max((unit for unit in UNITS_BY_ROLE[role] if folded(self.name(role)).endswith(unit)), key=len)


def listing(names: Sequence[str]) -> str:
    names = [name.strip()[:40] for name in names if name.strip()]
    return ", ".join(map(repr, names[:30])) + (f" and {len(names) - 30} more" if len(names) > 30 else "")


def recognise(names: Sequence[str], chosen: Mapping[str, str], label: str) -> Header | None:
    """The layout that the row `names` is a header of, if any. `chosen` holds the user's own columns by role."""
    keys = [folded(name) for name in names]

    def usual(layout: Layout, role: str) -> list[int]:
        stems = alternatives(layout.columns[role]) if role in layout.columns else []
        wanted = [stem + unit for stem in stems for unit in UNITS_BY_ROLE.get(role, [""])]
        # Durations are often headed in the plural.
        return [i for want in [*wanted, *(f"{stem}s" for stem in stems)] for i, key in enumerate(keys) if key == want]

    def named(role: str) -> list[int]:
        exact = [i for i, name in enumerate(names) if name.strip() == chosen[role]]
        return exact or [i for i, key in enumerate(keys) if key and key == folded(chosen[role])]

    layout = next((vendor for vendor in VENDORS if usual(vendor, "x") and usual(vendor, "y")), PLAIN)
    if layout is PLAIN and not all(named(axis) if axis in chosen else usual(PLAIN, axis) for axis in "xy"):
        return None
    positions = {}
    for role in dict.fromkeys([*ROLES, *layout.columns]):
        found = named(role) if role in chosen else usual(layout, role)
        if role in chosen and not found:
            raise UserError(f"{label} has no column {chosen[role]!r}. Give --column {role}= one of {listing(names)}.")
        # A vendor ranks its columns. A plain table's rivals are a question, unless one bears the role's own name.
        ranked = layout is not PLAIN or role not in ROLES
        rivals = [i for i in found if keys[i] == keys[found[0]] or not (ranked or keys[found[0]] == role)]
        if len(rivals) > 1:
            raise UserError(
                f"{label} has several columns that could be the {role}: {listing([names[i] for i in rivals])}. "
                f"Choose one with --column {role}=NAME, renaming it if they share a name."
            )
        if found:
            positions[role] = found[0]
    if "image" not in positions:
        raise UserError(f"Which column of {label} names the image? Give --column image= one of {listing(names)}.")
    if positions["x"] == positions["y"]:
        raise UserError(f"x and y are the same column of {label}. Give both --column x=NAME and --column y=NAME.")
    return Header(layout, names, positions)
