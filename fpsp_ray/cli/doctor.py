"""`fpsp doctor`."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import typer

from fpsp_ray.cli.sweeping import WORKDIR, Address, Workdir
from fpsp_ray.console import out
from fpsp_ray.errors import UserError


def doctor(address: Address = None, workdir: Workdir = WORKDIR) -> None:
    """Check the nodes, GPUs, versions, weights and MLflow. Exits 1 if something is wrong."""
    from fpsp_ray.cluster.doctor import cluster_faults
    from fpsp_ray.cluster.start import cluster_address

    head = cluster_address(address)
    faults: list[str] = []
    parts: dict[str, Callable[[], None]] = {
        "Ray": lambda: faults.extend(cluster_faults(head)),
        "Weights": _weights,
        "MLflow": lambda: _mlflow(workdir),
    }
    for title, part in parts.items():
        out.print(title, style="bold")
        try:
            part()
        except UserError as error:
            out.print("  cannot be used")
            faults.append(str(error))
    out.print()
    for fault in faults:
        out.print(f"Fault: {fault}", style="red")
    if faults:
        raise typer.Exit(1)
    out.print("Nothing is wrong.")


def _weights() -> None:
    """Only this machine needs them, since they travel to the workers. An absent file is no fault."""
    from fpsp_ray.vision.weights import present

    for name, here in present().items():
        out.print(f"  {name}: {'present' if here else 'absent; downloaded when first needed'}")


def _mlflow(workdir: Path) -> None:
    from fpsp_ray.tracking.database import has_database
    from fpsp_ray.tracking.location import DATABASE, is_embedded, shown_uri
    from fpsp_ray.tracking.server import open_client

    if is_embedded() and not has_database(workdir):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as aside:  # looking must not make a workdir
            open_client(Path(aside))
        out.print(f"  answers from a trial database; the next sweep will set up {workdir / DATABASE}")
    else:
        open_client(workdir)
        out.print(f"  answers at {shown_uri(workdir)}")
