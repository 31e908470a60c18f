"""From a participant's recording to a viewer, or to a refusal."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch

from fpsp_ray.data.dataset import Dataset
from fpsp_ray.data.gaze import Paths, gaze
from fpsp_ray.data.importing.participant import read_dataframe, read_participant
from fpsp_ray.data.options import Geometry
from fpsp_ray.errors import UserError
from fpsp_ray.study import recording
from fpsp_ray.study.study import Study
from fpsp_ray.study.viewer import PATH_COLUMNS, Viewer

if TYPE_CHECKING:
    import pandas as pd


class BadRecording(UserError):
    """The gaze does not belong to the study's images. `sheet` is an HTML page that shows it over them."""

    sheet = ""


def personalize(
    study: Study,
    fixations: "str | Path | pd.DataFrame",
    geometry: Geometry | None = None,
    columns: Mapping[str, str] | None = None,
    subject: str | None = None,
    *,
    force: bool = False,
) -> Viewer:
    """A viewer from a participant's fixations on the study's images: a DataFrame, or a file that `fpsp import` reads.

    Gaze that does not belong to those images raises `BadRecording`, unless `force`.
    """
    geometry = geometry or Geometry()
    geometry = replace(geometry, force=force or geometry.force)
    how = study.images, study.sizes, geometry, columns, subject
    if isinstance(fixations, str | os.PathLike):
        found, notes = read_participant(Path(fixations), *how)
    else:
        found, notes = read_dataframe(fixations, *how)
    if not len(found):
        raise UserError(f"The participant has no fixation on the study's images, such as {study.images[0]}.")
    recorded = Dataset("", ("",), tuple(study.images), study.sizes, study.sigmas, found)
    maps = gaze(recorded, study.manifest.grid)
    points = np.column_stack([found.image, np.column_stack([found.x, found.y]) / study.sizes[found.image]])
    shots = {name: layer[:, 0] for name, layer in maps.items()} | {"points": torch.from_numpy(points).float()}
    if not (lack := found.lack_for_scanpaths()):
        shots["paths"] = Paths(recorded)[:][:, 0]
    elif study.manifest.needs_paths:
        raise UserError(f"This study's method needs scanpaths, and the recording {lack}. {PATH_COLUMNS}.")
    viewer = Viewer(study, shots, notes, recording.examine(study, shots))
    if viewer.recording.problem and not geometry.force:
        raise _refusal(viewer)
    return viewer


def _refusal(viewer: Viewer) -> BadRecording:
    from fpsp_ray.study.page import refused_page  # slow to import

    error = BadRecording(
        f"This recording does not fit the study's images. {viewer.recording.problem}. "
        "If it is right as it is, add --force."
    )
    error.sheet = refused_page(viewer)
    return error
