"""Tables as LaTeX, in which a user's text stays text."""

import re
import unicodedata

import pandas as pd

from fpsp_ray.report.text import plain

ROWS_PER_FLOAT = 40
SHRINK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
SPECIAL = {
    **{character: "\\" + character for character in "&%$#_{}"},
    # At the start of a row, these would be read as options of the line break before it.
    **{character: "{" + character + "}" for character in "[*"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "–": "--"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "†": r"$\dagger$", "·": r"$\cdot$"},
    **{"τ": r"$\tau$", "β": r"$\beta$", "σ": r"$\sigma$", "↑": r"$\uparrow$", "↓": r"$\downarrow$", "−": "$-$"},
}
IN_EVERY_ENGINE = set("ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿČčŁłŒœŠšŽž‘’“”…")


class Bold(str):
    """A cell that is set in bold."""


def _character(character: str) -> str:
    if character in SPECIAL:
        return SPECIAL[character]
    if character.isascii() or character in IN_EVERY_ENGINE:
        return character
    # pdfLaTeX stops at a letter that it has no font for, so only XeLaTeX and LuaLaTeX are shown it.
    return rf"{{\ifdefined\Umathchar {character}\else (U+{ord(character):04X})\fi}}"


def escaped(text: object) -> str:
    composed = unicodedata.normalize("NFC", plain(text))
    return "".join(map(_character, re.sub(r"(?<![\w.])-(?=\d)", "−", composed)))


def _cell(text: object) -> str:
    return rf"\textbf{{{escaped(text)}}}" if isinstance(text, Bold) else escaped(text)


def floats(title: str, caption: str, cells: pd.DataFrame) -> str:
    """`booktabs` floats, each short enough for a page. In one column of two, their type would be tiny."""
    heading, *rows = (" & ".join(map(_cell, row)) + r" \\" for row in [cells.columns, *cells.to_numpy()])
    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    for start in range(0, len(rows), ROWS_PER_FLOAT):
        continued = " (continued)" * (start > 0)
        lines += [
            r"\begin{table*}[htbp]",
            r"\centering\footnotesize",
            rf"\caption{{{escaped(f'{title}{continued}: {caption}')}}}",
            r"\smallskip",
            SHRINK_TO_FIT,
            rf"\begin{{tabular}}{{l{'r' * (cells.shape[1] - 1)}}}",
            r"\toprule",
            heading,
            r"\midrule",
            *rows[start : start + ROWS_PER_FLOAT],
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table*}",
            "",
        ]
    return "\n".join(lines)
