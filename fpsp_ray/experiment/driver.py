"""A sweep from start to end: plan, compute what is missing, save, log, and report."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import Timeout

from fpsp_ray.cluster.scheduler import open_scheduler
from fpsp_ray.console import err, out
from fpsp_ray.data.dataset import Dataset
from fpsp_ray.data.sources import open_dataset
from fpsp_ray.errors import UserError
from fpsp_ray.experiment.exhibit import exhibit
from fpsp_ray.experiment.finished import Finished
from fpsp_ray.experiment.folder import output_folder, save
from fpsp_ray.experiment.grid import Grid
from fpsp_ray.experiment.results import Results
from fpsp_ray.experiment.sweepfile import Sweep
from fpsp_ray.pipeline.failures import cause
from fpsp_ray.pipeline.memory import check_memory
from fpsp_ray.pipeline.outcome import Outcome
from fpsp_ray.pipeline.runs import Planner
from fpsp_ray.pipeline.scheduler import Scheduler
from fpsp_ray.pipeline.stages import ImagePass, digest, upstream
from fpsp_ray.report.findings import headline
from fpsp_ray.report.terminal import show
from fpsp_ray.tracking.logbook import Logbook

if TYPE_CHECKING:
    from fpsp_ray.experiment.search import Search

MOST_TRACEBACKS = 3
TRIALS = "These are a search's trials on validation folds, and no test results. Its winner is in the experiment"


def run_sweep(
    sweep: Sweep,
    command: str,
    workdir: Path,
    folder: Path | None = None,
    address: str | None = None,
    experiment: str | None = None,
    debug: bool = False,
) -> Finished:
    dataset, title = _open(sweep, workdir)
    folder, experiment = output_folder(folder, workdir, sweep.name, dataset.name), experiment or title
    with open_scheduler(workdir, address, debug) as scheduler:
        grid, search = _plan(sweep, dataset, scheduler)
        _take_turn(scheduler, experiment)
        logbooks = [scheduler.enter_context(Logbook(workdir, experiment))]
        if awaited := (search.each_value if search else grid).awaited:
            if failures := scheduler.build(awaited.values()):
                raise UserError(f"tau could not be worked out. {next(iter(failures.values()))}")
            grid, search = _plan(sweep, dataset, scheduler)

        found = None
        if search:
            logbooks.append(scheduler.enter_context(Logbook(workdir, f"{experiment}, validation folds")))
            found = search.run()
            trials = Results(search.validation, scheduler.records, command)
            _start_logging(logbooks[1], trials)
        results = Results(grid, scheduler.records, command)
        scheduler.complete([*grid.runs.values()], _start_logging(logbooks[0], results))
        scheduler.release()

        outcome = results.outcome(scheduler.failures, found)
        with scheduler.cache.lock(digest(str(folder.resolve()))):
            if save(outcome, folder, workdir):
                outcome = _draw(outcome, results, scheduler, folder)
        _describe(logbooks[0], results, headline(outcome), folder)
        if search:
            _describe(logbooks[1], trials, f"{TRIALS} {experiment}.", folder)
        for logbook in logbooks:
            logbook.wait()
    return _conclude(outcome, scheduler, logbooks, folder, workdir)


def _open(sweep: Sweep, workdir: Path) -> tuple[Dataset, str]:
    dataset = open_dataset(sweep.data, workdir)
    title = f"{sweep.name} on {dataset.name}" + " (simulated)" * dataset.simulated
    err.print(f"{title}: {len(dataset.subjects)} viewers, {len(dataset.images):,} images")
    return dataset, title


def _plan(sweep: Sweep, dataset: Dataset, scheduler: Scheduler) -> tuple[Grid, "Search | None"]:
    """Every mistake in the settings is refused here. A search's grid is empty until it has its winners."""
    grid = Grid(Planner(dataset, scheduler.gpus), scheduler.cache, sweep)
    search = None
    if sweep.search:
        from fpsp_ray.experiment.search import Search  # Optuna is slow to import

        search = Search(grid, scheduler)
    planned = search.each_value if search else grid.add_all()
    check_memory(planned.runs.values())
    scheduler.request(planned.workers, planned.share)
    return grid, search


