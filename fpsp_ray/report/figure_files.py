"""The figures on disk, in `figures/`. A file there that fpsp did not write, or that was changed, is never touched."""

import itertools
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from fpsp_ray.console import err
from fpsp_ray.errors import UserError
from fpsp_ray.files import clear_partials, foreign
from fpsp_ray.pipeline.outcome import FIGURES
from fpsp_ray.report.blocks import Figure

KINDS = "pdf", "svg"
LONGEST_NAME = 80


def check(folder: Path, option: str) -> None:
    path = folder / FIGURES
    if (path.exists() or path.is_symlink()) and not path.is_dir():
        raise UserError(f"The figures would go in {path}, which is no folder. Move it, or choose another {option}.")


def ours(folder: Path) -> list[str]:
    """The figures that are as an earlier report wrote them."""
    names = [f"{FIGURES}/{path.name}" for kind in KINDS for path in sorted((folder / FIGURES).glob(f"*.{kind}"))]
    others = foreign(folder, names)
    return [name for name in names if folder / name not in others]


def remove(folder: Path, keeping: Iterable[str] = ()) -> None:
    """Deletes those of `ours` that show other results than the present ones."""
    clear_partials(folder / FIGURES)
    for name in set(ours(folder)) - set(keeping):
        (folder / name).unlink()


def slug(title: str) -> str:
    """Letters and digits that every file system and LaTeX accept."""
    letters = unicodedata.normalize("NFKD", title.replace("τ", "tau").replace("'s", "")).lower()
    return "-".join(re.findall("[a-z0-9]+", letters))[:LONGEST_NAME]


def names(folder: Path, figures: list[Figure]) -> dict[Figure, str]:
    """Where each figure goes, without its suffix: under its title, and a number if that name is taken."""
    found: dict[Figure, str] = {}
    for figure in figures:
        first = f"{FIGURES}/{slug(figure.title)}"
        for name in itertools.chain([first], (f"{first}-{n}" for n in itertools.count(2))):
            if users := foreign(folder, [f"{name}.{kind}" for kind in KINDS]):
                err.print(f"{users[0]} is not as fpsp wrote it, so it is left alone, and the new figure gets a number.")
            elif name not in found.values():
                found[figure] = name
                break
    return found


def contents(named: dict[Figure, str]) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for figure, name in named.items():
        files |= {f"{name}.pdf": figure.pdf(), f"{name}.svg": figure.svg.encode()}
    return files
