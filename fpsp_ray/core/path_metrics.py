"""ScanMatch, SED and MultiMatch, as ISP-SENet's evaluation defines them.

Each takes paths (A, L, 3) and others (B, L', 3) as arrays, and gives every pair's score (A, B).
"""

import math

import numpy as np

from fpsp_ray.core.compiling import compiled
from fpsp_ray.core.path_spread import SCREEN

DIAGONAL = math.hypot(*SCREEN)
FEWEST, FILLER = 3, (1, 1, 0.001)  # a shorter path is filled up with this fixation, in pixels and seconds

BINS, BIN_PIXELS = (16, 12), (32, 32)
MATCH = 3.5  # ScanMatch's score for a pair in one bin, from which their distance in bins is taken
TICK_MS = 50
REGIONS, REGION_PIXELS = (5, 5), (102, 76)
END = -1  # fills up a string, and matches nothing


def _with_end(gains: np.ndarray) -> np.ndarray:
    return np.pad(gains, (0, 1)).astype(np.float32)


_places = np.indices(BINS[::-1]).reshape(2, -1)
SCANMATCH_GAINS = _with_end(MATCH - np.hypot(*(_places[:, :, None] - _places[:, None])))
# Against deleting one string and inserting the other, a substitution saves one edit and a match two.
EDITS_SAVED = _with_end(1 + np.eye(math.prod(REGIONS)))


def _on_screen(paths: np.ndarray) -> np.ndarray:
    pixels = np.full((len(paths), max(FEWEST, paths.shape[1]), 3), np.nan)
    pixels[:, : paths.shape[1]] = paths * (*SCREEN, 1)
    start = pixels[:, :FEWEST]
    start[np.isnan(start[..., 0])] = FILLER
    return pixels


@compiled()
def _spelt(pixels: np.ndarray, grid: tuple[int, int], cell: tuple[int, int], timed: bool) -> np.ndarray:
    """Each path as a string of its fixations' cells. If `timed`, a cell is repeated for each tick that it lasts."""
    repeats = np.zeros(pixels.shape[:2], np.int64)
    for path, step in np.ndindex(repeats.shape):
        seconds = pixels[path, step, 2]
        if not np.isnan(seconds):
            # To whole microseconds first, or float32's error would decide which way 175 ms goes.
            repeats[path, step] = np.rint(np.rint(seconds * 1e6) / (1000 * TICK_MS)) if timed else 1
    strings = np.full((len(pixels), repeats.sum(axis=1).max()), END)
    for path in range(len(pixels)):
        at = 0
        for step in np.flatnonzero(repeats[path]):
            column = min(int(pixels[path, step, 0] / cell[0]), grid[0] - 1)
            row = min(int(pixels[path, step, 1] / cell[1]), grid[1] - 1)
            strings[path, at : at + repeats[path, step]] = row * grid[0] + column
            at += repeats[path, step]
    return strings


@compiled("nnan")
def _next_row(above: np.ndarray, pair: np.ndarray, row: np.ndarray, count: int) -> None:
    """Of `count` alignments at once, whose tables are interleaved so that the loops vectorise."""
    for k in range(len(pair)):
        row[k + count] = max(above[k] + pair[k], above[k + count])
    for start in range(0, len(pair), count):
        before, here = row[start : start + count], row[start + count : start + 2 * count]
        for k in range(count):
            here[k] = max(here[k], before[k])


