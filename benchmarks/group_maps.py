"""The `unseen` USM against each test image's map of all viewers, which is how universal models are usually scored.

python -m benchmarks.group_maps SOURCE [WORKDIR]
"""

import sys
from pathlib import Path

import numpy as np
import torch

from fpsp_ray.cluster.scheduler import RayScheduler
from fpsp_ray.core.maps import pool_mean
from fpsp_ray.core.scenes import UNIVERSAL, Scenes
from fpsp_ray.core.scoring import score
from fpsp_ray.data.gaze import gaze
from fpsp_ray.data.grid import grid
from fpsp_ray.data.sources import open_dataset
from fpsp_ray.pipeline.runs import Planner


def main(source: str, workdir: str = "fpsp-runs") -> None:
    dataset = open_dataset(source, Path(workdir))
    with RayScheduler(Path(workdir)) as scheduler:
        planner = Planner(dataset, scheduler.gpus)
        runs = [planner.run(planner.settings({"method": "usm", "protocol": "unseen", "seed": s})) for s in range(5)]
        scheduler.build(stage for run in runs for stage in run.stages)
    scores = []
    for run in runs:
        group = pool_mean(**gaze(dataset.subset(np.arange(len(dataset.subjects)), run.split.test), grid(dataset)))
        truth = Scenes({"gaze": group[:, None], "viewed": torch.ones(len(group), 1, dtype=torch.bool)})
        targets = run.inputs["target"].scenes(scheduler.cache.get)
        scores.append(score([(0, UNIVERSAL)], targets, truth, 0.01, torch.device("cpu")))
    for metric in scores[0]:
        values = [float(own[metric].mean()) for own in scores]
        print(f"{metric}: {np.mean(values):.4f}, from {min(values):.4f} to {max(values):.4f} over five splits")


if __name__ == "__main__":
    main(*sys.argv[1:])
