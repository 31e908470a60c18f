"""From a text file, workbook or Parquet file to the cells under its header, each with its row number."""

import csv
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook

from fpsp_ray.data.importing.layouts import UNITS_BY_ROLE, Header, listing, recognise
from fpsp_ray.errors import UserError

SUFFIXES = {".csv", ".tsv", ".txt", ".xls", ".xlsx", ".ods", ".parquet"}
MAX_TEXT_BYTES, MAX_WORKBOOK_BYTES, MAX_ROWS = 4_000_000_000, 100_000_000, 50_000_000
HEADER_ROWS, LINE_CHARACTERS = 100, 100_000
SEPARATORS = "\t,;| "


class NoHeader(UserError):
    """A file with no row that names x and y. In a folder, that is a stray file."""


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    header: Header
    cells: dict[str, pa.ChunkedArray]  # by role: strings, or floats where the file itself holds numbers
    rows: np.ndarray  # as an editor or a spreadsheet numbers them
    sheet: str | None = None  # given only where a workbook has several tables
    separator: str | None = None
    notes: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return f"{self.path}, sheet {self.sheet!r}" if self.sheet else str(self.path)

    def at(self, index: Any) -> str:
        return f"{self.label}, row {self.rows[index]}"

    def where(self, mask: np.ndarray) -> "Table":
        if mask.all():
            return self
        return replace(
            self, cells={role: cells.filter(mask) for role, cells in self.cells.items()}, rows=self.rows[mask]
        )


def read_tables(path: Path, chosen: Mapping[str, str], encoding: str | None) -> list[Table]:
    """The format is told by content, since Data Viewer calls its text files `.xls`."""
    with path.open("rb") as file:
        start = file.read(4)
    if not start:
        raise UserError(f"{path} is empty. Export it again, or take it away.")
    try:
        if start == b"PAR1":
            return [_parquet(path, chosen)]
        if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            return _workbook(path, chosen)
        return [_text(path, chosen, _known(encoding) if encoding else json.detect_encoding(start))]
    except UnicodeError as error:
        raise UserError(
            f"{path} is not whole {getattr(error, 'encoding', encoding)} text. If it is a table, save it as UTF-8, "
            "or name its encoding: --encoding cp1252 suits Western European Windows. If not, take it away."
        ) from error
    except (pa.ArrowException, CalamineError, csv.Error, OSError) as error:
        raise UserError(f"Cannot read {path} ({error}). It may be cut short or damaged: export it again.") from error


