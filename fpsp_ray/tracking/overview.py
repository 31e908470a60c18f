"""What an experiment shows when it is opened: its description, and a saved view of its runs.

Both are tags of the experiment, in the form that MLflow's web interface gives them.
"""

import html
import json
import time
from collections.abc import Sequence

from fpsp_ray.tracking.entries import COUNTS, allowed_key, storable
from fpsp_ray.tracking.statistics import METRICS

DESCRIPTION = "mlflow.note.content"
VIEW_KEY = "fpsp"
VIEW = f"mlflow.sharedViewState.{VIEW_KEY}"
LAST_LINE = "<p><i>Each sweep rewrites the text above. Your own notes below this line are kept.</i></p>"
LONGEST_PARAGRAPH = 2000
NAME_COLUMN, NAME_PIXELS = "attributes.`Run Name`", 320
MODEL_TRAINING = "workflowType=machine_learning"  # without it, a link opens MLflow's pages for GenAI


def runs_page(experiment_id: object, with_view: bool) -> str:
    """The table of runs, from the server's root."""
    view = f"&viewStateShareKey={VIEW_KEY}" * with_view
    return f"#/experiments/{experiment_id}/runs?{MODEL_TRAINING}{view}"


def _text(words: str) -> str:
    """On one line of an HTML paragraph, where neither Markdown nor a user's own HTML takes effect."""
    return html.escape(storable(" ".join(words.split()), LONGEST_PARAGRAPH), quote=False)


def description(finding: str, command: str, experiment_id: object, run_id: str, report: str, earlier: str) -> str:
    """Leads to the file `report` of a run, and keeps what a user has written in the `earlier` description."""
    preview = f"#/experiments/{experiment_id}/runs/{run_id}/artifacts/{report}?{MODEL_TRAINING}"
    download = f"get-artifact?run_uuid={run_id}&path={report}"
    paragraphs = [
        f'<p><a href="{preview}">The report</a>: {_text(finding)}</p>',  # until it is unfolded, MLflow shows one line
        f'<p><a href="{download}">Download the report</a>. It is from the latest sweep here: {_text(command)}</p>',
        LAST_LINE,
        earlier.rpartition(LAST_LINE)[2].strip(),
    ]
    return "\n\n".join(filter(None, paragraphs))


def saved_view(varied: Sequence[str], fixed: Sequence[str]) -> str:
    """A table of scores and of these settings, best gain first. Its charts open on each subject's gain."""
    first = "CC_gain", "CC", "Sim", "KLdiv"
    metrics = *METRICS, *(f"{metric}_gain" for metric in METRICS), *COUNTS
    columns = [
        *_columns("metrics", first),
        *_columns("params", varied),
        *_columns("metrics", [name for name in metrics if name not in first]),
        *_columns("params", fixed),
    ]
    sections = "by_subject/CC_gain", "Model metrics"
    state = {
        "selectedColumns": columns,
        "columnOrder": [NAME_COLUMN, *columns],
        "columnWidths": {NAME_COLUMN: NAME_PIXELS},
        "orderByKey": columns[0],
        "orderByAsc": False,
        "compareRunSections": [{"uuid": name, "name": name, "display": True} for name in sections],
        "compareRunCharts": [],  # MLflow adds one for each metric
        "isAccordionReordered": True,
    }
    return json.dumps({"name": "Scores and settings", "createdAt": int(time.time() * 1000), "state": json.dumps(state)})


def _columns(kind: str, keys: Sequence[str]) -> list[str]:
    return [f"{kind}.`{allowed_key(key)}`" for key in keys]
