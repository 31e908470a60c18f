"""From a table's cells to names and numbers."""

import re
import unicodedata
from contextlib import suppress
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fpsp_ray.data.importing.headers import UNITS_BY_ROLE
from fpsp_ray.data.importing.tables import Table, encoded
from fpsp_ray.data.options import DecimalMark
from fpsp_ray.errors import UserError

MISSING = ["", ".", "-", "nan", "na", "n/a", "#n/a", "null", "none"]
COUNTERS = "time", "index", "order"
MARKS = {DecimalMark.POINT: ".", DecimalMark.COMMA: ","}
NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"


def clean(name: str) -> str:
    """One spelling of what looks the same. Quotes survive parsing when a space follows the separator."""
    name = re.sub(r'^ +"(.*)" *$', r"\1", name).replace("\xa0", " ")
    return unicodedata.normalize("NFC", name).strip().strip("\ufeff\u200b")


def coded(cells: pa.ChunkedArray, sort: bool = False) -> tuple[list[str], np.ndarray]:
    """The distinct names, and each cell's index into them."""
    column = encoded(cells).combine_chunks()
    indices, names = column.indices.to_numpy(), list(map(clean, column.dictionary.to_pylist()))
    used = np.zeros(len(names), bool)
    used[indices] = True
    distinct = dict.fromkeys(compress(names, used))
    index = {name: i for i, name in enumerate(sorted(distinct, key=str.casefold) if sort else distinct)}
    codes = np.array([index.get(name, -1) for name in names], np.int32)
    return list(index), indices if (codes == np.arange(len(codes))).all() else codes[indices]


def numbers(table: Table, decimal: DecimalMark | None) -> dict[str, np.ndarray]:
    """The columns of numbers as float64, with NaN where they are missing."""
    cells = {role: column for role, column in table.cells.items() if role in UNITS_BY_ROLE}
    texts = {role: column for role, column in cells.items() if column.type == pa.string()}
    measures = {role: text for role, text in texts.items() if role not in COUNTERS}
    mark = MARKS[decimal] if decimal else _decimal_mark(table, measures)
    for role, text in texts.items():
        try:
            own = _decimal_mark(table, measures | {role: text}) if role in COUNTERS and not decimal else mark
            cells[role] = _parse(table, role, text, own)
        except UserError:
            if role not in COUNTERS or role in table.header.chosen:
                raise
            del cells[role]  # such as the time of day: the import does without
    values = {role: column.to_numpy() for role, column in cells.items()}
    values |= {
        role: np.where(huge, np.nan, column) for role, column in values.items() if (huge := np.isinf(column)).any()
    }
    return values if "duration" in values else values | {"duration": np.full(len(table.rows), np.nan)}


def _grouped(mark: str) -> str:
    """A number whose thousands `mark` divides."""
    return rf"^[-+−]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([^\d{mark}]\d*)?$"


def _has(text: pa.ChunkedArray, mark: str) -> bool:
    """May be true of cells that were sliced away, which costs only time."""
    return any(mark.encode() in bytes(chunk.buffers()[2] or b"") for chunk in text.chunks)


def _first_decimal(text: pa.ChunkedArray, mark: str) -> int | None:
    """The first cell in which `mark` can only be the decimal mark."""
    start = 0
    for chunk in text.chunks if _has(text, mark) else ():
        rows = np.flatnonzero(pc.match_substring_regex(chunk, rf"[{mark}]\d"))
        cells = pc.utf8_trim_whitespace(chunk.take(rows))
        if len(rows := rows[~np.array(pc.match_substring_regex(cells, _grouped(mark)))]):
            return start + int(rows[0])
        start += len(chunk)
    return None


def _decimal_mark(table: Table, texts: dict[str, pa.ChunkedArray]) -> str:
    """One mark for the whole table, so that `0,25` in one column explains `1.390` in another."""
    sure = {
        mark: f"{text[row].as_py()!r} in row {table.rows[row]}"
        for mark in MARKS.values()
        for text in texts.values()
        if (row := _first_decimal(text, mark)) is not None
    }
    if len(sure) > 1:
        raise UserError(f"{table.label} mixes decimal points and commas: {' and '.join(sure.values())}. Use one kind.")
    if sure:
        return next(iter(sure))
    texts = {role: pc.utf8_trim_whitespace(text) for role, text in texts.items() if _has(text, ".") or _has(text, ",")}
    for mark in "," if table.separator == "," else ",.":
        marked = {role: pc.match_substring_regex(text, rf"\d[{mark}]\d") for role, text in texts.items()}
        points = pa.chunked_array(
            [c for role in texts if role in "xy" for c in texts[role].filter(marked[role]).chunks], pa.string()
        )
        # No screen is ten thousand pixels wide, so a column full of 638.890 has decimals.
        if (pc.mean(pc.match_substring_regex(points, r"^\d\d")).as_py() or 0) > 0.5:
            return mark
        for role, mask in marked.items():
            if (row := pc.index(mask, True).as_py()) >= 0:
                raise UserError(
                    f"{table.at(row)}: the {mark!r} in {texts[role][row].as_py()!r} could mark decimals or thousands. "
                    "Say which mark the decimals have, with --decimal point or --decimal comma."
                )
    return "."


def _parse(table: Table, role: str, cells: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    thousands = "." if mark == "," else ","
    if not _has(cells, thousands):
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.float64())
    cells = pc.utf8_trim_whitespace(cells)

    def plain(text: pa.ChunkedArray) -> pa.ChunkedArray:
        text = pc.if_else(pc.is_in(text, pa.array(MISSING)), None, text)
        if _has(text, thousands):
            # Any other use of that mark is made unreadable, and so reported.
            grouped = pc.match_substring_regex(text, _grouped(thousands))
            text = pc.if_else(
                grouped, pc.replace_substring(text, thousands, ""), pc.replace_substring(text, thousands, "?")
            )
        return pc.replace_substring(text, ",", ".") if mark == "," else text

    with suppress(pa.ArrowInvalid):
        return plain(cells).cast(pa.float64())
    text = pc.replace_substring(pc.utf8_lower(pc.utf8_normalize(cells, "NFKC")), "−", "-")
    text = plain(pc.replace_substring_regex(pc.utf8_trim(text, '"'), r"(\d)[ '’](\d{3})\b", r"\1\2"))
    if (row := pc.index(pc.match_substring_regex(text, NUMBER), False).as_py()) >= 0:
        raise UserError(
            f"{table.at(row)}: {cells[row].as_py()[:40]!r} under {table.header.name(role)!r} is not a number with "
            f"the decimal mark {mark!r}. Correct the cell, or empty it."
        )
    return text.cast(pa.float64())
