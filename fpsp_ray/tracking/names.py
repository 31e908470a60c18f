"""From the names that a report printed back to labels."""

import pandas as pd

from fpsp_ray.errors import UserError, unknown

MOST_LISTED = 20
STAMPED = ("selection", "shots", "tau", "protocol")  # a table's stamp may give these, so that its names need not
VALIDATION_SUFFIX, UNFAIR_MARK = " (validation)", " †"


def _shortens(name: str, row: dict) -> bool:
    """Whether `name` is the row's label, less some of what a stamp gives."""
    given, whole = set(name.split(" ")), set(row["label"].split(" "))
    left_out = whole - given
    return given <= whole and all(word == row["selection"] or word.partition("=")[0] in STAMPED for word in left_out)


def _is_case(name: str, row: dict) -> bool:
    """Whether `name` is the row's case: alone, or after its method or its short name."""
    before = name.removesuffix(f": {row['case']}")
    return name == row["case"] or (before != name and (before == row["method"] or _shortens(before, row)))


def _candidates(typed: str, rows: list[dict]) -> list[dict]:
    name = typed.strip().removesuffix(UNFAIR_MARK).removeprefix("“").removesuffix("”")
    while name:
        if found := [row for row in rows if _is_case(name, row)] or [row for row in rows if _shortens(name, row)]:
            return found
        is_caveat = name.endswith(")") and not name.endswith(VALIDATION_SUFFIX)
        name = name.rpartition(" (")[0] if is_caveat else ""
        name += ")" * (name.count("(") > name.count(")"))  # the caveat had brackets of its own
    raise UserError(unknown("label", typed, (row["label"] for row in rows)))


def resolve(rows: pd.DataFrame, name: str, other: str) -> tuple[str, str]:
    """The two labels of `paired` rows that these names stand for."""
    described = rows.drop_duplicates("label")[["label", "case", "method", "selection", "protocol", "validation"]]
    if {name, other} <= set(described["label"]):
        return name, other
    records = described.astype(object).fillna("").to_dict("records")
    ours, theirs = _candidates(name, records), _candidates(other, records)

    # Each protocol has a table of its own, with the same short names. Two names are of one table if they can be.
    def table(row: dict) -> tuple:
        return row["protocol"], row["validation"]

    shared = set(map(table, ours)) & set(map(table, theirs))
    labels = []
    for typed, found in ((name, ours), (other, theirs)):
        named = [row["label"] for row in found if not shared or table(row) in shared]
        if len(named) > 1 and not (typed in named and len(shared) < 2):
            listed = ", ".join(map(repr, named[:MOST_LISTED])) + ", …" * (len(named) > MOST_LISTED)
            raise UserError(f"{typed!r} could be any of {len(named):,} labels. Give one of them: {listed}.")
        labels.append(typed if typed in named else named[0])
    return labels[0], labels[1]
