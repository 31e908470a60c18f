"""Building missing stages in order: light ones on the driver, and heavy ones at once on a pool of actors."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ray
from filelock import FileLock, Timeout

from fpsp_ray.cluster.sharing import SharedBuilder, open_desk, pack, ship, unpack
from fpsp_ray.cluster.workers import Order, Worker, train_in_parallel
from fpsp_ray.console import err, progress
from fpsp_ray.pipeline.cache import Cache
from fpsp_ray.pipeline.evaluate import cause
from fpsp_ray.pipeline.stages import Stage

ATTEMPTS = 3
POLL_SECONDS = 0.1
PATIENCE_SECONDS = 20


class Building:
    def __init__(self, builder: SharedBuilder, cache: Cache, slots: int, gpus: float, scratch: Path) -> None:
        self.builder, self.cache, self.slots, self.gpus, self.scratch = builder, cache, slots, gpus, scratch
        self.desk = open_desk()
        self.todo: dict[str, Stage] = {}  # neither built nor failed
        self.failures: dict[str, str] = {}
        self.starting: dict[ray.ObjectRef, Any] = {}
        self.idle: list[Any] = []
        self.running: dict[ray.ObjectRef, tuple[Stage, Any]] = {}
        self.locks: dict[str, FileLock] = {}
        self.fractions: dict[str, float] = {}
        self.deaths: Counter[str] = Counter()
        self.left: dict[str, Any] = {}  # results that data-parallel trainings left on the desk

    def build(self, stages: Sequence[Stage]) -> dict[str, str]:
        """Takes stages with their inputs first, and gives the cause for each one that could not be built."""
        self.todo = {stage.key: stage for stage in stages}
        weights = {stage.key: 1 + 4 * stage.heavy + 25 * stage.trains for stage in stages}
        models = sum(stage.trains for stage in stages)
        try:
            with progress(f"Training {models} model(s)" if models else "Preparing", sum(weights.values())) as advance:
                self._work(weights, advance)
        finally:
            for actor in (self.desk, *self.idle, *self.starting.values(), *(a for _, a in self.running.values() if a)):
                ray.kill(actor)
            for lock in self.locks.values():
                lock.release()
        return self.failures

    def _work(self, weights: dict[str, int], advance: Callable[[float], None]) -> None:
        shown, moved = 0.0, time.monotonic()
        while self.todo:
            if not self._start_what_can():
                self._wait()
            done = sum(w * (self.fractions.get(key, 0) if key in self.todo else 1) for key, w in weights.items())
            advance(done - shown)
            if done != shown or self.running:
                shown, moved = done, time.monotonic()
            elif time.monotonic() - moved > PATIENCE_SECONDS:
                wanted = "a GPU worker to start" if self.gpus else "a free worker, or for another sweep's training"
                err.print(f"Waiting for {wanted}.")
                moved = time.monotonic()

    def _ready(self) -> list[Stage]:
        ready = []
        for stage in list(self.todo.values()):
            sources = [source.key for source in stage.inputs.stages.values()]
            if failed := [self.failures[key] for key in sources if key in self.failures]:
                self._close(stage, failed[0])
            elif stage.key not in self.locks and not any(key in self.todo for key in sources):
                ready.append(stage)
        return ready

    def _start_what_can(self) -> bool:
        """Whether the driver built a light stage, after which there may be more to start."""
        ready = self._ready()
        heavy = [stage for stage in ready if stage.heavy]
        parallel = [stage for stage in heavy if dict(stage.settings).get("train.workers", 1) > 1]
        if parallel or any(actor is None for _, actor in self.running.values()):
            # A group needs all its CPUs at once, which idle actors would hold for ever. So it runs alone.
            self._dismiss()
            if not self.running:
                self._send(parallel[0], None)
        else:
            heavy = [stage for stage in heavy if not (self.idle and self._send(stage, self.idle[-1]))]
            for _ in range(min(len(heavy), self.slots - len(self.running)) - len(self.starting) - len(self.idle)):
                actor = Worker.options(num_gpus=self.gpus).remote()  # type: ignore[attr-defined]
                self.starting[actor.ready.remote()] = actor
        light = next((stage for stage in ready if not stage.heavy), None)
        if light:
            self._build_here(light)
            self._wait(0)
        return light is not None

    def _dismiss(self) -> None:
        for actor in (*self.idle, *self.starting.values()):
            ray.kill(actor)
        self.idle, self.starting = [], {}

    def _build_here(self, stage: Stage) -> None:
        try:
            self.builder.fetch(stage)
        except OSError:
            raise
        except Exception as error:  # a user's strategy may raise anything
            self._close(stage, cause(error))
        else:
            self._close(stage)

    def _send(self, stage: Stage, actor: Any) -> bool:
        """False if another sweep is building the stage."""
        lock = self.cache.lock(stage.key)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return False
        self.locks[stage.key] = lock
        if self.builder.has(stage):
            self._close(stage)
            return True
        ship(stage.function)
        checkpoint = self.cache.read("checkpoint", stage.key)
        parcel = self.builder.parcel(stage.inputs)
        order = Order(stage.key, stage.function, stage.settings, parcel, checkpoint and pack(checkpoint), self.desk)
        if actor:
            self.running[self.idle.pop().carry_out.remote(order)] = stage, actor
        else:
            call = train_in_parallel.remote(order, stage.settings.train.workers, self.gpus, self.scratch)
            self.running[call] = stage, None
        return True

    def _wait(self, seconds: float = POLL_SECONDS) -> None:
        calls = [*self.running, *self.starting]
        time.sleep(0 if calls else seconds)
        finished, _ = ray.wait(calls, timeout=seconds)
        for (kind, key), item in ray.get(self.desk.clear.remote()).items():
            if kind == "checkpoint" and key in self.todo:
                self.cache.write("checkpoint", key, unpack(item))
            elif kind == "progress":
                self.fractions[key] = item
            elif kind == "result":
                self.left[key] = item
        for call in finished:
            self._collect(call)

    def _collect(self, call: ray.ObjectRef) -> None:
        stage, actor = self.running.pop(call, None) or (None, self.starting.pop(call))
        try:
            result = ray.get(call)
        except ray.exceptions.RayError as error:
            if not (stage and isinstance(self.left.get(stage.key), str)):  # else a member of a group left the cause
                self._died(stage, actor, error)
                return
        if actor:
            self.idle.append(actor)
        if stage:
            result = result if actor else self.left.pop(stage.key)
            if not isinstance(result, str):
                self.cache.write(stage.name, stage.key, unpack(result))
            self.cache.path("checkpoint", stage.key).unlink(missing_ok=True)
            self._close(stage, result if isinstance(result, str) else None)

    def _died(self, stage: Stage | None, actor: Any, error: Exception) -> None:
        """The stage is ready again, and will go on from its last checkpoint."""
        if actor:
            ray.kill(actor)
        key = stage.key if stage else "start"
        self.deaths[key] += 1
        if key in self.locks:
            self.locks.pop(key).release()
        if self.deaths[key] < ATTEMPTS * (1 if stage else self.slots):
            err.print("A worker died. Its work is being tried again.")
            return
        for lost in [stage] if stage else [waiting for waiting in self._ready() if waiting.heavy]:
            self._close(lost, f"Its worker died {ATTEMPTS} times: {error}")

    def _close(self, stage: Stage, failure: str | None = None) -> None:
        del self.todo[stage.key]
        if failure:
            self.failures[stage.key] = failure
        if stage.key in self.locks:
            self.locks.pop(stage.key).release()
