"""Whole commands, start-up included."""

import pickle
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import stock
from benchmarks.measure import Inputs, command, row, timed
from fpsp_ray.cluster.scheduler import RayScheduler
from fpsp_ray.cluster.start import connected
from fpsp_ray.data.sources import open_dataset
from fpsp_ray.pipeline.cache import Cache
from fpsp_ray.pipeline.evaluate import ranked
from fpsp_ray.pipeline.graph import Graph
from fpsp_ray.pipeline.runs import Planner
from fpsp_ray.pipeline.sources import Subset

# 25 τ × 10 C × 4 strategies
GRID = """
method: fpsp
tau: range(0.6, 0.85, 0.01)
shots: range(10, 101, 10)
cases: [{selection: ispsm}, {selection: random, draw: [0, 1, 2]}]
"""


def grid(inputs: Inputs, sample: int = 40) -> None:
    home = inputs.home()
    (home / "grid.yaml").write_text(GRID)
    sweep = "sweep", "grid.yaml", "--data", inputs.psm, "--out", "out"
    command(*sweep, "tau=0", "shots=1", "--experiment", "training", cwd=home)
    ours = command(*sweep, cwd=home)
    longer = "selection=random", "draw=range(3,43)", "--out", "longer", "--experiment", "longer"
    ten_times = command(*sweep[:-2], *longer, cwd=home)
    assert pd.read_parquet(home / "longer/results.parquet")["run_key"].nunique() == 10_001
    table = pd.read_parquet(home / "out/results.parquet").query("method == 'fpsp'")
    table["selection"] += table["draw"].astype("string").fillna("")
    means = table.groupby(["selection", "shots", "tau"])[["CC", "Sim", "KLdiv"]].mean()

    arrays = _cached_arrays(inputs, home / "fpsp-runs")
    cells = means.sample(sample + 2, random_state=0).index.to_frame().to_dict("records")
    (home / "stock").mkdir()
    with connected(None):
        stock.tune_grid(cells[:2], arrays | {"by_subject": False}, home / "stock")  # creates MLflow's tables
        for by_subject, logged in ((True, "the same scores by subject"), (False, "only the means")):
            run = partial(stock.tune_grid, arrays=arrays | {"by_subject": by_subject}, folder=home / "stock")
            (few, _), (many, found) = timed(partial(run, cells[:2])), timed(partial(run, cells))
            for result in found:
                expected = means.loc[tuple(result["config"][key] for key in means.index.names)]
                np.testing.assert_allclose([result[metric] for metric in means], expected, atol=1e-4)
            theirs = few + (many - few) / sample * (len(means) - 2)
            row(f"{len(means):,} runs on PSM", ours, theirs, f"baseline logs {logged}; scaled from {sample} runs")
            row("10,000 other runs", ten_times, few + (many - few) / sample * 9998, "the same baseline")
    row("those 1,000 runs again", min(command(*sweep, cwd=home) for _ in range(2)))


def _cached_arrays(inputs: Inputs, workdir: Path) -> dict:
    """The stock recipe gets the trained model's predictions and the rankings for nothing."""
    planner, cache = Planner(open_dataset(str(inputs.psm), workdir)), Cache(workdir / "cache")
    choices = {"ispsm": {}} | {f"random{draw}": {"selection": "random", "draw": draw} for draw in range(3)}
    runs = {name: planner.run(planner.settings(settings)) for name, settings in choices.items()}
    scenes = {name: side.scenes(cache.get) for name, side in runs["ispsm"].inputs.items()}
    maps = {
        "train": scenes["train"]["predicted"],
        "test": scenes["target"]["predicted"],
        "usm": scenes["target"]["usm"][:, None],
        "known": scenes["known"]["gaze"],
        "truth": scenes["truth"]["gaze"],
    }
    rankings = {name: ranked(run.ranking, 0, cache.get).tolist() for name, run in runs.items()}
    return {"rankings": rankings} | {name: layer.flatten(2).numpy() for name, layer in maps.items()}


def detection(inputs: Inputs, few: int = 100) -> None:
    """Each further image's cost is the difference between all of OSIE and a few of its images."""
    times = []
    for count in (few, 700):
        home = inputs.home()
        (home / "images").mkdir()
        for file in sorted((inputs.osie / "data/stimuli").iterdir())[:count]:
            (home / "images" / file.name).symlink_to(file)
        arguments = str(inputs.osie), str(inputs.weights), str(home), count
        ours = [sys.executable, "-c", f"from benchmarks.commands import detect; detect{arguments}"]
        theirs = [sys.executable, "-c", stock.YOLO_LOOP, inputs.weights, home / "images", home / "boxes"]
        times.append([timed(lambda line=line: subprocess.run(line, check=True))[0] for line in (ours, theirs)])
    expected = {Path(path).name: boxes for path, boxes in pickle.loads((home / "boxes").read_bytes()).items()}
    agreeing = 0
    for name, boxes in detect(*arguments).items():
        boxes, (corners, classes) = boxes[boxes[:, 4] >= 0], expected[name]
        agreeing += np.array_equal(boxes[:, 4], classes) and np.allclose(boxes[:, :4], corners, atol=1e-3)
    assert agreeing >= 0.99 * len(expected), agreeing
    row(f"detection over {count} images", *times[1], f"the same boxes in {agreeing}")
    row("each further image", *np.subtract(times[1], times[0]) / (count - few))


def detect(data: str, weights: str, workdir: str, count: int) -> dict[str, np.ndarray]:
    dataset = open_dataset(data, Path(workdir))
    side = Subset(dataset, np.arange(len(dataset.subjects)), np.arange(count), (8, 8), training=True)
    stage = Graph(side, side).stage("boxes", side, Planner(dataset).settings({"detector.weights": weights}))
    with RayScheduler(Path(workdir)) as scheduler:
        scheduler.build([stage])
    return dict(zip(dataset.images[:count], scheduler.cache.get(stage)["detections"].numpy(), strict=True))


def quick(inputs: Inputs) -> None:
    home = inputs.home()
    row("the demo, from cold", command("sweep", "tau", cwd=home))
    for work, arguments, code in (
        ("the demo again", ["sweep", "tau"], 0),
        ("`fpsp --help`", ["--help"], 0),
        ("a refused typo", ["sweep", "tau", "tua=0.7"], 2),
    ):
        row(work, sorted(command(*arguments, cwd=home, code=code) for _ in range(3))[1])


def cold_and_warm(inputs: Inputs) -> None:
    """Beside the earlier release, if `--before` gives one."""
    tau = "sweep", "tau", "--data", inputs.osie, f"detector.weights={inputs.weights}"
    cold, warm = [], []
    for code in ({}, *([{"PYTHONPATH": inputs.before}] if inputs.before else [])):
        cold.append(command(*tau, cwd=(home := inputs.home()), **code))
        more = [command(*tau, "method=fpsp", f"tau={value}", cwd=home, **code) for value in (0.611, 0.612, 0.613)]
        warm.append(sorted(more)[1])
    row("`tau` on OSIE from cold", *cold)
    row("one more run in that workdir", *warm)


def workers(inputs: Inputs) -> None:
    bayes = "sweep", "shots", "--data", inputs.osie, "method=bayes", "selection=random", "shots=0,10,100"
    resources = [f'{{"CPU": {cpus}}}' for cpus in (2, 1)]
    times = [command(*bayes, "seed=0,1,2,3,4", cwd=inputs.home(), RAY_OVERRIDE_RESOURCES=own) for own in resources]
    row("`bayes` over five seeds of OSIE from cold, on two workers", *times, "the baseline has one")
