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
from fpsp_ray.pipeline.cache import Cache
from fpsp_ray.pipeline.evaluate import evaluate, fit_viewers, ranked
from fpsp_ray.pipeline.functions import named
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
        self.dataset, self.planner, self.cache = dataset, Planner(dataset), cache or Cache()

    def run(self, settings):
        return self.planner.run(self.planner.settings(named(settings)))

    def graph(self, settings=()):
        return self.planner.graph(self.planner.settings(dict(settings)))

    def scenes(self, run):
        return {side: inputs.scenes(self.cache.get) for side, inputs in run.inputs.items()}

    def inputs(self, stage):
        return stage.inputs.scenes(self.cache.get)

    def ranking(self, settings):
        return ranked(self.run(settings).ranking, 0, self.cache.get).tolist()

    def fits(self, run):
        return [fit for fit, _ in fit_viewers([run], self.cache.get)[run]]

    def record(self, settings):
        run = self.run(settings)
        return evaluate([run], self.cache.get)[run.key]

    def mean(self, settings, metric="CC"):
        return np.mean([viewer[metric] for viewer in self.record(settings)["viewers"]])


def environment(**extra):
    ours = {name: value for name, value in os.environ.items() if name not in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS")}
    return ours | {"COLUMNS": "200"} | extra


def fpsp(*arguments, cwd, code=0, before=(), traceback=False, **extra):
    """Runs the command as a user would, and gives all that it printed."""
    command = [*before, *FPSP, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, env=environment(**extra), capture_output=True, text=True, timeout=900)
    printed = done.stdout + done.stderr
    assert done.returncode == code, printed
    assert traceback or "Traceback" not in printed, printed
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
