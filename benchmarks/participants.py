"""Whether a prediction for a participant can be trusted.

python -m benchmarks.participants osie DATA    the check, the offset and long pages, with each viewer held out
python -m benchmarks.participants shares       how often a share's interval holds the truth, on simulated viewers
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.special import ndtr

from fpsp_ray.core.metrics import cc
from fpsp_ray.data.dataset import Dataset, Fixations
from fpsp_ray.data.demo import HEIGHT, SIGMA, WIDTH, demo
from fpsp_ray.data.images import read_image
from fpsp_ray.data.published import read_published
from fpsp_ray.errors import UserError
from fpsp_ray.pipeline.scheduler import Scheduler
from fpsp_ray.study.fitting import maps_of
from fpsp_ray.study.personalizing import personalize
from fpsp_ray.study.recording import without_offset
from fpsp_ray.study.selecting import fit_study
from fpsp_ray.study.study import Study
from fpsp_ray.study.viewer import Prediction, Viewer

SHOTS, SETS = 10, 10  # a study shows SETS × SHOTS images, and each recording has one set of them
FIRST, TRAINING, TARGETS = 350, 120, 8  # of OSIE's images


def table_of(dataset: Dataset, subject: int, images: list[str]) -> pd.DataFrame:
    own = dataset.fixations[dataset.fixations.subject == subject]
    table = pd.DataFrame({"image": np.array(dataset.images)[own.image], "x": own.x, "y": own.y})
    return table[table["image"].isin(images)]


def spoilt(table: pd.DataFrame, images: list[str], size: np.ndarray, random: np.random.Generator) -> dict:
    anywhere, centre = random.random((len(table), 2)) * size, random.normal(size / 2, 5, (len(table), 2))
    return {
        "flipped": table.assign(y=size[1] - table["y"]),
        "mislabelled": table.assign(image=table["image"].map(dict(zip(images, np.roll(images, 1), strict=True)))),
        "random": table.assign(x=anywhere[:, 0], y=anywhere[:, 1]),
        "stuck": table.assign(x=centre[:, 0], y=centre[:, 1]),
    }


def _offsets(real: Viewer, table: pd.DataFrame, on: list[Prediction], random: np.random.Generator) -> Iterator:
    sigma = real.study.sigmas[0]
    for size in (1, 2):
        turn = random.uniform(0, 2 * np.pi)
        shift = size * sigma * np.array([np.cos(turn), np.sin(turn)])
        moved = personalize(real.study, table.assign(x=table["x"] + shift[0], y=table["y"] + shift[1]), force=True)
        yield f"offset of {size} σ: refused", bool(moved.recording.problem)
        if moved.recording.offset and real.recording.offset:
            error = np.linalg.norm(np.subtract(moved.recording.offset, real.recording.offset) - shift) / sigma
            yield f"offset of {size} σ: error of the reported move, in σ", error
        for kind in ("fit", "fit_as_recorded"):
            maps = (torch.stack([replace(one, fit=getattr(v, kind)).own for one in on]) for v in (real, moved))
            yield (
                f"offset of {size} σ: CC with the true file's maps{', as recorded' * (kind != 'fit')}",
                cc(*maps).mean(),
            )


def _real_gain(viewer: Viewer, everything: Viewer) -> float:
    """On the study's other images, against the same person's gaze without its offset."""
    study, rest = viewer.study, (everything.shots["viewed"] & ~viewer.shots["viewed"]).nonzero()[:, 0]
    truth, scenes = without_offset(study, everything.shots["gaze"], everything.recording)[rest], study.scenes.take(rest)
    own, average = (cc(maps_of(study, fit.predict, scenes), truth).mean() for fit in (viewer.fit, viewer.average_fit))
    return float(own - average)


def _pages(viewer: Viewer, images: list[np.ndarray]) -> Iterator:
    alone = torch.from_numpy(np.stack([viewer.predict(image) for image in images]))
    for whole in (False, True):
        parts = torch.from_numpy(viewer.predict(np.vstack(images), whole=whole)).view_as(alone)
        yield f"a page of four: CC of a part with its own map{', seen whole' * whole}", cc(parts, alone).mean()


def _held_out(dataset: Dataset, study: Study, subject: int, targets: list[Path]) -> Iterator:
    random = np.random.default_rng(subject)
    everything = personalize(study, table_of(dataset, subject, study.images))
    on = [everything.on(target) for target in targets]
    for start in range(0, len(study.images), SHOTS):
        table = table_of(dataset, subject, images := study.images[start : start + SHOTS])
        for kind, bad in spoilt(table, images, study.sizes[0], random).items():
            yield f"refused: {kind}", bool(personalize(study, bad, force=True).recording.problem)
        try:
            real = personalize(study, table)
        except UserError:
            yield "refused: real", True
            continue
        yield from {"refused: real": False, "shown to belong: real": real.recording.belongs}.items()
        yield from _offsets(real, table, on, random)
        if start < 3 * SHOTS:
            yield from {"gain: expected": real.expected_gain, "gain: real": _real_gain(real, everything)}.items()
        if not start:
            yield from _pages(real, [read_image(target) for target in targets[:4]])


def on_osie(data: Path, scheduler: Scheduler) -> Iterator:
    dataset = read_published(data)
    assert dataset.files
    subjects, train = np.arange(len(dataset.subjects)), np.arange(FIRST, FIRST + TRAINING)
    for subject in subjects:
        given = {"shots": SETS * SHOTS, "readout.steps": 100, "draw": 1 + int(subject)}
        study = fit_study(dataset.subset(np.delete(subjects, subject), train), given, "benchmark", scheduler)
        targets = list(dataset.files[FIRST + TRAINING + TARGETS * subject :][:TARGETS])
        yield from _held_out(dataset, study, subject, targets)


def _mixture(boxes: np.ndarray, tastes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Simulated gaze on one drawn scene, as Gaussians: their weights (viewers, G), centres and spreads (G, 2)."""
    boxes = boxes[boxes[:, 4] >= 0]
    corners = boxes[:, :4].reshape(-1, 2, 2) * [WIDTH, HEIGHT]
    radii = (corners[:, 1] - corners[:, 0]) / 2
    appeal = tastes[:, boxes[:, 4].astype(int)] * radii[:, 0]
    weights = np.column_stack([0.85 * appeal / appeal.sum(1, keepdims=True), np.full(len(tastes), 0.15)])
    return weights, np.vstack([corners.mean(1), [WIDTH / 2, HEIGHT / 2]]), np.vstack([0.35 * radii, [60, 45]])


