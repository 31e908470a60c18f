"""Writing aside and renaming, so that a reader never meets half a file or half a folder."""

import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from fpsp_ray.errors import UserError


def _beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{uuid.uuid4().hex}.partial")


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which becomes `path` if all goes well."""
    aside = _beside(path)
    try:
        yield aside
        aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    if not (path.is_file() and path.read_bytes() == content):
        with new_file(path) as aside:
            aside.write_bytes(content)


def check_free(path: Path, contents: Sequence[str], overwrite: bool) -> None:
    """Refuses a folder in use. `overwrite` frees only one that has the first of our `contents`, and nothing foreign."""
    marker = contents[0]
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    if not (path / marker).is_file():
        raise UserError(f"{path} exists and has no {marker}, so it is left alone. Choose another --to.")
    if not overwrite:
        raise UserError(f"{path} exists already. Choose another --to, or replace it with --overwrite.")
    if foreign := sorted({entry.name for entry in path.iterdir()} - {*contents, ".DS_Store"}):
        raise UserError(f"{path} also holds {foreign[0]}, which --overwrite would delete. Move it out first.")


@contextmanager
def new_folder(path: Path, contents: Sequence[str], overwrite: bool = False) -> Iterator[Path]:
    """Yields an empty folder to fill, which becomes `path` if all goes well."""
    path = Path(os.path.realpath(path))
    check_free(path, contents, overwrite)
    aside, old = _beside(path), _beside(path)
    aside.mkdir()
    try:
        yield aside
        if path.exists():
            path.rename(old)
        aside.rename(path)
        shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(aside, ignore_errors=True)
