"""Computing what the cache and the store lack, in this process. `cluster/scheduler.py` does the same on Ray."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path

from fpsp_ray.console import progress
from fpsp_ray.core.devices import usable_gpus
from fpsp_ray.errors import UserError
from fpsp_ray.pipeline.cache import Cache
from fpsp_ray.pipeline.evaluate import Run, blocks, evaluate, evaluate_apart
from fpsp_ray.pipeline.failures import cause
from fpsp_ray.pipeline.memory import check_stages
from fpsp_ray.pipeline.stages import ImagePass, Stage, upstream
from fpsp_ray.pipeline.store import Record, Store

Deliver = Callable[[dict[str, Record | str]], None]  # takes each run's record, or the cause of its failure
Report = Callable[[str, float], None]  # takes a stage's key, or that of a block's first run, and the share done
TRAINING_WEIGHT = 25  # of a training against another stage, on the progress bar


class Scheduler(ExitStack):
    """The only writer of a workdir's cache and store. With `debug`, an error in a function is raised."""

    def __init__(self, workdir: Path, debug: bool = False) -> None:
        super().__init__()
        self.cache, self.store, self.debug = Cache(workdir / "cache"), Store(workdir), debug
        self.records: dict[str, Record] = {}  # by run key
        self.failures: dict[str, str] = {}  # they are never stored, so the next sweep tries again
        self.scored = 0

    @cached_property
    def gpus(self) -> int:
        return usable_gpus()

    def request(self, workers: int, share: float | None) -> None:
        """Takes train.workers and train.gpus, and refuses what could never be given."""

    def release(self) -> None:
        """Says that nothing more will be computed."""

    def _check_gpu(self, work: Sequence[Stage | Run]) -> None:
        if not self.gpus and any(one.on_gpu for one in work):
            raise UserError("cuda needs a GPU that torch can use, and there is none. Leave the device out.")

    def build(self, stages: Iterable[Stage]) -> dict[str, str]:
        """Builds whichever of these stages are missing, and gives the cause of each failure by stage key."""
        missing = self.cache.missing(stages)
        self._check_gpu(missing)
        check_stages(missing)
        for stage in missing:
            if isinstance(stage, ImagePass):
                self.cache.reader(stage)  # weights that cannot be had are refused before any long work
        if not (rest := [stage for stage in missing if not isinstance(stage, ImagePass)]):
            return self._build(missing, lambda key, done: None) if missing else {}
        weights = {stage.key: TRAINING_WEIGHT if stage.trains else 1 for stage in rest}
        models = sum(stage.trains for stage in rest)
        with _parts(f"Training {models} model(s)" if models else "Preparing", weights) as report:
            return self._build(missing, report)

    def complete(self, runs: Sequence[Run], stored: Callable[[Iterable[str]], None] = lambda keys: None) -> None:
        """Gets each run into `records` or `failures`, and tells `stored` the keys of the records as they come."""
        wanted = {run.key: run for run in runs if run.key not in self.records and run.key not in self.failures}
        self.records |= (found := self.store.read(wanted))
        stored(found)
        pending = [run for key, run in wanted.items() if key not in found]
        self._check_gpu(pending)
        if broken := self.build(stage for run in pending for stage in run.stages):
            for run in pending:
                if causes := [broken[stage.key] for stage in upstream(run.stages) if stage.key in broken]:
                    self.failures[run.key] = causes[0]
        if not (pending := [run for run in pending if run.key not in self.failures]):
            return

        def deliver(results: dict[str, Record | str]) -> None:
            records = {key: result for key, result in results.items() if not isinstance(result, str)}
            self.failures |= {key: result for key, result in results.items() if isinstance(result, str)}
            self.store.write(records)
            self.records |= records
            self.scored += len(records)
            stored(records)

        todo = blocks(pending)
        with _parts(f"Scoring {len(pending):,} run(s)", {block[0].key: len(block) for block in todo}) as report:
            self._score(todo, deliver, report)

    def _build(self, stages: list[Stage], report: Report) -> dict[str, str]:
        failures: dict[str, str] = {}
        for stage in stages:
            if isinstance(stage, ImagePass):
                with progress(f"Reading {len(stage.files):,} images ({stage.name})", len(stage.files)) as advance:
                    self.cache.load(stage, lambda done: advance(1))
                continue
            try:
                if not any(source.key in failures for source in upstream([stage])):
                    self.cache.load(stage, partial(report, stage.key))
            except Exception as error:
                if self.debug or isinstance(error, OSError):
                    raise
                failures[stage.key] = cause(error)
            report(stage.key, 1)
        return failures

    def _score(self, todo: list[list[Run]], deliver: Deliver, report: Report) -> None:
        for block in todo:
            score: Callable = evaluate if self.debug else evaluate_apart
            deliver(score(block, self.cache.get, partial(report, block[0].key)))
            report(block[0].key, 1)


@contextmanager
def _parts(title: str, weights: dict[str, int]) -> Iterator[Report]:
    """A progress bar over several pieces of work."""
    done = dict.fromkeys(weights, 0.0)
    with progress(title, sum(weights.values())) as advance:

        def report(key: str, share: float) -> None:
            advance(weights[key] * (share - done[key]))
            done[key] = share

        yield report
