"""Gains along the numeric axes of a sweep: curves with intervals, and a heat map over two axes."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator, PercentFormatter

from fpsp_ray.report import charts
from fpsp_ray.report.answers import shots
from fpsp_ray.report.blocks import Figure, Section
from fpsp_ray.report.findings import answers
from fpsp_ray.report.naming import in_words, readable, symbol
from fpsp_ray.report.text import listing, number
from fpsp_ray.report.view import FEWEST_POINTS, View
from fpsp_ray.tracking.statistics import BETTER, METRICS, WORSE

AXES = {"tau": ("τ", "Threshold τ"), "shots": ("the number of images", "Images shown, C")}  # in a title; on an axis
MOST_AXES, MOST_DIVIDED, MOST_SERIES, MOST_BANDS, MOST_MARKERS = 4, 3, 8, 2, 30
APART = 0.009  # series are set this share of the axis apart

Series = dict[str, pd.Series]  # for each curve's name, its labels and their numbers


def _words(axis: str) -> tuple[str, str]:
    return AXES.get(axis, (axis, symbol(axis)))


def _held(view: View, methods: list[str], free: list[str]) -> str:
    held = [f"{method} at {settings}" for method in methods if (settings := view.held(method, free))]
    return f" Held fixed: {'; '.join(held)}." if held else ""


def _panel(axis: str, series: Series) -> Axes:
    panel, x = charts.panel(), pd.concat(series.values())
    panel.set_xlabel(_words(axis)[1])
    if axis != "tau" and x.min() > 0 and x.max() >= 20 * x.min():
        panel.set_xscale("log")
        levels = np.unique(x)
        wanted = np.log(np.geomspace(levels[0], levels[-1], 7 if levels[0] >= 0.1 else 4))
        places = np.unique(levels[np.abs(np.log(levels) - wanted[:, None]).argmin(1)])
        panel.set_xticks(places, [f"{place:g}" for place in places])
        panel.xaxis.set_minor_locator(NullLocator())
    return panel


def _apart(panel: Axes, series: Series) -> list[np.ndarray]:
    """Where each series is drawn: a little to the side of the next, so that curves that coincide all show."""
    scale = panel.xaxis.get_transform()
    step = APART * np.ptp(scale.transform(pd.concat(series.values()).to_numpy(float)))
    shifts = step * (np.arange(len(series)) - (len(series) - 1) / 2)
    places = (scale.transform(x.to_numpy(float)) + shift for x, shift in zip(series.values(), shifts, strict=True))
    return list(map(scale.inverted().transform, places))


def _lines(view: View, panel: Axes, series: Series, column: str) -> dict[str, Any]:
    """With intervals, if `column` has them."""
    marks = {}
    for index, ((name, x), places) in enumerate(zip(series.items(), _apart(panel, series), strict=True)):
        rows, look = view.summary.loc[x.index], charts.look(index)
        dashes, every = charts.DASHES[index % len(charts.DASHES)], -(-len(x) // MOST_MARKERS)
        (marks[name],) = panel.plot(places, rows[column], linestyle=dashes, markevery=every, **look)
        if f"{column}_low" in rows:
            bounds = places, rows[f"{column}_low"], rows[f"{column}_high"]
            if len(series) <= MOST_BANDS:
                panel.fill_between(*bounds, color=look["color"], alpha=0.14, linewidth=0)
            else:
                panel.vlines(*bounds, color=look["color"], alpha=0.4, linewidth=0.6)
    return marks


def _draws(view: View, panel: Axes, series: Series, metric: str) -> dict[str, Any]:
    """The range of the draws' mean gains, around each curve that has several."""
    marks = {}
    for x in series.values():
        rows = view.rows[view.rows["label"].isin(x.index)]
        if rows["draw"].nunique() > 1:
            by_viewer = rows.groupby(["label", "draw", "subject"])[f"{metric}_gain"].mean()
            reach = by_viewer.groupby(["label", "draw"]).mean().groupby("label").agg(["min", "max"]).reindex(x.index)
            band = panel.fill_between(x, reach["min"], reach["max"], color=charts.GREY, alpha=0.25, linewidth=0)
            marks["range of the draws"] = band
    return marks


def _gain(view: View, axis: str, series: Series, level: list[str], metric: str, title: str, held: str) -> Figure:
    """`level` are labels that do not vary along the axis, and are drawn as level lines."""
    panel = _panel(axis, series)
    marks = _lines(view, panel, series, f"{metric}_gain") | _draws(view, panel, series, metric)
    for index, label in enumerate(level, len(series)):
        gain, colour = view.summary.at[label, f"{metric}_gain"], charts.look(index)["color"]
        marks[readable(view, label)] = panel.axhline(gain, color=colour, linestyle=(index, (2, 2)), linewidth=1.5)
    marks["USM"] = charts.zero(panel)
    if axis == "tau":
        marks["default τ"] = panel.axvline(view.outcome.defaults["tau"], color=charts.GREY, ls=":", lw=0.8)
    panel.set_ylabel(f"Gain in {metric} over USM" if METRICS[metric] > 0 else f"Change in {metric} (lower is better)")
    charts.legend(panel, marks)
    caption = f"{'Bands' if len(series) <= MOST_BANDS else 'Bars'} are 95% intervals over {view.interval}."
    caption += " Curves are set slightly apart, so that none hides another." * (len(series) > 1)
    return charts.finish(panel, title, view.source, caption + held)


