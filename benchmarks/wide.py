"""Every shipped sweep and every command, cold and warm, on small and large inputs."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import Inputs, command, command_and_memory, row
from fpsp_ray.data.dataset import Dataset, Fixations
from fpsp_ray.data.sources import open_dataset
from fpsp_ray.data.stored import write_dataset

SWEEPS = "tau", "shots", "selection", "paper", "ablation", "search"


def _sweeps(inputs: Inputs, name: str, sweeps: tuple[str, ...], *arguments: object) -> Path:
    """In one workdir, as a user would: each sweep reuses what the earlier ones built."""
    home = Path(tempfile.mkdtemp(prefix=name.split()[-1], dir=inputs.scratch))
    for sweep in sweeps:
        seconds, memory = command_and_memory("sweep", sweep, *arguments, cwd=home)
        again = command("sweep", sweep, *arguments, cwd=home)
        row(f"`{sweep}` on {name}", seconds, note=f"{memory:.1f} GB; again {again:.1f} s")
    return home


def _study(dataset: Dataset, name: str, data: object, home: Path) -> None:
    own = dataset.fixations[dataset.fixations.subject == 0]
    pd.DataFrame({"image": np.array(dataset.images)[own.image], "x": own.x, "y": own.y}).to_csv(home / "new.csv")
    for arguments in (
        ("inspect", data),
        ("report", next(home.glob("fpsp-runs/results/tau-*"))),
        ("select", "--data", data, "--to", "study"),
        ("personalize", "study", "new.csv", "--to", "viewer"),
    ):
        row(f"`fpsp {arguments[0]}` on {name}", command(*arguments, cwd=home))
    one, many = (command("predict", "viewer", *dataset.files[:count], "--to", "maps", cwd=home) for count in (1, 41))
    row(f"`fpsp predict` on {name}, each image", (many - one) / 40, note=f"the first takes {one:.1f} s")


def demo(inputs: Inputs) -> None:
    home = _sweeps(inputs, "the demo", SWEEPS)
    _study(open_dataset("demo", home), "the demo", "demo", home)


def osie(inputs: Inputs) -> None:
    home = _sweeps(inputs, "OSIE", SWEEPS, "--data", inputs.osie, f"detector.weights={inputs.weights}")
    _study(open_dataset(str(inputs.osie), home), "OSIE", inputs.osie, home)


def psm(inputs: Inputs) -> None:
    _sweeps(inputs, "PSM", SWEEPS, "--data", inputs.psm)


def large(inputs: Inputs) -> None:
    """Simulated: PSM's gaze, jittered, repeated for twice the viewers and five times the images."""
    real, random = open_dataset(str(inputs.psm), inputs.scratch), np.random.default_rng(0)
    old, copies = real.fixations, np.repeat(np.arange(10, dtype=np.int32), len(real.fixations))
    x, y = (
        (np.tile(column, 10) + random.normal(0, 30, len(copies))).clip(0, edge - 1).astype(np.float32)
        for column, edge in ((old.x, 1920), (old.y, 1080))
    )
    subject, image = np.tile(old.subject, 10) + copies % 2 * 30, np.tile(old.image, 10) + copies // 2 * 1606
    names = {"subjects": tuple(str(i + 1) for i in range(60)), "images": tuple(f"{i:04d}.jpg" for i in range(8030))}
    shapes = {"sizes": np.tile(real.sizes, (5, 1)), "sigmas": np.tile(real.sigmas, 5)}
    fixations = Fixations(subject, image, x, y, np.tile(old.duration, 10))
    folder = Path(tempfile.mkdtemp(dir=inputs.scratch))
    write_dataset(replace(real, name="large", simulated=True, fixations=fixations, **names, **shapes), folder)
    del old, x, y, subject, image, fixations, copies
    _sweeps(inputs, "a simulated study ten times PSM's size", ("tau", "shots"), "--data", folder)


def long(inputs: Inputs) -> None:
    home = Path(tempfile.mkdtemp(dir=inputs.scratch))
    command("sweep", "tau", cwd=home)
    for first, last in ((0, 1), (1, 11)):
        axes = "method=fpsp", "selection=random", "tau=range(0.5,0.9,0.008)", "shots=range(1,21)"
        arguments = "sweep", "tau", *axes, f"draw=range({first},{last})", "--experiment", last
        seconds, memory = command_and_memory(*arguments, cwd=home)
        row(f"{1000 * (last - first):,} runs on the demo", seconds, note=f"{memory:.1f} GB")
