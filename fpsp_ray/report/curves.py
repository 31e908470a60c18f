"""Gains along the numeric axes of a sweep: curves with intervals, and a heat map over two axes."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator, PercentFormatter

from fpsp_ray.report import charts
from fpsp_ray.report.blocks import Figure, Section
from fpsp_ray.report.text import listing, number
from fpsp_ray.report.view import View, thin
from fpsp_ray.tracking.statistics import BETTER, WORSE

AXES = {"tau": "threshold τ", "shots": "images shown, C"}
FEWEST_POINTS = 3  # two values are a comparison, which a forest plot shows better
MOST_CURVES, MOST_POINTS, MOST_MAPPED = 4, 50, 3


def _numbers(view: View, labels: pd.Index, axis: str) -> pd.Series:
    """The labels that have a number on `axis`, and that number, in its order."""
    numbers = pd.to_numeric(view.settings.loc[labels, axis], errors="coerce")
    return numbers[np.isfinite(numbers)].sort_values(kind="stable")


def _held(view: View, labels: pd.Index, anchor: str, free: list[str]) -> str:
    used = view.settings.loc[anchor]
    fixed = [f"{axis}={used[axis]}" for axis in view.varying(labels) if axis not in free and used[axis]]
    return f" Held at {listing(fixed)}." if fixed else ""


def _draws(view: View, panel: Axes, x: pd.Series, metric: str) -> Any:
    """The range of the draws' mean gains, or None for a single draw."""
    rows = view.rows[view.rows["label"].isin(x.index)]
    if rows["draw"].nunique() < 2:
        return None
    means = rows.groupby(["label", "draw", "subject"])[f"{metric}_gain"].mean().groupby(["label", "draw"]).mean()
    reach = means.groupby("label").agg(["min", "max"]).reindex(x.index)
    return panel.fill_between(x, reach["min"], reach["max"], color=charts.GREY, alpha=0.25, linewidth=0)


def _gain(view: View, panel: Axes, series: dict[str, pd.Series], colours: list[str], metric: str) -> dict[str, Any]:
    marks = {}
    for index, ((name, x), colour) in enumerate(zip(series.items(), colours, strict=True)):
        mean, low, high = (view.summary.loc[x.index, f"{metric}_gain{end}"] for end in ("", "_low", "_high"))
        if len(series) == 1:
            panel.fill_between(x, low, high, color=colour, alpha=0.16, linewidth=0)
        else:  # bands would hide each other, so intervals are bars, set a little apart
            scale = panel.xaxis.get_transform()
            step = 0.007 * np.ptp(scale.transform(pd.concat(series.values()).to_numpy(float)))
            beside = scale.inverted().transform(
                scale.transform(x.to_numpy(float)) + step * (index - (len(series) - 1) / 2)
            )
            panel.vlines(beside, low, high, color=colour, alpha=0.45, linewidth=1.1)
        (marks[name],) = panel.plot(x, mean, "o-", color=colour, markersize=4, linewidth=1.8)
        if band := _draws(view, panel, x, metric):
            marks["range of the random draws"] = band
    panel.set_title(f"Gain in {metric} over usm" if metric != "KLdiv" else "Change in KLdiv (↓ better)")
    return {**marks, "usm": charts.zero(panel)}


def _scale(panel: Axes, axis: str, x: pd.Series, ticks: int) -> None:
    panel.set_xlabel(AXES.get(axis, axis))
    if axis != "tau" and x.min() > 0 and x.max() >= 20 * x.min():
        panel.set_xscale("log")
        levels = np.unique(x)
        wanted = np.log(np.geomspace(levels[0], levels[-1], ticks))
        places = np.unique(levels[np.abs(np.log(levels) - wanted[:, None]).argmin(1)])
        panel.set_xticks(places, [f"{place:g}" for place in places])
        panel.xaxis.set_minor_locator(NullLocator())


def _series(view: View, labels: pd.Index, axis: str, split: list[str], method: str) -> dict[str, pd.Series]:
    x = _numbers(view, labels, axis)
    values = view.settings.loc[labels, split[0]] if split else pd.Series(method, labels)
    prefix = f"{split[0]}=" if split and split != ["selection"] else ""
    levels = pd.Index(values[labels.isin(x.index)].unique())
    lines = {prefix + level: x[values[x.index] == level] for level in thin(levels, len(charts.PALETTE))}
    return {name: line[thin(line.index, MOST_POINTS)] for name, line in lines.items()}


