"""Raw samples: telling them from fixations, and detecting the fixations in them."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from fpsp_ray.data.dataset import Fixations, running_count
from fpsp_ray.data.importing.headers import TIME_UNITS
from fpsp_ray.data.importing.rows import as_before
from fpsp_ray.data.importing.tables import Table
from fpsp_ray.data.options import SECONDS, Geometry
from fpsp_ray.errors import UserError

JUDGED_ROWS = 200_000
SLOWEST_STEP = 0.12  # seconds; fixations follow each other more slowly than this, and samples faster
# A typical move from row to row, over the distance between any two rows. In OSIE's fixations it is about a half.
SMOOTH, CALM = 0.06, 0.3
DISPERSION, MOST_DISPERSION = 0.04, 0.2  # of the image's longer side
NOISE_STEPS = 5  # white noise spreads over about five of its steps in a fixation
MIN_DURATION_MS = 100
GAP_SECONDS = 0.075  # a loss of gaze that is longer ends a fixation
FINEST_STEP = 0.008  # faster samples are thinned, since I-DT's cost grows with the square of the rate


def _step(table: Table, rows: pd.DataFrame) -> tuple[float, float] | None:
    """The usual seconds from row to row, and the seconds in a unit of `time`: the stated one, or a tracker's."""
    if "time" not in rows:
        return None
    steps = np.diff(rows["time"], prepend=np.nan)[as_before(rows, "viewing")]
    if not len(steps := steps[steps > 0]):
        return None
    step, stated = float(np.median(steps)), TIME_UNITS[table.header.unit("time")]
    units = [SECONDS[stated]] if stated else list(SECONDS.values())
    unit = next((unit for unit in units if step * unit < 0.3), units[-1])
    return step * unit, unit


def are_samples(table: Table, rows: pd.DataFrame) -> bool:
    """Whether rows that no tracker vouches for come too fast, or move too little, to be fixations."""
    rows = rows[:JUDGED_ROWS].dropna(subset=["x", "y"])
    points, within = rows["x"].to_numpy() + 1j * rows["y"].to_numpy(), as_before(rows, "viewing")
    if within.sum() < 5:
        return False
    apart = np.median(abs(points - np.random.default_rng(0).permutation(points)))
    moves = abs(points - np.roll(points, 1)) / (apart or 1)
    second = running_count(rows["viewing"].to_numpy()) % 2 == 1
    others = moves[within & ~second]
    if len(others) >= 8 and np.quantile(moves[second], 0.9) < 0.15 < CALM < np.median(others):
        raise UserError(
            f"The rows of {table.label} come in pairs that lie close together, as both eyes would. Name the column "
            "that tells the eyes apart with --column eye=NAME. If each row is its own fixation, give --rows fixations."
        )
    move = np.median(moves[within]) if within.sum() >= 20 else np.inf
    timeless = bool(rows["duration"].isna().all())
    if (timing := _step(table, rows)) is None:
        return bool(move < SMOOTH or (move < CALM and timeless and within.sum() > 60 * (~within).sum()))
    # With no stated unit, a step of 1 or 2 may be seconds between fixations as well as milliseconds between samples.
    sure = timing[0] >= 0.005 or bool(table.header.unit("time"))
    brisk = timeless or (move < CALM and timing[0] < SLOWEST_STEP / 2)  # durations speak for fixations
    return timing[0] < SLOWEST_STEP and bool(move < SMOOTH or (sure and brisk))


def sample_times(table: Table, rows: pd.DataFrame, geometry: Geometry) -> np.ndarray:
    """In seconds."""
    if geometry.rate:
        return np.arange(len(rows)) / geometry.rate
    if (timing := _step(table, rows)) is None:
        raise UserError(
            f"The rows of {table.label} look like samples, and detecting fixations needs their times as numbers. "
            "Give --column time=NAME, or --rate in samples a second. If they are fixations, give --rows fixations."
        )
    return (rows["time"] - rows["time"].min()).to_numpy() * timing[1]


