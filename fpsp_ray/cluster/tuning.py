"""Scoring through Tune. A trial scores one block of runs, and its result is their records."""

import logging
from pathlib import Path
from typing import Any

import ray
from ray import tune

from fpsp_ray.cluster.sharing import Shared, fetch, ship
from fpsp_ray.cluster.stages import failure_of
from fpsp_ray.cluster.workers import RETRIES, now_and_then
from fpsp_ray.pipeline.cache import Cache
from fpsp_ray.pipeline.evaluate import Run, evaluate_apart, portable
from fpsp_ray.pipeline.failures import cause
from fpsp_ray.pipeline.scheduler import Deliver, Report

REPORT_SECONDS = 2
SHARED_BYTES = 1_000_000_000  # of inputs in the object store at once


def scorer(config: dict, blocks: list[ray.ObjectRef]) -> dict:
    report = now_and_then(lambda done: tune.report({"share": done, "runs": []}), REPORT_SECONDS)
    results = evaluate_apart(ray.get(blocks[config["block"]]), fetch, report)
    return {"share": 1, "runs": list(results.items())}


class _Delivery(tune.Callback):
    def __init__(self, names: list[str], deliver: Deliver, report: Report) -> None:
        self.names, self.deliver, self.report = names, deliver, report
        self.error: Exception | None = None

    def __getstate__(self) -> dict:
        return {}  # Tune pickles its callbacks in order to restore them, and the store does that job

    def on_trial_result(self, iteration: int, trials: list, trial: Any, result: dict, **info: Any) -> None:
        runs, result["runs"] = result["runs"], []  # Tune would keep them all
        try:
            if runs:
                self.deliver(dict(runs))
            self.report(self.names[trial.config["block"]], result["share"])
        except Exception as error:  # such as a full disk, for which Tune would blame the trial
            self.error = error


def score_blocks(
    blocks: list[list[Run]], cache: Cache, deliver: Deliver, report: Report, slots: int, gpus: float, scratch: Path
) -> None:
    for name in ("ray.tune", "ray.air"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    while blocks:
        shared = Shared(cache)
        sent: list[tuple[list[Run], ray.ObjectRef]] = []
        while blocks and (shared.bytes < SHARED_BYTES or len(sent) < min(slots, 2)):
            block, blocks = blocks[0], blocks[1:]
            ship(block[0].method)
            try:
                sent.append((block, ray.put(portable(block, shared))))
            except TypeError as error:  # it holds something that cannot be pickled
                deliver({run.key: f"The method cannot be sent to a worker. {cause(error)}" for run in block})
        if sent:
            _tune(sent, deliver, report, slots, gpus, scratch)


def _tune(
    sent: list[tuple[list[Run], ray.ObjectRef]],
    deliver: Deliver,
    report: Report,
    slots: int,
    gpus: float,
    scratch: Path,
) -> None:
    delivery = _Delivery([block[0].key for block, _ in sent], deliver, report)
    trainable = tune.with_parameters(scorer, blocks=[reference for _, reference in sent])
    trials: Any = tune.Tuner(
        tune.with_resources(trainable, {"cpu": 1, "gpu": gpus}),
        param_space={"block": tune.grid_search(range(len(sent)))},
        tune_config=tune.TuneConfig(max_concurrent_trials=slots, reuse_actors=True),
        run_config=tune.RunConfig(
            storage_path=str(scratch),
            verbose=0,
            callbacks=[delivery],
            stop=lambda trial, result: delivery.error is not None,
            failure_config=tune.FailureConfig(max_failures=RETRIES),
        ),
    ).fit()
    if delivery.error:
        raise delivery.error
    for trial in trials:
        if trial.error:
            deliver({run.key: failure_of(trial.error) for run in sent[trial.config["block"]][0]})
