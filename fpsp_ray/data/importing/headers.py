"""Which layout a row is the header of, and which column has each role."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from itertools import zip_longest

from fpsp_ray.data.importing import layouts
from fpsp_ray.data.importing.layouts import PLAIN, PRO_LAB, Layout
from fpsp_ray.data.options import TimeUnit, Units
from fpsp_ray.errors import UserError

OF_THE_IMAGE = "mcsnorm", "mcspx"  # Tobii's positions on the image
POSITION_UNITS: dict[str, Units | None] = {  # best first
    "mcsnorm": Units.FRACTION,
    "": None,
    **dict.fromkeys(("px", "pix", "pixel", "pixels", "dacspx", "adcspx", "rcspx", "mcspx"), Units.PIXELS),
    **dict.fromkeys(("norm", "normalized", "normalised"), Units.FRACTION),
    **dict.fromkeys(("deg", "degrees"), Units.DEGREES),
    "percent": Units.PERCENT,
}
TIME_UNITS: dict[str, TimeUnit | None] = {
    "": None,
    **dict.fromkeys(("ms", "msec", "milliseconds"), TimeUnit.MS),
    **dict.fromkeys(("us", "μs", "microseconds"), TimeUnit.US),
    **dict.fromkeys(("sec", "secs", "seconds"), TimeUnit.S),
    "nanoseconds": TimeUnit.NS,
}
SIZES = "left", "top", "width", "height", "anchor", "media width", "media height"
UNITS_BY_ROLE: dict[str, Mapping[str, object]] = {  # the roles that hold numbers
    **dict.fromkeys(("x", "y", *SIZES), POSITION_UNITS),
    **dict.fromkeys(("duration", "time"), TIME_UNITS),
    "index": {"": None},
    "order": {"": None},
}
SNAPSHOT = r"(?i)\s*Mapped[\s_]*fixation[\s_]*X[\s_]*\[(.+?)\]"
MAIN_ROLES = "subject", "image", "x", "y", "duration"

Rows = Sequence[Sequence[str]]


class NoGaze(UserError):
    """A file that holds no gaze that we read. In a folder, that is a stray file."""

    def __init__(self, message: str, what: str = "with no x and y") -> None:
        super().__init__(message)
        self.what = what


def unread(label: object, kind: str, remedy: str) -> NoGaze:
    return NoGaze(f"{label} is {kind}, which is not read. {remedy}.", f"of a kind that is not read ({kind})")


@lru_cache(maxsize=4096)
def folded(text: str) -> str:
    """Without case, width, spaces or punctuation. A lone `s`, `ns` and `%` are spelt out, so that they stay units."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("%", "percent")
    text = re.sub(r"[\W_]ns\W*$", "nanoseconds", re.sub(r"[\W_]s\W*$", "sec", text))
    return re.sub(r"[\W_]+", "", text)


@cache
def alternatives(text: str) -> list[str]:
    return [key for part in text.split("|") if (key := folded(part))]


def listing(names: Sequence[str]) -> str:
    names = [name.strip()[:40] for name in names if name.strip()]
    return ", ".join(map(repr, names[:30])) + (f" and {len(names) - 30} more" if len(names) > 30 else "")


@dataclass(frozen=True, eq=False)
class Header:
    layout: Layout
    names: Sequence[str]
    positions: dict[str, int]  # by role
    chosen: frozenset[str]  # the roles that the user named
    fixed: dict[str, str] = field(default_factory=dict)  # roles with one value, which no column gives
    others: dict[int, set[str]] = field(default_factory=dict)  # the first values of each column that has no role

    def name(self, role: str) -> str:
        return self.names[self.positions[role]].strip()

    def unit(self, role: str) -> str:
        """The unit that the role's header ends with, as a key of its table above."""
        return max((unit for unit in UNITS_BY_ROLE[role] if folded(self.name(role)).endswith(unit)), key=len)

    def within(self, above: Rows, below: Rows) -> "Header":
        """Completed by the rows around it."""
        fixed, positions = dict(self.fixed), dict(self.positions)
        for role, keys in self.layout.preamble.items():
            for row in above:
                key, _, value = ":".join(cell for cell in row if cell.strip()).partition(":")
                if folded(key) in alternatives(keys) and value.strip(": "):
                    fixed[role] = value.strip(": ")
        columns = enumerate(zip_longest(*below, fillvalue=""))
        others = {i: set(cells) for i, cells in columns if i < len(self.names) and i not in positions.values()}
        for i, cells in others.items() if self.layout is PLAIN else ():
            # Whatever its name, a column that has fixations among saccades says which rows are which.
            words = {folded(cell) for cell in cells if not cell[-1:].isdigit()}
            if all(words & set(alternatives(kind)) for kind in (layouts.FIXATION_WORDS, layouts.OTHER_EVENT_WORDS)):
                positions["kind"] = i
        return replace(self, positions=positions, fixed=fixed, others=others)


