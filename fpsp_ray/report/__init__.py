"""Findings, tables, figures, the page, and the terminal's summary."""
