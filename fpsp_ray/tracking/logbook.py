"""One MLflow experiment, kept in step with the store: exactly one finished run for each run key."""

import itertools
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from pathlib import Path

from fpsp_ray.console import progress
from fpsp_ray.tracking.entries import ClientExperiment, EmbeddedExperiment, Entry
from fpsp_ray.tracking.server import is_embedded, without_password


class Logbook(ExitStack):
    """Logs from a thread, beside the scoring. A failure stops the logging only: the next invocation catches up."""

    def __init__(self, workdir: Path, name: str) -> None:
        super().__init__()
        self.experiment = EmbeddedExperiment(workdir, name) if is_embedded() else ClientExperiment(workdir, name)
        self.logged = self.experiment.finished()
        self.added = 0
        self.error: str | None = None
        self._block = 100 if is_embedded() else 1
        self._taken = set(self.logged)
        self._queue: list[Future] = []
        self._thread = ThreadPoolExecutor(1)
        self.callback(self._thread.shutdown, cancel_futures=True)
        self._submit(getattr, self.experiment, "id")  # a new experiment is created while Ray starts

    def add(self, keys: Iterable[str], entry: Callable[[str], Entry]) -> None:
        """Logs those of these runs that are not logged yet."""
        new = iter([key for key in keys if key not in self._taken])
        while block := list(itertools.islice(new, self._block)):
            self._taken.update(block)
            self._submit(self._write, block, entry)

    def attach(self, key: str, file: Path) -> None:
        """Logs a file with a run, after everything added so far."""
        self._submit(lambda: self.experiment.attach(self.logged[key], file))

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

    def _submit(self, action: Callable[..., None], *arguments: object) -> None:
        def attempt() -> None:
            try:
                if not self.error:
                    action(*arguments)
            except Exception as error:  # MLflow passes on those of requests and SQLAlchemy
                self.error = without_password(str(error))[:300] or repr(error)

        self._queue.append(self._thread.submit(attempt))
