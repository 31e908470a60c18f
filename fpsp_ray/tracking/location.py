"""Where MLflow keeps its runs, and what to tell a user when it fails there."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from fpsp_ray.errors import UserError

DATABASE = "mlflow.db"
EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}  # and not a GenAI application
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


def switches() -> dict[str, str]:
    """Those that the user has not set."""
    return {name: value for name, value in SWITCHES.items() if name not in os.environ}


def is_embedded() -> bool:
    return not os.environ.get("MLFLOW_TRACKING_URI")


def sqlite_uri(database: Path) -> str:
    return f"sqlite:///{quote(database.resolve().as_posix(), safe='/:')}"


def tracking_uri(workdir: Path) -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or sqlite_uri(workdir / DATABASE)


def shown_uri(workdir: Path) -> str:
    return without_password(tracking_uri(workdir))


def without_password(text: str) -> str:
    """MLflow's errors quote its URI whole."""
    return re.sub(r"(://[^/:@\s]*):[^/\s]*@", r"\1@", text)


def artifacts_folder(workdir: Path) -> Path:
    return workdir.resolve() / "artifacts"


def deleted(workdir: Path, name: str, number: object) -> UserError:
    prefix = f"MLFLOW_TRACKING_URI={shlex.quote(shown_uri(workdir))} " if is_embedded() else ""
    return UserError(
        f"The MLflow experiment {name!r} was deleted, and its name stays taken. Choose another with "
        f"--experiment, or run `{prefix}mlflow experiments restore --experiment-id {number}`."
    )


@contextmanager
def explained(workdir: Path) -> Iterator[None]:
    """Turns a failure of MLflow into its cause and its remedy."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # MLflow passes on those of requests and SQLAlchemy
        uri = shown_uri(workdir)
        cause, remedy = _diagnosis(error, uri)
        detail = " ".join(without_password(str(error) or repr(error)).split())[:300]
        raise UserError(f"MLflow {cause} at {uri} ({detail}). {remedy}") from error


def _diagnosis(error: Exception, uri: str) -> tuple[str, str]:
    text = str(error)
    status = getattr(getattr(error, "response", None), "status_code", None)  # an upload fails with requests' error
    code = getattr(error, "error_code", None)
    credentials = "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN"
    if status == 401 or code in ("UNAUTHENTICATED", "CUSTOMER_UNAUTHORIZED"):
        return "asks for a valid login", f"Set {credentials}."
    if status == 403 or code == "PERMISSION_DENIED":
        return "denies access", "Ask its administrator for access, or choose an --experiment of your own."
    if "out-of-date database schema" in text or "Can't locate revision" in text:
        return "finds a database of another version", (
            f"Back it up, and run `mlflow db upgrade {shlex.quote(uri)}`. If a newer MLflow wrote it, install that."
        )
    if "disk is full" in text or "No space left" in text:
        return "has no room", "Free some space, and run the same command again."
    if "not a database" in text or "malformed" in text:
        return "finds a damaged database", (
            "Restore it from a backup, or repair it with SQLite's `.recover`. "
            "Until then, MLFLOW_TRACKING_URI can send runs elsewhere."
        )
    if hasattr(error, "json") or "Response body" in text:  # MLflow drops the status of a gateway's own JSON
        return "answers with an error", f"If it needs a login, set {credentials}. Otherwise ask its administrator."
    if uri.startswith("sqlite"):
        return "cannot use its database", "Check that you may write there, and that no other program has it locked."
    return "does not answer", "Start it, or unset MLFLOW_TRACKING_URI."
