"""How one of our runs is laid out in MLflow, and the two ways of writing it there."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from fpsp_ray.errors import UserError
from fpsp_ray.tracking.server import EXPERIMENT_TAGS, open_client, shown_uri
from fpsp_ray.tracking.statistics import METRICS

TABLE = "subjects.json"


@dataclass(frozen=True)
class Entry:
    key: str
    name: str
    settings: Mapping[str, Any]
    labels: Mapping[str, str]
    subjects: Mapping[int, str]  # by their number in the dataset, from 1
    viewers: list[dict[str, Any]]

    @property
    def _averaged(self) -> list[str]:
        return [name for name in (*METRICS, "fallback", "neighbours") if self.viewers[0].get(name) is not None]

    @property
    def params(self) -> list[tuple[str, str]]:
        return [(key, str(value)) for key, value in self.settings.items()]

    @property
    def tags(self) -> dict[str, str]:
        tables = json.dumps([{"path": TABLE, "type": "table"}])  # as `log_table` marks one
        return {**self.labels, "run_key": self.key, "mlflow.runName": self.name, "mlflow.loggedArtifacts": tables}

    @property
    def metrics(self) -> list[tuple[str, float, int]]:
        """Key, value and step. With the subject as its step, a metric draws one line for each run."""
        means = [(name, fmean(viewer[name] for viewer in self.viewers), 0) for name in self._averaged]
        numbered = list(zip(self.subjects, self.viewers, strict=True))
        scored = [name for name in self._averaged if name in METRICS]
        return means + [(f"by_subject/{name}", viewer[name], step) for name in scored for step, viewer in numbered]

    def write_table(self, folder: Path) -> Path:
        named = zip(self.subjects.values(), self.viewers, strict=True)
        rows = [[subject, *(viewer[name] for name in self._averaged)] for subject, viewer in named]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / TABLE).write_text(json.dumps({"columns": ["subject", *self._averaged], "data": rows}))
        return folder / TABLE


def _refuse_deleted(name: str, number: object, stage: str, prefix: str = "") -> None:
    if stage == "deleted":
        raise UserError(
            f"The MLflow experiment {name!r} was deleted, and its name stays taken. Choose another with "
            f"--experiment, or run `{prefix}mlflow experiments restore --experiment-id {number}`."
        )


class ClientExperiment:
    """An experiment at MLFLOW_TRACKING_URI, through MLflow's client."""

    def __init__(self, workdir: Path, name: str) -> None:
        self.client = open_client(workdir)
        if found := self.client.get_experiment_by_name(name):
            _refuse_deleted(name, found.experiment_id, found.lifecycle_stage)
        self.id = found.experiment_id if found else self.client.create_experiment(name, tags=EXPERIMENT_TAGS)

    def finished(self) -> dict[str, str]:
        """MLflow's id for each run key. Also clears away the runs that an interrupted sweep left open."""
        runs, token = [], None
        while True:
            page = self.client.search_runs([self.id], "tags.run_key != ''", max_results=1000, page_token=token)
            runs += page
            if not (token := page.token):
                break
        for run in runs:
            if run.info.status != "FINISHED":
                self.client.set_terminated(run.info.run_id, "KILLED")
                self.client.delete_run(run.info.run_id)
        return {run.data.tags["run_key"]: run.info.run_id for run in runs if run.info.status == "FINISHED"}

    def write(self, entries: Sequence[Entry]) -> list[str]:
        from mlflow.entities import Metric, Param

        ids = []
        for entry in entries:
            info = self.client.create_run(self.id, tags=entry.tags).info
            metrics = [Metric(key, value, info.start_time, step) for key, value, step in entry.metrics]
            self.client.log_batch(info.run_id, metrics, [Param(*pair) for pair in entry.params])
            with tempfile.TemporaryDirectory() as folder:
                self.attach(info.run_id, entry.write_table(Path(folder)))
            self.client.set_terminated(info.run_id)
            ids.append(info.run_id)
        return ids

    def attach(self, run_id: str, file: Path) -> None:
        self.client.log_artifact(run_id, str(file))


