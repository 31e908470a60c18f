"""The report of one sweep."""

from dataclasses import replace
from pathlib import Path

from fpsp_ray.pipeline.outcome import Outcome
from fpsp_ray.report import charts, forests, page, parts, scanpaths, tables, terms
from fpsp_ray.report.blocks import Figure, Section, Table
from fpsp_ray.report.cautions import cautions
from fpsp_ray.report.contrasts import ABLATION, against, contrasts
from fpsp_ray.report.curves import curves
from fpsp_ray.report.examples import examples
from fpsp_ray.report.findings import NOTHING, answers, findings
from fpsp_ray.report.search import trials
from fpsp_ray.report.view import View, views
from fpsp_ray.report.viewers import viewers


def _sections(view: View, scores: Table, is_first: bool) -> list[Section]:
    """The one that backs the opening answer comes first. Any other answer heads its own."""
    along = curves(view)
    sections = [
        along if along.blocks or against(view, ABLATION) else forests.overview(view),
        scanpaths.section(view),
        parts.section(view),
        *(forests.against(view, contrast) for contrast in contrasts(view) if contrast.charted),
        Section("Scores", [scores]),
        *(forests.against(view, contrast) for contrast in contrasts(view) if not contrast.charted),
        viewers(view, in_depth=is_first),
    ]
    lead, *others = answers(view)
    said = {answer.section: answer.sentences + answer.details for answer in others}
    sections = [replace(one, sentences=said.get(one.title, one.sentences)) for one in sections]
    return sorted(sections, key=lambda section: section.title != lead.section)


def _scoped(section: Section, view: View) -> Section:
    """With titles that tell it, and its figures' files, from another view's."""
    scope = f" ({view.protocol}{', validation' * view.validation})"
    blocks = [replace(b, title=b.title + scope) if isinstance(b, Figure) else b for b in section.blocks]
    return replace(section, title=section.title + scope, blocks=blocks)


def publish(outcome: Outcome, folder: Path, option: str = "--out") -> Path:
    """Writes summary.csv, summary.tex, figures/ and report.html into `folder`, and returns the report's path."""
    found = views(outcome)
    scores = [tables.scores(view) for view in found]
    with charts.styled():
        sections = [trials(outcome, list(dict.fromkeys(view.protocol for view in found)))]
        for view, table in zip(found, scores, strict=True):
            own = _sections(view, table, view is found[0])
            if view.validation == found[0].validation:  # the examples are from one split
                own.append(examples(view, view is found[0]))
            sections += [_scoped(section, view) for section in own] if len(found) > 1 else own
    return page.write(
        folder,
        option,
        [tables.annotated(view) for view in found],
        scores,
        sections,
        title=f"{outcome.sweep} on {outcome.dataset}",
        description=outcome.description,
        simulated=outcome.simulated,
        findings=[(view.stamp, findings(view)) for view in found] or [("", [NOTHING])],
        terms=terms.first_met(found),
        notes=cautions(found, outcome.notes),
        provenances={"": outcome.provenance},
    )
