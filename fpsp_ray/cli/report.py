"""`fpsp report`."""

from pathlib import Path
from typing import Annotated

import typer

from fpsp_ray.console import out


def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Output folders of sweeps.")],
    to: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to write. Default: the sweep's own folder, or fpsp-comparison."),
    ] = None,
) -> None:
    """Rebuild a sweep's report from its saved results, or compare several sweeps."""
    from fpsp_ray.report import saved, terminal

    outcomes = saved.load(folders)
    path = saved.rebuild(outcomes, to)
    for outcome in outcomes.values():
        terminal.show(outcome)
    out.print(f"\nReport: {path}")
