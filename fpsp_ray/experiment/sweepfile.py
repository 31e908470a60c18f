"""Sweep files and the command line's overrides. Nothing heavy is imported, so a typo is refused at once."""

import csv
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import yaml
from pydantic import Field, ValidationError

from fpsp_ray.core.settings import Section
from fpsp_ray.errors import UserError, unknown
from fpsp_ray.pipeline.config import DEFAULTS, PARAMS, SETUP, refusal, validate

if TYPE_CHECKING:
    from fpsp_ray.pipeline.outcome import Outcome

MAX_RUNS = 100_000
MAX_FILE_BYTES = 1_000_000
POOL_TAUS = ("auto", "median")  # worked out from the pool's gaze
PACKAGE = Path(__file__).parents[1]
# A wheel holds the sweeps inside the package, and a checkout beside it.
SHIPPED = PACKAGE / "sweeps" if (PACKAGE / "sweeps").is_dir() else PACKAGE.parent / "sweeps"
NUMBER = r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*"
CALLS = "range(", "uniform(", "loguniform("

Axes = dict[str, list[Any]]
Overrides = Sequence[str] | Mapping[str, Any]  # from a command line, or from Python


class Search(Section):
    trials: int = Field(default=40, ge=1, le=MAX_RUNS)
    metric: Literal["CC", "Sim", "KLdiv", "bits", "ScanMatch", "MultiMatch", "SED"] = "CC"
    pareto: bool = False


class Header(Section):
    description: str = ""
    adapt: bool = False
    data: str = "demo"


