import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from fpsp_ray.report import tables
from fpsp_ray.report.view import views
from fpsp_ray.tracking.statistics import METRICS
from tests.report import made_up

DOCUMENT = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}%s\end{document}"


def cells(outcome):
    lines = tables.scores(views(outcome)[0]).latex().splitlines()
    heading, *rows = [line.removesuffix(r" \\").split(" & ") for line in lines if line.endswith(r" \\")]
    return {row[0]: dict(zip(heading[1:], row[1:], strict=True)) for row in rows}


def test_names_are_readable_and_only_the_columns_that_apply_are_there():
    own = made_up.grid(0.01, method="lab:ridge", shots=5, params_lam=10, params_bias=False)
    rows = cells(made_up.outcome(made_up.fpsp(0.02, tau=[0.5, 0.7], selection="ispsm") + made_up.bayes(0.03) + own))
    assert list(rows) == [
        "USM",
        r"FPSP, ISPSM, C = 10, $\tau$ = 0.5",
        r"FPSP, ISPSM, C = 10, $\tau$ = 0.7",
        "Bayes, AIS, C = 10",
        "lab:ridge, C = 5, lam = 10, no bias",
    ]
    assert list(rows["USM"]) == [
        r"CC $\uparrow$",
        r"Sim $\uparrow$",
        r"KLdiv $\downarrow$",
        "CC gain",
        r"95\% interval",
    ]
    assert "Fallback" in cells(made_up.tau())["USM"]
    assert r"95\% interval" not in cells(made_up.tau(viewers=2))["USM"]


def test_the_best_comparable_score_of_each_metric_is_bold():
    outcome = made_up.outcome(made_up.fpsp(0.02) + made_up.bayes(0.03) + made_up.grid(0.2, method="itti"))
    outcome.results["SED"] = outcome.results["method"].map({"fpsp": 6.5, "bayes": 7.5})
    rows = cells(outcome)
    bold = [(name, heading.split()[0]) for name in rows for heading, cell in rows[name].items() if r"\textbf" in cell]
    assert bold == [("FPSP", "SED"), ("Bayes", "CC"), ("Bayes", "Sim"), ("Bayes", "KLdiv")]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_every_table_and_figure_compiles_and_fits_a_column(published, tmp_path):
    names = [*made_up.NAMES, r"\input{/etc/hostname}", "50% & #1 ~^", "[a]", "*b", "é ñ ą λ Ж 🙂"]
    named = [cell for name in names for cell in made_up.bayes(0.02, case=name, folder=name)]
    grid = made_up.fpsp(0.01, shots=[*range(1, 21)], tau=[0.5, 0.7, 0.99]) + made_up.grid(-0.2, method="salgan")
    outcome = made_up.outcome(named + grid, made_up.NAMES, dataset="a_b 你好")
    every_metric = outcome.results.assign(**{metric: 1.0 for metric in METRICS if metric not in outcome.results})
    page = published(made_up.with_exhibit(replace(outcome, results=every_metric), made_up.NAMES[:2]))
    parts = [r"\input{summary.tex}", *page.downloads[".tex"]]
    parts += [
        rf"\noindent\includegraphics[width=\linewidth]{{figures/{path.name}}}" for path in tmp_path.glob("*/*.pdf")
    ]
    (tmp_path / "paper.tex").write_text(DOCUMENT % "\n\\clearpage\n".join(parts), encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace", check=False)
    assert done.returncode == 0, done.stdout[-2000:]
    assert (tmp_path / "paper.pdf").stat().st_size > 0
    assert not re.findall(r"Float too large|Overfull \\hbox \(\d\d", done.stdout)