def _fallbacks(view: View, series: Series, held: str) -> Figure:
    panel = _panel("tau", series)
    charts.legend(panel, _lines(view, panel, series, "fallback"))
    charts.zero(panel)
    panel.set(ylabel="Viewers who fell back to USM", ylim=(-0.04, 1.04))
    panel.yaxis.set_major_formatter(PercentFormatter(1))
    caption = f"A viewer falls back to usm when no pool viewer is more similar to them than τ.{held}"
    return charts.finish(panel, "Fallback rate against τ", view.source, caption)


def _together(view: View, axis: str, lines: Series, metrics: list[str]) -> list[Figure]:
    """Every method on one figure, for each metric."""
    series = {view.with_caveat(view.title(method), x.index[0]): x for method, x in lines.items()}
    level = [label for method, label in view.references.items() if method not in lines]
    if axis == "shots":
        no_shots = view.summary.index[view.where("shots", "0") & view.summary["method"].isin(list(lines))]
        level += [label for method in lines for label in view.along(no_shots, [axis], view.references[method])[:1]]
    held = _held(view, list(lines), [axis])
    titles = {m: f"{'Gain' if METRICS[m] > 0 else 'Change'} in {m} against {_words(axis)[0]}" for m in metrics}
    figures = [_gain(view, axis, series, level, metric, title, held) for metric, title in titles.items()]
    if axis == "tau" and any(view.summary.loc[x.index, "fallback"].any() for x in lines.values()):
        figures.append(_fallbacks(view, series, held))
    return figures


def _divided(view: View, method: str, axis: str) -> list[Figure]:
    """One method, with a curve for each value of another setting: the strategy, or else the one with fewest."""
    labels, anchor = view.methods[method], view.references[method]
    planes = {}
    for other in view.varying(labels):
        x = view.numbers(view.along(labels, [axis, other], anchor), axis)
        curves = {in_words(view, other, value): own for value, own in x.groupby(view.settings[other], sort=False)}
        if other != axis and len(x) > len(view.line(method, axis)) + 1 and len(curves) <= MOST_SERIES:
            planes[other] = curves
    if not planes:
        return []
    other = min(planes, key=lambda name: (name != "selection", len(planes[name])))
    title = f"Gain of {method} against {_words(axis)[0]}, by {'strategy' if other == 'selection' else other}"
    return [_gain(view, axis, planes[other], [], "CC", title, _held(view, [method], [axis, other]))]


def _heat_map(view: View, method: str, across: str, down: str) -> list[Figure]:
    plane = view.along(view.methods[method], [across, down], view.references[method])
    cells = view.summary.loc[plane, ["CC_gain", "CC_verdict"]]
    cells = cells.assign(x=view.numbers(plane, across), y=view.numbers(plane, down)).dropna()
    cells = cells.drop_duplicates(["x", "y"])
    cells["sure"] = cells["CC_verdict"].isin([BETTER, WORSE])
    cells["text"] = [number(gain, "+z.3f") + "*" * sure for gain, sure in cells[["CC_gain", "sure"]].to_numpy()]
    values, text, sure = (cells.pivot(index="y", columns="x", values=v).iloc[::-1] for v in ("CC_gain", "text", "sure"))
    if len(cells) < sum(values.shape) or min(values.shape) < 2:  # a cross of one-at-a-time changes is no plane
        return []
    values = values.rename(index="{:g}".format, columns="{:g}".format)
    panel = charts.matrix(values, text, "Gain in CC over USM", **charts.centred(values))
    panel.set(xlabel=_words(across)[1], ylabel=_words(down)[1])
    marked = "No cell has"
    if cells["sure"].any():
        marked = "A star marks" if panel.texts else "A dot marks"
        if not panel.texts:
            charts.mark_cells(panel, sure.eq(True), "differs from USM")
    caption = (
        f"Blue is better than usm, and orange worse. {marked} a 95% interval, over {view.interval}, "
        f"that excludes zero.{_held(view, [method], [across, down])}"
    )
    title = f"Gain of {method} over {listing([_words(across)[0], _words(down)[0]])}"
    return [charts.finish(panel, title, view.source, caption)]


def curves(view: View) -> Section:
    axes = {method: view.numeric_axes(labels) for method, labels in view.methods.items()}
    lines: dict[str, Series] = {}
    for method, own in axes.items():
        for axis in own:
            if (x := view.line(method, axis)).nunique() >= FEWEST_POINTS:
                lines.setdefault(axis, {})[method] = x
    figures: list[Figure] = []
    for axis, own_lines in list(lines.items())[:MOST_AXES]:
        is_figure_12 = axis == "shots" and answers(view)[0].section == shots.SECTION  # which has all three metrics
        figures += _together(view, axis, own_lines, ["CC", "Sim", "KLdiv"] if is_figure_12 else ["CC"])
        for method in list(own_lines)[:MOST_DIVIDED]:
            figures += _divided(view, method, axis)
    for method in [method for method, own in axes.items() if len(own) > 1][:MOST_DIVIDED]:
        figures += _heat_map(view, method, *axes[method][:2])
    return Section(shots.SECTION, [*figures, *shots.table(view)])
