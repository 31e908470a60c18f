"""From a table's rows to one row per fixation, in the tracker's own coordinates."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from fpsp_ray.data.dataset import Fixations
from fpsp_ray.data.importing import layouts
from fpsp_ray.data.importing.cells import clean, coded, numbers
from fpsp_ray.data.importing.layouts import PLAIN, alternatives, folded, listing
from fpsp_ray.data.importing.tables import Table, no_rows
from fpsp_ray.data.options import Geometry, Origin, TimeUnit
from fpsp_ray.errors import UserError

SECONDS = {TimeUnit.S: 1.0, TimeUnit.MS: 1e-3, TimeUnit.US: 1e-6}
NO_NAME = ("", ".", "-", "UNDEFINED", "UNDEFINEDnull")
TYPICAL_SECONDS = 0.02, 5  # a median fixation; under a thousandfold range, so only one unit can fit


@dataclass
class Tally:
    """What an import left out or concluded, to be said to the user."""

    dropped: Counter[str] = field(default_factory=Counter)
    remarks: list[str] = field(default_factory=list)

    def drop(self, keep: np.ndarray, what: str) -> np.ndarray:
        self.dropped[what] += len(keep) - int(np.count_nonzero(keep))
        return keep

    def notes(self) -> tuple[str, ...]:
        return *dict.fromkeys(self.remarks), *(f"Dropped {n:,} {what}." for what, n in self.dropped.items() if n)


@dataclass(frozen=True, eq=False)
class Recording:
    """One table's fixations, with its own names for subjects and images."""

    table: Table  # without its cells
    geometry: Geometry
    subjects: list[str]  # empty where the table names none
    images: list[str]
    fixations: Fixations

    def where(self, mask: np.ndarray) -> "Recording":
        return self if mask.all() else replace(self, table=self.table.where(mask), fixations=self.fixations[mask])


def read_recording(table: Table, geometry: Geometry, tally: Tally) -> Recording:
    tally.remarks += table.notes
    table = _fixation_rows(table, tally)
    values = numbers(table, geometry.decimal)
    images, image = coded(table.cells["image"])
    subjects, subject = coded(table.cells["subject"]) if "subject" in table.cells else ([], np.zeros_like(image))
    if "" in subjects:
        raise UserError(f"{table.at((subject == subjects.index('')).argmax())} names no subject. Fill it in.")
    duration = values["duration"] * _seconds(table, values["duration"], geometry, tally)
    duration = np.where((duration >= 0) & (duration < 1e9), duration, np.nan).astype(np.float32)
    fixations = Fixations(subject, image, values["x"], values["y"], duration)
    recording = Recording(replace(table, cells={}), _geometry(table, geometry), subjects, images, fixations)
    present = np.isfinite(fixations.x) & np.isfinite(fixations.y)
    keep = _once(table, fixations, present, tally)
    outside = " (Tobii gives none off the image)" if table.header.unit("x") == layouts.OF_THE_IMAGE else ""
    tally.drop(present[keep], f"fixation(s) with no position{outside}")
    if "duration" in table.cells and np.isnan(duration[keep & present]).any():
        tally.remarks.append("Some fixations have no duration. They are kept, since maps do not use it.")
    return recording.where(keep & present)


def _among(table: Table, role: str, wanted: Collection[str], spelling: Callable[[str], str] = str) -> np.ndarray:
    names, codes = coded(table.cells[role])
    return np.array([spelling(name) in wanted for name in names], bool)[codes]


def _fixation_rows(table: Table, tally: Tally) -> Table:
    header = table.header
    images, image = coded(table.cells["image"])
    nameless = np.isin(images, NO_NAME)[image]
    # Blank rows are not worth a count, nor is the header, which files joined end to end repeat.
    filled = np.ones(len(image), bool)
    for mask, fillers in (
        (nameless, dict.fromkeys(table.cells, "")),
        (np.isin(images, clean(header.name("image")))[image], {"x": clean(header.name("x"))}),
    ):
        rows = table.where(mask)
        filled[mask] = ~np.all([_among(rows, role, [filler]) for role, filler in fillers.items()], 0)
    table, nameless = table.where(filled), nameless[filled]
    if not len(table.rows):
        raise no_rows(table.label)
    if nameless.all() or (header.layout is PLAIN and nameless.mean() > 0.5):
        raise UserError(
            f"{table.at(nameless.argmax())}, like most rows, has nothing under {header.name('image')!r}. "
            "Name the image in every row, or choose another --column image=NAME."
        )
    table = table.where(tally.drop(~nameless, "row(s) that name no image"))
    for role, values in header.layout.keep.items():
        if role in table.cells:
            keep = _among(table, role, alternatives(values), folded)
            what = f"row(s) whose {header.name(role)!r} is not {values.split(' |')[0]!r}"
            if not keep.any():
                raise UserError(f"{table.label} has only {what}. Export its fixations, or take it away.")
            table = table.where(tally.drop(keep, what))
    return table


