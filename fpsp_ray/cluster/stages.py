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
from fpsp_ray.core.declarations import Job
from fpsp_ray.pipeline.cache import CHECKPOINT, Cache
from fpsp_ray.pipeline.failures import Failure, cause
from fpsp_ray.pipeline.scheduler import Report
from fpsp_ray.pipeline.stages import ImagePass, Stage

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


class Builder(ExitStack):
    """Takes stages with their inputs first. `step` until none is `unbuilt`; `failures` has the causes by key.

    Those that are listed in `here` are computed in this process.
    """

    def __init__(
        self,
        stages: list[Stage],
        here: list[Stage],
        cache: Cache,
        report: Report,
        cpus: int,
        share: float,
        scratch: Path,
    ) -> None:
        super().__init__()
        self.cache, self.report, self.cpus, self.share, self.scratch = cache, report, cpus, share, scratch
        self.here = here
        self.unbuilt = {stage.key: stage for stage in stages}
        self.failures: dict[str, str] = {}
        self.running: dict[ray.ObjectRef, tuple[Stage, Any]] = {}
        self._locks: dict[str, FileLock] = {}
        self._shared = Shared(cache)
        self._monitor = start_monitor() if any(stage.trains for stage in stages) else None

    def step(self, seconds: float = POLL_SECONDS) -> None:
        """Waits so long for a stage to end, and then starts those that are ready."""
        finished, _ = ray.wait(list(self.running), timeout=seconds)
        self._follow()
        spare = {}  # an actor goes straight on to the next training or ends, since an idle one would hold its CPU
        for call in finished:
            ended, actor = self.running.pop(call)
            spare[ended.on_gpu] = actor
            self._collect(ended, call)
        before = len(self.unbuilt)
        while stage := self._next():
            self._start(stage, spare)
        if not self.running and len(self.unbuilt) == before > 0:  # another sweep is building what is left
            time.sleep(seconds)

    def _next(self) -> Stage | None:
        """A stage that can start now, with its lock taken. Trainings go first, as they take longest."""
        if sum(stage.workers for stage, _ in self.running.values()) >= self.cpus:
            return None
        waiting = sorted(self.unbuilt.values(), key=lambda stage: not stage.trains)
        return next((stage for stage in waiting if self._is_ready(stage) and self._lock(stage)), None)

    def _is_ready(self, stage: Stage) -> bool:
        waits = stage.key in self._locks or any(source.key in self.unbuilt for source in stage.inputs.stages)
        return not (waits or isinstance(stage, ImagePass))

    def _lock(self, stage: Stage) -> bool:
        try:
            (lock := self.cache.lock(stage.key)).acquire(blocking=False)
        except Timeout:
            return False
        self.callback(lock.release)
        self._locks[stage.key] = lock
        return True

    def _start(self, stage: Stage, spare: dict[bool, Any]) -> None:
        failed = [self.failures[source.key] for source in stage.inputs.stages if source.key in self.failures]
        if failed or self.cache.has(stage):
            return self._finish(stage, *failed[:1])
        if stage in self.here:
            return self._compute_here(stage)
        ship(stage.function)
        sent, gpus, actor = replace(stage, inputs=stage.inputs.map(self._shared)), self.share * stage.on_gpu, None
        if self._monitor and (checkpoint := self.cache.read(CHECKPOINT, stage.key)):
            ray.get(self._monitor.tell.remote(stage.key, CHECKPOINT, pack(checkpoint)))
        try:
            if not stage.trains:
                call = compute_task.options(num_gpus=gpus).remote(sent)
            elif stage.workers > 1:
                call = train_in_parallel.remote(sent, self._monitor, self.scratch)
            else:
                actor = spare.pop(stage.on_gpu, None) or Trainer.options(num_gpus=gpus).remote()  # type: ignore[attr-defined]
                call = actor.train.remote(sent, self._monitor)
        except TypeError as error:  # it holds something that cannot be pickled
            return self._finish(stage, f"{stage.name} cannot be sent to a worker. {cause(error)}")
        # Nobody collects a training while the readers wait for a CPU. With no handle kept, its actor ends by itself.
        is_reading = any(isinstance(other, ImagePass) for other in self.unbuilt.values())
        self.running[call] = stage, None if is_reading else actor

    def _compute_here(self, stage: Stage) -> None:
        try:
            tensors = stage.compute(self.cache.get, Job())
        except Exception as error:
            return self._finish(stage, cause(error))
        self.cache.keep(stage, tensors)
        self._finish(stage)

    def _collect(self, stage: Stage, call: ray.ObjectRef) -> None:
        try:
            self.cache.keep(stage, unpack(ray.get(call)))
        except ray.exceptions.RayError as error:
            self._finish(stage, failure_of(error))
        else:
            self._finish(stage)

    def _finish(self, stage: Stage, failure: str | None = None) -> None:
        del self.unbuilt[stage.key]
        if failure:
            self.failures[stage.key] = failure
        self._locks.pop(stage.key).release()
        self.report(stage.key, 1)

    def _follow(self) -> None:
        """Shows the trainings' progress, and writes their checkpoints."""
        if not any(stage.trains for stage, _ in self.running.values()):
            return
        assert self._monitor
        for (key, kind), value in ray.get(self._monitor.take_news.remote(list(self._locks))).items():
            if key in self._locks and kind == CHECKPOINT:
                self.cache.write(CHECKPOINT, key, unpack(value))
            elif key in self._locks:
                self.report(key, value)
