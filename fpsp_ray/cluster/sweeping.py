"""A sweep from start to end: plan, compute what is missing, log, and report."""

import re
import shlex
from collections import Counter
from functools import partial
from pathlib import Path

from filelock import Timeout

from fpsp_ray.cluster.engine import Engine
from fpsp_ray.console import err, out
from fpsp_ray.data.sources import open_dataset
from fpsp_ray.experiment.sweepfile import Sweep
from fpsp_ray.pipeline.evaluate import Record
from fpsp_ray.pipeline.outcome import FILES, Outcome
from fpsp_ray.pipeline.plan import Plan
from fpsp_ray.pipeline.results import Results
from fpsp_ray.pipeline.runs import Planner
from fpsp_ray.pipeline.stages import digest, upstream
from fpsp_ray.report.terminal import show
from fpsp_ray.tracking.entries import Entry
from fpsp_ray.tracking.logbook import Logbook


def run_sweep(
    sweep: Sweep,
    data: str = "demo",
    workdir: Path = Path("fpsp-runs"),
    folder: Path | None = None,
    address: str | None = None,
    experiment: str | None = None,
    dry_run: bool = False,
) -> bool:
    """Whether every run was scored and logged."""
    dataset = open_dataset(data, workdir)
    title = f"{sweep.name} on {dataset.name}" + " (simulated)" * dataset.simulated
    err.print(f"{title}: {len(dataset.subjects)} viewers, {len(dataset.images):,} images")
    folder = folder or workdir / "results" / re.sub(r"[^\w.-]+", "_", f"{sweep.name}-{dataset.name}")
    with Engine(workdir, address) as engine:
        plan = Plan(Planner(dataset), engine.builder, sweep)
        search = None
        if sweep.search:
            from fpsp_ray.cluster.search import Search

            search = Search(plan, engine)
        else:
            plan.add_grid()
        engine.request(plan.workers, plan.gpus)
        if dry_run:
            _describe(search.each_value if search else plan, engine)
            if sweep.search:
                out.print(f"That is for one fold and each value once. The search makes {sweep.search.trials} trials.")
            return True
        folder.mkdir(parents=True, exist_ok=True)
        _take_turn(engine, experiment or title)
        logbooks = [engine.enter_context(Logbook(workdir, experiment or title))]
        found = None
        if search:
            logbooks.append(engine.enter_context(Logbook(workdir, f"{experiment or title}, validation folds")))
            found = search.run()
            _log(Results(search.validation), logbooks[1], engine.store.read(search.validation.runs))
        outcome = _finish(Results(plan), engine, logbooks[0], found, folder)
        for logbook in logbooks:
            logbook.wait()
    show(outcome)
    reused = len(engine.reused)
    out.print(f"\nRuns:    {len(engine.scored):,} scored, {reused:,} reused, {len(engine.failures):,} failed")
    out.print(f"Files:   {folder}/ (report.html, results.parquet, summary.csv)")
    added = sum(logbook.added for logbook in logbooks)
    out.print(f"MLflow:  {added:,} runs added. Open it with: fpsp ui --workdir {shlex.quote(str(workdir))}")
    if error := next((logbook.error for logbook in logbooks if logbook.error), None):
        err.print(f"Logging to MLflow failed ({error}). The results are kept.", style="red")
    if error or engine.failures:
        err.print("Run the same command again to finish what is missing.", style="red")
    return not (error or engine.failures)


def _take_turn(engine: Engine, experiment: str) -> None:
    """An experiment has one writer at a time."""
    lock = engine.cache.lock(digest(experiment))
    try:
        engine.enter_context(lock.acquire(blocking=False))
    except Timeout:
        err.print(f"Waiting for another sweep that is writing to {experiment!r}.")
        engine.enter_context(lock)


def _entry(results: Results, records: dict[str, Record], key: str) -> Entry:
    run, dataset = results.plan.runs[key], results.dataset
    tags = {"dataset": dataset.name, "simulated": str(dataset.simulated).lower()}
    if case := results.plan.cases[key]:
        tags["case"] = case
    subjects = {int(i) + 1: dataset.subjects[i] for i in run.split.held_out}
    return Entry(key, results.name(run), run.used, tags, subjects, records[key]["viewers"])


def _log(results: Results, logbook: Logbook, records: dict[str, Record]) -> None:
    logbook.add(filter(records.__contains__, results.plan.runs), partial(_entry, results, records))


def _finish(results: Results, engine: Engine, logbook: Logbook, search: dict | None, folder: Path) -> Outcome:
    runs, log = results.plan.runs, partial(_log, results, logbook)
    log(engine.store.read(runs))
    engine.complete(list(runs.values()), log)
    engine.stop_ray()
    log(records := engine.store.read(runs))  # another sweep may have stored some meanwhile
    outcome = results.outcome(records, engine.failures, search)
    outcome.save(folder)
    report, saved = folder / "report.html", max((folder / name).stat().st_mtime_ns for name in FILES)
    if not all(file.exists() and file.stat().st_mtime_ns > saved for file in (report, folder / "summary.csv")):
        from fpsp_ray.report.single import publish

        publish(outcome, folder)
    if records:
        logbook.attach(next(key for key in runs if key in records), report)
    return outcome


def _describe(plan: Plan, engine: Engine) -> None:
    """What a run of the same command would do."""
    runs = list(plan.runs.values())
    stored = engine.store.read(run.key for run in runs)
    missing = engine.builder.missing(stage for run in runs if run.key not in stored for stage in run.stages)
    lacking = {stage.key for stage in missing}
    trained = [s for s in upstream(stage for run in runs for stage in run.stages) if s.trains]
    new = Counter(stage.name for stage in trained if stage.key in lacking)
    names = ", ".join(f"{count} {name}" for name, count in new.items())
    out.print(
        f"Would train {new.total()} model(s){f' ({names})' if new else ''} and reuse {len(trained) - new.total()}."
    )
    unread = {
        (stage.name, key) for stage in missing for key, _ in stage.entries if not engine.cache.has(stage.name, key)
    }
    for name, count in Counter(name for name, _ in unread).items():
        out.print(f"Would read {count:,} images for {name}.")
    out.print(f"Would score {len(runs) - len(stored):,} run(s) and reuse {len(stored):,}.")
    for note in (*plan.planner.dataset.notes, *plan.notes):
        out.print(f"Note: {note}")
