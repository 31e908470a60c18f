"""Names for a paper, and names for a row that stands for several runs."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pandas as pd

from fpsp_ray.pipeline.labels import spelt
from fpsp_ray.report.text import listing, plain, setting
from fpsp_ray.report.view import View
from fpsp_ray.tracking.names import UNFAIR_MARK
from fpsp_ray.tracking.statistics import UNFAIR

SYMBOLS = {"tau": "τ", "shots": "C"}
MOST_ALSO = 3


def symbol(axis: str) -> str:
    return SYMBOLS.get(axis, axis.removeprefix("params.").replace(".", " ").replace("_", " "))


def in_words(view: View, axis: str, value: Any) -> str:
    """Such as `τ = 0.7`, `AIS` or `no residual`."""
    text = setting(value) or spelt(value)
    if axis in ("method", "selection"):
        return view.title(text)
    if text in ("true", "false"):
        return f"{'with' if text == 'true' else 'no'} {symbol(axis.rpartition('.')[2])}"
    if (axis, text) == ("fit", "other"):
        return "another viewer's fit"
    return plain(f"{symbol(axis)} = {text}")


def readable(view: View, label: str) -> str:
    """As `view.names`, for a paper: `FPSP, AIS, τ = 0.7`."""
    method, case = view.summary.at[label, "method"], view.cases[label]
    words = [in_words(view, axis, value) for axis, value in view.telling(label).items()]
    name = ", ".join(words) or plain(label[0].upper() + label[1:])
    if case and ((view.cases == case) & (view.summary["method"] == method)).sum() > 1:
        name = f"{name}: {case}"
    elif case.partition(" ")[0] == method:
        name = view.title(method) + case.removeprefix(method)
    elif case:
        name = f"{view.title(method)}: {case}"
    return view.with_caveat(name, label) + UNFAIR_MARK * (view.summary.at[label, "CC_verdict"] == UNFAIR)


def values(view: View, axis: str, labels: pd.Index, among: pd.Index) -> list[str]:
    """The values that `labels` have on `axis`. Three numbers or more that follow each other in `among` are a range."""
    text, numbers = view.settings[axis], view.numbers(among, axis)
    chosen = set(text[labels])
    found: list[str] = []
    for is_chosen, following in itertools.groupby(text[numbers.index].unique(), chosen.__contains__):
        if is_chosen:
            run = list(following)
            found += [f"{run[0]} to {run[-1]}"] if len(run) > 2 else run
    return found + list(text[labels.difference(numbers.index, sort=False)].unique())


def _also(view: View, label: str, twins: pd.Index, spell: Callable[[str, str], str]) -> str:
    if (others := twins.drop(label)).empty:
        return ""
    if (view.cases[others] != "").all() and view.cases[twins].is_unique:
        return f" (also {listing(view.cases[others].tolist(), MOST_ALSO)})"
    if axis := view.sole_axis(twins):
        levels = values(view, axis, others, view.summary.index)
        return f" (also {spell(axis, listing(levels, MOST_ALSO))})"
    return f" (and {len(others):,} more)"


def row_names(view: View, labels: Sequence[str], twins: pd.Series, paper: bool = False) -> list[str]:
    """The names of `labels`, each with the others that it stands for in `twins`."""
    groups = twins.index.groupby(twins)
    if paper:
        return [readable(view, one) + plain(_also(view, one, groups[one], partial(in_words, view))) for one in labels]
    return [view.names[one] + plain(_also(view, one, groups[one], "{}={}".format)) for one in labels]
