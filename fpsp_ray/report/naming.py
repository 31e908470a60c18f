"""Names for a paper, and names for a row that stands for several runs."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from fpsp_ray.pipeline.labels import spelt
from fpsp_ray.report.text import listing, plain, setting
from fpsp_ray.report.view import View
from fpsp_ray.tracking.names import UNFAIR_MARK
from fpsp_ray.tracking.statistics import UNFAIR

IN_PRINT = {
    **{name: name.upper() for name in ("usm", "fpsp", "gbvs", "ais", "isvf", "ispsm")},
    **{name: name.capitalize() for name in ("uniform", "bayes", "itti", "signature", "search winner")},
    **{name: name.capitalize() for name in ("scanpath", "replay", "embedding", "mixture")},
    **{"center": "Centre prior", "salgan": "SalGAN", "baseline1": "Baseline 1", "baseline2": "Baseline 2"},
}
SYMBOLS = {"tau": "τ", "shots": "C"}
MOST_ALSO = 3


def printed(name: str) -> str:
    """A method or a strategy as a paper spells it. A user's own keeps its name."""
    return IN_PRINT.get(name, plain(name))


def symbol(axis: str) -> str:
    return SYMBOLS.get(axis, axis.removeprefix("params.").replace(".", " ").replace("_", " "))


def in_words(axis: str, value: Any) -> str:
    """Such as `τ = 0.7`, `AIS` or `no residual`."""
    text = setting(value) or spelt(value)
    if axis in ("method", "selection"):
        return printed(text)
    if text in ("true", "false"):
        return f"{'with' if text == 'true' else 'no'} {symbol(axis.rpartition('.')[2])}"
    if (axis, text) == ("fit", "other"):
        return "another viewer's fit"
    return plain(f"{symbol(axis)} = {text}")


def readable(view: View, label: str) -> str:
    """As `view.names`, for a paper: `FPSP, AIS, τ = 0.7`."""
    method, case = view.summary.at[label, "method"], view.cases[label]
    name = ", ".join(in_words(axis, value) for axis, value in view.telling(label).items()) or printed(label)
    if case and ((view.cases == case) & (view.summary["method"] == method)).sum() > 1:
        name = f"{name}: {case}"
    elif case.partition(" ")[0] == method:
        name = printed(method) + case.removeprefix(method)
    elif case:
        name = f"{printed(method)}: {case}"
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
        return [readable(view, one) + plain(_also(view, one, groups[one], in_words)) for one in labels]
    return [view.names[one] + plain(_also(view, one, groups[one], "{}={}".format)) for one in labels]
