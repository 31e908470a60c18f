"""`fpsp doctor`."""

import typer

from fpsp_ray.cli.sweeping import WORKDIR, Address, Workdir


def doctor(address: Address = None, workdir: Workdir = WORKDIR) -> None:
    """Check the nodes, GPUs, versions, weights and MLflow. Exits 1 if something is wrong."""
    from fpsp_ray.cluster.doctor import examine
    from fpsp_ray.cluster.start import cluster_address

    if not examine(cluster_address(address), workdir):
        raise typer.Exit(1)