class _Row:
    """Looks columns up by the spellings that a layout allows."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.by_key = defaultdict(list)
        for i, name in enumerate(names):
            self.by_key[folded(name)].append(i)

    def find(self, headers: str, role: str = "x") -> list[int]:
        for tier in headers.split(";"):
            stems = alternatives(tier)
            wanted = [stem + unit for stem in stems for unit in UNITS_BY_ROLE.get(role, [""])]
            plurals = [f"{stem}s" for stem in stems if role in MAIN_ROLES]
            if found := [i for key in dict.fromkeys(wanted + plurals) for i in self.by_key.get(key, ())]:
                return found
        return []

    def named(self, name: str) -> list[int]:
        exact = [i for i, own in enumerate(self.names) if own.strip() == name]
        return exact or (self.by_key.get(folded(name), []) if folded(name) else [])

    def fits(self, layout: Layout) -> bool:
        return all(self.find(headers) for headers in (layout.columns["x"], layout.columns["y"], layout.sign) if headers)


def recognise(names: Sequence[str], chosen: Mapping[str, str], label: str) -> list[Header]:
    """The tables that the row `names` heads: one, or none, or one for each snapshot. `chosen` is the user's own."""
    row = _Row(names)
    own_x = [names[i] for i in row.named(chosen["x"])] if "x" in chosen else []
    mapped = own_x or ([] if row.find(PRO_LAB.columns["image"]) else names)
    if snapshots := [match[1] for name in mapped if (match := re.match(SNAPSHOT, name))]:
        headers = {name: _header(row, layouts.snapshot(name), chosen, label) for name in snapshots}
        return [replace(header, fixed={"image": name}) for name, header in headers.items()]
    if layout := next(filter(row.fits, (*layouts.VENDORS, layouts.SCANPATHS)), None):
        return [_header(row, layout, chosen, label)]
    for sign, (kind, remedy) in layouts.UNREAD_HEADERS.items():
        if not own_x and row.find(sign) and not row.find("x"):
            raise unread(label, kind, remedy)
    found = (row.named(chosen[axis]) if axis in chosen else row.find(PLAIN.columns[axis]) for axis in "xy")
    return [_header(row, PLAIN, chosen, label)] if all(found) else []


def _header(row: _Row, layout: Layout, chosen: Mapping[str, str], label: str) -> Header:
    names = row.names
    positions: dict[str, int] = {}
    for role in dict.fromkeys([*chosen, *layout.columns]):
        found = row.named(chosen[role]) if role in chosen else row.find(layout.columns[role], role)
        if role in chosen and not found:
            raise UserError(f"{label} has no column {chosen[role]!r}. Give --column {role}= one of {listing(names)}.")
        if not found:
            continue
        # A vendor ranks its columns. A plain table's rivals are a question, unless one bears the role's own name.
        best = folded(names[found[0]])
        rivals = row.by_key[best] if layout is not PLAIN or best == role else found
        if len(rivals := [i for i in rivals if i in found]) > 1 and role in MAIN_ROLES:
            raise UserError(
                f"{label} has several columns that could be the {role}: {listing([names[i] for i in rivals])}. "
                f"Choose one with --column {role}=NAME, renaming it if they share a name."
            )
        if role in chosen or role in MAIN_ROLES or found[0] not in [positions[own] for own in chosen]:
            positions[role] = found[0]
    if positions["x"] == positions["y"]:
        raise UserError(f"x and y are the same column of {label}. Give both --column x=NAME and --column y=NAME.")
    header = Header(layout, names, positions, frozenset(chosen))
    if (header.unit("x") in OF_THE_IMAGE) != (header.unit("y") in OF_THE_IMAGE):
        raise UserError(f"Of x and y in {label}, only one is on the image. Give --column x=NAME and --column y=NAME.")
    return header
