"""Computing on Ray what the cache and the store lack. Ray starts only when there is enough to compute."""

from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from fpsp_ray.cluster.capacity import Capacity, absent_nodes, await_gpus
from fpsp_ray.cluster.start import cluster_address, connected, local_cpus
from fpsp_ray.console import err
from fpsp_ray.core.devices import usable_gpus
from fpsp_ray.errors import UserError
from fpsp_ray.pipeline.code import is_ours
from fpsp_ray.pipeline.evaluate import Run
from fpsp_ray.pipeline.functions import Function
from fpsp_ray.pipeline.scheduler import Deliver, Report, Scheduler
from fpsp_ray.pipeline.stages import ImagePass, Stage

if TYPE_CHECKING:
    from fpsp_ray.cluster.stages import Builder

FEW_STAGES = 6  # that train nothing, and are built here sooner than workers can import torch
START_SECONDS = 5  # for Ray, Tune and a worker's imports
# Roughly: to score one map, to make the layers behind one pool viewer's map, and to predict one scanpath.
SCORE_SECONDS, LAYER_SECONDS, PATH_SECONDS = 1e-6, 1e-4, 0.02


class RayScheduler(Scheduler):
    def __init__(self, workdir: Path, address: str | None = None) -> None:
        super().__init__(workdir)
        self.address = cluster_address(address)
        self.workers = 1
        self.share: float | None = None
        self.scratch: Path | None = None  # while Ray is up
        self._connection = self.enter_context(ExitStack())

    def _connect(self) -> Path:
        if not self.scratch:
            self.cache.memory.clear()
            err.print(f"Joining Ray at {self.address}" if self.address else "Starting Ray on this machine")
            self.scratch = self._connection.enter_context(connected(self.address))
            self.capacity = Capacity.of_cluster(embedded=not self.address)
            if self.address and (absent := absent_nodes()):
                err.print(absent, style="yellow")
        return self.scratch

    def release(self) -> None:
        self.scratch = None
        self._connection.close()

    @cached_property
    def capacity(self) -> Capacity:
        """Of this machine, known without starting Ray. Ray would hand out bad cards with the good, so all or none."""
        if self.address:
            self._connect()
            return self.capacity
        return Capacity(local_cpus(), usable_gpus() if usable_gpus() == torch.cuda.device_count() else 0)

    @cached_property
    def gpus(self) -> int:
        return self.capacity.gpus

    def request(self, workers: int, share: float | None) -> None:
        self.capacity.check(workers, share)
        self.workers, self.share = workers, share

    def _gpu_share(self, jobs: int) -> float:
        """Each of so many jobs' part of a GPU. It waits for a cluster to start one."""
        if not jobs:
            return 0
        if self.capacity.gpus < self.workers:  # Ray would wait for ever
            raise UserError(
                f"device=cuda needs {self.workers} GPU(s), and Ray has {self.capacity.gpus}. Set device=cpu."
            )
        await_gpus(self.workers)
        return self.capacity.share(jobs, self.share or None)

    def _may_run_here(self, functions: list[Function]) -> bool:
        """A user's function always gets a worker, so that even a crash costs only its own run."""
        return not self.address and all(map(is_ours, functions))

    def _is_quicker_here(self, todo: list[list[Run]]) -> bool:
        """Whether workers would save less time than they take to start. The scores are the same either way."""
        split, *others = {run.split for block in todo for run in block}
        runs, kinds = sum(map(len, todo)), len({block[0].inputs["target"].keys for block in todo})
        per_image = runs * len(split.held_out) * SCORE_SECONDS + kinds * len(split.pool) * LAYER_SECONDS
        per_image += sum(run.scores_paths for block in todo for run in block) * len(split.held_out) * PATH_SECONDS
        saved = len(split.test) * per_image * (1 - 1 / self.capacity.cpus)
        return not others and saved < START_SECONDS

    def _build(self, stages: list[Stage], report: Report) -> dict[str, str]:
        passes = [stage for stage in stages if isinstance(stage, ImagePass)]
        light = [stage for stage in stages if not (stage.trains or stage.on_gpu or stage in passes)]
        here = light if len(light) <= FEW_STAGES and self._may_run_here([stage.function for stage in light]) else []
        if len(here) == len(stages):
            return super()._build(stages, report)
        scratch = self._connect()
        from fpsp_ray.cluster.stages import Builder

        on_gpu = [stage for stage in stages if stage.on_gpu and stage not in passes]
        share = self._gpu_share(sum(stage.trains for stage in on_gpu) or len(on_gpu))
        with Builder(stages, here, self.cache, report, self.capacity.cpus, share, scratch) as builder:
            builder.step(0)
            if passes:
                self._read_images(passes, builder)
            while builder.unbuilt:
                builder.step()
        return builder.failures

    def _read_images(self, passes: list[ImagePass], builder: "Builder") -> None:
        from fpsp_ray.cluster.images import read_images

        # The readers will take every free CPU, so a training that needs no pixels gets its own first.
        while builder.running and not any(stage.trains for stage, _ in builder.running.values()):
            builder.step()
        for on_gpu in {stage.on_gpu for stage in passes}:
            alike = [stage for stage in passes if stage.on_gpu == on_gpu]
            share = self._gpu_share(on_gpu * sum(len(stage.files) for stage in alike))
            read_images(alike, self.cache, self.capacity.slots(share), share, meanwhile=lambda: builder.step(0))
        for stage in passes:
            del builder.unbuilt[stage.key]

    def _score(self, todo: list[list[Run]], deliver: Deliver, report: Report) -> None:
        if self._may_run_here([block[0].method for block in todo]) and self._is_quicker_here(todo):
            return super()._score(todo, deliver, report)
        scratch = self._connect()
        from fpsp_ray.cluster.tuning import score_blocks

        for on_gpu in {block[0].on_gpu for block in todo}:
            alike = [block for block in todo if block[0].on_gpu == on_gpu]
            share = self._gpu_share(on_gpu * len(alike))
            score_blocks(alike, self.cache, deliver, report, self.capacity.slots(share), share, scratch)


def open_scheduler(workdir: Path, address: str | None, debug: bool = False) -> Scheduler:
    return Scheduler(workdir, debug=True) if debug else RayScheduler(workdir, address)