@compiled()
def _aligned(strings: np.ndarray, others: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """(A, B): each pair's best total of `gains`, with free gaps (Needleman–Wunsch). `others` has its B last."""
    count, symbols = others.shape[1], others.ravel()
    totals = np.zeros((len(strings), count), np.float32)
    pairs, is_known = np.empty((len(gains), len(symbols)), np.float32), np.zeros(len(gains), np.bool_)
    table = np.zeros((strings.shape[1] + 1, len(symbols) + count), np.float32)
    done = 0
    for a, string in enumerate(strings):
        # Paths that differ by one fixation are compared in a row, so the table's first rows often still hold.
        i = 0
        while i < done and string[i] == strings[a - 1, i]:
            i += 1
        while i < len(string) and string[i] != END:
            if not is_known[string[i]]:
                is_known[string[i]] = True
                for k in range(len(symbols)):
                    pairs[string[i], k] = gains[string[i], symbols[k]]
            _next_row(table[i], pairs[string[i]], table[i + 1], count)
            i += 1
        done, totals[a] = i, table[i, len(symbols) :]
    return totals


def _compared(strings: np.ndarray, others: np.ndarray, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The alignments' totals, and the strings' lengths (A, 1) and (B,)."""
    totals = _aligned(strings, np.ascontiguousarray(others.T), gains)
    return totals, (strings != END).sum(1)[:, None], (others != END).sum(1)


def scanmatch(paths: np.ndarray, others: np.ndarray, timed: bool) -> np.ndarray:
    strings, other_strings = (_spelt(_on_screen(own), BINS, BIN_PIXELS, timed) for own in (paths, others))
    totals, ours, theirs = _compared(strings, other_strings, SCANMATCH_GAINS)
    return totals / (MATCH * np.maximum(ours, theirs).clip(1))


def sed(paths: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The string edit distance (Levenshtein)."""
    strings, other_strings = (_spelt(_on_screen(own), REGIONS, REGION_PIXELS, False) for own in (paths, others))
    saved, ours, theirs = _compared(strings, other_strings, EDITS_SAVED)
    return ours + theirs - saved


def _saccades(paths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(S, L - 1, 7): the fixation that each leaves from, its two components, length and angle. Also their counts."""
    pixels = _on_screen(paths)
    across, down = np.diff(pixels[..., 0]), np.diff(pixels[..., 1])
    moves = np.stack([across, down, np.hypot(across, down), np.arctan2(down, across)], 2)
    return np.concatenate([pixels[:, :-1], moves], 2), np.isfinite(across).sum(1)


@compiled()
def _median(values: np.ndarray, count: int) -> float:
    """Of the first so many, by an insertion sort in place: they are few, and NumPy's would copy them."""
    for i in range(1, count):
        value, j = values[i], i
        while j and values[j - 1] > value:
            values[j] = values[j - 1]
            j -= 1
        values[j] = value
    return (values[(count - 1) // 2] + values[count // 2]) / 2


@compiled()
def _distance(across: float, down: float) -> float:
    return math.sqrt(across * across + down * down)


@compiled("nnan")
def _similarity(ours: np.ndarray, theirs: np.ndarray, costs: np.ndarray, gaps: np.ndarray) -> float:
    """MultiMatch of two paths' saccades. `costs` and `gaps` are room to work in."""
    costs[0, :], costs[:, 0], costs[0, 0] = 1e30, 1e30, 0
    for i in range(len(ours)):
        for j in range(len(theirs)):
            vector = _distance(ours[i, 3] - theirs[j, 3], ours[i, 4] - theirs[j, 4])
            costs[i + 1, j + 1] = vector + min(costs[i, j], costs[i, j + 1], costs[i + 1, j])

    # Back along the cheapest alignment, with five differences for each pair on it.
    i, j, count = len(ours) - 1, len(theirs) - 1, 0
    while i >= 0:
        turn = abs(ours[i, 6] - theirs[j, 6])
        gaps[0, count] = _distance(ours[i, 3] - theirs[j, 3], ours[i, 4] - theirs[j, 4]) / (2 * DIAGONAL)
        gaps[1, count] = min(turn, 2 * math.pi - turn) / math.pi
        gaps[2, count] = abs(ours[i, 5] - theirs[j, 5]) / DIAGONAL
        gaps[3, count] = _distance(ours[i, 0] - theirs[j, 0], ours[i, 1] - theirs[j, 1]) / DIAGONAL
        gaps[4, count] = abs(ours[i, 2] - theirs[j, 2]) / max(ours[i, 2], theirs[j, 2], 1e-9)
        count += 1
        if costs[i, j] <= min(costs[i, j + 1], costs[i + 1, j]):
            i, j = i - 1, j - 1
        elif costs[i, j + 1] <= costs[i + 1, j]:
            i -= 1
        else:
            j -= 1
    total = 0.0
    for kind in range(len(gaps)):
        total += _median(gaps[kind], count)
    return 1 - total / len(gaps)


@compiled()
def _similarities(ours: np.ndarray, our_counts: np.ndarray, theirs: np.ndarray, counts: np.ndarray) -> np.ndarray:
    costs = np.empty((ours.shape[1] + 1, theirs.shape[1] + 1))
    gaps = np.empty((5, ours.shape[1] + theirs.shape[1]))
    found = np.empty((len(ours), len(theirs)))
    for a, b in np.ndindex(found.shape):
        found[a, b] = _similarity(ours[a, : our_counts[a]], theirs[b, : counts[b]], costs, gaps)
    return found


def multimatch(paths: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The mean of the similarities of vector, direction, length, position and duration, without simplification."""
    return _similarities(*_saccades(paths), *_saccades(others))
