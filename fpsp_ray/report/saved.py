"""Reports from saved results."""

import itertools
import os
from collections import Counter
from pathlib import Path

from fpsp_ray.console import out
from fpsp_ray.errors import UserError
from fpsp_ray.files import LEDGER, foreign
from fpsp_ray.pipeline.outcome import REPORT_FILES, Outcome
from fpsp_ray.report.comparison import publish_comparison
from fpsp_ray.report.single import publish

COMPARISON = Path("fpsp-comparison")


def load(folders: list[Path]) -> dict[Path, Outcome]:
    """A folder given twice counts once."""
    return {folder.resolve(): Outcome.load(folder) for folder in folders}


def _keep_earlier_report(folder: Path) -> None:
    """Format 1 has no ledger, so nothing tells whether its report's files were edited. They are moved aside."""
    if (folder / LEDGER).exists() or not (files := foreign(folder, REPORT_FILES)):
        return
    if (earlier := folder / "earlier").is_file():
        raise UserError(f"The earlier report would be kept in {earlier}, which is a file. Move it, or give --to.")
    names = itertools.chain(["report"], (f"report-{n}" for n in itertools.count(2)))
    kept = next(earlier / name for name in names if not os.path.lexists(earlier / name))
    kept.mkdir(parents=True)
    for file in files:
        file.rename(kept / file.name)
    out.print(f"Moved the earlier {', '.join(file.name for file in files)} to {kept}.")


def rebuild(outcomes: dict[Path, Outcome], to: Path | None = None) -> Path:
    """The report of one sweep, by default in its own folder, or a comparison of several."""
    folders = list(outcomes)
    to = to or (folders[0] if len(folders) == 1 else COMPARISON)
    if (to / "sweep.json").exists() and folders != [to.resolve()]:
        raise UserError(f"{to} holds a sweep, whose own report would be replaced. Choose another --to.")
    if folders == [to.resolve()]:
        _keep_earlier_report(to)
    if len(folders) == 1:
        return publish(outcomes[folders[0]], to, "--to")
    uses, root = Counter(folder.name for folder in folders), os.path.commonpath([f.parent for f in folders])
    names = [folder.name if uses[folder.name] == 1 else str(folder.relative_to(root)) for folder in folders]
    return publish_comparison(dict(zip(names, outcomes.values(), strict=True)), to)