def _take_turn(scheduler: Scheduler, experiment: str) -> None:
    """An experiment has one writer at a time."""
    lock = scheduler.cache.lock(digest(experiment))
    try:
        scheduler.enter_context(lock.acquire(blocking=False))
    except Timeout:
        err.print(f"Waiting for another sweep that is writing to {experiment!r}.")
        scheduler.enter_context(lock)


def _start_logging(logbook: Logbook, results: Results) -> Callable[[Iterable[str]], None]:
    """Logs the runs that are finished, and gives a function that takes the keys of later ones."""

    def log(keys: Iterable[str]) -> None:
        logbook.add(results.finished(keys), results.entry)

    logbook.show(results.swept, [key for key in results.axes if key not in results.swept])
    log(results.records)
    return log


def _describe(logbook: Logbook, results: Results, finding: str, folder: Path) -> None:
    finding = "Simulated data. " * results.dataset.simulated + finding  # MLflow may show only its start
    for key in results.finished(results.grid.runs)[:1]:  # the first usm run
        logbook.describe(finding, results.provenance["command"], key, folder / "report.html")


def _draw(outcome: Outcome, results: Results, scheduler: Scheduler, folder: Path) -> Outcome:
    from fpsp_ray.report.single import publish  # matplotlib is slow to import

    try:
        outcome.exhibit.update(exhibit(outcome, results, scheduler.cache))
    except (Exception, SystemExit) as error:  # it calls the methods again, and the scores are safe already
        err.print(f"The report has no example maps. {cause(error)}", style="yellow")
    outcome.save(folder)
    publish(outcome, folder)
    return outcome


def _conclude(outcome: Outcome, scheduler: Scheduler, logbooks: list[Logbook], folder: Path, workdir: Path) -> Finished:
    show(outcome)
    failed, reused = len(scheduler.failures), len(scheduler.records) - scheduler.scored
    out.print(f"\nRuns:    {scheduler.scored:,} scored, {reused:,} reused, {failed:,} failed")
    out.print(f"Files:   {folder}/ (report.html, results.parquet, summary.csv, figures/)")
    added = sum(logbook.added for logbook in logbooks)
    out.print(f"MLflow:  {added:,} runs added. Open it with: fpsp ui --workdir {shlex.quote(str(workdir))}")
    errors = [f"{count:,} run(s) failed. {why}" for why, count in Counter(scheduler.failures.values()).items()]
    for error in errors[:MOST_TRACEBACKS]:
        err.print(f"\n{error}", style="red")
    if error := next((logbook.error for logbook in logbooks if logbook.error), ""):
        errors.append(f"The results are kept, but are not all in MLflow. {error}")
        err.print(errors[-1], style="red")
    return Finished(**vars(outcome), folder=folder, errors=errors)


def describe_sweep(sweep: Sweep, workdir: Path, folder: Path | None = None, address: str | None = None) -> None:
    """What `run_sweep` would do."""
    dataset, _ = _open(sweep, workdir)
    output_folder(folder, workdir, sweep.name, dataset.name)
    with open_scheduler(workdir, address) as scheduler:
        grid, search = _plan(sweep, dataset, scheduler)
    grid, cache = search.each_value if search else grid, scheduler.cache
    runs, stored = grid.runs.values(), scheduler.store.read(grid.runs)
    missing = cache.missing(stage for run in runs if run.key not in stored for stage in run.stages)
    models = [stage for stage in upstream(stage for run in runs for stage in run.stages) if stage.trains]
    new = Counter(stage.name for stage in missing if stage.trains)
    names = f" ({', '.join(f'{count} {name}' for name, count in new.items())})" if new else ""
    out.print(f"Would train {new.total()} model(s){names} and reuse {len(models) - new.total()}.")
    images = {(stage.name, key) for stage in missing if isinstance(stage, ImagePass) for key in stage.files}
    for name, count in Counter(name for name, key in images if not cache.holds(name, key)).items():
        out.print(f"Would read {count:,} images for {name}.")
    out.print(f"Would score {len(runs) - len(stored):,} run(s) and reuse {len(stored):,}.")
    if sweep.search:
        out.print(f"That is for one fold and each value once. The search makes {sweep.search.trials} trials.")
    if grid.awaited:
        out.print("The values of tau follow from work that is yet to be done, so there may be more runs.")
    for note in (*dataset.notes, *grid.notes):
        out.print(f"Note: {note}")
