"""The report that sets several sweeps side by side."""

import itertools
import textwrap
from pathlib import Path

import pandas as pd

from fpsp_ray.pipeline.outcome import Outcome
from fpsp_ray.report import charts, page, tables
from fpsp_ray.report.blocks import Figure, Section
from fpsp_ray.report.findings import NOTHING, cautions, claim, findings, gains
from fpsp_ray.report.forests import KEY, MOST_ROWS
from fpsp_ray.report.text import brief, plain
from fpsp_ray.report.view import View, views
from fpsp_ray.tracking.statistics import differences

Named = tuple[str, View]
PAIRING = (
    "Sweeps are paired only where they share a dataset, a protocol and a split. "
    "Elsewhere, compare gains and not scores: the blur and the data set the score."
)


def _figure(found: list[Named]) -> list[Figure]:
    each = max(1, MOST_ROWS // max(1, len(found)))
    rows = [(name, view, label) for name, view in found for label in view.featured[:each]][:MOST_ROWS]
    if not rows:
        return []
    (panel,) = charts.panels(charts.forest_height(len(rows)) + 0.3 * len(rows), 1)
    charts.forest(panel, pd.concat([gains(view, [label]) for _, view, label in rows]), "Gain in CC over usm")
    stamps = [textwrap.fill(view.stamp, 60) for _, view, _ in rows]
    names = [f"{brief(name, 24)}: {brief(view.names[label], 70)}" for name, view, label in rows]
    panel.set_yticks(range(len(rows)), [f"{name}\n{stamp}" for name, stamp in zip(names, stamps, strict=True)])
    caption = f"Up to {each} methods a sweep, at reference settings chosen without regard to score. {KEY}"
    return [charts.finish(panel, "Gains side by side", "Each against the usm of its own sweep", caption)]


def _shared_seeds(view: View, other: View) -> list[int]:
    if len({(v.outcome.dataset, v.protocol, v.validation) for v in (view, other)}) > 1:
        return []
    return [int(seed) for seed, split in view.outcome.splits.items() if other.outcome.splits.get(seed) == split]


def _pairing(first: Named, second: Named) -> Section:
    """The second sweep's gains minus the first's: for each method that both have, or else for their leading ones."""
    (rival, theirs), (name, ours) = first, second
    title, seeds = f"{name} against {rival} ({ours.protocol})", _shared_seeds(ours, theirs)
    if not (seeds and ours.methods and theirs.methods):
        return Section(title, [])
    others = dict(zip(theirs.methods, theirs.featured, strict=True))
    pairs = [(label, others[m]) for m, label in zip(ours.methods, ours.featured, strict=True) if m in others]
    pairs = pairs or [(ours.featured[0], theirs.featured[0])]
    # Gains are compared, because the two sweeps' controls may differ.
    rows = pd.concat(
        view.rows.assign(label=f"{sweep}: " + view.rows["label"].map(view.names), CC=view.rows["CC_gain"])
        for sweep, view in (first, second)
    )
    rows = rows[rows["seed"].isin(seeds)]
    named = pd.DataFrame([(f"{name}: {ours.names[a]}", f"{rival}: {theirs.names[b]}") for a, b in pairs])
    named.columns = pd.Index(["label", "other"])
    gaps = named.join(differences(rows, named["label"].tolist(), named["other"].tolist()))
    sentences = [claim(row["label"], plain(row["other"]), gaps.loc[[index]]) for index, row in gaps.iterrows()]
    return Section(title, [tables.gaps(title, ours.source, gaps, "gain in CC over usm")], sentences)


def publish_comparison(outcomes: dict[str, Outcome], folder: Path) -> Path:
    """As `publish`, for several sweeps under the names given. summary.csv gains a `sweep` column."""
    found = [(name, view) for name, outcome in outcomes.items() for view in views(outcome)]
    scores = [tables.scores(view, f"Scores of {name}") for name, view in found]
    with charts.styled():
        side_by_side = Section("Side by side", [*_figure(found)])
    pairings = [_pairing(*pair) for pair in itertools.combinations(found, 2)]
    notes = [f"{name}: {note}" for name, outcome in outcomes.items() for note in outcome.notes]
    notes += [f"{name}: {NOTHING}" for name, outcome in outcomes.items() if outcome.results.empty]
    return page.write(
        folder,
        [tables.annotated(view.summary).assign(sweep=name) for name, view in found],
        scores,
        [side_by_side, *pairings, Section("Scores", [*scores])],
        title=f"Comparison of {', '.join(outcomes)}",
        description=PAIRING,
        simulated=all(outcome.simulated for outcome in outcomes.values()),
        findings=[(f"{plain(name)} · {view.stamp}", findings(view, [])) for name, view in found],
        notes=cautions([view for _, view in found], notes),
    )