def _true_shares(boxes: np.ndarray, tastes: np.ndarray, region: np.ndarray) -> np.ndarray:
    """(viewers,): of their blurred maps, in closed form."""
    weights, centres, spreads = _mixture(boxes, tastes)

    def mass(corner: np.ndarray, sides: np.ndarray) -> np.ndarray:
        low, high = (ndtr((edge - centres) / np.hypot(spreads, SIGMA)) for edge in (corner, corner + sides))
        return weights @ (high - low).prod(1)

    return mass(region[:2], region[2:]) / mass(np.zeros(2), np.array([WIDTH, HEIGHT]))


def _simulated(scenes: Dataset, tastes: np.ndarray, each: int, random: np.random.Generator) -> Dataset:
    assert scenes.boxes is not None
    looks = []
    for boxes in scenes.boxes:
        weights, centres, spreads = _mixture(boxes, tastes)
        chosen = np.stack([random.choice(len(centres), each, p=own) for own in weights])
        looks.append(random.normal(centres[chosen], spreads[chosen]))
    offsets = random.normal(0, SIGMA / 3, (len(tastes), 1, 2))
    x, y = (looks + offsets).reshape(-1, 2).astype(np.float32).T
    image, subject, _ = np.indices((len(looks), len(tastes), each), np.int32).reshape(3, -1)
    fixations = Fixations(subject, image, x, y, np.full_like(x, np.nan))[(x > 0) & (x < WIDTH) & (y > 0) & (y < HEIGHT)]
    return replace(scenes, subjects=tuple(map(str, range(len(tastes)))), fixations=fixations)


def _regions(boxes: np.ndarray, random: np.random.Generator) -> dict[str, np.ndarray]:
    corners = boxes[0, :4].reshape(2, 2) * [WIDTH, HEIGHT]
    sides = random.uniform(0.1, 0.6, 2) * [WIDTH, HEIGHT]
    return {
        "an object": np.r_[corners[0], corners[1] - corners[0]],
        "a random box": np.r_[random.random(2) * ([WIDTH, HEIGHT] - sides), sides],
    }


def on_simulated(scheduler: Scheduler, folder: Path, seed: int, pool: int = 15, new: int = 30) -> Iterator:
    scenes, train = demo(folder, 1, 160), np.arange(100)
    assert scenes.files and scenes.boxes is not None
    for spread in (0.3, 0.8):  # of the log of a viewer's taste for each kind of object
        random = np.random.default_rng([seed, round(10 * spread)])
        tastes = random.lognormal(0, spread, (2000, 4))
        dataset = _simulated(scenes, tastes[: pool + new], 10, random)
        study = fit_study(dataset.subset(np.arange(pool), train), {"seed": seed}, "benchmark", scheduler)
        for subject in range(pool, pool + new):
            viewer = personalize(study, table_of(dataset, subject, study.images), force=True)
            for image in random.choice(np.arange(len(train), len(scenes.images)), 8, replace=False):
                regions = _regions(scenes.boxes[image], random)
                for row in viewer.shares(scenes.files[image], regions).to_dict("records"):
                    true = _true_shares(scenes.boxes[image], tastes, regions[row["region"]])
                    own, average = true[subject], true.mean()
                    for key, value in {"share": own, "average": average, "difference": own - average}.items():
                        name = f"simulated, tastes ±{spread}, {row['region']}: {key} covered"
                        yield name, row[f"{key}_low"] <= value <= row[f"{key}_high"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["osie", "shares"])
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--workdir", type=Path, default=Path("fpsp-runs"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[11, 12, 13])
    given = parser.parse_args()
    torch.set_num_threads(1)
    scheduler, found = Scheduler(given.workdir), defaultdict(list)
    simulated = (one for seed in given.seeds for one in on_simulated(scheduler, given.workdir / "scenes", seed))
    for name, value in on_osie(given.data, scheduler) if given.what == "osie" else simulated:
        found[name].append(float(value))
    print("| | cases | mean | least | 95th centile | most |\n| --- | --- | --- | --- | --- | --- |")
    for name, values in sorted(found.items()):
        figures = np.mean(values), min(values), np.quantile(values, 0.95), max(values)
        print(f"| {name} | {len(values)} | {' | '.join(f'{figure:.4f}' for figure in figures)} |")


if __name__ == "__main__":
    main()
