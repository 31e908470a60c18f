"""Sweep files and the command line's overrides. Nothing heavy is imported, so a typo is refused at once."""

import csv
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import Field, ValidationError

from fpsp_ray.errors import UserError, unknown
from fpsp_ray.pipeline.config import DEFAULTS, Section, refusal, validate

MAX_RUNS = 100_000
MAX_FILE_BYTES = 1_000_000
POOL_TAUS = ("auto", "median")  # worked out from the pool's gaze
PACKAGE = Path(__file__).parents[1]
# A wheel holds the sweeps inside the package, and a checkout beside it.
SHIPPED = PACKAGE / "sweeps" if (PACKAGE / "sweeps").is_dir() else PACKAGE.parent / "sweeps"
NUMBER = r"\s*(\d+\.?\d*|\.\d+)\s*"

Axes = dict[str, list[Any]]


class Search(Section):
    trials: int = Field(default=40, ge=1, le=MAX_RUNS)
    metric: Literal["CC", "Sim", "KLdiv"] = "CC"
    pareto: bool = False


class Header(Section):
    description: str = ""
    adapt: bool = False


@dataclass(frozen=True)
class Case:
    name: str | None
    axes: Axes


@dataclass(frozen=True)
class Sweep:
    name: str
    description: str
    adapt: bool  # whether the file's values give way to what the dataset can do
    cases: list[Case]
    typed: frozenset[str]  # the keys from the command line, which never give way
    search: Search | None


@dataclass
class _Table:
    """One mapping of a file, by dotted key, with each value as the text that was written."""

    texts: dict[str, list[str]] = field(default_factory=dict)
    cases: list["_Table"] = field(default_factory=list)

    def add(self, key: str, texts: list[str], where: str) -> None:
        if key in self.texts:
            raise UserError(f"{key} is given twice ({where}). List its values together, such as {key}=1,2.")
        self.texts[key] = texts

    def pop(self, key: str) -> str | None:
        return ",".join(self.texts.pop(key)) if key in self.texts else None


def read_sweep(name: str, overrides: Sequence[str] = ()) -> Sweep:
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.yaml"))}
    path = shipped.get(name) or Path(name).expanduser()
    if not path.is_file():
        raise UserError(f"There is no file {path}." if path.suffix else unknown("sweep", name, shipped))
    table, typed = _read_file(path), _read_overrides(overrides)
    try:
        header = Header.model_validate({key: table.pop(key) for key in Header.model_fields if key in table.texts})
    except ValidationError as error:
        raise refusal(error) from None
    search = _search(table, typed)
    base, fixed = _axes(table), _axes(typed)
    cases = [_case(case, base, fixed) for case in table.cases or [_Table()]]
    cases.sort(key=lambda case: case.name is None)  # where two give the same run, it keeps its name
    count = sum(math.prod(map(len, case.axes.values())) for case in cases)
    if count > MAX_RUNS and not search:
        raise UserError(f"This grid has {count:,} cells, and the limit is {MAX_RUNS:,}. Split it, or use a search.")
    return Sweep(path.stem, header.description, header.adapt, cases, frozenset(fixed), search)


def _case(table: _Table, base: Axes, fixed: Axes) -> Case:
    """A case loses its name if the command line replaces what the name stands for."""
    name, own = table.pop("name"), _axes(table)
    meant = {key: values for key, values in base.items() if key == "method"} | own
    return Case(name if all(fixed.get(key, meant[key]) == meant[key] for key in meant) else None, base | own | fixed)


def read_overrides(overrides: Sequence[str]) -> Axes:
    return _axes(_read_overrides(overrides))


def _read_overrides(overrides: Sequence[str]) -> _Table:
    table = _Table()
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise UserError(f"{override!r} is not a setting. Write key=value or key=a,b,c, without spaces.")
        text = text.strip().removeprefix("[").removesuffix("]") if text.strip().startswith("[") else text
        texts = [text] if text.startswith("range(") else next(csv.reader([text], skipinitialspace=True))
        table.add(key.strip().lower(), texts, "on the command line")
    return table


def _read_file(path: Path) -> _Table:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{path} is past the limit of {MAX_FILE_BYTES:,} bytes for a sweep file.")
    try:
        # As nodes, values stay text until their setting's type is known: YAML reads 3e-5 as text and 010 as 8.
        return _read_table(yaml.compose(path.read_bytes(), yaml.SafeLoader), path, _Table())
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path} is not valid YAML (UTF-8, or UTF-16 with a BOM): {error}") from None


def _read_table(node: yaml.Node | None, path: Path, table: _Table, prefix: str = "") -> _Table:
    if not isinstance(node, yaml.MappingNode):
        raise UserError(f"{path}, line {node.start_mark.line + 1 if node else 1}: expected lines of `key: value`.")
    for name, value in node.value:
        key, where = prefix + str(name.value).strip().lower(), f"{path}, line {name.start_mark.line + 1}"
        items = value.value if isinstance(value, yaml.SequenceNode) else [value]
        if key == "cases":
            table.cases += [_read_table(item, path, _Table()) for item in items]
            if any(case.cases for case in table.cases):
                raise UserError(f"{where}: a case cannot have cases of its own.")
        elif isinstance(value, yaml.MappingNode):
            _read_table(value, path, table, f"{key}.")
        elif all(isinstance(item, yaml.ScalarNode) for item in items):
            table.add(key, [item.value for item in items], where)
        else:
            raise UserError(f"{where}: {key} takes a value, or a list of values.")
    return table


def _search(table: _Table, typed: _Table) -> Search | None:
    keys = [key for key in (*table.texts, *typed.texts) if key.startswith("search.")]
    given = {key: source.pop(key) for source in (table, typed) for key in keys if key in source.texts}
    for key in given:
        if key.removeprefix("search.") not in Search.model_fields:
            raise UserError(unknown("setting", key, [f"search.{name}" for name in Search.model_fields]))
    try:
        return Search.model_validate({key.removeprefix("search."): given[key] for key in given}) if given else None
    except ValidationError as error:
        raise refusal(error, "search.") from None


def _axes(table: _Table) -> Axes:
    axes = {}
    for key, texts in table.texts.items():
        values = [_value(key, text) for written in texts for text in _unrolled(key, written.strip())]
        if not values:
            raise UserError(f"{key} has no value. Give it one, or leave it out.")
        axes[key] = list(dict.fromkeys(values))
    return axes


def _unrolled(key: str, text: str) -> Iterable[str]:
    """`range(start, stop[, step])`, in exact decimals and without `stop`."""
    if not (match := re.fullmatch(rf"range\({NUMBER},{NUMBER}(?:,{NUMBER})?\)", text)):
        return [text]
    start, stop, step = (Decimal(number or 1) for number in match.groups())
    if not step or (stop - start) / step > MAX_RUNS:
        raise UserError(f"{key}={text} has more than {MAX_RUNS:,} values. Take a larger step.")
    return (str(start + i * step) for i in range(math.ceil((stop - start) / step)))


def _value(key: str, text: str) -> Any:
    if key == "tau" and text.lower() in POOL_TAUS:
        return text.lower()
    if not text and key in DEFAULTS:
        raise UserError(f"{key} has an empty value. Give it one, or write null.")
    return validate({key: None if text.lower() in ("null", "none", "~") else text})[key]
