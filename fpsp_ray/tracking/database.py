"""The workdir's mlflow.db, which MLflow creates and we fill by SQL, a block of runs to a transaction.

The client takes seconds to import, and longer to log a run than scoring it does. A test compares the two.
"""

import itertools
import json
import math
import os
import secrets
import shutil
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock

from fpsp_ray.files import clear_partials, new_file
from fpsp_ray.tracking.entries import Entry
from fpsp_ray.tracking.location import DATABASE, EXPERIMENT_TAGS, artifacts_folder, deleted, sqlite_uri, switches

# The schema that the tests compare with MLflow's client, that of MLflow 3.19. No other is written by SQL.
REVISION = "a8f7c2d654e9"


@contextmanager
def _transaction(workdir: Path) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(workdir.resolve() / DATABASE, timeout=120)) as database, database:
        yield database


COLUMNS = {
    "runs": "run_uuid, name, start_time, end_time, artifact_uri, experiment_id, source_type, source_name, "
    "entry_point_name, source_version, user_id, status, lifecycle_stage",
    **dict.fromkeys(["tags", "params"], "key, value, run_uuid"),
    "metrics": "key, value, is_nan, timestamp, run_uuid",
}
FINISHED_RUN = "UNKNOWN", "", "", "", "unknown", "FINISHED", "active"
ROWS_AT_ONCE = 1000
SET_TAG = "REPLACE INTO experiment_tags (key, value, experiment_id) VALUES (?, ?, ?)"
# A metric has one step, which is also its latest.
COPY_LATEST = (
    "INSERT INTO latest_metrics (key, value, is_nan, step, timestamp, run_uuid)"
    " SELECT key, value, is_nan, step, timestamp, run_uuid FROM metrics"
    " WHERE run_uuid IN (SELECT value FROM json_each(?))"
)


def has_database(workdir: Path) -> bool:
    """An empty file is none. SQLite leaves one wherever it is asked to open a database that is not there."""
    file = workdir / DATABASE
    return file.exists() and file.stat().st_size > 0


def has_known_schema(workdir: Path) -> bool:
    with _transaction(workdir) as database:
        if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").fetchall():
            return False
        return database.execute("SELECT version_num FROM alembic_version").fetchall() == [(REVISION,)]


def create_database(workdir: Path, environment: dict[str, str] | None = None) -> None:
    """Has MLflow create it, if there is none. That takes seconds, and so gets a process of its own."""
    workdir.mkdir(parents=True, exist_ok=True)
    with FileLock(workdir / "mlflow.lock"):
        if has_database(workdir):
            return
        clear_partials(workdir)
        script = "import sys, mlflow; mlflow.MlflowClient(sys.argv[1]).search_experiments()"
        # Built aside, because MLflow cannot open a database whose creation was interrupted.
        with new_file((workdir / DATABASE).resolve()) as aside:
            done = subprocess.run(
                [sys.executable, "-Pc", script, sqlite_uri(aside)],
                env=environment or os.environ | switches(),
                capture_output=True,
                text=True,
                errors="replace",
            )
            if done.returncode:
                causes = [line for line in done.stderr.splitlines() if "Error" in line]
                raise OSError(causes[-1] if causes else f"its set-up ended with status {done.returncode}")


def _run_folder(workdir: Path, run_id: str) -> Path:
    return artifacts_folder(workdir) / run_id / "artifacts"


def relink_artifacts(workdir: Path) -> None:
    """MLflow records absolute paths. After a move or a copy, this points them at the artifacts that came along."""
    here = artifacts_folder(workdir).as_uri()
    with _transaction(workdir) as database:
        elsewhere = database.execute(
            "SELECT run_uuid, artifact_uri FROM runs WHERE artifact_uri LIKE 'file:%/' || run_uuid || '/artifacts'"
            " AND artifact_uri != ? || '/' || run_uuid || '/artifacts'",
            (here,),
        ).fetchall()
        for run_id, uri in elsewhere:
            if (folder := _run_folder(workdir, run_id)).is_dir():
                before = uri.removesuffix(f"/{run_id}/artifacts")
                database.execute("UPDATE runs SET artifact_uri = ? WHERE run_uuid = ?", (folder.as_uri(), run_id))
                database.execute(
                    "UPDATE experiments SET artifact_location = ? WHERE artifact_location = ?", (here, before)
                )


