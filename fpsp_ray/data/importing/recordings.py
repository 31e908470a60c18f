"""From a table to one row per fixation or sample, in the tracker's own coordinates."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fpsp_ray.data.dataset import Fixations, running_count
from fpsp_ray.data.importing import headers
from fpsp_ray.data.importing.cells import clean, coded, numbers
from fpsp_ray.data.importing.layouts import PLAIN, SCANPATHS
from fpsp_ray.data.importing.rows import as_before, gaze_rows, in_viewings, one_eye, only, seen_before, without_repeats
from fpsp_ray.data.importing.samples import are_samples, sample_times
from fpsp_ray.data.importing.tables import Table
from fpsp_ray.data.importing.tally import Tally
from fpsp_ray.data.options import SECONDS, Geometry, Origin, RowKind, TimeUnit, Units
from fpsp_ray.errors import UserError

TYPICAL_SECONDS = 0.02, 5  # a median fixation; under a thousandfold range, so only one unit can fit
BRIEF_SECONDS = 0.06
BOX = ["left", "top", "width", "height", "anchor"]


@dataclass(frozen=True, eq=False)
class Recording:
    """One table's gaze, with its own names for subjects and images, and its own numbers for viewings."""

    table: Table  # without its cells
    geometry: Geometry
    subjects: list[str]  # empty where the table names none
    images: list[str]  # likewise
    fixations: Fixations
    ordered: bool  # or else `order` is only that of the rows
    times: np.ndarray | None = None  # seconds, where the rows are samples
    boxes: np.ndarray | None = None  # (rows, 5): BOX, where the file states it. No size means the image's own

    def where(self, mask: np.ndarray) -> "Recording":
        if mask.all():
            return self
        times, boxes = (None if column is None else column[mask] for column in (self.times, self.boxes))
        return replace(self, table=self.table.where(mask), fixations=self.fixations[mask], times=times, boxes=boxes)


def read_recording(table: Table, geometry: Geometry, tally: Tally) -> Recording:
    tally.remarks += table.notes
    table = gaze_rows(table, tally)
    (subjects, subject), (images, image) = _names(table, "subject"), _names(table, "image")
    if "" in subjects:
        raise UserError(f"{table.at((subject == subjects.index('')).argmax())} names no subject. Fill it in.")
    marks = {role: coded(table.cells[role], sort=True)[1] for role in ("trial", "eye") if role in table.cells}
    rows = pd.DataFrame({"subject": subject, "image": image, **marks, **numbers(table, geometry.decimal)}, copy=False)
    table = replace(table, cells={})
    rows, geometry = _framed(table, rows, geometry, tally)
    rows = _without_lost(rows, geometry, tally)
    rows = one_eye(_numbered(table, rows, tally), tally)
    rows, ordered = in_viewings(rows, _clock(table, rows))

    layout, distinct = table.header.layout, without_repeats(rows)
    sampled = layout.samples or bool(geometry.rate) or geometry.rows == RowKind.SAMPLES
    if geometry.rows != RowKind.FIXATIONS and (
        sampled or (layout in (PLAIN, SCANPATHS) and are_samples(table, distinct))
    ):
        rows = rows.assign(seconds=sample_times(table, rows, geometry), duration=np.float32("nan"), order=np.int32(0))
        rows = only(rows, tally.drop(rows["x"].notna().to_numpy(), "sample(s) with no position"))
    else:
        tally.dropped["row(s) that repeat a fixation"] += len(rows) - len(distinct)
        rows = _fixations(table, distinct, len(distinct) < len(rows) / 2, geometry, tally)
    rows = rows if rows.index.is_monotonic_increasing else rows.sort_index()

    roles = "subject", "image", "x", "y", "duration", "viewing", "order"
    return Recording(
        replace(table, rows=table.rows[rows.index] if len(rows) < len(table.rows) else table.rows),
        geometry,
        subjects,
        images,
        Fixations(*(rows[role].to_numpy() for role in roles)),
        ordered,
        times=rows["seconds"].to_numpy() if "seconds" in rows else None,
        boxes=rows[BOX].to_numpy(np.float32) if "anchor" in rows else None,
    )


