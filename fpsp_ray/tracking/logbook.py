"""One MLflow experiment, kept in step with the store: exactly one finished run for each run key."""

import json
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from fpsp_ray.console import progress
from fpsp_ray.errors import UserError
from fpsp_ray.tracking.server import is_embedded, open_client
from fpsp_ray.tracking.statistics import METRICS

TABLE = "subjects.json"


@dataclass(frozen=True)
class Entry:
    key: str
    name: str
    settings: Mapping[str, Any]
    tags: Mapping[str, str]
    subjects: Mapping[int, str]  # by their number in the dataset, from 1
    viewers: list[dict[str, Any]]


class Logbook(ExitStack):
    """Logs from a thread, beside the scoring. A failure stops the logging only: the next invocation catches up."""

    def __init__(self, workdir: Path, name: str) -> None:
        super().__init__()
        self.client = open_client(workdir)
        experiment = self.client.get_experiment_by_name(name)
        if experiment and experiment.lifecycle_stage == "deleted":
            raise UserError(
                f"The MLflow experiment {name!r} was deleted, and its name stays taken. Choose another with "
                f"--experiment, or run `mlflow experiments restore --experiment-id {experiment.experiment_id}`."
            )
        location = (workdir.resolve() / "artifacts").as_uri() if is_embedded() else None
        kind = {"mlflow.experimentKind": "custom_model_development"}
        self.id: str = experiment.experiment_id if experiment else self.client.create_experiment(name, location, kind)
        self.logged = {run.data.tags["run_key"]: run.info for run in self._finished()}
        self.added = 0
        self.error: Exception | None = None
        self._queue: dict[str, Future] = {}
        self._thread = ThreadPoolExecutor(1)
        self.callback(self._thread.shutdown, cancel_futures=True)

    def _finished(self) -> Iterator[Any]:
        """Also clears away the runs that an interrupted sweep left open."""
        runs, token = [], None
        while True:
            page = self.client.search_runs([self.id], "tags.run_key != ''", max_results=1000, page_token=token)
            runs += page
            if not (token := page.token):
                break
        for run in runs:
            if run.info.status == "FINISHED":
                yield run
            else:
                self.client.set_terminated(run.info.run_id, "KILLED")
                self.client.delete_run(run.info.run_id)

    def add(self, key: str, entry: Callable[[], Entry]) -> None:
        if key not in self.logged and key not in self._queue:
            self._queue[key] = self._thread.submit(self._attempt, lambda: self._log(entry()))

    def attach(self, key: str, file: Path) -> None:
        """Logs a file with a run, after everything added so far."""
        self._queue[file.name] = self._thread.submit(
            self._attempt, lambda: self.client.log_artifact(self.logged[key].run_id, str(file))
        )

    def wait(self) -> None:
        waiting = [future for future in self._queue.values() if not future.done()]
        with ExitStack() as stack:
            advance = stack.enter_context(progress("Logging to MLflow", len(waiting))) if len(waiting) > 20 else None
            for future in waiting:
                future.result()
                if advance:
                    advance(1)

    def _attempt(self, action: Callable[[], None]) -> None:
        if not self.error:
            try:
                action()
            except Exception as error:  # MLflow passes on those of requests and SQLAlchemy
                self.error = error

    def _log(self, entry: Entry) -> None:
        from mlflow.entities import Metric, Param
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        now, viewers = int(time.time() * 1000), entry.viewers
        scored = [name for name in METRICS if name in viewers[0]]
        averaged = [name for name in (*scored, "fallback", "neighbours") if viewers[0][name] is not None]
        metrics = [Metric(name, fmean(viewer[name] for viewer in viewers), now, 0) for name in averaged]
        # With the subject as its step, a metric draws one line for each run. Its summary is the last step's.
        for number, viewer in zip(entry.subjects, viewers, strict=True):
            metrics += [Metric(f"by_subject/{name}", viewer[name], now, number) for name in scored]
        # What `log_table` would add in four more calls.
        tags = {
            **entry.tags,
            "run_key": entry.key,
            "mlflow.loggedArtifacts": json.dumps([{"path": TABLE, "type": "table"}]),
        }
        rows = [
            [subject, *(viewer[name] for name in averaged)]
            for subject, viewer in zip(entry.subjects.values(), viewers, strict=True)
        ]
        info = self.client.create_run(self.id, now, tags, entry.name).info
        self.client.log_batch(info.run_id, metrics, [Param(key, str(value)) for key, value in entry.settings.items()])
        with tempfile.TemporaryDirectory() as folder:
            (table := Path(folder) / TABLE).write_text(json.dumps({"columns": ["subject", *averaged], "data": rows}))
            if info.artifact_uri.startswith("file:"):
                get_artifact_repository(info.artifact_uri).log_artifact(str(table))
            else:
                self.client.log_artifact(info.run_id, str(table))
        self.client.set_terminated(info.run_id)
        self.logged[entry.key] = info
        self.added += 1
