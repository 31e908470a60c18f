"""Prints the table in docs/report.md: how often the 95% interval holds the true gain.

python -m benchmarks.coverage [DATA] [--studies N], where DATA has data/osie and data/psm.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fpsp_ray.data.dataset import Dataset
from fpsp_ray.pipeline.config import IMAGE_GROUPS
from fpsp_ray.tracking.statistics import summarise

SIZES = (5, 10), (5, 50), (10, 12), (10, 200), (30, 10), (30, 200)  # viewers, test images
Shape = tuple[int, int, int]  # studies, viewers, images


@dataclass(frozen=True)
class Population:
    draw: Callable[[np.random.Generator, Shape], np.ndarray]  # the gain on each trial; NaN where there is none
    truth: float = 0
    seen: float = 1  # the share of the test images that a viewer looked at
    seeds: int = 1  # each tests other images, and a viewer is held out in one seed or more


def simulated(viewer: float, image: float, skewed: bool = False, fallback: float = 0, **design: float) -> Population:
    """Effects with these standard deviations, where a trial's own noise has 1. A viewer who falls back gains 0."""
    gain = viewer if fallback else 0

    def draw(random: np.random.Generator, shape: Shape) -> np.ndarray:
        def effect(*size: int) -> np.ndarray:
            return random.gamma(4, 0.5, size) - 2 if skewed else random.normal(size=size)

        studies, viewers, images = shape
        gains = gain + viewer * effect(studies, viewers, 1) + image * effect(studies, 1, images) + effect(*shape)
        return gains * (random.random((studies, viewers, 1)) >= fallback)

    return Population(draw, gain * (1 - fallback), **design)


SIMULATED = {
    "neither effect": simulated(0, 0),
    "viewers dominate": simulated(2, 0.2),
    "images dominate": simulated(0.1, 2),
    "both": simulated(0.5, 0.7),
    "skewed, viewers dominate": simulated(2, 0.2, skewed=True),
    "skewed, images dominate": simulated(0.1, 2, skewed=True),
    "30% of viewers fall back": simulated(0.5, 0.7, fallback=0.3),
    "each viewer saw 40% of the images": simulated(0.5, 1, seen=0.4),
    "each viewer in one to three splits": simulated(0.5, 1, seeds=3),
}


def _lognormal(random: np.random.Generator, shape: Shape) -> np.ndarray:
    return random.lognormal(size=(*shape[:2], 1)) + random.normal(size=shape)


def _all_or_nothing(random: np.random.Generator, shape: Shape) -> np.ndarray:
    viewers = *shape[:2], 1
    return (random.normal(1, 0.2, viewers) + random.normal(0, 0.5, shape)) * (random.random(viewers) >= 0.3)


# A few viewers often include none of the kind that decides the mean, and then nothing in their gains shows it.
EXTREME = {
    "extreme, lognormal viewers": Population(_lognormal, float(np.exp(0.5))),
    "extreme, 30% fall back and the rest gain alike": Population(_all_or_nothing, 0.7),
}


def blur_gains(dataset: Dataset) -> np.ndarray:
    """(viewers, images): what blurring the other viewers' mean map by two cells adds to CC."""
    from fpsp_ray.core.maps import blur
    from fpsp_ray.core.metrics import cc
    from fpsp_ray.data.gaze import gaze
    from fpsp_ray.data.grid import grid

    everyone, blocks = np.arange(len(dataset.subjects)), []
    for images in np.array_split(np.arange(len(dataset.images)), 16):
        maps = gaze(dataset.subset(everyone, images), grid(dataset))["gaze"]
        others = maps.sum(1, keepdim=True) - maps
        blocks.append((cc(blur(others, 2), maps) - cc(others, maps)).numpy())
    return np.where(dataset.viewed, np.concatenate(blocks), np.nan).T.astype(float)


def recorded(gains: np.ndarray, signs: bool = False) -> Population:
    """Viewers and images drawn with replacement. With random `signs` by image, a method has no true gain."""

    def draw(random: np.random.Generator, shape: Shape) -> np.ndarray:
        studies, viewers, images = shape
        who = random.integers(len(gains), size=(studies, viewers, 1))
        what = random.integers(gains.shape[1], size=(studies, 1, images))
        return gains[who, what] * (random.choice([-1, 1], what.shape) if signs else 1)

    return Population(draw, 0 if signs else float(np.nanmean(gains, 1).mean()))


def studies(population: Population, count: int, viewers: int, images: int, seed: int = 0) -> pd.DataFrame:
    """The results of `count` independent studies, each under a label of its own, and of their controls."""
    random = np.random.default_rng([seed, viewers, images])
    total = round(images * 16 / 5)  # the dataset, of which each split tests the usual share
    gains = population.draw(random, (count, viewers, total))
    viewed = np.isfinite(gains) & (random.random(gains.shape) < population.seen)
    groups = np.eye(IMAGE_GROUPS)[np.arange(total) % IMAGE_GROUPS]
    tables = []
    for split in range(population.seeds):
        tested = random.permuted(np.tile(np.arange(total) < images, (count, 1, 1)), axis=2)
        held_out = np.arange(viewers)[:, None] % population.seeds >= split
        scored = viewed & tested & held_out
        study, viewer = np.nonzero(scored.any(2))
        trials, sums = (scored @ groups)[study, viewer], (np.where(scored, gains, 0) @ groups)[study, viewer]
        run = np.char.add(study.astype(str), f"/{split}")
        control = np.char.add("usm ", run)
        common = {"subject": viewer.astype(str), "seed": split, "control_key": control, "trials_by_images": [*trials]}
        for method, label, key, totals in (("usm", "usm", control, 0 * sums), ("new", study.astype(str), run, sums)):
            by_images = totals / np.where(trials > 0, trials, np.nan)
            scores = {"CC": totals.sum(1) / trials.sum(1), "CC_by_images": [*by_images]}
            tables.append(pd.DataFrame({"method": method, "label": label, "run_key": key, **common, **scores}))
    unused = dict.fromkeys(["selection", "shots", "tau", "neighbours"])
    flags = {"simulated": True, "blind": False, "fallback": False}
    return pd.concat(tables).assign(protocol="seen", dataset="drawn", **unused, **flags)


def coverage(results: pd.DataFrame, truth: float) -> float:
    """Among the studies that have an interval."""
    summary = summarise(results, []).query("method == 'new'").dropna(subset="CC_gain_low")
    return float((summary["CC_gain_low"].le(truth) & summary["CC_gain_high"].ge(truth)).mean())


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.coverage", description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--studies", type=int, default=2000)
    arguments = parser.parse_args()
    populations = {f"simulated: {name}": population for name, population in (SIMULATED | EXTREME).items()}
    if arguments.data:
        from fpsp_ray.data.published import read_published

        for name in ("osie", "psm"):
            gains = blur_gains(read_published(arguments.data / "data" / name))
            populations[f"{name.upper()}: a blurred pool mean"] = recorded(gains)
            populations[f"{name.upper()}: no true gain"] = recorded(gains, signs=True)

    print("| viewers × test images |", " | ".join(f"{v} × {i}" for v, i in SIZES), "| 10 × 12, viewers only |")
    print("| --- " * (len(SIZES) + 2) + "|")
    for name, population in populations.items():
        drawn = {size: studies(population, arguments.studies, *size) for size in SIZES}
        tables = [*drawn.values(), drawn[10, 12].drop(columns="trials_by_images")]
        print(
            f"| {name} |", " | ".join(f"{coverage(table, population.truth):.1%}" for table in tables), "|", flush=True
        )


if __name__ == "__main__":
    main()
