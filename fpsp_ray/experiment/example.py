"""Real inputs to try a function on."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from fpsp_ray.core.scenes import Scenes, Shots
from fpsp_ray.core.settings import Settings
from fpsp_ray.data.sources import open_dataset
from fpsp_ray.errors import UserError
from fpsp_ray.pipeline.evaluate import ranked, viewers_shots
from fpsp_ray.pipeline.runs import Planner, method_inputs
from fpsp_ray.pipeline.scheduler import Scheduler


@dataclass(frozen=True, repr=False)
class Example:
    """One viewer of a validation fold, so that trying things out spends no test data."""

    shots: Shots
    targets: Scenes  # the images of the fold that this viewer saw
    truth: Tensor  # (n, H, W): their maps of the targets
    train: Scenes  # all the training images, as a strategy or a model gets them
    settings: Settings

    def __repr__(self) -> str:
        return f"Example({len(self.shots.gaze)} shots, {len(self.targets)} targets, grid {tuple(self.truth.shape[1:])})"


def make_example(data: str, workdir: Path, given: Mapping[str, Any]) -> Example:
    scheduler = Scheduler(workdir, debug=True)
    planner = Planner(open_dataset(data, workdir), scheduler.gpus)
    settings = planner.settings({"selection": "random", "fold": 0, **given})
    if not (run := planner.run(settings)).ranking:
        raise UserError('An example has shots. Give shots above 0, and a method with reads=("selection", "shots").')
    scheduler.build(run.stages)
    get, graph = scheduler.cache.get, planner.graph(settings)
    known, truth, targets = (run.inputs[side].scenes(get) for side in ("known", "truth", "target"))
    train = method_inputs(graph, graph.train, settings).scenes(get)
    shots = next(viewers_shots(ranked(run.ranking, settings.shots, get), settings.shots, train, known))
    seen = truth["viewed"][:, 0].nonzero()[:, 0]
    return Example(shots, targets.take(seen), truth.take(seen)["gaze"][:, 0], train, run.settings)
