"""Scoring through Tune. One trial scores a block of runs that share their inputs."""

import logging
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import ray
from ray import tune

from fpsp_ray.cluster.sharing import SharedBuilder, open_desk, ship, worker_device
from fpsp_ray.errors import UserError
from fpsp_ray.pipeline.evaluate import Record, evaluate, sides, task
from fpsp_ray.pipeline.runs import Run

BLOCK_RUNS = 100
RETRIES = 2

Deliver = Callable[[dict[str, Record | str]], None]


def blocks(runs: Sequence[Run]) -> list[list[Run]]:
    """Split by split, with the runs that share shots side by side. They do not depend on the number of workers."""
    groups: dict[tuple, list[Run]] = {}
    for run in runs:
        inputs = tuple(pair for side in sides(run).values() for pair in side.keys.items())
        groups.setdefault((run.truth.keys["gaze"], inputs, run.used["maps.floor"]), []).append(run)
    found = []
    for _, group in sorted(groups.items()):
        group.sort(key=lambda run: (run.recipe.ranking.key if run.recipe.ranking else "", run.recipe.settings.shots))
        found += [group[start : start + BLOCK_RUNS] for start in range(0, len(group), BLOCK_RUNS)]
    return found


class Scorer(tune.Trainable):
    def setup(self, config: dict) -> None:
        self.device = worker_device()

    def reset_config(self, new_config: dict) -> bool:
        return True

    def step(self) -> dict:
        desk: Any = ray.get_actor(self.config["desk"])
        tasks, floor, parcels = ray.get(desk.get.remote(self.config["block"]))
        results = evaluate(tasks, floor, self.device, **{name: parcel.open() for name, parcel in parcels.items()})
        # Tune would flatten and keep a nested result, so the records go by way of the desk.
        ray.get(desk.put.remote(("result", self.config["block"]), results))
        return {"done": True, "runs": len(results)}


class _Feed(tune.search.Searcher):
    """Loads each block's inputs only when Tune asks for a trial, so that few splits are in memory at once."""

    def __init__(self, todo: list[list[Run]], builder: SharedBuilder, deliver: Deliver, desk: str) -> None:
        super().__init__(metric="runs", mode="max")
        self.todo: Iterator[list[Run]] = iter(todo)
        self.builder, self.deliver, self.name = builder, deliver, desk
        self.desk = open_desk(desk)
        self.sent: dict[str, list[str]] = {}
        self.error: Exception | None = None

    def __getstate__(self) -> dict:
        return {}  # Tune pickles its searcher in order to restore it, and the store does that job

    def suggest(self, trial_id: str) -> Any:
        for block in () if self.error else self.todo:
            tasks = []
            for run in block:
                try:
                    ship(run.recipe.method)
                    tasks.append(task(run, self.builder))
                except UserError as error:
                    self.deliver({run.key: str(error)})
            if tasks:
                parcels = {name: self.builder.parcel(inputs) for name, inputs in sides(block[0]).items()}
                ray.get(self.desk.put.remote(trial_id, (tasks, block[0].used["maps.floor"], parcels)))
                self.sent[trial_id] = [job.key for job in tasks]
                return {"desk": self.name, "block": trial_id}
        return self.FINISHED

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        keys = self.sent.pop(trial_id)
        self.desk.pop.remote(trial_id)
        lost: dict[str, Record | str] = dict.fromkeys(
            keys, f"Its worker died {RETRIES + 1} times, or could not load the method."
        )
        try:
            self.deliver(ray.get(self.desk.pop.remote(("result", trial_id))) or lost)
        except Exception as failure:  # Tune would blame the trial, and carry on
            self.error = failure


def score_runs(
    todo: list[list[Run]], builder: SharedBuilder, deliver: Deliver, slots: int, gpus: float, scratch: Path
) -> None:
    for name in ("ray.tune", "ray.air"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    name = f"scores-{uuid.uuid4().hex}"
    feed = _Feed(todo, builder, deliver, name)
    tune.Tuner(
        tune.with_resources(Scorer, {"cpu": 1, "gpu": gpus}),
        tune_config=tune.TuneConfig(search_alg=feed, num_samples=-1, max_concurrent_trials=slots, reuse_actors=True),
        run_config=tune.RunConfig(
            name=name,
            storage_path=str(scratch),
            verbose=0,
            failure_config=tune.FailureConfig(max_failures=RETRIES),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    ).fit()
    ray.kill(feed.desk)
    if feed.error:
        raise feed.error
