"""Forest plots: every method against `usm`, and each against its other controls."""

import pandas as pd

from fpsp_ray.report import charts, tables
from fpsp_ray.report.blocks import Figure, Section, Table
from fpsp_ray.report.contrasts import Contrast
from fpsp_ray.report.findings import gains, said
from fpsp_ray.report.view import View, thin
from fpsp_ray.tracking.statistics import CONTROL, UNFAIR

MOST_ROWS = 24
KEY = "Lines are 95% intervals over {}: blue is better, orange worse, and grey is not shown to be either."


def overview(view: View) -> Section:
    labels = view.shortlist(MOST_ROWS)
    labels = labels[~view.summary.loc[labels, "CC_verdict"].isin([CONTROL, UNFAIR])]
    if labels.empty:
        return Section("Against usm", [])
    (panel,) = charts.panels(charts.forest_height(len(labels)), 1)
    charts.forest(panel, gains(view, labels), "Gain in CC", view.names[labels].tolist())
    figure = charts.finish(panel, "Gain over the universal map", view.stamp, KEY.format(view.interval))
    return Section("Against usm", [figure])


def _figure(view: View, contrast: Contrast) -> Figure:
    pairs = contrast.pairs.loc[thin(contrast.pairs.index, MOST_ROWS)]
    gain, gap = charts.panels(charts.forest_height(len(pairs)) + 0.3, 1, 1, sharey=True)
    charts.forest(
        gain, gains(view, pd.Index(pairs["label"])), "Gain in CC over usm", view.names[pairs["label"]].tolist()
    )
    charts.forest(gap, pairs, f"Difference from {contrast.rival}")
    theirs = view.summary.loc[pairs["other"], "CC_gain"]
    mark = gain.scatter(theirs, range(len(pairs)), marker="D", s=34, facecolors="none", edgecolors=charts.INK, zorder=4)
    charts.legend(gain, {f"gain of {contrast.rival}": mark})
    cut = f" An even sample of the {len(contrast.pairs):,} pairs." * (len(pairs) < len(contrast.pairs))
    return charts.finish(gain, f"Against {contrast.rival}", view.stamp, KEY.format(view.interval) + cut)


def against(view: View, contrast: Contrast) -> Section:
    named = contrast.pairs.assign(**{side: contrast.pairs[side].map(view.names) for side in ("label", "other")})
    blocks: list[Figure | Table] = [_figure(view, contrast)] if contrast.charted else []
    blocks.append(
        tables.gaps(
            f"Against {contrast.rival}", view.stamp, named, folded=contrast.charted or len(named) > MOST_ROWS // 2
        )
    )
    return Section(contrast.title, blocks, said(view, contrast))
