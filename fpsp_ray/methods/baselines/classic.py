"""The methods `itti`, `gbvs` and `signature`: saliency from pixels alone, the same for every viewer."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from fpsp_ray.core.declarations import Reader, needs, reader
from fpsp_ray.core.maps import resize
from fpsp_ray.core.scenes import Fit, Shots, from_layer
from fpsp_ray.core.settings import Settings
from fpsp_ray.methods.baselines.gbvs import gbvs_map
from fpsp_ray.methods.baselines.itti import itti_map
from fpsp_ray.methods.baselines.signature import signature_map

SHAPE = 48, 64


def _read(saliency: Callable[[np.ndarray], Tensor], images: list[np.ndarray], device: torch.device) -> list[Tensor]:
    return [resize(saliency(image), SHAPE) for image in images]


@reader()
def itti_maps(settings: Settings) -> Reader:
    return partial(_read, itti_map)


@reader()
def gbvs_maps(settings: Settings) -> Reader:
    return partial(_read, gbvs_map)


@reader()
def signature_maps(settings: Settings) -> Reader:
    return partial(_read, signature_map)


@needs(itti_maps, title="Itti")
def itti(shots: Shots, settings: Settings) -> Fit:
    return Fit(predict=from_layer("itti_maps"))


@needs(gbvs_maps, title="GBVS")
def gbvs(shots: Shots, settings: Settings) -> Fit:
    return Fit(predict=from_layer("gbvs_maps"))


@needs(signature_maps, title="Signature")
def signature(shots: Shots, settings: Settings) -> Fit:
    return Fit(predict=from_layer("signature_maps"))