@dataclass(frozen=True, repr=False)
class Uniform:
    """A continuous range, for a search. It is an axis's only value."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        if not self.low < self.high or (self.log and self.low <= 0):
            raise UserError(f"{self} is not a range. Give the lower end first{', and above 0' * self.log}.")

    def __repr__(self) -> str:
        return f"{'log' * self.log}uniform({self.low:g}, {self.high:g})"


@dataclass(frozen=True)
class Case:
    name: str | None
    axes: Axes


@dataclass(frozen=True)
class Sweep:
    name: str
    description: str
    data: str
    adapt: bool  # whether the file's values give way to what the dataset can do
    cases: list[Case]
    typed: frozenset[str]  # the keys from the command line, which never give way
    search: Search | None
    tuned: "Outcome | None" = None  # the search whose winner it uses

    @cached_property
    def axes(self) -> Axes:
        """Every value that any case gives."""
        keys = dict.fromkeys(key for case in self.cases for key in case.axes)
        return {key: distinct(value for case in self.cases for value in case.axes.get(key, ())) for key in keys}


@dataclass
class _Table:
    """One mapping of a file, by dotted key, with each value as the text that was written, or as Python gave it."""

    texts: dict[str, list[Any]] = field(default_factory=dict)
    cases: list["_Table"] = field(default_factory=list)

    def add(self, key: str, texts: list[Any], where: str) -> None:
        key = key.strip()
        key = PARAMS + key[len(PARAMS) :] if key.lower().startswith(PARAMS) else key.lower()
        if key in self.texts:
            raise UserError(f"{key} is given twice ({where}). List its values together, such as {key}=1,2.")
        self.texts[key] = _rejoined(texts)

    def pop(self, key: str) -> str | None:
        return ",".join(map(str, self.texts.pop(key))) if key in self.texts else None


def _rejoined(texts: list[Any]) -> list[Any]:
    """A list was cut at every comma, and `range(1, 9)` is one value."""
    whole: list[Any] = []
    for text in texts:
        last = whole[-1].strip().lower() if whole and isinstance(whole[-1], str) else ""
        if last.startswith(CALLS) and not last.endswith(")"):
            whole[-1] += f",{text}"
        else:
            whole.append(text)
    return whole


def read_sweep(
    name: str | None, overrides: Overrides = (), data: str | None = None, tuned: "Outcome | None" = None
) -> Sweep:
    """A shipped sweep, a file, or the overrides alone. The winner of `tuned` replaces the values that it chose."""
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.yaml"))}
    path = shipped.get(name or "") or Path(name or "sweep").expanduser()
    if name and not path.is_file():
        raise UserError(f"There is no file {path}." if path.suffix else unknown("sweep", name, shipped))
    table, typed = _read_file(path) if name else _Table(), _read_overrides(overrides)
    for key in {"data", "split"} & table.texts.keys():  # a file's own data and split may lie beside it
        table.texts[key] = [_beside(path, text) for text in table.texts[key]]
    if "data" in typed.texts:
        table.texts["data"] = typed.texts.pop("data")
    for key, value in tuned.winner.items() if tuned else ():
        if key not in table.texts or key not in ("method", *SETUP):
            table.texts[key] = [value]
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
    title = path.stem if name else _title(fixed, search)
    return Sweep(title, header.description, data or header.data, header.adapt, cases, frozenset(fixed), search, tuned)


def _title(axes: Axes, search: Search | None) -> str:
    """For a sweep that has no file: its methods."""
    methods = [method.rpartition(":")[2] for method in axes.get("method", [DEFAULTS.method])]
    return "-".join([*methods[:4], *["search"] * bool(search)])


def _beside(file: Path, text: str) -> str:
    is_a_name = text.lower() in ("demo", "osie", "psm", "random", "leave-one-out")
    return text if is_a_name or not (file.parent / text).exists() else os.path.join(file.parent, text)  # noqa: PTH118


def _case(table: _Table, base: Axes, fixed: Axes) -> Case:
    """A case loses its name if the command line replaces what the name stands for."""
    name, own = table.pop("name"), _axes(table)
    meant = {key: values for key, values in base.items() if key == "method"} | own
    return Case(name if all(fixed.get(key, meant[key]) == meant[key] for key in meant) else None, base | own | fixed)


def read_overrides(overrides: Overrides) -> Axes:
    return _axes(_read_overrides(overrides))


def _read_overrides(overrides: Overrides) -> _Table:
    table = _Table()
    if isinstance(overrides, Mapping):
        for key, value in overrides.items():
            value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's and pandas' numbers and arrays
            # A hyperparameter may itself be a tuple.
            is_swept = isinstance(value, list | range) or (isinstance(value, tuple) and not key.startswith(PARAMS))
            table.add(key, list(value) if is_swept else [value], "in the settings")
        return table
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise UserError(f"{override!r} is not a setting. Write key=value or key=a,b,c, without spaces.")
        text = text.strip().removeprefix("[").removesuffix("]") if text.strip().startswith("[") else text
        table.add(key, next(csv.reader([text], skipinitialspace=True)), "on the command line")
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
        key, where = prefix + str(name.value).strip(), f"{path}, line {name.start_mark.line + 1}"
        items = value.value if isinstance(value, yaml.SequenceNode) else [value]
        if key.lower() == "cases":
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


def distinct(values: Iterable[Any]) -> list[Any]:
    return list({repr(value): value for value in values}.values())


def _axes(table: _Table) -> Axes:
    axes = {}
    for key, texts in table.texts.items():
        values = [_value(key, one) for given in texts for one in _unrolled(key, given)]
        if not values:
            raise UserError(f"{key} has no value. Give it one, or leave it out.")
        if len(values) > 1 and any(isinstance(value, Uniform) for value in values):
            raise UserError(f"{key} has a continuous range beside other values. Give one or the other.")
        axes[key] = distinct(values)
    return axes


def _unrolled(key: str, given: Any) -> Iterable[Any]:
    """`range(start, stop[, step])` gives exact decimals, without `stop`."""
    if not isinstance(given, str):
        return [given]
    if match := re.fullmatch(rf"(log)?uniform\({NUMBER},{NUMBER}\)", given.strip().lower()):
        return [Uniform(float(match[2]), float(match[3]), bool(match[1]))]
    if not (match := re.fullmatch(rf"range\({NUMBER},{NUMBER}(?:,{NUMBER})?\)", given.strip().lower())):
        return [given.strip()]
    start, stop, step = (Decimal(number or 1) for number in match.groups())
    if not step or (stop - start) / step > MAX_RUNS:
        raise UserError(f"{key}={given} has more than {MAX_RUNS:,} values. Take a larger step.")
    return (f"{start + i * step:f}" for i in range(math.ceil((stop - start) / step)))


def _value(key: str, given: Any) -> Any:
    if isinstance(given, Uniform):
        return replace(given, low=_value(key, given.low), high=_value(key, given.high))
    text = given.lower() if isinstance(given, str) else None
    if key == "tau" and text in POOL_TAUS:
        return text
    if text == "" and (key in DEFAULTS or key.startswith(PARAMS)):
        raise UserError(f"{key} has an empty value. Give it one, or write null.")
    # For a hyperparameter, `none` may be one of its own words.
    is_null = text in ("null", "~") or (text == "none" and not key.startswith(PARAMS))
    return validate({key: None if is_null else given})[key]
