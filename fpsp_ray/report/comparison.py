"""The report that sets several sweeps side by side."""

import hashlib
import itertools
import json
from pathlib import Path

import pandas as pd

from fpsp_ray.pipeline.outcome import Outcome
from fpsp_ray.report import charts, page, tables, terms
from fpsp_ray.report.blocks import Figure, Section
from fpsp_ray.report.cautions import cautions
from fpsp_ray.report.claims import claim, gains
from fpsp_ray.report.findings import NOTHING, findings
from fpsp_ray.report.forests import GAIN, KEY
from fpsp_ray.report.naming import readable
from fpsp_ray.report.text import brief, listing, plain
from fpsp_ray.report.view import View, views
from fpsp_ray.tracking.statistics import DIVIDING, differences

Named = tuple[str, View]
PAIRING = (
    "Sweeps are paired only where they share a dataset, a protocol and a split. "
    "Elsewhere, compare gains and not scores: the blur and the data set the score."
)


def _figure(found: list[Named]) -> list[Figure]:
    rows = [(name, view, label) for name, view in found for label in view.featured]
    if not rows:
        return []
    names = [
        "\n".join([f"{brief(name, 24)}: {readable(view, label)}", *view.source.split(" · ")])
        for name, view, label in rows
    ]
    panel = charts.forest(pd.concat([gains(view, [label]) for _, view, label in rows]), names, GAIN)
    covered: dict[str, dict[str, None]] = {}
    for name, view, _ in rows:
        covered.setdefault(view.interval, {})[name] = None
    kinds = [kind + f" ({listing(list(names))})" * (len(covered) > 1) for kind, names in covered.items()]
    key = KEY.format(", or over ".join(kinds))
    caption = f"Each method is at its reference settings, which are chosen without regard to score. {key}"
    return [charts.finish(panel, "Gains side by side", "Each against the USM of its own sweep", caption)]


def _rows(sweep: str, view: View) -> pd.DataFrame:
    """A view's rows, named apart from another sweep's, with `split` standing for who and what is in it."""
    held_out_in: dict[tuple[str, str], set[str]] = {}
    for name, split in view.outcome.splits.items():
        content = json.dumps({part: sorted(members) for part, members in split.items()}, sort_keys=True)
        digest = hashlib.sha256(content.encode()).hexdigest()
        for subject in split["held_out"]:
            held_out_in.setdefault((name.partition(" ")[0], subject), set()).add(digest)
    rows, splits = view.rows, []
    for seed, subject, *settings in rows[["seed", "subject", *DIVIDING]].itertuples(index=False):
        digests = sorted(held_out_in.get((str(seed), subject), {sweep}))
        # Where a seed has several splits that hold this viewer out, only the settings tell which is the row's.
        splits.append(repr((digests, settings if len(digests) > 1 else None)))
    return rows.assign(
        **dict.fromkeys(DIVIDING, "") | {"split": splits},
        label=f"{sweep}: " + rows["label"].map(view.names),
        run_key=f"{sweep}: " + rows["run_key"],
        control_key=f"{sweep}: " + rows["control_key"],
    )


def _pairing(first: Named, second: Named) -> Section:
    """The second sweep's gains minus the first's: for each method that both have, or else for their leading ones."""
    (rival, theirs), (name, ours) = first, second
    title = f"{name} against {rival} ({ours.protocol})"
    is_alike = len({(view.outcome.dataset, view.protocol, view.validation) for view in (ours, theirs)}) == 1
    if not (is_alike and ours.methods and theirs.methods):
        return Section(title, [])
    others = dict(zip(theirs.methods, theirs.featured, strict=True))
    pairs = [(label, others[m]) for m, label in zip(ours.methods, ours.featured, strict=True) if m in others]
    pairs = pairs or [(ours.featured[0], theirs.featured[0])]
    named = pd.DataFrame([(f"{name}: {ours.names[a]}", f"{rival}: {theirs.names[b]}") for a, b in pairs])
    named.columns = pd.Index(["label", "other"])
    rows = pd.concat([_rows(*first), _rows(*second)], ignore_index=True)
    # Gains are compared, because the two sweeps' controls may differ.
    gaps = named.join(differences(rows, named["label"].tolist(), named["other"].tolist(), of_gains=True))
    gaps = gaps[gaps["viewers"] > 0]
    sentences = [claim(row["label"], plain(row["other"]), row) for _, row in gaps.iterrows()]
    return Section(
        title, [tables.gaps(title, ours.source, gaps, "gain in CC over usm")] if sentences else [], sentences
    )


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
        "--to",
        [tables.annotated(view).assign(sweep=name) for name, view in found],
        scores,
        [side_by_side, *pairings, Section("Scores", [*scores])],
        title=f"Comparison of {', '.join(outcomes)}",
        description=PAIRING * (len({outcome.dataset for outcome in outcomes.values()}) > 1),
        simulated=all(outcome.simulated for outcome in outcomes.values()),
        findings=[(f"{plain(name)} · {view.stamp}", findings(view)) for name, view in found],
        terms=terms.first_met([view for _, view in found]),
        notes=cautions([view for _, view in found], notes),
        provenances={name: outcome.provenance for name, outcome in outcomes.items()},
    )
