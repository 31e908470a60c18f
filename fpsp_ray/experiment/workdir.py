"""What a workdir holds, and freeing its cache."""

import json
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fpsp_ray.errors import UserError
from fpsp_ray.files import clear_partials
from fpsp_ray.pipeline.outcome import FIGURES

FOLDERS = "folders.txt"  # output folders outside the workdir, one to a line
ENTRY = "[0-9a-f]" * 32 + ".safetensors"


def remember(workdir: Path, folder: Path) -> None:
    if not folder.resolve().is_relative_to(workdir.resolve()) and folder.resolve() not in _elsewhere(workdir):
        with (workdir / FOLDERS).open("a", encoding="ascii") as listing:
            listing.write(json.dumps(str(folder.resolve())) + "\n")


def _elsewhere(workdir: Path) -> list[Path]:
    lines = (workdir / FOLDERS).read_text("ascii").splitlines() if (workdir / FOLDERS).is_file() else []
    return [Path(json.loads(line)) for line in lines if line.endswith('"')]


def size(files: Iterable[Path]) -> int:
    return sum(file.stat().st_size for file in files if file.is_file())


def check(workdir: Path) -> None:
    if not any((workdir / name).exists() for name in ("results.db", "cache", "results")):
        raise UserError(f"{workdir} is not a workdir. Run a sweep first, or give its --workdir.")


def sweeps(workdir: Path) -> Iterator[dict[str, Any]]:
    """Each output folder, newest first."""
    roots = [path for path in workdir.iterdir() if path.is_dir() and path.name not in ("cache", "data", "artifacts")]
    files = {file for root in roots for file in root.rglob("sweep.json")}
    for root in _elsewhere(workdir):
        files |= {*root.glob("sweep.json"), *root.glob("earlier/*/sweep.json")}
    for file in sorted(files, key=lambda file: -file.stat().st_mtime):
        with suppress(ValueError, KeyError, TypeError):  # it is not ours
            about = json.loads(file.read_bytes())
            yield {
                "sweep": about["sweep"],
                "data": about["dataset"] + " (simulated)" * about["simulated"],
                "runs": len(about["details"]),
                "written": time.strftime("%Y-%m-%d %H:%M", time.localtime(file.stat().st_mtime)),
                "bytes": size([*file.parent.iterdir(), *file.parent.glob(f"{FIGURES}/*")]),
                "folder": file.parent,
            }


def cache_entries(workdir: Path, days: float = 0) -> list[Path]:
    """Those written more than so many days ago."""
    before = time.time() - days * 86_400
    return [path for path in workdir.glob(f"cache/*/{ENTRY}") if path.stat().st_mtime <= before]


def clean(workdir: Path, entries: list[Path]) -> None:
    for path in workdir.glob("cache/locks/*"):
        try:
            with FileLock(path).acquire(blocking=False):
                pass
        except Timeout:
            raise UserError(f"A sweep is using {workdir}. Clean it when that has ended.") from None
    for path in entries:
        path.unlink(missing_ok=True)
    for folder in workdir.glob("cache/*/"):
        clear_partials(folder)
