"""`fpsp sweep` and `fpsp ui`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fpsp_ray.cli import command_line

Data = Annotated[str, typer.Option(metavar="SOURCE", help="demo, osie, psm, or a dataset's folder.")]
Workdir = Annotated[Path, typer.Option(metavar="DIR", help="Holds the cache, finished results and mlflow.db.")]
Address = Annotated[str | None, typer.Option(metavar="RAY", help="A cluster's head. Default: RAY_ADDRESS, or local.")]
Overrides = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="key=a fixes, key=a,b sweeps.")]
Winner = Annotated[Path | None, typer.Option("--from", metavar="DIR", help="A search's output: use its winner.")]
WORKDIR = Path("fpsp-runs")


def sweep(
    name: Annotated[str, typer.Argument(help="tau, shots, selection, paper, ablation, search, scanpaths, or a file.")],
    overrides: Overrides = None,
    data: Annotated[
        str | None, typer.Option(metavar="SOURCE", help="demo, osie, psm, or a folder. Default: the file's, or demo.")
    ] = None,
    winner: Winner = None,
    workdir: Workdir = WORKDIR,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: inside the workdir.")] = None,
    address: Address = None,
    experiment: Annotated[str | None, typer.Option(help="MLflow experiment. Default: SWEEP on DATASET.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be trained, scored and reused.")] = False,
    debug: Annotated[bool, typer.Option("--debug", help="Run in this process, without Ray, and raise errors.")] = False,
) -> None:
    """Run a sweep, log each run to MLflow, and write a report."""
    from fpsp_ray.experiment.sweepfile import read_sweep

    chosen = read_sweep(name, overrides or (), data, search_in(winner))
    from fpsp_ray.experiment.driver import describe_sweep, run_sweep

    if dry_run:
        describe_sweep(chosen, workdir, out, address)
    elif run_sweep(chosen, command_line(), workdir, out, address, experiment, debug).errors:
        raise typer.Exit(1)


def search_in(folder: Path | None) -> Any:
    if not folder:
        return None
    from fpsp_ray.pipeline.outcome import Outcome

    return Outcome.load(folder)


def ui(workdir: Workdir = WORKDIR, port: Annotated[int, typer.Option(min=1, max=65535)] = 5000) -> None:
    """Start MLflow on loopback, and print the links to the runs."""
    from fpsp_ray.tracking.server import serve

    serve(workdir, port)
