"""Finished runs. This is the record that resuming, MLflow and every output folder follow from."""

import errno
import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from fpsp_ray.errors import UserError
from fpsp_ray.pipeline.evaluate import Record

FORMAT = 1


class Store:
    def __init__(self, workdir: Path) -> None:
        self.path = workdir / "results.db"

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=120)) as database, database:
                (found,) = database.execute("PRAGMA user_version").fetchone()
                if found > FORMAT:
                    raise UserError(f"{self.path} is in format {found}, and this version reads {FORMAT}. Upgrade it.")
                if not found:
                    database.execute("CREATE TABLE IF NOT EXISTS runs (run_key TEXT PRIMARY KEY, record TEXT NOT NULL)")
                    database.execute(f"PRAGMA user_version = {FORMAT}")
                yield database
        except sqlite3.OperationalError as error:
            code = errno.ENOSPC if error.sqlite_errorcode == sqlite3.SQLITE_FULL else errno.EIO
            raise OSError(code, str(error), str(self.path)) from error
        except sqlite3.DatabaseError as error:
            raise UserError(f"{self.path} is damaged ({error}). Restore it, or move it away to score again.") from error

    def read(self, keys: Iterable[str]) -> dict[str, Record]:
        """Those of these runs that are finished."""
        if not self.path.exists():
            return {}
        with self._transaction() as database:
            query = "SELECT run_key, record FROM runs WHERE run_key IN (SELECT value FROM json_each(?))"
            return {key: json.loads(record) for key, record in database.execute(query, [json.dumps(list(keys))])}

    def write(self, records: Mapping[str, Record]) -> None:
        with self._transaction() as database:
            rows = [(key, json.dumps(record)) for key, record in records.items()]
            database.executemany("INSERT OR IGNORE INTO runs VALUES (?, ?)", rows)
