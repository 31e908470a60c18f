"""Numbers as they are printed, and names as text that no format will interpret."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

MISSING = "–"
LATEX = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        # At the start of a row, these would be read as options of the line break before it.
        **{character: "{" + character + "}" for character in "[*"},
        **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "–": "--"},
        **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "†": r"\dag{}", "·": r"$\cdot$"},
        **{"τ": r"$\tau$", "β": r"$\beta$", "σ": r"$\sigma$", "↑": r"$\uparrow$", "↓": r"$\downarrow$", "−": "$-$"},
    }
)


def plain(text: object) -> str:
    """Without control characters, which would steer a terminal or break an SVG."""
    return "".join(" " if unicodedata.category(c) in ("Cc", "Cs", "Cn") else c for c in str(text))


def brief(text: object, width: int = 44) -> str:
    """Cut in the middle, because long names tend to differ at their ends."""
    whole = plain(text)
    return whole if len(whole) <= width else f"{whole[: width // 2 - 1]}…{whole[-(width // 2) :]}"


def latex(text: object) -> str:
    return re.sub(r"(?<![\w.])-(?=\d)", "−", plain(text)).translate(LATEX)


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


def number(value: float, form: str = ".4f") -> str:
    return MISSING if pd.isna(value) else format(value, form)


def signed(value: float) -> str:
    return number(value, "+z.4f")


def span(low: float, high: float) -> str:
    return MISSING if pd.isna(low) else f"[{signed(low)}, {signed(high)}]"


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def listing(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
