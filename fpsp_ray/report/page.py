"""The files of a report."""

import base64
from pathlib import Path

import jinja2
import pandas as pd

from fpsp_ray.files import write_outputs
from fpsp_ray.pipeline.labels import spelt
from fpsp_ray.pipeline.outcome import REPORT_FILES
from fpsp_ray.report.blocks import Section, Table
from fpsp_ray.report.text import csv, plain


def data_url(content: str | bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content.encode() if isinstance(content, str) else content).decode()}"


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("fpsp_ray.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters.update(data_url=data_url, plain=plain, spelt=spelt)


def write(
    folder: Path,
    option: str,
    summaries: list[pd.DataFrame],
    tables: list[Table],
    sections: list[Section],
    **header: object,
) -> Path:
    """Writes summary.csv, summary.tex of `tables`, and report.html, whose path it returns. `option` chose `folder`."""
    summary = csv(pd.concat(summaries or [pd.DataFrame(columns=["label"])], ignore_index=True))
    latex = "\n".join(table.latex() for table in tables)
    page = TEMPLATES.get_template("report.html.j2").render(sections=[s for s in sections if s.blocks], **header)
    contents = (text.encode() for text in (summary, latex, page))
    write_outputs(folder, dict(zip(REPORT_FILES, contents, strict=True)), option)
    return folder / "report.html"