class EmbeddedExperiment:
    """An experiment in the workdir's mlflow.db, which MLflow creates and we fill a block of runs to a transaction.

    The client takes several transactions for each run, and longer than scoring it does. A test compares the two.
    """

    def __init__(self, workdir: Path, name: str) -> None:
        self.database, self.artifacts = workdir / "mlflow.db", workdir.resolve() / "artifacts"
        self.name = name
        self._environment = dict(os.environ)  # starting Ray changes the live one under the logging thread
        try:
            self._id = self._find()
        except sqlite3.DatabaseError:
            open_client(workdir)  # says what is wrong with the file
            raise

    def _find(self) -> int | None:
        query = "SELECT experiment_id, lifecycle_stage FROM experiments WHERE name = ?"
        for number, stage in self._rows(query, self.name) if self.database.exists() else ():
            _refuse_deleted(self.name, number, stage, f"MLFLOW_TRACKING_URI={shown_uri(self.database.parent)} ")
            return number
        return None

    @property
    def id(self) -> int | None:
        """Creating an experiment takes MLflow seconds, so it is left until needed, and to a process of its own."""
        if self._id is None:
            script = f"import sys; from {open_client.__module__} import create_embedded; create_embedded(*sys.argv[1:])"
            command = [sys.executable, "-Pc", script, str(self.database.parent), self.name]
            done = subprocess.run(command, env=self._environment, capture_output=True)
            if done.returncode:
                raise OSError(done.stderr.decode(errors="replace").strip().rpartition("\n")[2])
            self._id = self._find()
        return self._id

    def _connect(self) -> closing[sqlite3.Connection]:
        return closing(sqlite3.connect(self.database, timeout=120))

    def _rows(self, query: str, *values: Any) -> list[Any]:
        with self._connect() as database:
            return database.execute(query, values).fetchall()

    def finished(self) -> dict[str, str]:
        query = (
            "SELECT value, run_uuid FROM runs JOIN tags USING (run_uuid) WHERE key = 'run_key' "
            "AND experiment_id = ? AND status = 'FINISHED' AND lifecycle_stage = 'active'"
        )
        return {} if self._id is None else dict(self._rows(query, self._id))

    def _folder(self, run_id: str) -> Path:
        return self.artifacts / run_id / "artifacts"

    def write(self, entries: Sequence[Entry]) -> list[str]:
        ids, experiment = [uuid.uuid4().hex for _ in entries], self.id
        with self._connect() as database, database:
            # A millisecond apart, since MLflow lists runs by time.
            for now, (run, entry) in enumerate(zip(ids, entries, strict=True), int(time.time() * 1000)):
                database.execute(
                    "INSERT INTO runs (run_uuid, name, start_time, end_time, artifact_uri, experiment_id, source_type,"
                    " source_name, entry_point_name, source_version, user_id, status, lifecycle_stage)"
                    " VALUES (?, ?, ?, ?, ?, ?, 'UNKNOWN', '', '', '', 'unknown', 'FINISHED', 'active')",
                    (run, entry.name, now, now, entry.write_table(self._folder(run)).parent.as_uri(), experiment),
                )
                for table, pairs in (("tags", entry.tags.items()), ("params", entry.params)):
                    query = f"INSERT INTO {table} (key, value, run_uuid) VALUES (?, ?, ?)"
                    database.executemany(query, [(*pair, run) for pair in pairs])
                metrics = [(*metric, now, run) for metric in entry.metrics]
                for table in ("metrics", "latest_metrics"):  # in the second, each key's last step replaces the others
                    columns = "key, value, step, timestamp, run_uuid, is_nan"
                    database.executemany(f"REPLACE INTO {table} ({columns}) VALUES (?, ?, ?, ?, ?, 0)", metrics)
        return ids

    def attach(self, run_id: str, file: Path) -> None:
        self._folder(run_id).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, self._folder(run_id))
