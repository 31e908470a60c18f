"""summary.csv, summary.tex and report.html."""
