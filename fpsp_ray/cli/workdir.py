"""`fpsp list` and `fpsp clean`."""

from typing import Annotated

from rich.filesize import decimal
from rich.table import Table
from typer import Option

from fpsp_ray.cli.sweeping import WORKDIR, Workdir
from fpsp_ray.console import out


def list_(workdir: Workdir = WORKDIR) -> None:
    """Show a workdir's sweeps, and what takes its space."""
    from fpsp_ray.experiment.workdir import cache_entries, check, size, sweeps

    check(workdir)
    table = Table(box=None, pad_edge=False)
    for heading in ("sweep", "data", "runs", "written", "size", "folder"):
        table.add_column(heading, justify="right" if heading in ("runs", "size") else "left", overflow="fold")
    for one in sweeps(workdir):
        cells = one["sweep"], one["data"], f"{one['runs']:,}", one["written"], decimal(one["bytes"]), one["folder"]
        table.add_row(*map(str, cells))
    out.print(table if table.rows else "No sweep has finished here.", soft_wrap=False)
    stores = size([workdir / "results.db", workdir / "mlflow.db", *workdir.glob("artifacts/**/*")])
    out.print(f"\nStored runs and MLflow: {decimal(stores)}. Data: {decimal(size(workdir.glob('data/**/*')))}.")
    out.print(f"Cache: {decimal(size(cache_entries(workdir)))}, which `fpsp clean` frees.")


def clean(
    workdir: Workdir = WORKDIR,
    older_than: Annotated[float, Option(min=0, metavar="DAYS", help="Keep what was written since.")] = 0,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would be freed.")] = False,
) -> None:
    """Free a workdir's cache of trained models and features. Results, MLflow and data stay."""
    from fpsp_ray.experiment import workdir as folder

    folder.check(workdir)
    entries = folder.cache_entries(workdir, older_than)
    freed = decimal(folder.size(entries))
    if not dry_run:
        folder.clean(workdir, entries)
    out.print(f"{'Would free' if dry_run else 'Freed'} {freed} in {len(entries):,} files of {workdir / 'cache'}.")
