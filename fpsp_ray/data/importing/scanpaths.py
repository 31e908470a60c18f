"""JSON with a record for each scanpath, as COCO-Search18 has, flattened into columns."""

import json
from pathlib import Path
from typing import Any

from fpsp_ray.data.importing.headers import NoGaze
from fpsp_ray.errors import UserError


def read_scanpaths(path: Path, encoding: str) -> tuple[dict[str, list[Any]], list[int]]:
    """The cells by key, and each row's record. A record that holds one point is a row as it stands."""
    try:
        records = json.loads(path.read_text(encoding))
    except (json.JSONDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON ({error}). It may be cut short: export it again.") from error
    if not (isinstance(records, list) and records and all(isinstance(record, dict) for record in records)):
        raise NoGaze(f"{path} is not a list of scanpaths, each with name, subject, X and Y. Export it so, or as CSV.")
    columns: dict[str, list[Any]] = {key: [] for record in records for key in record}
    axes = [key for key in columns if key.strip().lower() in ("x", "y")]
    numbers: list[int] = []
    for number, record in enumerate(records, 1):
        lengths = {len(record[axis]) if isinstance(record.get(axis), list) else 1 for axis in axes} or {1}
        if len(lengths) > 1:
            raise UserError(f"{path}, record {number}: X and Y differ in length. Correct it.")
        (length,) = lengths
        numbers += [number] * length
        for key, cells in columns.items():
            value = record.get(key)
            cells += (value + [None] * length)[:length] if isinstance(value, list) else [value] * length
    if any(isinstance(record.get(axis), list) for record in records for axis in axes):
        columns["JSON record"] = numbers
    return columns, numbers
