"""`fpsp sweep` and `fpsp ui`."""

from pathlib import Path
from typing import Annotated

import typer

Data = Annotated[str, typer.Option(metavar="SOURCE", help="demo, osie, psm, or a dataset's folder.")]
Workdir = Annotated[Path, typer.Option(metavar="DIR", help="Holds the cache, finished results and mlflow.db.")]
Address = Annotated[str | None, typer.Option(metavar="RAY", help="A cluster's head. Default: RAY_ADDRESS, or local.")]
Overrides = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="key=a fixes, key=a,b sweeps.")]
WORKDIR = Path("fpsp-runs")


def sweep(
    name: Annotated[str, typer.Argument(help="tau, shots, selection, paper, ablation, search, or a YAML file.")],
    overrides: Overrides = None,
    data: Data = "demo",
    workdir: Workdir = WORKDIR,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: inside the workdir.")] = None,
    address: Address = None,
    experiment: Annotated[str | None, typer.Option(help="MLflow experiment. Default: SWEEP on DATASET.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be trained, scored and reused.")] = False,
) -> None:
    """Run a sweep, log each run to MLflow, and write a report."""
    from fpsp_ray.experiment.sweepfile import read_sweep

    chosen = read_sweep(name, overrides or ())
    from fpsp_ray.cluster.sweeping import run_sweep

    if not run_sweep(chosen, data, workdir, out, address, experiment, dry_run):
        raise typer.Exit(1)


def ui(workdir: Workdir = WORKDIR, port: Annotated[int, typer.Option(min=1, max=65535)] = 5000) -> None:
    """Start MLflow on loopback, and print the links to the runs."""
    from fpsp_ray.tracking.server import serve

    serve(workdir, port)
