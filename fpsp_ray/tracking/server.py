"""Where MLflow keeps its runs, and its web interface."""

import os
import re
import socket
import sys
from pathlib import Path
from typing import Any

from filelock import FileLock

from fpsp_ray.errors import UserError
from fpsp_ray.files import new_file

SWITCHES = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # By default, a dead server costs four minutes of retries.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}
EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}  # and not a GenAI application


def is_embedded() -> bool:
    return not os.environ.get("MLFLOW_TRACKING_URI")


def tracking_uri(workdir: Path) -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{workdir.resolve() / 'mlflow.db'}"


def shown_uri(workdir: Path) -> str:
    return without_password(tracking_uri(workdir))


def without_password(text: str) -> str:
    """MLflow's errors quote its URI whole."""
    return re.sub(r"(://[^/:@\s]*):[^/\s]*@", r"\1@", text)


def runs_link(server: str, experiment_id: str) -> str:
    """The table of runs. The bare address opens on an empty GenAI page."""
    return f"{server.rstrip('/')}/#/experiments/{experiment_id}/runs?workflowType=machine_learning"


def open_client(workdir: Path) -> Any:
    """A client that has answered a real call: a server's /health passes even when it refuses our host header."""
    os.environ.update(SWITCHES | os.environ)
    from mlflow import MlflowClient

    workdir.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(workdir / "mlflow.lock"):  # two sweeps must not both create the tables
            if is_embedded() and not (workdir / "mlflow.db").exists():
                _create(workdir / "mlflow.db")
            client = MlflowClient(tracking_uri(workdir))
            client.search_experiments(max_results=1)
    except Exception as error:  # MLflow passes on those of requests and SQLAlchemy
        remedy = "Move it away: runs are logged again." if is_embedded() else "Start it, or unset MLFLOW_TRACKING_URI."
        if "disk is full" in str(error):
            remedy = "Free some space, and run the same command again."
        raise UserError(
            f"MLflow does not answer at {shown_uri(workdir)} ({without_password(str(error))[:300]}). {remedy}"
        ) from error
    return client


def _create(database: Path) -> None:
    """Built aside, because MLflow cannot open a database whose creation was interrupted."""
    from mlflow.store.db.utils import _initialize_tables, create_sqlalchemy_engine

    with new_file(database.resolve()) as aside:
        engine = create_sqlalchemy_engine(f"sqlite:///{aside}")
        _initialize_tables(engine)
        engine.dispose()


def create_embedded(workdir: str, experiment: str) -> None:
    client = open_client(Path(workdir))
    if not client.get_experiment_by_name(experiment):
        client.create_experiment(experiment, (Path(workdir).resolve() / "artifacts").as_uri(), EXPERIMENT_TAGS)


def serve(workdir: Path, port: int) -> None:
    """Prints a link to each experiment's runs, and becomes an MLflow server on loopback."""
    uri = tracking_uri(workdir)
    if is_embedded() and not (workdir / "mlflow.db").is_file():
        raise UserError(f"There is no mlflow.db in {workdir}. Run a sweep first, or give its --workdir.")
    remote = uri.startswith("http")
    if not remote:
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError as error:
            raise UserError(f"Port {port} cannot be used ({error.strerror}). Choose another with --port.") from error
    for experiment in open_client(workdir).search_experiments(order_by=["creation_time"]):
        if experiment.name != "Default":
            link = runs_link(shown_uri(workdir) if remote else f"http://127.0.0.1:{port}", experiment.experiment_id)
            print(f"{experiment.name}: {link}", flush=True)
    if not remote:
        options = ["--backend-store-uri", uri, "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
        artifacts = ["--artifacts-destination", str(workdir.resolve() / "artifacts")]
        os.execv(sys.executable, [sys.executable, "-m", "mlflow", "server", *options, *artifacts])
