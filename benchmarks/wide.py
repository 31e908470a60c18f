"""Every shipped sweep and every command, cold and warm, on small and large inputs."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks import studies
from benchmarks.measure import Inputs, command, command_and_memory, row
from fpsp_ray.data.dataset import Dataset
from fpsp_ray.data.sources import open_dataset

SWEEPS = "tau", "shots", "selection", "paper", "ablation", "search", "scanpaths"


def _measured(work: str, *arguments: object, cwd: Path, every: float = 1) -> None:
    seconds, memory = command_and_memory(*arguments, cwd=cwd, every=every)
    row(work, seconds, note=f"{memory:.1f} GB")


def _everything(inputs: Inputs, name: str, data: object, *settings: str) -> None:
    """In one workdir, as a user would: each command reuses what the earlier ones built."""
    home = inputs.home()
    for sweep in SWEEPS:
        _measured(f"`{sweep}` on {name}", "sweep", sweep, "--data", data, *settings, cwd=home)
    dataset = open_dataset(str(data), home / "fpsp-runs")
    for arguments in (
        ("sweep", "tau", "--data", data, *settings),
        ("inspect", data),
        ("report", next(home.glob("fpsp-runs/results/tau-*"))),
        ("list",),
        ("doctor",),
        ("select", "--data", data, "--to", "study"),
    ):
        row(f"`fpsp {arguments[0]}` on {name}", command(*arguments, cwd=home))
    _participant(dataset, name, home)
    row(f"`fpsp clean` on {name}", command("clean", cwd=home))


def _participant(dataset: Dataset, name: str, home: Path) -> None:
    """Someone who, on each of the study's images, looks as its first viewer did."""
    shown = [dataset.images.index(image) for image in (home / "study/images.txt").read_text().splitlines()]
    rows = dataset.fixations
    own = rows[np.isin(rows.image, shown) & (rows.subject == dataset.viewed.argmax(1)[rows.image])]
    columns = {"image": np.array(dataset.images)[own.image], "x": own.x, "y": own.y, "duration": own.duration}
    pd.DataFrame(columns).to_csv(home / "new.csv", index=False)
    # The check runs all the same. PSM's first viewer fails it, as their gaze lies 3 σ below the pool's.
    personalize = "personalize", "study", "new.csv", "--to", "viewer", "--force"
    row(f"`fpsp personalize` on {name}", command(*personalize, cwd=home))
    files = dataset.files or [home / image for image in dataset.images[:41]]
    for file, size in zip(() if dataset.files else files, dataset.sizes, strict=False):
        Image.new("RGB", tuple(size)).save(file, "JPEG")  # a study on gaze alone needs only their names and sizes
    for options in ((), ("--scanpaths", "0")):
        one, many = (command("predict", "viewer", *files[:n], *options, "--to", "maps", cwd=home) for n in (1, 41))
        work = " ".join(["fpsp predict", *options])
        row(f"`{work}` on {name}, each image", (many - one) / 40, note=f"the first takes {one:.1f} s")


def demo(inputs: Inputs) -> None:
    _everything(inputs, "the demo", "demo")


def osie(inputs: Inputs) -> None:
    _everything(inputs, "OSIE", inputs.osie, f"detector.weights={inputs.weights}")


def psm(inputs: Inputs) -> None:
    _everything(inputs, "PSM", inputs.psm)


def sparse(inputs: Inputs) -> None:
    _everything(inputs, "200 simulated viewers", studies.crowd(inputs.home(), viewers=200, images=300))


def crowd(inputs: Inputs) -> None:
    data, name = studies.crowd(inputs.home()), "1,000 simulated viewers"
    for work, sweep in (
        ("`tau`", ("tau", "train.steps=20")),
        ("`bayes`", ("shots", "method=bayes", "selection=random", "shots=10")),
    ):
        arguments, home = ("sweep", *sweep, "--data", data), inputs.home()
        _measured(f"`--dry-run` of {work} on {name}", *arguments, "--dry-run", cwd=home, every=0.1)
        _measured(f"{work} on {name}", *arguments, cwd=home)


def large(inputs: Inputs) -> None:
    data = studies.ten_times(open_dataset(str(inputs.psm), inputs.scratch), home := inputs.home())
    name = "a simulated study ten times PSM's size"
    _measured(f"`--dry-run` on {name}", "sweep", "tau", "--data", data, "--dry-run", cwd=home, every=0.1)
    for sweep in ("tau", "shots"):
        _measured(f"`{sweep}` on {name}", "sweep", sweep, "--data", data, cwd=home)