def _curve(view: View, method: str, axis: str) -> Figure | None:
    labels = view.methods[method]
    anchor = view.reference(labels)
    line = view.along(labels, [axis], anchor)
    if _numbers(view, line, axis).nunique() < FEWEST_POINTS:
        return None
    crossed = [other for other in view.varying(labels) if other != axis]
    split = [other for other in crossed if len(view.along(labels, [axis, other], anchor)) > len(line) + 1][:1]
    plane = view.along(labels, [axis, *split], anchor)
    series = _series(view, plane, axis, split, method)
    colours = [
        charts.GREY if name == "random" else colour for name, colour in zip(series, charts.PALETTE, strict=False)
    ]

    main, *sides = charts.panels(3.7, 2.1, 1, 1)
    for panel in (main, *sides):
        _scale(panel, axis, pd.concat(series.values()), 7 if panel is main else 3)
    marks = _gain(view, main, series, colours, "CC")
    stands_in = view.summary["method"].map(view.stand_ins) == method
    controls = stands_in | (view.where("shots", "0") & view.where("method", method))
    level = view.along(view.summary.index[controls], ["method", "shots"], anchor)[:2] if axis in AXES else []
    for label, dashes in zip(level, ("--", ":"), strict=False):
        marks[view.names[label]] = main.axhline(view.summary.at[label, "CC_gain"], color=charts.INK, ls=dashes, lw=1)
    if axis == "tau":
        marks["the default τ"] = main.axvline(view.outcome.defaults["tau"], color=charts.GREY, linestyle=":")
        for panel, column in zip(sides, ("fallback", "neighbours"), strict=True):
            charts.zero(panel)
            for x, colour in zip(series.values(), colours, strict=True):
                panel.plot(x, view.summary.loc[x.index, column], "o-", color=colour, markersize=3)
        sides[0].set(title="Viewers who fell back to usm", ylim=(-0.04, 1.04))
        sides[0].yaxis.set_major_formatter(PercentFormatter(1))
        sides[1].set_title("Neighbours blended")
    else:
        for panel, metric in zip(sides, ("Sim", "KLdiv"), strict=True):
            _gain(view, panel, series, colours, metric)
    charts.legend(main, marks)
    caption = f"{'Bars' if len(series) > 1 else 'Bands'} in the line's colour are 95% intervals over {view.interval}."
    caption += " An even sample of the rows is drawn." * (sum(map(len, series.values())) < len(plane))
    caption += _held(view, labels, anchor, [axis, *split])
    return charts.finish(main, f"{method}: gain against {AXES.get(axis, axis)}", view.stamp, caption)


def _heat_map(view: View, method: str, across: str, down: str) -> Figure | None:
    labels = view.methods[method]
    anchor = view.reference(labels)
    plane = view.along(labels, [across, down], anchor)
    cells = view.summary.loc[plane, ["CC_gain", "CC_verdict"]]
    cells = cells.assign(x=_numbers(view, plane, across), y=_numbers(view, plane, down)).dropna()
    cells = cells.drop_duplicates(["x", "y"])
    sure = np.where(cells["CC_verdict"].isin([BETTER, WORSE]), "*", "")
    cells["text"] = [number(gain, "+z.3f") + star for gain, star in zip(cells["CC_gain"], sure, strict=True)]
    values, text = (cells.pivot(index="y", columns="x", values=name).iloc[::-1] for name in ("CC_gain", "text"))
    if len(cells) < sum(values.shape) or min(values.shape) < 2:  # a cross of one-at-a-time changes is no plane
        return None
    (panel,) = charts.panels(min(1.1 + 0.36 * len(values), 6), 1)
    values = values.rename(index="{:g}".format, columns="{:g}".format)
    charts.matrix(panel, values, text, "gain in CC", **charts.centred(values))
    panel.set(xlabel=AXES.get(across, across), ylabel=AXES.get(down, down))
    caption = "Blue is better than usm, orange worse. "
    caption += f"* The 95% interval, over {view.interval}, excludes zero. " * bool(panel.texts)
    caption += f"The best cell is not a tuned result.{_held(view, labels, anchor, [across, down])}"
    title = f"{method}: gain over {AXES.get(across, across)} and {AXES.get(down, down)}"
    return charts.finish(panel, title, view.stamp, caption)


def curves(view: View) -> Section:
    lines: list[Figure] = []
    planes: list[Figure] = []
    for method, labels in view.methods.items():
        numeric = [axis for axis in view.varying(labels) if _numbers(view, labels, axis).nunique() > 1]
        numeric.sort(key=lambda axis: (axis != "tau", axis != "shots"))
        for axis in numeric:
            if len(lines) < MOST_CURVES and (line := _curve(view, method, axis)):
                lines.append(line)
        if len(numeric) > 1 and len(planes) < MOST_MAPPED and (plane := _heat_map(view, method, *numeric[:2])):
            planes.append(plane)
    return Section("How the gain varies", [*lines, *planes])
