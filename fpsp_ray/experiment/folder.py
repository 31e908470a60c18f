"""A sweep's output folder. Results that it held before are kept, in `earlier/`."""

import itertools
import json
import re
import shutil
from pathlib import Path

from fpsp_ray.console import err
from fpsp_ray.errors import UserError
from fpsp_ray.experiment.workdir import remember
from fpsp_ray.files import LEDGER, check_outputs, foreign, new_folder
from fpsp_ray.pipeline.outcome import FIGURES, FILES, REPORT_FILES, Outcome
from fpsp_ray.report import figure_files

NAMES = *FILES, *REPORT_FILES


def _held(folder: Path) -> tuple[str, str] | None:
    """The sweep and the dataset of the results in a folder, even if they cannot be opened whole."""
    try:
        about = json.loads((folder / "sweep.json").read_bytes())
        return about["sweep"], about["dataset"]
    except (OSError, ValueError, KeyError, TypeError):
        return None


def output_folder(out: Path | None, workdir: Path, sweep: str, dataset: str) -> Path:
    """Refuses, before any work, a folder that holds the user's files under our names, or another sweep."""
    folder = out or workdir / "results" / re.sub(r"[^\w.-]+", "_", f"{sweep}-{dataset}")
    figure_files.check(folder, "--out")
    if not (held := _held(folder)):
        check_outputs(folder, NAMES, "--out")
    elif out and held != (sweep, dataset):
        raise UserError(f"{out} holds the sweep {held[0]} on {held[1]}. Choose another --out.")
    return folder


def save(outcome: Outcome, folder: Path, workdir: Path) -> bool:
    """Whether anything changed, so that the report must be drawn."""
    try:
        earlier = Outcome.load(folder)
    except UserError:
        earlier = None
    if earlier and _same(earlier, outcome) and all((folder / name).exists() for name in (*NAMES, FIGURES)):
        return False
    if not _held(folder):
        check_outputs(folder, NAMES, "--out")
    if foreign(folder, NAMES) or not (_within(earlier, outcome) if earlier else _is_empty(folder)):
        _keep(folder)
    for name in (*REPORT_FILES, *(path.name for path in foreign(folder, FILES))):
        (folder / name).unlink(missing_ok=True)
    figure_files.remove(folder)
    outcome.save(folder)
    remember(workdir, folder)
    return True


def _is_empty(folder: Path) -> bool:
    return not any((folder / name).exists() for name in NAMES)


def _same(earlier: Outcome, outcome: Outcome) -> bool:
    described = "sweep", "description", "dataset", "notes", "search", "labels", "provenance"
    columns = ["run_key", "label", "case", "CC"]
    if any(getattr(earlier, name) != getattr(outcome, name) for name in described):
        return False
    return earlier.results[columns].astype(str).equals(outcome.results[columns].astype(str))


def _within(earlier: Outcome, outcome: Outcome) -> bool:
    """Whether the new results hold all that the earlier ones did, as when a sweep is resumed."""
    has_every_run = earlier.results["run_key"].isin(outcome.results["run_key"]).all()
    return has_every_run and earlier.search in (None, outcome.search)


def _keep(folder: Path) -> None:
    kept = next(path for n in itertools.count(1) if not (path := folder / "earlier" / str(n)).exists())
    with new_folder(kept, "sweep.json") as aside:
        for name in (*NAMES, *figure_files.ours(folder)):
            if (folder / name).is_file():
                (aside / name).parent.mkdir(exist_ok=True)
                shutil.copy2(folder / name, aside / name)
    # The copies keep the record that the originals had, so that a file which the user changed is still theirs.
    (kept / LEDGER).unlink()
    if (folder / LEDGER).is_file():
        shutil.copy2(folder / LEDGER, kept)
    err.print(f"The results that were in {folder} are kept in {kept}.")
