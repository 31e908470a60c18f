"""The report of one sweep."""

from pathlib import Path

import pandas as pd

from fpsp_ray.pipeline.outcome import Outcome
from fpsp_ray.tracking.report import page, tables
from fpsp_ray.tracking.report.blocks import Section
from fpsp_ray.tracking.report.contrasts import contrasts
from fpsp_ray.tracking.report.findings import NOTHING, cautions, findings
from fpsp_ray.tracking.report.view import views


def publish(outcome: Outcome, folder: Path) -> Path:
    """Writes summary.csv, summary.tex and report.html into `folder`, and returns the report's path."""
    found = views(outcome)
    scores = [tables.scores(view) for view in found]
    return page.write(
        folder,
        pd.concat([tables.annotated(view.summary) for view in found] or [pd.DataFrame(columns=["label"])]),
        scores,
        [Section("Scores", [*scores])],
        title=f"{outcome.sweep} on {outcome.dataset}",
        description=outcome.description,
        simulated=outcome.simulated,
        findings=[(view.stamp, findings(view, contrasts(view))) for view in found] or [("", [NOTHING])],
        notes=[*cautions(found), *outcome.notes],
    )
