"""Which of a table's rows are distinct fixations, and in what order they came. The same rules serve every layout."""

from collections.abc import Callable, Collection

import numpy as np
import pandas as pd

from fpsp_ray.data.importing import layouts
from fpsp_ray.data.importing.cells import clean, coded
from fpsp_ray.data.importing.headers import NoGaze, alternatives, folded
from fpsp_ray.data.importing.tables import Table, encoded, no_rows
from fpsp_ray.data.importing.tally import Tally
from fpsp_ray.errors import UserError

NO_NAME = ("", ".", "-", "UNDEFINED", "UNDEFINEDnull")


def _among(table: Table, role: str, wanted: Collection[str], spelling: Callable[[str], str] = str) -> np.ndarray:
    column = encoded(table.cells[role]).combine_chunks()
    fits = np.array([spelling(clean(name)) in wanted for name in column.dictionary.to_pylist()], bool)
    return fits[column.indices.to_numpy()] if fits.any() else np.zeros(len(column), bool)


def gaze_rows(table: Table, tally: Tally) -> Table:
    """Without blank rows, rows between the images, and other events than fixations."""
    header = table.header
    # Blank rows are not worth a count, nor is the header, which files joined end to end repeat.
    first = next(role for role in ("image", "x") if role in table.cells)
    for fillers in (dict.fromkeys(table.cells, ""), {role: clean(header.name(role)) for role in (first, "x")}):
        if (filler := _among(table, first, [fillers[first]])).any():
            rows = table.where(filler)
            filler[filler] = np.all([_among(rows, role, [text]) for role, text in fillers.items()], 0)
            table = table.where(~filler)
    if not len(table.rows):
        raise no_rows(table.label)
    if "image" in table.cells:
        nameless = _among(table, "image", NO_NAME)
        if nameless.all() or (header.layout is layouts.PLAIN and nameless.mean() > 0.5 and "time" not in table.cells):
            raise UserError(
                f"{table.at(nameless.argmax())}, like most rows, has nothing under {header.name('image')!r}. "
                "Name the image in every row, or choose another --column image=NAME."
            )
        table = table.where(tally.drop(~nameless, "row(s) that name no image"))
    wanted = dict(header.layout.keep)
    if header.layout is layouts.PLAIN or "event" not in wanted:
        wanted["event"] = layouts.FIXATION_WORDS
    if "kind" in table.cells and _mixed_events(table):
        wanted["kind"] = layouts.FIXATION_WORDS
    for role, values in wanted.items():
        if role in table.cells:
            keep = _among(table, role, alternatives(values), folded)
            what = f"row(s) whose {header.name(role)!r} is not {values.split(' |')[0]!r}"
            if not keep.any():
                raise NoGaze(f"{table.label} has only {what}. Export its fixations.", "with no fixations")
            table = table.where(tally.drop(keep, what))
    return table


def _mixed_events(table: Table) -> bool:
    words = set(map(folded, coded(table.cells["kind"])[0]))
    initials = {"f", "s"} <= words <= {"f", "s", "b", ""}
    return initials or bool(words & set(alternatives(layouts.OTHER_EVENT_WORDS)))


def only(rows: pd.DataFrame, keep: np.ndarray) -> pd.DataFrame:
    return rows if keep.all() else rows[keep]


def one_eye(rows: pd.DataFrame, tally: Tally) -> pd.DataFrame:
    """In each trial the eye with more positions, or else the last by name: the right."""
    if "eye" not in rows:
        return rows
    trial = [rows[key] for key in ("subject", "image", "trial") if key in rows]
    merit = rows["x"].notna().groupby([*trial, rows["eye"]]).transform("sum") + rows["eye"] / (rows["eye"].max() + 1)
    best = merit == merit.groupby(trial).transform("max")
    return only(rows, tally.drop(best.to_numpy(), "row(s) of the other eye"))


def as_before(rows: pd.DataFrame, *roles: str) -> np.ndarray:
    """Which rows have the values of the row before them."""
    same = np.ones(len(rows), bool)
    for role in filter(rows.__contains__, roles):
        values = rows[role].to_numpy()
        same[1:] &= values[1:] == values[:-1]
    same[:1] = False
    return same


