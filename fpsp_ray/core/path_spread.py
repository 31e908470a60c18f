"""How long the saccades and the fixations of some scanpaths are."""

import numpy as np

SCREEN = 512, 384  # the pixels that every image is scaled to, where paths are measured
# Bins of equal ratio. The first and the last also take whatever lies beyond them.
EDGES = {"saccades": np.geomspace(4, 640, 23), "durations": np.geomspace(0.025, 1.6, 19)}


def histograms(paths: np.ndarray) -> dict[str, list[int]]:
    """Of paths (S, L, 3): how many saccades, in pixels, and durations, in seconds, lie in each bin of `EDGES`."""
    moves = np.diff(paths[..., :2], axis=1) * SCREEN
    values = {"saccades": np.linalg.norm(moves, axis=2), "durations": paths[..., 2]}
    return {name: _counts(own[np.isfinite(own)], EDGES[name]) for name, own in values.items()}


def _counts(values: np.ndarray, edges: np.ndarray) -> list[int]:
    return np.bincount(np.searchsorted(edges[1:-1], values), minlength=len(edges) - 1).tolist()
