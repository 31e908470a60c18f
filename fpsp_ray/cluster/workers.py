"""What runs on a worker for a stage: a task, an actor for a training, or a group of them through Ray Train."""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
import torch
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from fpsp_ray.cluster.sharing import fetch, pack, unpack
from fpsp_ray.core.declarations import Job
from fpsp_ray.core.scenes import Tensors
from fpsp_ray.pipeline.failures import Failure, cause
from fpsp_ray.pipeline.stages import Stage

RETRIES = 2  # after a worker dies
REPORT_SECONDS = 0.25


def start_monitor() -> Any:
    """An actor beside the driver, to which trainings send their progress and checkpoints."""

    class Monitor:  # defined here so that it travels by value, and its process need not import torch
        def __init__(self) -> None:
            self.checkpoints: dict[str, Any] = {}
            self.news: dict[tuple[str, str], Any] = {}

        def tell(self, key: str, kind: str, value: Any) -> None:
            self.news[key, kind] = value
            if kind == "checkpoint":
                self.checkpoints[key] = value

        def checkpoint(self, key: str) -> Any:
            return self.checkpoints.get(key)

        def take_news(self, running: list[str]) -> dict[tuple[str, str], Any]:
            self.checkpoints = {key: value for key, value in self.checkpoints.items() if key in running}
            news, self.news = self.news, {}
            return news

    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    return ray.remote(Monitor).options(num_cpus=0, scheduling_strategy=here).remote()


def worker_device() -> torch.device:
    return torch.device("cuda" if ray.get_gpu_ids() else "cpu")


def now_and_then(report: Callable[[float], Any], seconds: float) -> Callable[[float], None]:
    reported = time.monotonic()

    def throttled(done: float) -> None:
        nonlocal reported
        if time.monotonic() - reported > seconds:
            reported = time.monotonic()
            report(float(done))

    return throttled


def _job(key: str, monitor: Any, device: torch.device, speaks: bool) -> Job:
    report = now_and_then(lambda done: speaks and monitor.tell.remote(key, "progress", done), REPORT_SECONDS)

    def save(checkpoint: Tensors) -> None:
        if speaks:
            ray.get(monitor.tell.remote(key, "checkpoint", pack(checkpoint)))

    checkpoint = ray.get(monitor.checkpoint.remote(key))
    return Job(device, report, save, checkpoint and {name: value.clone() for name, value in unpack(checkpoint).items()})


def compute(stage: Stage, monitor: Any = None, device: torch.device | None = None, speaks: bool = True) -> dict:
    device = device or worker_device()
    job = _job(stage.key, monitor, device, speaks) if monitor else Job(device)
    try:
        return pack(stage.compute(fetch, job))
    except ray.exceptions.RayError:
        raise
    except (Exception, SystemExit) as error:  # put in words here, since a traceback's frames do not travel
        raise Failure(cause(error)) from None


compute_task = ray.remote(num_cpus=1, max_retries=RETRIES, max_calls=0)(compute)


@ray.remote(num_cpus=1, max_restarts=-1, max_task_retries=RETRIES)
class Trainer:
    def train(self, stage: Stage, monitor: Any) -> dict:
        return compute(stage, monitor)


def _member(config: dict) -> Any:
    import ray.train.torch

    first = ray.train.get_context().get_world_rank() == 0
    return compute(config["stage"], config["monitor"], ray.train.torch.get_device(), speaks=first)


@ray.remote(num_cpus=0, max_retries=RETRIES, retry_exceptions=[ChildProcessError])  # type: ignore[call-overload]
def train_in_parallel(stage: Stage, monitor: Any, scratch: Path) -> Any:
    """No checkpoint is reported to Ray Train, so it needs no shared storage."""
    from ray.train import RunConfig, ScalingConfig, TrainingFailedError
    from ray.train.torch import TorchTrainer

    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    each = {"CPU": 1.0} | ({"GPU": 1.0} if stage.on_gpu else {})
    scaling = ScalingConfig(num_workers=stage.workers, use_gpu=stage.on_gpu, resources_per_worker=each)
    config, storage = {"stage": stage, "monitor": monitor}, RunConfig(storage_path=str(scratch))
    try:
        result: Any = TorchTrainer(_member, train_loop_config=config, scaling_config=scaling, run_config=storage).fit()
    except TrainingFailedError as error:
        failures = getattr(error, "worker_failures", {}).values()
        raise next((one for one in failures if isinstance(one, Failure)), ChildProcessError(str(error))) from None
    return result.return_value
