"""Whether a sweep fits in this machine's memory."""

from collections.abc import Collection

import psutil
from rich.filesize import decimal

from fpsp_ray.errors import UserError
from fpsp_ray.pipeline.evaluate import Run
from fpsp_ray.pipeline.functions import declaration_of
from fpsp_ray.pipeline.stages import ImagePass, Stage, upstream

ROW_BYTES = 4000  # one viewer's scores in one run, in its record and in the tables
SIMILARITY_BYTES = 60  # each β, likewise


def check_memory(runs: Collection[Run]) -> None:
    """Refuses, before any work, what could never fit. Gaze is drawn a few images at a time, so it is not counted."""
    rows = sum(len(run.split.held_out) for run in runs)
    pairs = sum(len(run.split.held_out) * len(run.split.pool) for run in runs if "tau" in run.used)
    _check(ROW_BYTES * rows + SIMILARITY_BYTES * pairs, f"The results of {len(runs):,} runs", "Split the sweep up")
    check_stages(upstream(stage for run in runs for stage in run.stages))


def check_stages(stages: Collection[Stage]) -> None:
    for stage in stages:
        if isinstance(stage, ImagePass):
            each = declaration_of(stage.function).image_bytes(stage.settings)
            remedy = f"Choose a smaller {next(iter(stage.weights), 'network')}, or use fewer images"
            # It is read once, and copied once into Ray's object store.
            _check(2 * each * len(stage.order), f"The {stage.name} of {len(stage.order):,} images", remedy)


def _check(needed: int, what: str, remedy: str) -> None:
    if needed > (total := psutil.virtual_memory().total):
        raise UserError(f"{what} need about {decimal(needed)} of memory, and there is {decimal(total)}. {remedy}.")
