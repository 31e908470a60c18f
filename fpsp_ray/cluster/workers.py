"""What runs on a worker for a heavy stage: alone in an actor, or data-parallel through Ray Train."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray

from fpsp_ray.cluster.sharing import Parcel, pack, unpack, worker_device
from fpsp_ray.core.declarations import Job
from fpsp_ray.core.scenes import Tensors
from fpsp_ray.pipeline.builder import compute
from fpsp_ray.pipeline.config import Settings
from fpsp_ray.pipeline.evaluate import cause

REPORT_SECONDS = 0.25


@dataclass(frozen=True)
class Order:
    """One heavy stage. Progress and checkpoints go to the desk, from which the driver alone writes them."""

    key: str
    function: Callable[..., Any]
    settings: Settings
    parcel: Parcel
    checkpoint: dict | None
    desk: Any

    def carry_out(self, device: Any, speaks: bool = True) -> dict | str:
        """The stage's arrays, or the cause of its failure."""
        reported = 0.0

        def report(fraction: float) -> None:
            nonlocal reported
            if speaks and time.monotonic() - reported > REPORT_SECONDS:
                reported = time.monotonic()
                self.desk.put.remote(("progress", self.key), fraction)

        def save(checkpoint: Tensors) -> None:
            if speaks:
                ray.get(self.desk.put.remote(("checkpoint", self.key), pack(checkpoint)))

        scenes, job = self.parcel.open(), Job(device, report, save, self.checkpoint and unpack(self.checkpoint))
        try:
            return pack(compute(self.function, scenes, self.settings, job))
        except Exception as error:  # a step may raise anything, and trying again would not help
            return cause(error)


@ray.remote(num_cpus=1)
class Worker:
    def __init__(self) -> None:
        self.device = worker_device()

    def ready(self) -> None:
        pass

    def carry_out(self, order: Order) -> dict | str:
        return order.carry_out(self.device)


def _train_loop(config: dict) -> None:
    import ray.train.torch

    worker_device()
    order, first = config["order"], ray.train.get_context().get_world_rank() == 0
    result = order.carry_out(ray.train.torch.get_device(), speaks=first)
    if first or isinstance(result, str):
        ray.get(order.desk.put.remote(("result", order.key), result))
    if isinstance(result, str):
        raise RuntimeError(result)  # ends the group, whose other members would wait for this one


@ray.remote(num_cpus=0, max_retries=0)
def train_in_parallel(order: Order, workers: int, gpus: float, scratch: Path) -> None:
    """Leaves the result on the desk. Nothing is reported to Ray Train, so it needs no shared storage."""
    from ray.train import RunConfig, ScalingConfig
    from ray.train.torch import TorchTrainer

    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    TorchTrainer(
        _train_loop,
        train_loop_config={"order": order},
        scaling_config=ScalingConfig(
            num_workers=workers, use_gpu=gpus > 0, resources_per_worker={"CPU": 1} | ({"GPU": 1} if gpus else {})
        ),
        run_config=RunConfig(storage_path=str(scratch)),
    ).fit()