def detect(
    samples: Fixations,
    times: np.ndarray,
    sizes: np.ndarray,
    scales: np.ndarray,
    geometry: Geometry,
    advance: Callable[[float], None],
) -> Iterator[tuple[Fixations, tuple[float, float]]]:
    """Each viewer's fixations by I-DT, with the seconds between their samples and the dispersion in pixels.

    Positions are in image pixels, and `scales` has the screen's pixels in one of each image's.
    """
    for own in pd.Series(samples.subject).groupby(samples.subject).indices.values():
        rows = pd.DataFrame({**samples[own].columns, "time": times[own]}).dropna(subset="time")
        rows = rows.sort_values(["viewing", "time"], kind="stable")
        rows = rows[~as_before(rows, "viewing", "time")]
        if (within := as_before(rows, "viewing")).any():
            step = float(np.median(rows["time"].diff()[within]))
            every = max(1, int(FINEST_STEP / step + 0.01))
            rows = rows[::every]
            sides, scale = sizes.max(1)[rows["image"]], scales[rows["image"]]
            limits = geometry.dispersion / scale if geometry.dispersion else _dispersion(rows, sides) * sides
            rows = _idt(rows, limits, step * every, (geometry.min_duration or MIN_DURATION_MS) / 1000)
            found = Fixations(**{role: rows[role].to_numpy(column.dtype) for role, column in samples.columns.items()})
            yield replace(found, order=running_count(found.columns["viewing"])), (step, np.median(limits * scale))
        advance(len(own))


def _dispersion(rows: pd.DataFrame, sides: np.ndarray) -> float:
    """The default, or more where a viewer's samples are too noisy to stay within it, as a webcam's are."""
    moves = (np.hypot(rows["x"].diff(), rows["y"].diff()) / sides)[as_before(rows, "viewing")]
    noise = np.median(moves[moves > 0]) if (moves > 0).any() else 0
    return float(np.clip(NOISE_STEPS * noise, DISPERSION, MOST_DISPERSION))


def _idt(rows: pd.DataFrame, limits: np.ndarray, step: float, shortest: float) -> pd.DataFrame:
    from pymovements.events import idt  # slow to import

    points = rows[["x", "y"]].to_numpy(np.float64) / limits[:, None]
    breaks = ~as_before(rows, "viewing") | (rows["time"].diff() > max(GAP_SECONDS, 2.5 * step)).to_numpy()
    # The library wants an even clock, and ends a fixation with the first sample outside it. So it gets the samples'
    # numbers for times, and a point far away at every break.
    stops = np.append(np.flatnonzero(breaks)[1:], len(rows))
    far = 1e9 * np.arange(1, len(stops) + 1)[:, None]
    events = idt(np.insert(points, stops, far, axis=0), minimum_duration=max(2, round(shortest / step))).frame
    row = np.insert(np.arange(len(rows)), stops, stops)
    first, end = (row[events[edge].to_numpy().astype(int)] for edge in ("onset", "offset"))
    sums = np.vstack([[0, 0], rows[["x", "y"]].to_numpy(np.float64).cumsum(0)])
    x, y = ((sums[end] - sums[first]) / (end - first)[:, None]).T
    times = rows["time"].to_numpy()
    return rows.iloc[first].assign(x=x, y=y, duration=times[end - 1] - times[first] + step)


def how_detected(used: np.ndarray, samples: int, fixations: int, geometry: Geometry) -> str:
    rate, dispersion = (
        "–".join(dict.fromkeys(f"{value:.0f}" for value in (values.min(), values.max())))
        for values in (1 / used[:, 0], used[:, 1])
    )
    return (
        f"Detected {fixations:,} fixations in {samples:,} samples at {rate} Hz, by I-DT: gaze that stays within "
        f"{dispersion} px (--dispersion) for {geometry.min_duration or MIN_DURATION_MS:g} ms (--min-duration)."
    )