def _once(table: Table, fixations: Fixations, present: np.ndarray, tally: Tally) -> np.ndarray:
    """Which rows to keep, where an export repeats a fixation for each sample, or for each eye."""
    if "index" not in table.header.layout.columns:
        return np.ones(len(fixations), bool)
    marks = {role: coded(table.cells[role])[1] for role in ("trial", "eye", "index") if role in table.cells}
    rows = pd.DataFrame({**fixations.columns, "trial": 0, "eye": 0, "index": 0, "present": present} | marks)
    trial = ["subject", "image", "trial"]
    numbered = "index" in marks and not _among(table, "index", NO_NAME).any()
    # A later sample knows more: Gazepoint's duration grows, and Tobii's gaze may enter the image.
    same = [*trial, "eye", *(["index"] if numbered else ["x", "y", "duration"])]
    repeated = rows.sort_values("present", kind="stable").duplicated(same, keep="last").sort_index().to_numpy()
    keep = tally.drop(~repeated, "row(s) that repeat a fixation")
    if "eye" in marks:
        eyes, _ = coded(table.cells["eye"])
        rows = rows[keep].assign(left=np.array([folded(eye).startswith("l") for eye in eyes])[marks["eye"][keep]])
        # The eye with more fixations, or else the right.
        merit = 2 * rows.groupby([*trial, "left"])["present"].transform("sum") - rows["left"]
        best = merit == merit.groupby([rows[key] for key in trial]).transform("max")
        keep[keep] = tally.drop(best.to_numpy(), "fixation(s) of the other eye")
    return keep


def _seconds(table: Table, durations: np.ndarray, geometry: Geometry, tally: Tally) -> float:
    """The length of the table's unit of duration."""
    known = durations[durations > 0]
    if not len(known):
        return 1
    median = np.median(known[:: len(known) // 100_000 + 1])
    likely = [unit for unit, seconds in SECONDS.items() if TYPICAL_SECONDS[0] <= median * seconds <= TYPICAL_SECONDS[1]]
    stated = layouts.TIME_UNITS[table.header.unit("duration")] or table.header.layout.duration_unit
    if geometry.duration_unit:
        return SECONDS[geometry.duration_unit]
    if stated and likely in ([], [stated]):
        return SECONDS[stated]
    if stated or not likely:
        raise UserError(
            f"The median {table.header.name('duration')!r} of {table.label} is {median:g}, which is no fixation in "
            f"{stated or 'any unit'}. Give --duration-unit s, ms or us."
        )
    if likely[0] != TimeUnit.S:
        tally.remarks.append(f"Read durations as {likely[0]}: in no other unit are they as long as fixations.")
    return SECONDS[likely[0]]


def _geometry(table: Table, geometry: Geometry) -> Geometry:
    """The user's geometry, completed by what the layout and the header say."""
    header = table.header
    unit = header.unit("x")
    if unit == layouts.OF_THE_IMAGE:
        geometry = replace(geometry, screen=None, origin=Origin.TOP_LEFT, units=None)
    elif header.layout is not PLAIN and geometry.screen is None:
        raise UserError(
            f"{table.label} is from {header.layout.name}, whose positions are on the screen. "
            "Give the screen's size in pixels, such as --screen 1920x1080."
        )
    return replace(geometry, units=geometry.units or layouts.POSITION_UNITS[unit] or header.layout.units)


def named_by_file(recordings: Sequence[Recording], tally: Tally) -> list[Recording]:
    """Gives a subject to each table that names none: its sheet's name, its file's, or else its folder's."""
    unnamed = [recording for recording in recordings if not recording.subjects]
    if not unnamed:
        return list(recordings)
    first = unnamed[0].table
    if not first.header.layout.file_ending and (len(recordings) == 1 or len(unnamed) < len(recordings)):
        raise UserError(
            f"Which column of {first.label} names the viewer? Give --column subject= one of "
            f"{listing(first.header.names)}, or give one file for each viewer."
        )
    places = [_place(recording.table) for recording in unnamed]
    homes, owns = ({place[side] for place in places} for side in (0, 1))
    if len(set(places)) == len(owns):
        names = [own for _, own in places]
    else:
        names = [home.name if len(set(places)) == len(homes) else f"{home.name}/{own}" for home, own in places]
    if len(set(names)) < len(set(places)):
        names = [f"{home}/{own}" for home, own in places]
    tally.remarks.append(f"Named the viewers after their files, sheets or folders: {listing(names[:3])} and so on.")
    named = iter(names)
    return [r if r.subjects else replace(r, subjects=[clean(next(named))]) for r in recordings]


def _place(table: Table) -> tuple[Path, str]:
    """The workbook or folder that holds a table, and the table's name within it."""
    if table.sheet:
        return table.path.resolve().with_suffix(""), table.sheet
    ending = table.header.layout.file_ending or ""
    return table.path.resolve().parent, re.sub(f"(?i)(?<=.)({ending})$", "", table.path.stem)