def _names(table: Table, role: str) -> tuple[list[str], np.ndarray]:
    if role in table.cells:
        return coded(table.cells[role])
    fixed = table.header.fixed
    return [clean(fixed[role])] if role in fixed else [], np.zeros(len(table.rows), np.int32)


def _framed(table: Table, rows: pd.DataFrame, geometry: Geometry, tally: Tally) -> tuple[pd.DataFrame, Geometry]:
    """The user's geometry, completed by what the file says. The rows have BOX if the file places the images."""
    header, layout = table.header, table.header.layout
    unit = header.unit("x")
    for role in filter(rows.__contains__, headers.SIZES):
        rows[role] = rows[role].fillna(rows[role].groupby(rows["image"]).transform("first"))
    given, on_image = geometry, unit in headers.OF_THE_IMAGE or layout.on in ("image", "snapshot")
    if unit in headers.OF_THE_IMAGE:
        geometry = replace(geometry, origin=None, units=None)
    units = geometry.units or headers.POSITION_UNITS[unit] or layout.units
    origin = geometry.origin or (Origin.CENTER if units in (Units.HEIGHT, Units.NORM) else layout.origin)
    if on_image and units == Units.PIXELS and _known(rows, "media width", "media height"):
        rows = rows.assign(x=rows["x"] / rows["media width"], y=rows["y"] / rows["media height"])
        units = Units.FRACTION
    geometry = replace(geometry, units=units, origin=origin)
    if (on_image or given.on_image) and units != Units.DEGREES:
        geometry = replace(geometry, screen=None, on_image=True)

    sized = "anchor" in rows or _known(rows, "width", "height")  # in EyeLink's messages, no size is the image's own
    stated = sized and (geometry.on_image or _known(rows, "left", "top"))
    stated = stated and (geometry.on_image or (units, origin) == (Units.PIXELS, Origin.TOP_LEFT))
    if stated and given.placement and given.screen:
        stated = False
        tally.remarks.append("Used --placement, although the file says where the images were. Leave it out for that.")
    if not (stated or geometry.on_image or geometry.screen) and layout.on == "screen":
        raise UserError(
            f"{table.label} is from {layout.name}, whose positions are on the screen. "
            f"Give the screen's size in pixels, such as --screen 1920x1080.{layout.advice}"
        )
    unused = [role for role in headers.SIZES if role in rows and not (stated and role in BOX)]
    missing = {role: 0 if role == "anchor" else np.nan for role in BOX if stated and role not in rows}
    return rows.drop(columns=unused).assign(**missing), geometry


def _known(rows: pd.DataFrame, *roles: str) -> bool:
    return all(role in rows and rows[role].notna().any() for role in roles)


def _without_lost(rows: pd.DataFrame, geometry: Geometry, tally: Tally) -> pd.DataFrame:
    """With NaN for x and y wherever either is missing, or both are what trackers write for lost gaze."""
    x, y = rows["x"].to_numpy(), rows["y"].to_numpy()
    lost = x == y
    if geometry.origin in (Origin.CENTER, Origin.CENTER_DOWN):
        lost &= x == 0
        lost &= lost.sum() > max(2, len(x) / 200)  # here a few may be real
    else:
        lost[lost] = np.isin(x[lost], (0, -1))
    tally.drop(~lost, "row(s) at (0, 0) or (-1, -1), which is how trackers write lost gaze")
    if (absent := lost | np.isnan(x) | np.isnan(y)).any():
        rows = rows.assign(x=np.where(absent, np.nan, x), y=np.where(absent, np.nan, y), lost=lost)
    return rows


