"""Finished runs. This is the record that resuming, MLflow and every output folder follow from."""

import errno
import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from fpsp_ray.errors import UserError

FORMAT = 2
# From each format to the next.
MIGRATIONS = (
    ["CREATE TABLE IF NOT EXISTS runs (run_key TEXT PRIMARY KEY, record TEXT NOT NULL)"],
    ["ALTER TABLE runs ADD COLUMN crc32 INTEGER", "UPDATE runs SET crc32 = crc32(CAST(record AS BLOB))"],
)

# {"selected": [training image index], "by_images": see `evaluate.by_images`,
#  "viewers": [{metric: value, "neighbours", "fallback", "shots_seen", "similarity", "traits"}]}
Record = dict[str, Any]


class Store:
    def __init__(self, workdir: Path) -> None:
        self.path = workdir / "results.db"

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self.path, timeout=120)) as database, database:
                database.create_function("crc32", 1, zlib.crc32)
                database.execute("BEGIN IMMEDIATE")
                self._migrate(database)
                yield database
        except sqlite3.OperationalError as error:
            code = errno.ENOSPC if error.sqlite_errorcode == sqlite3.SQLITE_FULL else errno.EIO
            raise OSError(code, str(error), str(self.path)) from error
        except sqlite3.DatabaseError as error:
            raise UserError(f"{self.path} is damaged ({error}). Restore it, or move it away to score again.") from error

    def _migrate(self, database: sqlite3.Connection) -> None:
        (found,) = database.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            raise UserError(f"{self.path} is in format {found}, and this version reads {FORMAT}. Upgrade it.")
        for version in range(found, FORMAT):
            for statement in (*MIGRATIONS[version], f"PRAGMA user_version = {version + 1}"):
                database.execute(statement)

    def read(self, keys: Iterable[str]) -> dict[str, Record]:
        """Those of these runs that are finished. A damaged record counts as absent, and so is scored again."""
        if not self.path.exists():
            return {}
        query = (
            "SELECT run_key, record FROM runs WHERE run_key IN (SELECT value FROM json_each(?)) "
            "AND crc32 = crc32(CAST(record AS BLOB))"
        )
        with self._transaction() as database:
            return {key: json.loads(record) for key, record in database.execute(query, [json.dumps(list(keys))])}

    def write(self, records: Mapping[str, Record]) -> None:
        texts = {key: json.dumps(record) for key, record in records.items()}
        with self._transaction() as database:
            rows = [(key, text, zlib.crc32(text.encode())) for key, text in texts.items()]
            database.executemany("REPLACE INTO runs VALUES (?, ?, ?)", rows)
