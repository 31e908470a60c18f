"""Making a study, with its models trained on Ray as a sweep's are."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fpsp_ray.cluster.engine import Engine
from fpsp_ray.data.sources import open_dataset
from fpsp_ray.errors import UserError
from fpsp_ray.files import check_free, new_folder
from fpsp_ray.pipeline.plan import resolve
from fpsp_ray.study.study import MARKER, Design, Study


def select(
    data: str | Path,
    to: str | Path,
    settings: Mapping[str, Any] | None = None,
    workdir: str | Path = "fpsp-runs",
    address: str | None = None,
    overwrite: bool = False,
) -> Study:
    """Fits on all of a dataset's viewers, and writes a study into `to`. `settings` are by dotted key."""
    check_free(Path(to), MARKER, overwrite)
    dataset = open_dataset(str(data), Path(workdir))
    suited = {"method": "bayes", "selection": "random", "protocol": "unseen" if dataset.files else "seen"}
    flat = resolve(dataset, {**suited, **(settings or {})})
    design = Design(dataset, flat)
    with Engine(Path(workdir), address) as engine:
        engine.request(flat["train.workers"], flat["train.gpus"])
        if failures := engine.build(design.stages):
            raise UserError(f"The study could not be fitted. {next(iter(failures.values()))}")
    with new_folder(Path(to), MARKER, overwrite) as folder:
        return design.write(engine.builder, folder)