def _numbered(table: Table, rows: pd.DataFrame, tally: Tally) -> pd.DataFrame:
    """Keeps the column `index` only if it marks out fixations, and then only the rows that it marks."""
    if "index" not in rows:
        return rows
    index, duration = rows["index"], rows["duration"]
    if not (index >= 0).any() or (table.header.layout is PLAIN and duration.isna().all()):
        return rows.rename(columns={"index": "order"}) if "order" not in rows else rows.drop(columns="index")
    between = (~(index >= 0) | ((index == 0) & (duration == 0))) & ~(duration > 0)
    return only(rows, tally.drop(~between.to_numpy(), "row(s) between fixations"))


def _clock(table: Table, rows: pd.DataFrame) -> str | None:
    """The column that tells the order. One that is only called `time` may hold durations, and then does not rise."""
    for role in ("time", "index", "order"):
        if role in rows and rows[role].notna().all():
            vague = (
                role == "time" and role not in table.header.chosen and len(table.header.name(role)) <= len("time_ms")
            )
            vague = vague and headers.folded(table.header.name(role)).startswith("t")
            steps = np.diff(rows[role], prepend=0)[as_before(rows, "subject", "image", "trial")]
            if not vague or (steps < 0).sum() <= 0.2 * len(steps):
                return role
            del rows[role]
    return None


def _fixations(table: Table, rows: pd.DataFrame, repeated: bool, geometry: Geometry, tally: Tally) -> pd.DataFrame:
    """With `order`, and durations in seconds."""
    if repeated:  # among samples, one with neither is not a fixation that was lost
        rows = only(
            rows, tally.drop(rows[["x", "duration"]].notna().any(axis=1).to_numpy(), "row(s) between fixations")
        )
    rows = only(rows, tally.drop(~seen_before(rows), "row(s) that come twice"))
    duration = rows["duration"].to_numpy()
    duration = duration * _seconds(table, duration, geometry, tally)
    duration[~((duration >= 0) & (duration < 1e9))] = np.nan
    brief = np.count_nonzero(duration < BRIEF_SECONDS)
    if table.header.layout is PLAIN and not geometry.rows and brief >= max(10, 0.4 * len(rows)):
        raise UserError(
            f"{brief / len(rows):.0%} of the rows of {table.label} last under {BRIEF_SECONDS * 1000:g} ms, as saccades "
            "and samples do. Name the column that marks fixations with --column event=NAME, or give --rows samples. "
            "If they are all fixations, give --rows fixations."
        )
    rows = rows.assign(duration=duration.astype(np.float32), order=running_count(rows["viewing"].to_numpy()))
    if "lost" in rows:
        outside = " (Tobii gives none off the image)" if table.header.unit("x") in headers.OF_THE_IMAGE else ""
        present = rows["x"].notna().to_numpy()
        tally.drop(present | rows["lost"].to_numpy(), f"fixation(s) with no position{outside}")
        rows = only(rows, present)
    if "duration" in table.header.positions and rows["duration"].isna().any():
        tally.remarks.append("Some fixations have no duration. They are kept, since maps do not use it.")
    return rows


def _seconds(table: Table, durations: np.ndarray, geometry: Geometry, tally: Tally) -> float:
    """The length of the table's unit of duration."""
    known = durations[:: len(durations) // 100_000 + 1]
    if not len(known := known[known > 0]):
        return 1
    median = np.median(known)
    likely = [unit for unit, seconds in SECONDS.items() if TYPICAL_SECONDS[0] <= median * seconds <= TYPICAL_SECONDS[1]]
    stated = headers.TIME_UNITS[table.header.unit("duration")] or table.header.layout.duration_unit
    if geometry.duration_unit:
        return SECONDS[geometry.duration_unit]
    if stated and likely in ([], [stated]):
        return SECONDS[stated]
    if stated or not likely:
        raise UserError(
            f"The median {table.header.name('duration')!r} of {table.label} is {median:g}, which is no fixation in "
            f"{stated or 'any unit'}. Give --duration-unit s, ms or us, or --rows samples if the rows are samples."
        )
    if likely[0] != TimeUnit.S:
        tally.remarks.append(f"Read durations as {likely[0]}: in no other unit are they as long as fixations.")
    return SECONDS[likely[0]]
