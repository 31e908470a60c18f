"""A study's method, called as a sweep calls it."""

from collections.abc import Callable

import torch
from torch import Tensor

from fpsp_ray.core.scenes import Fit, Scenes, Shots
from fpsp_ray.errors import UserError
from fpsp_ray.pipeline.evaluate import fit, predicted
from fpsp_ray.pipeline.runs import method_of
from fpsp_ray.study.study import Study

Predict = Callable[[Scenes], Tensor]  # a fit's `predict` or its `draws`


def fit_to(study: Study, images: Tensor, gaze: Tensor, paths: Tensor | None = None) -> Fit:
    """From one viewer's maps, and perhaps scanpaths, on these of the study's images."""
    method, settings = method_of(study.settings)
    return fit(method, Shots(study.scenes.take(images), gaze, _paths=paths), settings)


def average_fit(study: Study) -> Fit:
    """The viewer of whom nothing is known."""
    return fit_to(study, torch.arange(0), torch.zeros(0, *study.manifest.grid))


def maps_of(study: Study, predict: Predict, targets: Scenes) -> Tensor:
    """Finished maps, on the study's grid."""
    settings = study.manifest.settings
    maps = predicted(Fit(predict=predict), targets, study.manifest.grid, settings["maps.floor"])
    if not maps.sum().isfinite():
        raise UserError(
            f"The maps of method={settings['method']} are not finite. "
            "For the average viewer, it must work with no shots."
        )
    return maps
