"""Logging through MLflow's client: to a server that others may share, or to a database of a schema new to us."""

import hashlib
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from fpsp_ray.errors import UserError
from fpsp_ray.files import write_bytes
from fpsp_ray.tracking.entries import Entry
from fpsp_ray.tracking.location import (
    EXPERIMENT_TAGS,
    artifacts_folder,
    deleted,
    is_embedded,
    shown_uri,
    without_password,
)
from fpsp_ray.tracking.server import open_client

OWNER, ATTEMPT = "fpsp.workdir", "fpsp.attempt"


def _workdir_id(folder: Path) -> str:
    """Tells this workdir's runs from other people's, who may log the same run keys."""
    file = folder / "id"
    with FileLock(folder / "id.lock"):
        if not file.exists():
            write_bytes(file, uuid.uuid4().hex.encode())
    return file.read_text()


class ClientExperiment:
    """A run takes several calls, and an interruption leaves it open.

    So each attempt is noted in the workdir while it lasts, and only a run that such a note names is ever cleared away.
    """

    def __init__(self, workdir: Path, name: str) -> None:
        self.client = open_client(workdir)
        experiment = self.client.get_experiment_by_name(name) or self._create(workdir, name)
        self.id = experiment.experiment_id
        if experiment.lifecycle_stage == "deleted":
            raise deleted(workdir, name, self.id)
        if is_embedded() and experiment.artifact_location != artifacts_folder(workdir).as_uri():
            raise UserError(
                f"The MLflow experiment {name!r} keeps its artifacts outside this workdir, at "
                f"{experiment.artifact_location}, and MLflow's client cannot move them. Choose another --experiment."
            )
        folder = workdir / "mlflow-client"
        folder.mkdir(parents=True, exist_ok=True)
        self._owner = _workdir_id(folder)
        place = "" if is_embedded() else shown_uri(workdir)
        self._note = folder / hashlib.sha256(f"{place} {self.id}".encode()).hexdigest()[:16]
        self._lock = FileLock(self._note.with_suffix(".lock"))  # whoever holds it knows that a note is a dead one's
        with self._lock:
            self._clear_attempt()

    def _create(self, workdir: Path, name: str) -> Any:
        from mlflow import MlflowException

        location = artifacts_folder(workdir).as_uri() if is_embedded() else None
        try:
            return self.client.get_experiment(self.client.create_experiment(name, location, EXPERIMENT_TAGS))
        except MlflowException as error:
            if found := self.client.get_experiment_by_name(name):  # someone else has just created it
                return found
            if error.get_http_status_code() in (400, 404):
                raise UserError(
                    f"MLflow refuses the experiment name {name!r} ({without_password(str(error))[:300]}). "
                    "Choose another with --experiment."
                ) from error
            raise

    def _search(self, condition: str) -> Iterator[Any]:
        token = None
        while True:
            page = self.client.search_runs([self.id], condition, max_results=1000, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def finished(self) -> dict[str, str]:
        """MLflow's id for each run key that this workdir has logged."""
        ours = "tags.run_key != ''" if is_embedded() else f"tags.`{OWNER}` = '{self._owner}'"
        runs = self._search(f"{ours} AND attributes.status = 'FINISHED'")
        return {run.data.tags["run_key"]: run.info.run_id for run in runs if "run_key" in run.data.tags}

    def _clear_attempt(self) -> None:
        from mlflow import MlflowException

        if not self._note.exists():
            return
        for run in self._search(f"tags.`{ATTEMPT}` = '{self._note.read_text()}' AND attributes.status = 'RUNNING'"):
            self.client.set_terminated(run.info.run_id, "KILLED")
            with suppress(MlflowException):  # a server may let us write, and not delete
                self.client.delete_run(run.info.run_id)
        self._note.unlink()

    def write(self, entries: Sequence[Entry]) -> list[str]:
        return [self._attempt(entry) for entry in entries]

    def _attempt(self, entry: Entry) -> str:
        attempt = uuid.uuid4().hex
        with self._lock:
            self._clear_attempt()
            write_bytes(self._note, attempt.encode())
            try:
                run_id = self._log(entry, attempt)
            except Exception:
                with suppress(Exception):  # if the server is gone, the note stays for the next sweep
                    self._clear_attempt()
                raise
            self._note.unlink()
        return run_id

    def _log(self, entry: Entry, attempt: str) -> str:
        from mlflow.entities import Metric, Param

        info = self.client.create_run(self.id, tags=entry.tags | {OWNER: self._owner, ATTEMPT: attempt}).info
        metrics = [Metric(key, value, info.start_time, 0) for key, value in entry.metrics.items()]
        params = [Param(key, value) for key, value in entry.params.items()]
        self.client.log_batch(info.run_id, metrics, params, synchronous=True)
        with tempfile.TemporaryDirectory() as folder:
            self.attach(info.run_id, entry.write_table(Path(folder)))
        self.client.set_terminated(info.run_id)
        return info.run_id

    def tag(self, key: str) -> str:
        return self.client.get_experiment(self.id).tags.get(key, "")

    def set_tag(self, key: str, value: str) -> None:
        self.client.set_experiment_tag(self.id, key, value)

    def attach(self, run_id: str, file: Path) -> None:
        self.client.log_artifact(run_id, str(file))
