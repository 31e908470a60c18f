"""Paired differences, drawn: every method against `usm`, and each against its other controls."""

import numpy as np
import pandas as pd

from fpsp_ray.report import charts, tables
from fpsp_ray.report.answers.ablation import ranked, without_controls
from fpsp_ray.report.blocks import Figure, Section
from fpsp_ray.report.claims import differing, gains
from fpsp_ray.report.contrasts import ABLATION, RANDOM, Contrast
from fpsp_ray.report.findings import said
from fpsp_ray.report.naming import row_names
from fpsp_ray.report.text import plain
from fpsp_ray.report.view import View
from fpsp_ray.tracking.statistics import CONTROL, UNFAIR

MOST_ROWS = 24
GAIN = "Gain in CC over USM"
COLOURS = "blue is better, orange worse, and hollow grey is not shown to be either."
KEY = "Lines are 95% intervals over {}: " + COLOURS


def _swarms(view: View, gaps: pd.DataFrame, groups: pd.Series, title: str, quantity: str) -> Figure:
    """A row for each group, with a dot for each of its differences."""
    members = {str(name): own for name, own in gaps.groupby(groups, sort=False)}
    axes, middles = charts.rows([f"{name}\n{differing(own['verdict'])}" for name, own in members.items()], quantity)
    for own, middle in zip(members.values(), middles, strict=True):
        charts.dots(axes, own, middle + np.linspace(-0.9, 0.9, len(own) + 2)[1:-1], 7)
    caption = f"A dot for each of the {len(gaps):,} settings. By its 95% interval over {view.interval}, {COLOURS}"
    return charts.finish(axes, title, view.source, caption)


def _figure(view: View, gaps: pd.DataFrame, twins: pd.Series, title: str, quantity: str, by: pd.Series) -> Figure:
    """All of `gaps`, which are by label: as a forest plot if they fit, and otherwise in groups `by` label."""
    if len(distinct := gaps[gaps.index.isin(twins)]) > MOST_ROWS:
        return _swarms(view, gaps, by[gaps.index], title, quantity)
    axes = charts.forest(distinct, row_names(view, distinct.index, twins, paper=True), quantity)
    return charts.finish(axes, title, view.source, KEY.format(view.interval))


def _methods(view: View) -> pd.Series:
    """Each label's method, as a paper names it."""
    methods = view.summary["method"]
    names = {method: view.with_caveat(view.title(method), label) for label, method in methods.drop_duplicates().items()}
    return methods.map(names)


def overview(view: View) -> Section:
    labels = view.summary.index[~view.summary["CC_verdict"].isin([CONTROL, UNFAIR])]
    if labels.empty:
        return Section("Against usm", [])
    title, methods = "Gain in CC over the universal map", _methods(view)
    return Section("Against usm", [_figure(view, gains(view, labels), view.twins, title, GAIN, methods)])


def _twins(view: View, pairs: pd.DataFrame) -> pd.Series:
    """For each pair's label, that of the first pair with the same scores on both sides."""
    sides = [pairs[side].map(view.twins) for side in ("label", "other")]
    return pairs["label"].groupby(sides).transform("first").set_axis(pairs["label"])


def _groups(view: View, contrast: Contrast) -> pd.Series:
    """For each label, the name of the rows that it belongs with."""
    methods = _methods(view)
    return methods + ", " + view.settings["selection"].map(view.title) if contrast.rival == RANDOM else methods


def _title(contrast: Contrast) -> str:
    """It must stand alone, as the name of a file."""
    owners = contrast.pairs["who"].unique()
    owner = f"{owners[0]}'s " if len(owners) == 1 else "each method's "
    rival = owner + contrast.rival.removeprefix("its ") if contrast.rival.startswith("its ") else contrast.rival
    return plain(f"Difference in CC from {rival}")


def against(view: View, contrast: Contrast) -> Section:
    pairs, groups, title = contrast.pairs, _groups(view, contrast), _title(contrast)
    if contrast.rival == ABLATION:
        pairs = ranked(view, pairs).drop(columns="method")
    else:
        pairs = pairs.iloc[pairs["label"].map(groups).factorize()[0].argsort(kind="stable")]
    figures: list[Figure] = []
    names = view.names[pairs["label"]].tolist()
    if pairs["label"].is_unique:  # they are not where every method meets every other
        twins = _twins(view, pairs)
        drawn = without_controls(view, pairs) if contrast.rival == ABLATION else pairs
        if contrast.charted and twins.nunique() > 1:
            figures.append(_figure(view, drawn.set_index("label"), twins, title, title, groups))
        if twins.nunique() <= tables.MOST_ROWS:  # a longer table is cut, and its CSV then has every pair
            pairs = pairs[pairs["label"].isin(twins)]
            names = row_names(view, pairs["label"], twins)
    named = pairs.assign(label=names, other=pairs["other"].map(view.names))
    table = tables.gaps(title, view.stamp, named, folded=bool(figures) or len(named) > MOST_ROWS // 2)
    return Section(contrast.title, [*figures, table], said(view, contrast))
