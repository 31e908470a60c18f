"""Reaching MLflow, and its web interface."""

import os
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any

from fpsp_ray.cluster.start import environment
from fpsp_ray.errors import UserError
from fpsp_ray.tracking.database import create_database, has_database, has_known_schema, relink_artifacts
from fpsp_ray.tracking.location import (
    DATABASE,
    artifacts_folder,
    explained,
    is_embedded,
    shown_uri,
    switches,
    tracking_uri,
)
from fpsp_ray.tracking.overview import VIEW, runs_page


def open_client(workdir: Path) -> Any:
    """A client that has answered a real call: a server's /health passes even when it refuses our host header."""
    with environment(switches()), explained(workdir):
        from mlflow import MlflowClient

        if is_embedded():
            create_database(workdir)
        client = MlflowClient(tracking_uri(workdir))
        client.search_experiments(max_results=1)
    return client


def serve(workdir: Path, port: int) -> None:
    """Prints a link to each experiment's runs, and becomes an MLflow server on loopback."""
    if tracking_uri(workdir).startswith("http"):
        _print_links(workdir, shown_uri(workdir))
        return
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise UserError(f"Port {port} cannot be used ({error.strerror}). Choose another with --port.") from error
    if is_embedded():
        _prepare(workdir)
    _print_links(workdir, f"http://127.0.0.1:{port}")
    command = [sys.executable, "-Pm", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    command += ["--artifacts-destination", artifacts_folder(workdir).as_uri()]
    # The URI may hold a password, and every user can read a command line.
    variables = os.environ | switches() | {"MLFLOW_BACKEND_STORE_URI": tracking_uri(workdir)}
    if sys.platform == "win32":  # its exec would leave the server in the background, beyond Ctrl-C
        sys.exit(subprocess.call(command, env=variables))
    os.execve(sys.executable, command, variables)


def _prepare(workdir: Path) -> None:
    if not has_database(workdir):
        file = workdir / DATABASE
        cause = f"{file} is empty" if file.exists() else f"There is no {DATABASE} in {workdir}"
        raise UserError(f"{cause}. Run a sweep first, or give its --workdir.")
    with explained(workdir):
        if has_known_schema(workdir):
            relink_artifacts(workdir)


def _print_links(workdir: Path, server: str) -> None:
    with explained(workdir):
        experiments = open_client(workdir).search_experiments(order_by=["creation_time"])
    for experiment in experiments:
        if experiment.name != "Default":
            page = runs_page(experiment.experiment_id, with_view=VIEW in experiment.tags)
            print(f"{experiment.name}: {server.rstrip('/')}/{page}", flush=True)
