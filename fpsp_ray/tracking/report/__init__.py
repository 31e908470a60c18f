"""summary.csv, summary.tex and report.html."""

from fpsp_ray.tracking.report.single import publish

__all__ = ["publish"]
