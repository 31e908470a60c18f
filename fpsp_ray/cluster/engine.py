"""Computing what the store lacks. Ray starts only when there is something to compute."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from fpsp_ray.cluster.capacity import Capacity, absent_nodes, await_gpus
from fpsp_ray.cluster.start import cluster_address, connected
from fpsp_ray.console import err, progress
from fpsp_ray.pipeline.builder import Builder
from fpsp_ray.pipeline.cache import Cache
from fpsp_ray.pipeline.evaluate import Record
from fpsp_ray.pipeline.runs import Run
from fpsp_ray.pipeline.stages import Stage, upstream
from fpsp_ray.pipeline.store import Store

if TYPE_CHECKING:
    from fpsp_ray.cluster.sharing import SharedBuilder


class Engine(ExitStack):
    """The driver: the only writer of a workdir's cache and store."""

    def __init__(self, workdir: Path, address: str | None) -> None:
        super().__init__()
        self.address = cluster_address(address)
        self.cache, self.store = Cache(workdir / "cache"), Store(workdir)
        self.builder = Builder(self.cache)
        self.gpus: float | None = None
        self.workers = 1
        self.failures: dict[str, str] = {}  # by run key; they are never stored, so the next invocation tries again
        self.scored: set[str] = set()
        self.reused: set[str] = set()
        self._ray: tuple[SharedBuilder, Capacity, Path] | None = None
        self._connection = self.enter_context(ExitStack())

    def request(self, workers: int, gpus: float | None) -> None:
        """Refuses what this machine cannot give. A cluster is asked when it is joined."""
        self.workers, self.gpus = workers, gpus
        if not self.address and (gpus or workers > 1):
            Capacity(os.cpu_count() or 1, torch.cuda.device_count()).check(workers, gpus)

    def _started(self) -> tuple["SharedBuilder", Capacity, Path]:
        if not self._ray:
            self.builder.forget()
            err.print(f"Joining Ray at {self.address}" if self.address else "Starting Ray on this machine")
            scratch = self._connection.enter_context(connected(self.address))
            from fpsp_ray.cluster.sharing import SharedBuilder

            if self.address and (absent := absent_nodes()):
                err.print(absent, style="yellow")
            capacity = Capacity.of_cluster(embedded=not self.address)
            capacity.check(self.workers, self.gpus)
            if self.workers > 1 and self.gpus is None and capacity.gpus < self.workers:
                self.gpus = 0  # the members of a group cannot share a card
            self._ray = SharedBuilder(self.cache), capacity, scratch
        return self._ray

    def stop_ray(self) -> None:
        self._ray = None
        self._connection.close()

    def _placement(self, jobs: int) -> tuple[int, float]:
        _, capacity, _ = self._started()
        share = capacity.share(jobs, self.gpus)
        if share and self.address:
            await_gpus(self.workers)
        return min(jobs, capacity.slots(share)), share

    def build(self, stages: Iterable[Stage]) -> dict[str, str]:
        """Builds whichever of these stages are missing, and gives the cause of each failure by stage key."""
        missing = self.builder.missing(stages)
        readers = [stage for stage in missing if stage.kind == "reader"]
        for stage in readers:
            self.builder.reader(stage)  # weights that cannot be had are refused before any long work
        if readers:
            slots, share = self._placement(sum(len(stage.entries) for stage in readers))
            from fpsp_ray.cluster.images import read_images

            read_images(readers, self.builder, self.cache, slots, share)
        if not (rest := [stage for stage in missing if stage.kind != "reader"]):
            return {}
        shared, _, scratch = self._started()
        from fpsp_ray.cluster.building import Building

        slots, share = self._placement(sum(stage.trains for stage in rest) or len(rest))
        failures = Building(shared, self.cache, slots, share, scratch).build(rest)
        shared.forget()  # scoring needs other stages, and the memory
        return failures

    def complete(self, runs: Sequence[Run], stored: Callable[[dict[str, Record]], None] = lambda _: None) -> None:
        """Scores those of these runs that the store lacks, and tells `stored` of each block as it lands."""
        self.reused |= self.store.read(run.key for run in runs).keys() - self.scored
        known = self.reused | self.scored | self.failures.keys()
        pending = list({run.key: run for run in runs if run.key not in known}.values())
        if broken := self.build(stage for run in pending for stage in run.stages):
            for run in pending:
                if causes := [broken[stage.key] for stage in upstream(run.stages) if stage.key in broken]:
                    self.failures[run.key] = causes[0]
        if not (pending := [run for run in pending if run.key not in self.failures]):
            return
        shared, _, scratch = self._started()
        from fpsp_ray.cluster.trials import blocks, score_runs

        with progress(f"Scoring {len(pending):,} run(s)", len(pending)) as advance:

            def deliver(results: dict[str, Record | str]) -> None:
                records = {key: result for key, result in results.items() if not isinstance(result, str)}
                self.failures |= {key: result for key, result in results.items() if isinstance(result, str)}
                self.store.write(records)
                self.scored |= records.keys()
                stored(records)
                advance(len(results))

            todo = blocks(pending)
            score_runs(todo, shared, deliver, *self._placement(len(todo)), scratch)
