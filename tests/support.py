"""What several test modules share: small datasets, running without Ray, and running the real command."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from fpsp_ray.core.scenes import Scenes
from fpsp_ray.core.scoring import score
from fpsp_ray.data.demo import demo
from fpsp_ray.pipeline.builder import Builder
from fpsp_ray.pipeline.evaluate import evaluate, sides, task
from fpsp_ray.pipeline.plan import resolve
from fpsp_ray.pipeline.runs import Planner

CPU = torch.device("cpu")
QUICK = {"train.steps": 12, "readout.steps": 6, "salgan.steps": 2}
FPSP = [sys.executable, "-c", "from fpsp_ray.cli import main; main()"]


def small(folder, viewers=6, images=24):
    dataset = demo(folder, viewers, images)
    return replace(dataset, name="small", defaults=dataset.defaults | QUICK)


def scrambled(dataset, subjects, images):
    """The same dataset, with these subjects' gaze on these images thrown anywhere."""
    old, random = dataset.fixations, np.random.default_rng(1)
    rows = np.isin(old.subject, subjects) & np.isin(old.image, images)
    anywhere = (random.random((len(old), 2)) * (dataset.sizes[old.image] - 1)).astype(np.float32)
    x, y = np.where(rows[:, None], anywhere, np.column_stack([old.x, old.y])).T.copy()
    return replace(dataset, fixations=replace(old, x=x, y=y))


def score_maps(predicted, truth):
    """The scorer's mean CC, Sim and KLdiv of (n, H, W) maps, with no floor."""
    recorded = Scenes({"gaze": truth[:, None], "viewed": torch.ones(len(truth), 1, dtype=torch.bool)})
    scores = score([(0, lambda targets: targets["usm"])], Scenes({"usm": predicted}), recorded, 0, CPU)
    return [float(own.double().mean()) for own in scores.values()]


class Bench:
    """The sweep's own stages and scorer, in this process."""

    def __init__(self, dataset, cache=None):
        self.dataset, self.planner, self.builder = dataset, Planner(dataset), Builder(cache)

    def run(self, settings):
        return self.planner.run(resolve(self.dataset, settings))

    def scenes(self, run):
        return {name: self.builder.scenes(inputs) for name, inputs in sides(run).items()}

    def record(self, settings):
        run = self.run(settings)
        return evaluate([task(run, self.builder)], run.used["maps.floor"], CPU, **self.scenes(run))[run.key]

    def mean(self, settings, metric="CC"):
        return np.mean([viewer[metric] for viewer in self.record(settings)["viewers"]])


def environment(**extra):
    ours = {name: value for name, value in os.environ.items() if name not in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS")}
    return ours | {"COLUMNS": "200"} | extra


def fpsp(*arguments, cwd, code=0, before=(), **extra):
    """Runs the command as a user would, and gives all that it printed."""
    command = [*before, *FPSP, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, env=environment(**extra), capture_output=True, text=True, timeout=900)
    printed = done.stdout + done.stderr
    assert done.returncode == code, printed
    assert "Traceback" not in printed, printed
    return printed


def imported(printed):
    """The modules that a command imported, when it ran with PYTHONPROFILEIMPORTTIME=1."""
    return {line.rpartition("|")[2].strip() for line in printed.splitlines() if line.startswith("import time")}


def results(folder):
    return pd.read_parquet(folder / "results.parquet")


def mlflow_runs(workdir, experiment):
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{workdir / 'mlflow.db'}")
    return client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
