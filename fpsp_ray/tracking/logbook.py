"""One MLflow experiment, kept in step with the store: exactly one finished run of ours for each run key."""

import itertools
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from pathlib import Path

from fpsp_ray.cluster.start import environment
from fpsp_ray.console import err, progress
from fpsp_ray.errors import UserError
from fpsp_ray.tracking.client import ClientExperiment
from fpsp_ray.tracking.database import SqlExperiment, create_database, has_database, has_known_schema
from fpsp_ray.tracking.entries import Entry, storable
from fpsp_ray.tracking.location import DATABASE, explained, is_embedded, switches
from fpsp_ray.tracking.overview import DESCRIPTION, VIEW, description, saved_view

LONGEST_EXPERIMENT = 500  # MLflow's limit


class Logbook(ExitStack):
    """Logs from a thread, beside the scoring. A failure stops the logging only: the next invocation catches up."""

    experiment: SqlExperiment | ClientExperiment

    def __init__(self, workdir: Path, name: str) -> None:
        super().__init__()
        if not name.strip() or storable(name, LONGEST_EXPERIMENT) != name:
            raise UserError(
                f"MLflow refuses the experiment name {name[:60]!r}. "
                f"Choose another with --experiment: 1 to {LONGEST_EXPERIMENT} characters of text."
            )
        self.workdir, self.name = workdir, name
        self.logged: dict[str, str] = {}
        self.added = 0
        self.error: str | None = None
        self._block = 1
        self._taken: set[str] = set()
        self._queue: list[Future] = []
        self._thread = ThreadPoolExecutor(1)
        with ExitStack() as resources, explained(workdir):
            self._switches = resources.enter_context(ExitStack())
            resources.callback(self._thread.shutdown, cancel_futures=True)
            if is_embedded() and not has_database(workdir):
                self._create()
            else:
                self._open()
            self.push(resources.pop_all())

    def _create(self) -> None:
        """On the thread, while Ray starts."""
        if (file := self.workdir / DATABASE).exists():
            err.print(f"{file} is empty, so it is set up anew. Running a sweep again logs its runs again.")
        self._block = 100
        self._submit(create_database, self.workdir, os.environ | switches())  # a copy: Ray's start changes it
        self._submit(self._open)

    def _open(self) -> None:
        if is_embedded() and has_known_schema(self.workdir):
            self.experiment, self._block = SqlExperiment(self.workdir, self.name), 100
        else:
            self._switches.enter_context(environment(switches()))  # the client reads them at every call
            self.experiment, self._block = ClientExperiment(self.workdir, self.name), 1
        self.logged = self.experiment.finished()

    def add(self, keys: Iterable[str], entry: Callable[[str], Entry]) -> None:
        """Logs those of these runs that are not logged yet."""
        new = iter([key for key in dict.fromkeys(keys) if key not in self._taken and key not in self.logged])
        while block := list(itertools.islice(new, self._block)):
            self._taken.update(block)
            self._submit(self._write, block, entry)

    def show(self, varied: Sequence[str], fixed: Sequence[str]) -> None:
        """Saves the view that `fpsp ui` links to, with a column for each of these settings."""
        self._submit(lambda: self.experiment.set_tag(VIEW, saved_view(varied, fixed)))

    def describe(self, finding: str, command: str, key: str, report: Path) -> None:
        """Logs the report with a run that has been added, and leads to it from the experiment's description."""
        self._submit(self._describe, finding, command, key, report)

    def wait(self) -> None:
        waiting = [future for future in self._queue if not future.done()]
        with (
            progress("Logging to MLflow", len(waiting)) if len(waiting) > 5 else nullcontext(lambda _: None) as advance
        ):
            for future in waiting:
                future.result()
                advance(1)

    def _write(self, keys: list[str], entry: Callable[[str], Entry]) -> None:
        self.logged |= dict(zip(keys, self.experiment.write([entry(key) for key in keys]), strict=True))
        self.added += len(keys)

    def _describe(self, finding: str, command: str, key: str, report: Path) -> None:
        experiment, run_id = self.experiment, self.logged[key]
        experiment.attach(run_id, report)
        earlier = experiment.tag(DESCRIPTION)
        experiment.set_tag(DESCRIPTION, description(finding, command, experiment.id, run_id, report.name, earlier))

    def _submit(self, action: Callable[..., None], *arguments: object) -> None:
        def attempt() -> None:
            try:
                with explained(self.workdir):
                    if not self.error:
                        action(*arguments)
            except UserError as error:
                self.error = str(error)

        self._queue.append(self._thread.submit(attempt))