def _known(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except LookupError as error:
        raise UserError(f"Unknown --encoding {encoding!r}. Usual ones are utf-8, cp1252, cp932 and gbk.") from error
    return encoding


def _check_limit(path: Path, amount: int, limit: int, what: str) -> None:
    if amount > limit:
        raise UserError(f"{path} has {amount:,} {what}, and the limit is {limit:,}. Export fewer columns or split it.")


def _header(rows: Iterable[tuple[Any, Sequence[str]]], chosen: Mapping[str, str], label: str) -> tuple[Any, Header]:
    """The first of these rows that is a header, and the place that came with it."""
    widest: Sequence[str] = []
    for place, names in rows:
        if len(names) > 1 and (header := recognise(names, chosen, label)):
            return place, header
        widest = max(widest, names, key=lambda row: sum(name.strip()[:1].isalpha() for name in row))
    wanted = " and ".join(repr(chosen.get(axis, axis)) for axis in "xy")
    raise NoHeader(
        f"{label} has no header with the columns {wanted} in its first {HEADER_ROWS} rows. The likeliest row has "
        f"{listing(widest) or 'no names'}. Name the columns with --column x=NAME --column y=NAME, or add a header."
    )


def _text(path: Path, chosen: Mapping[str, str], encoding: str) -> Table:
    _check_limit(path, path.stat().st_size, MAX_TEXT_BYTES, "bytes")
    with path.open(encoding=encoding) as file:
        head = list(islice(iter(lambda: file.readline(LINE_CHARACTERS), ""), HEADER_ROWS))
        # Spaces come last of all, since they would split any title or header.
        splits = (
            ((number, separator), next(csv.reader([line], delimiter=separator)))
            for separators in (SEPARATORS[:-1], SEPARATORS[-1])
            for number, line in enumerate(head, 1)
            for separator in separators
        )
        (top, separator), header = _header(splits, chosen, str(path))
        file.seek(0)
        lines, block = 0, ""
        for block in iter(lambda: file.read(1 << 22), ""):
            lines += block.count("\n")
            if lines > MAX_ROWS:
                raise UserError(f"{path} is past the limit of {MAX_ROWS:,} rows. Export only the fixations.")
    unfinished = not block.endswith("\n")
    if (lines := lines + unfinished) == top:
        raise no_rows(str(path))
    cells, skipped = _split(path, encoding, separator, top, header)
    last = top + len(cells["x"]) + len(skipped)
    rows = np.delete(np.arange(last + 1, dtype=np.int32), [*range(top + 1), *skipped])
    notes = []
    if unfinished and len(header.names) - 1 in header.positions.values():
        notes.append(f"{path.name} ends without a line break. If it was cut short, row {last} may be wrong.")
    if lines > last:
        notes.append(f"{lines - last:,} line(s) of {path.name} lie in quoted cells. If they are rows, close the quote.")
    return Table(path, header, cells, rows, separator=separator, notes=tuple(notes))


def no_rows(label: str) -> UserError:
    return UserError(f"{label} has a header and no rows. Export it again, or take it away.")


def _split(
    path: Path, encoding: str, separator: str, top: int, header: Header
) -> tuple[dict[str, pa.ChunkedArray], list[int]]:
    """The cells by role, and the numbers of the blank and comment rows that were passed over."""
    skipped, broken = [], []

    def uneven(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(SEPARATORS + '"\xa0\x1a') and not row.text.startswith("#"):
            broken.append(row)
            return "error"
        skipped.append(row.number)
        return "skip"

    used = sorted({str(i) for i in header.positions.values()})
    names = [str(i) for i in range(len(header.names))]
    try:
        table = pyarrow.csv.read_csv(
            pa.input_stream(path, compression=None),
            # One thread, because only then does Arrow number the rows.
            pyarrow.csv.ReadOptions(use_threads=False, skip_rows=top, column_names=names, encoding=encoding),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=uneven
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(used, pa.string()), include_columns=used),
        )
    except pa.ArrowInvalid as error:
        if not broken:
            raise
        row = broken[0]
        cause = (
            "The file may be cut short: export it again, or remove that row."
            if row.actual_columns < row.expected_columns
            else f"Put quotes around any name or number that holds a {separator!r}."
        )
        raise UserError(
            f"{path}, row {row.number} has {row.actual_columns} cell(s) under a header of {row.expected_columns}: "
            f"{row.text[:80]!r}. {cause}"
        ) from error
    return {role: table[str(i)] for role, i in header.positions.items()}, skipped


def _cell_text(cell: Any) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def _workbook(path: Path, chosen: Mapping[str, str]) -> list[Table]:
    _check_limit(path, path.stat().st_size, MAX_WORKBOOK_BYTES, "bytes")
    tables, refusals = [], []
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            for name in book.sheet_names
        }
    for name, rows in sheets.items():
        texts = (list(map(_cell_text, row)) for row in rows[:HEADER_ROWS])
        try:
            top, header = _header(enumerate(texts, 1), chosen, f"{path}, sheet {name!r}")
        except NoHeader as refusal:
            refusals.append((len(rows), refusal))
            continue
        cells = {}
        for role, i in header.positions.items():
            column = [row[i] for row in rows[top:]]
            if role in UNITS_BY_ROLE and all(cell == "" or type(cell) in (int, float) for cell in column):
                cells[role] = pa.chunked_array([[None if cell == "" else cell for cell in column]], pa.float64())
            else:
                cells[role] = pa.chunked_array([list(map(_cell_text, column))], pa.string())
        tables.append(Table(path, header, cells, np.arange(top + 1, len(rows) + 1), sheet=name))
    if not tables:
        raise max(refusals, key=lambda pair: pair[0])[1]
    read = {table.sheet for table in tables}
    unread = [name for name, rows in sheets.items() if rows and name not in read]
    notes = tuple(f"Skipped the sheet {name!r} of {path.name}: it has no x and y." for name in unread)
    return [replace(tables[0], notes=notes, sheet=tables[0].sheet if len(tables) > 1 else None), *tables[1:]]


def _parquet(path: Path, chosen: Mapping[str, str]) -> Table:
    with pq.ParquetFile(path) as file:
        _check_limit(path, file.metadata.num_rows, MAX_ROWS, "rows")
        _, header = _header([(0, file.schema_arrow.names)], chosen, str(path))
        table = file.read(sorted({header.names[i] for i in header.positions.values()}))
    cells = {}
    for role, i in header.positions.items():
        column = table[header.names[i]]
        if role in UNITS_BY_ROLE and (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
            cells[role] = column.cast(pa.float64(), safe=False)
        else:
            cells[role] = column.cast(pa.string()).fill_null("")
    return Table(path, header, cells, np.arange(1, len(table) + 1, dtype=np.int32))
