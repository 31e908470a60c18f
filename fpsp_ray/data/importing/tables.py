"""From a text file, workbook or Parquet file to the cells under its header, each with its row number."""

import csv
import json
import re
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

from fpsp_ray.data.importing.eyelink import read_asc
from fpsp_ray.data.importing.headers import UNITS_BY_ROLE, Header, NoGaze, Rows, listing, recognise, unread
from fpsp_ray.data.importing.layouts import UNREAD_STARTS, UNREAD_SUFFIXES
from fpsp_ray.data.importing.scanpaths import read_scanpaths
from fpsp_ray.data.options import Geometry
from fpsp_ray.errors import UserError

SUFFIXES = {".csv", ".tsv", ".txt", ".xls", ".xlsx", ".ods", ".parquet", ".asc", ".json"}
MAX_TEXT_BYTES, MAX_JSON_BYTES, MAX_WORKBOOK_BYTES, MAX_ROWS = 4_000_000_000, 500_000_000, 100_000_000, 50_000_000
HEADER_ROWS, PREVIEW_ROWS, LINE_CHARACTERS = 100, 200, 100_000
SEPARATORS = "\t,;| "


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    header: Header
    # By role: `encoded` names, and numbers as strings, or as floats where the file has those.
    cells: dict[str, pa.ChunkedArray]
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


