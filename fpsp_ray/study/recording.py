"""What is known of a participant's recording: whether it belongs to the study's images, and its offset."""

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from fpsp_ray.core.scenes import Tensors
from fpsp_ray.study import belonging, offset
from fpsp_ray.study.study import Study

FEW_FIXATIONS = 0.5  # of a pool viewer's
TOO_FAR = "Gaze lies {:.0f} px or more to one side of the pool's. Check --screen and --placement, or calibrate again"


class Recording(BaseModel, frozen=True):
    problem: str = ""  # why the gaze seems not to belong to these images, with the remedy
    belongs: bool = False  # it was shown to. With no problem either, there is too little to tell
    offset: tuple[float, float] | None = None  # image pixels, to the right and down
    margins: tuple[float, float] | None = None  # which make the offset's 95% intervals


def pool_maps(study: Study) -> Tensor | None:
    """(C, H, W). In format 1 the universal map stands in, if the method needed one."""
    return study.reference.get("gaze", study.layers.get("usm"))


def _sigma(study: Study) -> float:
    return float(np.median(study.sigmas))


def _scales(study: Study) -> Tensor:
    """(C, 2): the cells in a σ, along x and y."""
    return torch.from_numpy(study.sigmas[:, None] / study.sizes * study.manifest.grid[::-1]).float()


def examine(study: Study, shots: Tensors) -> Recording:
    seen, pool, usual = shots["viewed"], pool_maps(study), study.reference.get("advantage")
    own, scales = shots["gaze"][seen], _scales(study)[seen]
    if belonging.is_stuck(own):
        return Recording(problem=belonging.STUCK_CAUSE)
    if pool is None or not len(own):
        return Recording()
    verdict = belonging.judge(own, pool[seen], scales, None if usual is None else usual[seen])
    if verdict.cause:
        return Recording(problem=verdict.cause)
    (shift, margins), sigma = offset.estimate(own, pool[seen], scales), _sigma(study)
    too_far = verdict.shown and bool(shift.abs().max() >= offset.REACH)
    return Recording(
        problem=TOO_FAR.format(offset.REACH * sigma) * too_far,
        belongs=verdict.shown,
        offset=tuple((shift * sigma).tolist()),
        margins=None if margins is None else tuple((margins * sigma).tolist()),
    )


def without_offset(study: Study, gaze: Tensor, recording: Recording) -> Tensor:
    """A participant's maps (C, H, W), as a true calibration would have given them."""
    if recording.offset is None:
        return gaze
    return offset.moved(gaze, *(-torch.tensor(recording.offset) / _sigma(study) * _scales(study)).T)


def paths_without_offset(study: Study, paths: Tensor, recording: Recording) -> Tensor:
    """Likewise their scanpaths (C, V, L, 3)."""
    sigmas = torch.from_numpy(study.sigmas[:, None] / study.sizes).float()
    moves = torch.tensor(recording.offset or (0, 0)) / _sigma(study) * sigmas
    return torch.cat([(paths[..., :2] - moves[:, None, None]).clamp(0, 1), paths[..., 2:]], 3)


def _checked(study: Study, recording: Recording, used: int) -> str:
    if recording.problem:
        return f"The recording failed its check. {recording.problem}."
    if recording.belongs:
        return "The recording passed its check: its gaze belongs to these images."
    if pool_maps(study) is None:
        return "The recording was checked only for a stuck tracker."
    cause = "This gaze is too little, or the images are too alike"
    if used < belonging.FEWEST_IMAGES:
        cause = f"The check needs gaze on {belonging.FEWEST_IMAGES} images, and there is gaze on {used}"
    return f"The recording could not be checked. {cause}, so flipped or mislabelled gaze would go unnoticed."


def _offset(study: Study, recording: Recording) -> str:
    if recording.offset is None:
        return "No offset was estimated, so any that the tracker had stays in the predictions."
    (x, y), margins = recording.offset, [f" ± {margin:.0f}" for margin in recording.margins or ()] or ["", ""]
    across = f"{abs(x):.0f}{margins[0]} px {'left' if x < 0 else 'right'}"
    down = f"{abs(y):.0f}{margins[1]} px {'up' if y < 0 else 'down'}"
    sure = "95% intervals" if recording.margins else "a rough figure, from so few images"
    return (
        f"Its constant offset is {across} and {down} ({sure}; σ is {_sigma(study):.0f} px). "
        "Predictions leave it out, and --as-recorded keeps it."
    )


def sentences(study: Study, shots: Tensors, recording: Recording) -> list[str]:
    used, usual = int(shots["viewed"].sum()), study.manifest.fixations
    said = [_checked(study, recording, used), _offset(study, recording)]
    if skipped := [name for name, viewed in zip(study.images, shots["viewed"], strict=True) if not viewed]:
        said.append(f"No gaze on: {', '.join(skipped)}. With fewer images, less is learned about this person.")
    if usual and "points" in shots and (each := len(shots["points"]) / used) < FEW_FIXATIONS * usual:
        said.append(
            f"There are {each:.1f} fixations on an image, and the pool had {usual:.1f}. So few give a noisier fit than "
            "its intervals allow for. Show the images for as long as the pool saw them."
        )
    if not study.reference:
        stand_in = " The universal map stood in for it, and random gaze is not refused." * ("usm" in study.layers)
        said.append(
            f"This study is of format 1, which keeps no gaze of the pool to check against.{stand_in} "
            "Run `fpsp select` again for the whole check."
        )
    return said
