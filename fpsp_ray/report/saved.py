"""Reports from saved results."""

import os
from collections import Counter
from pathlib import Path

from fpsp_ray.errors import UserError
from fpsp_ray.pipeline.outcome import Outcome
from fpsp_ray.report.comparison import publish_comparison
from fpsp_ray.report.single import publish

COMPARISON = Path("fpsp-comparison")


def load(folders: list[Path]) -> dict[Path, Outcome]:
    """A folder given twice counts once."""
    return {folder.resolve(): Outcome.load(folder) for folder in folders}


def rebuild(outcomes: dict[Path, Outcome], to: Path | None = None) -> Path:
    """The report of one sweep, by default in its own folder, or a comparison of several."""
    folders = list(outcomes)
    to = to or (folders[0] if len(folders) == 1 else COMPARISON)
    if (to / "sweep.json").exists() and folders != [to.resolve()]:
        raise UserError(f"{to} holds a sweep, whose own report would be replaced. Choose another --to.")
    if len(folders) == 1:
        return publish(outcomes[folders[0]], to)
    uses, root = Counter(folder.name for folder in folders), os.path.commonpath([f.parent for f in folders])
    names = [folder.name if uses[folder.name] == 1 else str(folder.relative_to(root)) for folder in folders]
    return publish_comparison(dict(zip(names, outcomes.values(), strict=True)), to)
