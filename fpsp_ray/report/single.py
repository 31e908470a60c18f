"""The report of one sweep."""

from dataclasses import replace
from pathlib import Path

from fpsp_ray.pipeline.outcome import Outcome
from fpsp_ray.report import charts, forests, page, parts, tables
from fpsp_ray.report.blocks import Section, Table
from fpsp_ray.report.contrasts import ABLATION, Contrast, contrasts
from fpsp_ray.report.curves import curves
from fpsp_ray.report.findings import NOTHING, cautions, findings
from fpsp_ray.report.pictures import pictures
from fpsp_ray.report.search import trials
from fpsp_ray.report.view import View, views
from fpsp_ray.report.viewers import viewers


def _sections(view: View, rivals: list[Contrast], scores: Table, first: bool) -> list[Section]:
    along = curves(view)
    ablated = any(contrast.rival == ABLATION for contrast in rivals)
    return [
        along if along.blocks or ablated else forests.overview(view),
        parts.section(view),
        *(forests.against(view, contrast) for contrast in rivals if contrast.charted),
        Section("Scores", [scores]),
        *(forests.against(view, contrast) for contrast in rivals if not contrast.charted),
        viewers(view, in_depth=first),
    ]


def publish(outcome: Outcome, folder: Path, option: str = "--out") -> Path:
    """Writes summary.csv, summary.tex and report.html into `folder`, and returns the report's path."""
    found = views(outcome)
    scores, said = [tables.scores(view) for view in found], []
    with charts.styled():
        sections = [trials(outcome, list(dict.fromkeys(view.protocol for view in found)))]
        for view, table in zip(found, scores, strict=True):
            rivals = contrasts(view)
            said.append((view.stamp, findings(view, rivals)))
            scope = f" ({view.protocol}{', validation' * view.validation})" * (len(found) > 1)
            sections += [replace(s, title=s.title + scope) for s in _sections(view, rivals, table, view is found[0])]
    return page.write(
        folder,
        option,
        [tables.annotated(view) for view in found],
        scores,
        [*sections, pictures(outcome, found)],
        title=f"{outcome.sweep} on {outcome.dataset}",
        description=outcome.description,
        simulated=outcome.simulated,
        findings=said or [("", [NOTHING])],
        notes=cautions(found, outcome.notes),
        provenances={"": outcome.provenance},
    )
