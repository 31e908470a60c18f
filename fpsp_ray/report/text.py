"""Numbers as they are printed, and names as text that no format will interpret."""

import re
import textwrap
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

MISSING = "–"


def plain(text: object) -> str:
    """Without control characters, which would steer a terminal or break an SVG."""
    return "".join(" " if unicodedata.category(c) in ("Cc", "Cs", "Cn") else c for c in str(text))


def brief(text: object, width: int = 44) -> str:
    """Cut in the middle, because long names tend to differ at their ends."""
    whole = plain(text)
    return whole if len(whole) <= width else f"{whole[: width // 2 - 1]}…{whole[-(width // 2) :]}"


def wrapped(text: str, width: int) -> list[str]:
    """Lines that keep `τ = 0.7` together, and a stamp's parts whole where they fit."""
    parts = text.split(" · ") if len(text) > width else [text]
    lines = [line for part in parts for line in textwrap.wrap(part.replace(" = ", "\xa0=\xa0"), width)]
    return [line.replace("\xa0", " ") for line in lines]


def csv(frame: pd.DataFrame) -> str:
    """An apostrophe goes before text that a spreadsheet would run as a formula."""

    def inert(value: Any) -> Any:
        return re.sub(r"^(?=\s*[=+\-@])", "'", plain(value)) if isinstance(value, str) else value

    words = {name: frame[name].astype(object).map(inert) for name in frame.select_dtypes(exclude=["number", "bool"])}
    return frame.assign(**words).rename(columns=inert).to_csv(index=False, lineterminator="\n", float_format="%.10g")


def setting(value: Any) -> str:
    """As typed on the command line, whichever dtype the column has; empty where the method ignores it."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if pd.isna(value) is True:
        return ""
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def rounded(value: Any) -> str:
    """A value from a continuous range is shown to four digits."""
    return f"{value:.4g}" if isinstance(value, float) and value % 1 > 0 else setting(value)


def number(value: float, form: str = ".4f") -> str:
    return MISSING if pd.isna(value) else format(value, form)


def signed(value: float) -> str:
    return number(value, "+z.4f")


def bound(value: float, decimals: int = 4) -> str:
    """An interval's end keeps its sign where it rounds to zero, because the verdict follows from that sign."""
    return number(value, f"+.{decimals}f")


def span(low: float, high: float, decimals: int = 4) -> str:
    return MISSING if pd.isna(low) else f"[{bound(low, decimals)}, {bound(high, decimals)}]"


def extent(values: pd.Series) -> str:
    """From the lowest of some gains to the highest."""
    return " to ".join(dict.fromkeys([signed(values.min()), signed(values.max())]))


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def listing(parts: list[str], most: int | None = None) -> str:
    if most and len(parts) > most:
        parts = [*parts[:most], f"{len(parts) - most:,} more"]
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
