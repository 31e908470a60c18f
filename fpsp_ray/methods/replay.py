"""`method=replay`: a real scanpath of a pool viewer, picked at random. A model should do better than this control."""

from functools import partial

import torch
from torch import Tensor

from fpsp_ray.core.declarations import needs
from fpsp_ray.core.scanpaths import joined, listed, random_for
from fpsp_ray.core.scenes import UNIVERSAL, Fit, Scenes, Shots
from fpsp_ray.core.settings import Settings


def _real_paths(draw: int, targets: Scenes, samples: int) -> Tensor:
    found = []
    for paths in map(listed, targets["paths"]):
        picked = torch.randint(len(paths), (1 + samples,), generator=random_for(paths, draw))
        found.append(paths[picked][None])
    return joined(found)


@needs("usm", "paths", reads=("draw",), caveat="a pool viewer's real path", title="Replay")
def replay(shots: Shots, settings: Settings) -> Fit:
    return Fit(predict=UNIVERSAL, scanpaths=partial(_real_paths, settings.draw))
