"""The files of a report."""

import base64
from pathlib import Path

import jinja2
import pandas as pd

from fpsp_ray.files import write_outputs
from fpsp_ray.pipeline.labels import spelt
from fpsp_ray.pipeline.outcome import REPORT_FILES
from fpsp_ray.report import figure_files
from fpsp_ray.report.blocks import Figure, Section, Table
from fpsp_ray.report.cautions import is_failure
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
TEMPLATES.filters.update(data_url=data_url, plain=plain, spelt=spelt, slug=figure_files.slug)
TEMPLATES.tests.update(failure=is_failure)


def write(
    folder: Path,
    option: str,
    summaries: list[pd.DataFrame],
    tables: list[Table],
    sections: list[Section],
    **header: object,
) -> Path:
    """Writes summary.csv, summary.tex of `tables`, the figures, and report.html, whose path it returns.

    `option` is the one that chose `folder`.
    """
    figure_files.check(folder, option)
    named = figure_files.names(folder, [b for section in sections for b in section.blocks if isinstance(b, Figure)])
    summary = csv(pd.concat(summaries or [pd.DataFrame(columns=["label"])], ignore_index=True))
    latex = "\n".join(table.latex() for table in tables)
    filled = [section for section in sections if section.blocks]
    page = TEMPLATES.get_template("report.html.j2").render(sections=filled, files=named, **header)
    texts = {name: text.encode() for name, text in zip(REPORT_FILES, (summary, latex, page), strict=True)}
    figures = figure_files.contents(named)
    write_outputs(folder, figures | texts, option)  # the page is last, so a folder that has it has everything
    figure_files.remove(folder, keeping=figures)
    return folder / "report.html"