def _milliseconds() -> int:
    return int(time.time() * 1000)


def _run_ids() -> Iterator[str]:
    """Their first digits count up, so that new rows lie together in each index, and few pages are written."""
    for number in itertools.count(secrets.randbits(31)):
        yield f"{number:08x}{secrets.token_hex(12)}"


def _stored(value: float) -> tuple[float, int]:
    """A metric's `value` and `is_nan`, as MLflow stores them."""
    if math.isfinite(value):
        return value, 0
    return (0, 1) if math.isnan(value) else (math.copysign(sys.float_info.max, value), 0)


def _insert(database: sqlite3.Connection, table: str, rows: list[tuple]) -> None:
    """Many rows to a statement: after each one, this thread must wait for the interpreter's lock."""
    for start in range(0, len(rows), ROWS_AT_ONCE):
        block = rows[start : start + ROWS_AT_ONCE]
        places = ", ".join([f"({', '.join('?' * len(block[0]))})"] * len(block))
        database.execute(f"INSERT INTO {table} ({COLUMNS[table]}) VALUES {places}", [*itertools.chain(*block)])


class SqlExperiment:
    """An experiment in a database of the known schema."""

    def __init__(self, workdir: Path, name: str) -> None:
        self.workdir = workdir
        self._ids = _run_ids()
        relink_artifacts(workdir)
        with _transaction(workdir) as database:
            database.execute("BEGIN IMMEDIATE")  # two sweeps must not both create it
            query = "SELECT experiment_id, lifecycle_stage FROM experiments WHERE name = ?"
            found = database.execute(query, (name,)).fetchone()
            self.id = found[0] if found else self._create(database, name)
        if found and found[1] == "deleted":
            raise deleted(workdir, name, self.id)

    def _create(self, database: sqlite3.Connection, name: str) -> int | None:
        now = _milliseconds()
        number = database.execute(
            "INSERT INTO experiments (name, artifact_location, lifecycle_stage, creation_time, last_update_time)"
            " VALUES (?, ?, 'active', ?, ?)",
            (name, artifacts_folder(self.workdir).as_uri(), now, now),
        ).lastrowid
        tags = [(key, value, number) for key, value in EXPERIMENT_TAGS.items()]
        database.executemany(SET_TAG, tags)
        return number

    def finished(self) -> dict[str, str]:
        """MLflow's id for each run key."""
        query = (
            "SELECT value, run_uuid FROM runs JOIN tags USING (run_uuid) WHERE key = 'run_key' "
            "AND experiment_id = ? AND status = 'FINISHED' AND lifecycle_stage = 'active'"
        )
        with _transaction(self.workdir) as database:
            return dict(database.execute(query, (self.id,)))

    def write(self, entries: Sequence[Entry]) -> list[str]:
        ids = [next(self._ids) for _ in entries]
        rows: dict[str, list[tuple]] = {table: [] for table in COLUMNS}
        # A millisecond apart, since MLflow lists runs by time.
        for now, (run_id, entry) in enumerate(zip(ids, entries, strict=True), _milliseconds()):
            folder, tags = _run_folder(self.workdir, run_id), entry.tags
            entry.write_table(folder)
            rows["runs"].append((run_id, tags["mlflow.runName"], now, now, folder.as_uri(), self.id, *FINISHED_RUN))
            rows["tags"] += [(*pair, run_id) for pair in tags.items()]
            rows["params"] += [(*pair, run_id) for pair in entry.params.items()]
            rows["metrics"] += [(key, *_stored(value), now, run_id) for key, value in entry.metrics.items()]
        with _transaction(self.workdir) as database:
            for table, own in rows.items():
                _insert(database, table, own)
            database.execute(COPY_LATEST, [json.dumps(ids)])
        return ids

    def tag(self, key: str) -> str:
        query = "SELECT value FROM experiment_tags WHERE key = ? AND experiment_id = ?"
        with _transaction(self.workdir) as database:
            found = database.execute(query, (key, self.id)).fetchone()
        return found[0] if found else ""

    def set_tag(self, key: str, value: str) -> None:
        with _transaction(self.workdir) as database:
            database.execute(SET_TAG, (key, value, self.id))

    def attach(self, run_id: str, file: Path) -> None:
        folder = _run_folder(self.workdir, run_id)
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder)