def encoded(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """With each distinct name held once."""
    if pa.types.is_dictionary(cells.type):
        return cells
    return pa.chunked_array([cells.cast(pa.string()).fill_null("").dictionary_encode().combine_chunks()])


def _table(path: Path, header: Header, columns: Mapping[int, Any], rows: Any, **more: Any) -> Table:
    """From columns by position, as Arrow arrays or lists."""
    cells = {}
    for role, i in header.positions.items():
        column = columns[i]
        if isinstance(column, list):
            numeric = role in UNITS_BY_ROLE and all(cell in ("", None) or type(cell) in (int, float) for cell in column)
            values = [None if cell == "" else cell for cell in column] if numeric else list(map(_cell_text, column))
            column = pa.chunked_array([values], pa.float64() if numeric else pa.string())
        if role in UNITS_BY_ROLE and (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
            cells[role] = column.cast(pa.float64(), safe=False)
        else:
            text = column.cast(pa.string()).fill_null("")
            cells[role] = text if role in UNITS_BY_ROLE else encoded(text)
    return Table(path, header, cells, np.asarray(rows), **more)


def read_tables(path: Path, chosen: Mapping[str, str], geometry: Geometry) -> list[Table]:
    """The format is told by content, since Data Viewer calls its text files `.xls`."""
    if path.suffix.lower() in UNREAD_SUFFIXES:
        raise unread(path, *UNREAD_SUFFIXES[path.suffix.lower()])
    with path.open("rb") as file:
        start = file.read(4096)
    if not start:
        raise UserError(f"{path} is empty. Export it again, or take it away.")
    encoding = _known(geometry.encoding) if geometry.encoding else json.detect_encoding(start)
    text = start.decode(encoding, "ignore").lstrip("\ufeff \t\r\n")
    for sign, what in UNREAD_STARTS.items():
        if start.startswith(sign) or text.encode().startswith(sign):
            raise unread(path, *what)
    try:
        if start.startswith(b"PAR1"):
            return _parquet(path, chosen)
        if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return _workbook(path, chosen)
        if path.suffix.lower() == ".json" or re.match(r"\[\s*\{", text):
            if not text.startswith("["):
                raise NoGaze(f"{path} is not a list of scanpaths, each with name, subject, X and Y. Export it so.")
            _check_limit(path, path.stat().st_size, MAX_JSON_BYTES, "bytes")
            return _listed(path, *read_scanpaths(path, encoding), chosen)
        _check_limit(path, path.stat().st_size, MAX_TEXT_BYTES, "bytes")
        if re.search(r"(?m)^\s*(\*\* CONVERTED FROM|MSG\s+\d+\s|EFIX\s+[LR]\s)", text):
            return _listed(path, *read_asc(path, encoding, geometry.screen), chosen)
        return _text(path, chosen, encoding)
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


def _headers(
    readings: Iterable[tuple[str, Rows]], chosen: Mapping[str, str], label: str
) -> tuple[str, int, list[Header]]:
    """Of the first rows as each separator splits them, the one that is a header: its separator, number and tables."""
    likeliest: Sequence[str] = []
    for separator, rows in readings:
        # iMotions describes its columns above this mark, in rows that look like the header.
        mark = next((i for i, row in enumerate(rows[:HEADER_ROWS]) if row and row[0].strip() == "#DATA"), 0)
        for top, names in enumerate(rows[mark:HEADER_ROWS], mark + 1):
            if len(names) > 1 and (headers := recognise(names, chosen, label)):
                return separator, top, [header.within(rows[: top - 1], rows[top:]) for header in headers]
            if separator != " " or len(likeliest) < 3:  # spaces would split any title
                likeliest = max(likeliest, names, key=lambda row: sum(name.strip()[:1].isalpha() for name in row))
    wanted = " and ".join(repr(chosen.get(axis, axis)) for axis in "xy")
    raise NoGaze(
        f"{label} has no header with the columns {wanted} in its first {HEADER_ROWS} rows. The likeliest row has "
        f"{listing(likeliest) or 'no names'}. Name the columns with --column x=NAME --column y=NAME, or add a header."
    )


def _text(path: Path, chosen: Mapping[str, str], encoding: str) -> list[Table]:
    with path.open(encoding=encoding) as file:
        head = list(islice(iter(lambda: file.readline(LINE_CHARACTERS), ""), PREVIEW_ROWS))
        # The commonest separator is tried first, and spaces last of all.
        separators = [*sorted(SEPARATORS[:-1], key="".join(head).count, reverse=True), SEPARATORS[-1]]
        readings = ((mark, [next(csv.reader([line], delimiter=mark)) for line in head]) for mark in separators)
        separator, top, headers = _headers(readings, chosen, str(path))
        file.seek(0)
        lines, block, quoted = 0, "", False
        for block in iter(lambda: file.read(1 << 22), ""):
            lines += block.count("\n")
            quoted = quoted or '"' in block
            if lines > MAX_ROWS:
                raise UserError(f"{path} is past the limit of {MAX_ROWS:,} rows. Export only the fixations.")
    unfinished = not block.endswith("\n")
    if (lines := lines + unfinished) == top:
        raise no_rows(str(path))
    width, used = len(headers[0].names), sorted({i for header in headers for i in header.positions.values()})
    columns, skipped = _split(path, encoding, separator, quoted, top, width, used)
    last = top + len(columns[used[0]]) + len(skipped)
    rows = np.delete(np.arange(last + 1, dtype=np.int32), [*range(top + 1), *skipped])
    notes = []
    if unfinished and width - 1 in used:
        notes.append(f"{path.name} ends without a line break. If it was cut short, row {last} may be wrong.")
    if lines > last:
        notes.append(f"{lines - last:,} line(s) of {path.name} lie in quoted cells. If they are rows, close the quote.")
    return [_table(path, header, columns, rows, separator=separator, notes=tuple(notes)) for header in headers]


def no_rows(label: str) -> NoGaze:
    return NoGaze(f"{label} has a header and no rows. Export it again, or take it away.", "with no rows")


def _split(
    path: Path, encoding: str, separator: str, quoted: bool, top: int, width: int, used: Sequence[int]
) -> tuple[dict[int, pa.ChunkedArray], list[int]]:
    """The `used` columns, and the numbers of the blank and comment rows that were passed over."""
    skipped, broken = [], []

    def uneven(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(SEPARATORS + '"\xa0\x1a') and not row.text.startswith("#"):
            broken.append(row)
            return "error"
        skipped.append(row.number)
        return "skip"

    names, wanted = list(map(str, range(width))), list(map(str, used))
    try:
        table = pyarrow.csv.read_csv(
            pa.input_stream(path, compression=None),
            # One thread, because only then does Arrow number the rows.
            pyarrow.csv.ReadOptions(use_threads=False, skip_rows=top, column_names=names, encoding=encoding),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=quoted, ignore_empty_lines=False, invalid_row_handler=uneven
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted),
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
    return dict(zip(used, table.columns, strict=True)), skipped


def _cell_text(cell: Any) -> str:
    if cell is None:
        return ""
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
        try:
            _, top, headers = _headers([("", _texts(rows))], chosen, f"{path}, sheet {name!r}")
        except NoGaze as refusal:
            refusals.append((len(rows), refusal))
            continue
        for header in headers:
            columns = {i: [row[i] for row in rows[top:]] for i in header.positions.values()}
            tables.append(_table(path, header, columns, np.arange(top + 1, len(rows) + 1), sheet=name))
    if not tables:
        raise max(refusals, key=lambda pair: pair[0])[1]
    read = {table.sheet for table in tables}
    skipped = [name for name, rows in sheets.items() if rows and name not in read]
    notes = tuple(f"Skipped the sheet {name!r} of {path.name}: it has no x and y." for name in skipped)
    return [replace(table, notes=notes, sheet=table.sheet if len(read) > 1 else None) for table in tables]


def _texts(rows: Iterable[Iterable[Any]]) -> Rows:
    return [list(map(_cell_text, row)) for row in islice(rows, PREVIEW_ROWS)]


def _named(path: Path, columns: Mapping[str, list[Any]], chosen: Mapping[str, str]) -> list[Header]:
    """The headers of a format whose columns have names."""
    if headers := recognise(list(columns), chosen, str(path)):
        return [header.within([], _texts(zip(*columns.values(), strict=True))) for header in headers]
    raise NoGaze(f"{path} has no x and y among {listing(list(columns))}. Give --column x=NAME --column y=NAME.")


def _listed(path: Path, columns: Mapping[str, list[Any]], rows: list[int], chosen: Mapping[str, str]) -> list[Table]:
    return [_table(path, header, dict(enumerate(columns.values())), rows) for header in _named(path, columns, chosen)]


def _parquet(path: Path, chosen: Mapping[str, str]) -> list[Table]:
    with pq.ParquetFile(path) as file:
        _check_limit(path, file.metadata.num_rows, MAX_ROWS, "rows")
        first = next(file.iter_batches(PREVIEW_ROWS), file.schema_arrow.empty_table())
        headers = _named(path, first.to_pydict(), chosen)
        names = {i: header.names[i] for header in headers for i in header.positions.values()}
        table = file.read(list(names.values()))
    columns, rows = {i: table[name] for i, name in names.items()}, np.arange(1, len(table) + 1, dtype=np.int32)
    return [_table(path, header, columns, rows) for header in headers]
