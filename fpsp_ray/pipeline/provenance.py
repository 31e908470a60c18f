"""What made a result: the command, the settings and the software."""

import hashlib
import json
import platform
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from fpsp_ray.pipeline.labels import plain

PACKAGE = Path(__file__).parents[1]
DEPENDENCIES = "torch", "numpy", "numba", "pandas", "ray", "optuna", "mlflow", "timm", "ultralytics-opencv-headless"


def _commit() -> str:
    """Known for a checkout, and for an install from a git URL."""
    with suppress(OSError, subprocess.CalledProcessError):
        if (PACKAGE.parent / ".git").exists():
            describe = ["git", "-C", str(PACKAGE), "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
            return subprocess.run(describe, capture_output=True, text=True, check=True).stdout.strip()
    with suppress(metadata.PackageNotFoundError):
        origin = json.loads(metadata.distribution("fpsp-ray").read_text("direct_url.json") or "{}")
        return origin.get("vcs_info", {}).get("commit_id", "unknown")
    return "unknown"


def version(package: str) -> str:
    return next((found.version for found in metadata.distributions(name=package)), "missing")


@cache
def versions() -> dict[str, str]:
    """`source` is a digest of our code, which tells two builds apart even where there is no commit."""
    source = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(PACKAGE.rglob("*.py"))))).hexdigest()[:8]
    ours = {"fpsp_ray": version("fpsp-ray"), "commit": _commit(), "source": source, "python": platform.python_version()}
    return ours | {name: version(name) for name in DEPENDENCIES}


def provenance(command: str, given: Mapping[str, Iterable[Any]], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """`given` has each setting's values."""
    listed = {key: [plain(value) for value in values] for key, values in given.items()}
    unusual = {key: values for key, values in listed.items() if key not in defaults or values != [defaults[key]]}
    return {"command": command, "settings": unusual, "versions": versions()}
