"""Writing files, under one rule: a command replaces or deletes only what it wrote, and nobody has changed since.

Each output folder has a hidden ledger of the files written there, by content. Everything is written aside and then
renamed, so a reader never meets half a file or half a folder.
"""

import ctypes
import hashlib
import json
import os
import shutil
import socket
import sys
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import psutil

from fpsp_ray.errors import UserError

LEDGER = ".fpsp-files"
LITTER = LEDGER, ".DS_Store", "Thumbs.db"
HOST = hashlib.sha256(socket.gethostname().encode()).hexdigest()[:8]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{HOST}-{os.getpid()}-{uuid.uuid4().hex}.partial")


def clear_partials(folder: Path) -> None:
    """Deletes what killed commands left half-written."""
    for path in folder.glob(f".{HOST}-*-*.partial"):
        if not psutil.pid_exists(int(path.name.split("-")[1])):
            shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(missing_ok=True)


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which becomes `path` if all goes well. For the cache and other places of our own."""
    aside = _beside(path)
    try:
        yield aside
        aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    """As `new_file`. A file that is already right is left untouched."""
    if not (path.is_file() and path.read_bytes() == content):
        with new_file(path) as aside:
            aside.write_bytes(content)


def _entry(name: str, digest: str) -> str:
    return json.dumps([name, digest])


def _record(folder: Path, entries: Iterable[str]) -> None:
    with (folder / LEDGER).open("a", encoding="ascii") as ledger:
        ledger.writelines(f"{entry}\n" for entry in entries)


def _ledger(folder: Path) -> set[str]:
    ledger = folder / LEDGER
    return set(ledger.read_text("ascii", "replace").splitlines()) if ledger.is_file() else set()


def foreign(folder: Path, names: Iterable[str]) -> list[Path]:
    """Those of these files that exist, and are not as we wrote them."""
    written = _ledger(folder)

    def ours(name: str) -> bool:
        path = folder / name
        return path.is_file() and not path.is_symlink() and _entry(name, file_digest(path)) in written

    return [folder / name for name in names if os.path.lexists(folder / name) and not ours(name)]


def check_outputs(folder: Path, names: Iterable[str], option: str = "--to") -> None:
    """Refuses, before any work, a folder in which writing these files would replace one of the user's."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file, and {option} takes a folder. Choose another.")
    if found := foreign(folder, names):
        raise UserError(
            f"{found[0]} would be replaced, and fpsp did not write it, or it was changed since. "
            f"Move it away, or choose another {option}."
        )
    clear_partials(folder)


class Outputs:
    """Files to write, one by one, into a folder that the user may have files in too."""

    def __init__(self, folder: Path, names: Iterable[str], option: str = "--to") -> None:
        check_outputs(folder, names, option)
        self.folder, self.listed = folder, _ledger(folder)

    def write(self, name: str, content: bytes) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        # The ledger comes first, so that a kill never leaves a file of ours unlisted.
        _record(self.folder, {_entry(name, hashlib.sha256(content).hexdigest())} - self.listed)
        write_bytes(self.folder / name, content)


def write_outputs(folder: Path, files: Mapping[str, bytes], option: str = "--to") -> None:
    outputs = Outputs(folder, files, option)
    for name, content in files.items():
        outputs.write(name, content)


def _contents(folder: Path) -> list[str]:
    paths = (path for path in sorted(folder.rglob("*")) if path.is_symlink() or not path.is_dir())
    return [path.relative_to(folder).as_posix() for path in paths if path.name not in LITTER]


def _replaced(path: Path) -> Path:
    return path.with_name(f".{path.name}.replaced")


def recover(path: Path) -> None:
    """Puts back a folder whose replacement was killed midway."""
    path = Path(os.path.realpath(path))
    if not path.exists() and _replaced(path).is_dir():
        _replaced(path).rename(path)


def check_free(path: Path, marker: str, overwrite: bool) -> None:
    """Refuses a folder in use. `overwrite` frees only one that has our `marker`, and nothing of the user's."""
    recover(path)
    if not path.exists() or (path.is_dir() and not _contents(path)):
        return
    if not (path / marker).is_file():
        raise UserError(f"{path} exists and has no {marker}, so it is left alone. Choose another --to.")
    if not overwrite:
        raise UserError(f"{path} exists already. Choose another --to, or replace it with --overwrite.")
    if found := foreign(path, _contents(path)):
        raise UserError(
            f"--overwrite would delete {found[0]}, and fpsp did not write it, or it was changed since. "
            "Move it away, or choose another --to."
        )


def _exchange(one: Path, other: Path) -> bool:
    """Swaps two folders in one step, where the system can."""
    here, exchange = -100, 2  # AT_FDCWD and RENAME_EXCHANGE
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    return rename is not None and rename(here, bytes(one), here, bytes(other), exchange) == 0


@contextmanager
def new_folder(path: Path, marker: str, overwrite: bool = False) -> Iterator[Path]:
    """Yields an empty folder to fill, which becomes `path` if all goes well."""
    path = Path(os.path.realpath(path))
    check_free(path, marker, overwrite)
    clear_partials(path.parent)
    aside = _beside(path)
    aside.mkdir()
    try:
        yield aside
        _record(aside, [_entry(name, file_digest(aside / name)) for name in _contents(aside)])
        check_free(path, marker, overwrite)  # again, since filling it may have taken minutes
        shutil.rmtree(_replaced(path), ignore_errors=True)
        if not path.exists():
            aside.rename(path)
        elif not _exchange(aside, path):
            path.rename(_replaced(path))
            aside.rename(path)
            _replaced(path).rename(aside)
    finally:
        shutil.rmtree(aside, ignore_errors=True)