def _showings(rows: pd.DataFrame) -> tuple[np.ndarray, bool]:
    """A number for each stretch that a viewer spent on one image and trial, and whether the rows are mixed."""
    keys = [key for key in ("subject", "image", "trial") if key in rows]
    if len(starts := np.flatnonzero(~as_before(rows, *keys))) <= 1:
        return np.zeros(len(rows), np.int32), False
    runs = rows[keys].iloc[starts]
    trial = runs.groupby(keys, sort=False).ngroup()
    begins = trial != trial.groupby(runs["subject"]).shift()
    # In a shuffled table, or one sorted by something else, a change of image means nothing.
    scattered = begins.sum() > max(trial.max() + 1, len(rows) / 2)
    showing = trial if scattered else (begins.cumsum() - 1).where(begins).groupby(runs["subject"]).ffill()
    return np.repeat(showing.to_numpy(np.int32), np.diff(starts, append=len(rows))), scattered


def in_viewings(rows: pd.DataFrame, clock: str | None) -> tuple[pd.DataFrame, bool]:
    """The rows by `viewing` and in order, and whether that order is known.

    A viewing ends when its viewer goes on to another image or trial, or when the column `clock` starts again.
    """
    viewing, scattered = _showings(rows)
    rows = rows.assign(viewing=viewing)
    if (viewing[1:] < viewing[:-1]).any():
        rows = rows.sort_values("viewing", kind="stable")
    if clock is None:
        return rows, not scattered
    within, values = as_before(rows, "viewing"), rows[clock].to_numpy()
    back = within & (values < np.roll(values, 1))
    if not back.any():
        return rows, True
    if not scattered and back.sum() < 0.3 * within.sum():
        first = values[~within][np.cumsum(~within) - 1]
        again = back & (values - first < 0.05 * (np.roll(values, 1) - first))
        rows = rows.assign(viewing=np.cumsum(~within | again, dtype=np.int32) - 1)
    return rows.sort_values(["viewing", clock], kind="stable"), True


def without_repeats(rows: pd.DataFrame) -> pd.DataFrame:
    """One row for each fixation, where an export repeats it for each sample, frame or area of interest."""
    if "index" in rows:
        repeated = as_before(rows, "viewing", "index")
    else:
        repeated = as_before(rows, "viewing", "x", "y")
        if repeated.any() and repeated.mean() < 0.5:  # two fixations may fall on one pixel by chance
            repeated &= as_before(rows, "duration") | rows["duration"].isna().to_numpy()
    if not repeated.any():
        return rows
    fixations = rows.groupby(np.cumsum(~repeated))
    first, last = rows[~repeated], fixations[["x", "y", "duration"]].last().set_axis(rows.index[~repeated])
    # Where the duration grows, as in Gazepoint's samples, the position is a running mean already.
    growing = (last["duration"] > first["duration"]).to_numpy()
    return first.assign(
        **{axis: np.where(growing, last[axis], fixations[axis].mean()) for axis in "xy"}, duration=last["duration"]
    )


def seen_before(rows: pd.DataFrame) -> np.ndarray:
    """Which rows come a second time, anywhere in the table."""
    keys = [key for key in ("x", "y", "duration", "subject", "image", "trial", "time", "index", "order") if key in rows]
    # Sorting a hash finds the few suspects far faster than comparing whole rows.
    hashes = np.zeros(len(rows), np.uint64)
    for key in keys[:5]:
        values = rows[key].to_numpy()
        hashes += values.view(f"u{values.itemsize}")
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(32)
    ranked = np.sort(hashes)
    twice = np.zeros(len(rows), bool)
    if len(suspects := ranked[1:][ranked[1:] == ranked[:-1]]):
        suspect = pd.Series(hashes, copy=False).isin(suspects).to_numpy() & rows["x"].notna().to_numpy()
        twice[suspect] = rows[suspect].duplicated(keys)
    if twice.any() and rows["duration"].isna().all() and "time" not in rows:
        return in_most_of(twice, rows["viewing"].to_numpy())
    return twice


def in_most_of(copied: np.ndarray, viewing: np.ndarray) -> np.ndarray:
    """Gaze may hit the same pixel again now and then, but not in a third of a viewing."""
    return copied & (np.bincount(viewing, copied) >= np.bincount(viewing) / 3)[viewing]
