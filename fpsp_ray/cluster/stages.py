"""Building stages on Ray, each once its inputs are in the cache. Ray places and retries them."""

import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
from filelock import FileLock, Timeout

from fpsp_ray.cluster.sharing import Shared, pack, ship, unpack
from fpsp_ray.cluster.workers import RETRIES, Trainer, compute_task, start_monitor, train_in_parallel
from fpsp_ray.pipeline.cache import CHECKPOINT, Cache
from fpsp_ray.pipeline.failures import Failure, cause
from fpsp_ray.pipeline.scheduler import Report
from fpsp_ray.pipeline.stages import Stage

POLL_SECONDS = 0.25


def failure_of(error: BaseException) -> str:
    """The cause of an error that came through Ray."""
    inner = getattr(error, "cause", None)
    if isinstance(inner, Failure):
        return str(inner)
    if isinstance(error, ray.exceptions.RaySystemError) or isinstance(inner, ray.exceptions.RaySystemError):
        return f"A worker could not load the function. Install what it imports on every node. {error}"
    if inner is None or isinstance(inner, ChildProcessError):
        return f"Its worker died {RETRIES + 1} times, as one does when memory runs out. {error}"
    return cause(inner)


def build_stages(
    stages: list[Stage], cache: Cache, report: Report, slots: int, share: float, scratch: Path
) -> dict[str, str]:
    """Takes stages with their inputs first, and gives the cause for each one that could not be built."""
    shared, monitor = Shared(cache), start_monitor() if any(stage.trains for stage in stages) else None
    unbuilt = {stage.key: stage for stage in stages}
    failures: dict[str, str] = {}
    locks: dict[str, FileLock] = {}
    held = ExitStack()  # releases the locks if the sweep is interrupted
    running: dict[ray.ObjectRef, tuple[Stage, Any]] = {}
    spare: dict[float, Any] = {}  # the actor that has just finished, by its share of a GPU

    def submit(stage: Stage) -> tuple[ray.ObjectRef, Any]:
        ship(stage.function)
        sent, gpus = replace(stage, inputs=stage.inputs.map(shared)), share * stage.on_gpu
        if not stage.trains:
            return compute_task.options(num_gpus=gpus).remote(sent), None
        assert monitor
        if checkpoint := cache.read(CHECKPOINT, stage.key):
            ray.get(monitor.tell.remote(stage.key, CHECKPOINT, pack(checkpoint)))
        if stage.workers > 1:
            return train_in_parallel.remote(sent, monitor, scratch), None
        actor = spare.pop(gpus, None) or Trainer.options(num_gpus=gpus).remote()  # type: ignore[attr-defined]
        return actor.train.remote(sent, monitor), actor

    def finish(stage: Stage, failure: str | None = None) -> None:
        del unbuilt[stage.key]
        if failure:
            failures[stage.key] = failure
        if stage.key in locks:
            locks.pop(stage.key).release()
        report(stage.key, 1)

    def start(stage: Stage) -> None:
        try:
            (lock := cache.lock(stage.key)).acquire(blocking=False)
        except Timeout:  # another sweep is building it
            return
        held.callback(lock.release)
        locks[stage.key] = lock
        if failed := [failures[source.key] for source in stage.inputs.stages if source.key in failures]:
            finish(stage, failed[0])
        elif cache.has(stage):
            finish(stage)
        else:
            try:
                call, actor = submit(stage)
                running[call] = stage, actor
            except TypeError as error:  # it holds something that cannot be pickled
                finish(stage, f"{stage.name} cannot be sent to a worker. {cause(error)}")

    with held:
        while unbuilt:
            before = len(unbuilt)
            for stage in sorted(unbuilt.values(), key=lambda stage: not stage.trains):
                is_ready = stage.key not in locks and not any(source.key in unbuilt for source in stage.inputs.stages)
                if is_ready and sum(one.workers for one, _ in running.values()) < slots:
                    start(stage)
            spare.clear()  # an idle actor would hold its CPU
            time.sleep(0 if running or len(unbuilt) < before else POLL_SECONDS)
            finished, _ = ray.wait(list(running), timeout=POLL_SECONDS)
            if monitor:
                _follow(monitor, list(locks), cache, report)
            for call in finished:
                stage, actor = running.pop(call)
                try:
                    cache.keep(stage, unpack(ray.get(call)))
                except ray.exceptions.RayError as error:
                    finish(stage, failure_of(error))
                else:
                    finish(stage)
                    spare |= {share * stage.on_gpu: actor} if actor else {}
                del actor
    return failures


def _follow(monitor: Any, running: list[str], cache: Cache, report: Report) -> None:
    """Shows the trainings' progress, and writes their checkpoints."""
    for (key, kind), value in ray.get(monitor.take_news.remote(running)).items():
        if key in running and kind == CHECKPOINT:
            cache.write(CHECKPOINT, key, unpack(value))
        elif key in running:
            report(key, value)
