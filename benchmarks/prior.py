"""The CPU time and peak memory of `bayes` on simulated crowds: `python -m benchmarks.prior`."""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import torch
from torch import Tensor

from fpsp_ray.core.declarations import Job
from fpsp_ray.core.maps import render
from fpsp_ray.core.scenes import Scenes
from fpsp_ray.core.settings import Settings
from fpsp_ray.methods.bayes import Bayes
from fpsp_ray.methods.bayes.prior import prior
from fpsp_ray.methods.universal import recorded_usm

SHAPE = 40, 56  # the grid of 800×600 images under a blur of 24 px
SIGMA = torch.tensor([24 / 800, 24 / 600])
OBJECTS, FIXATIONS = 6, 10
# Viewers, images, and the images that each viewer saw.
DESIGNS = [(viewers, 1000, 30) for viewers in (75, 150, 300, 600, 1000)] + [(75, 12, 12), (600, 12, 12), (1000, 12, 12)]
SETTINGS = Settings({"protocol": "seen", "usm.folder": None} | {f"bayes.{name}": True for name in Bayes.model_fields})


class Crowd:
    """Simulated viewers with offsets and tastes, as a `gaze` layer that renders only the images asked for."""

    def __init__(self, viewers: int, images: int, each: int) -> None:
        random = torch.Generator().manual_seed(0)
        self.viewed = torch.rand(images, viewers, generator=random).argsort(0) < each
        self.image, self.viewer = self.viewed.nonzero().T
        places = 0.1 + 0.8 * torch.rand(images, OBJECTS, 2, generator=random)
        tastes = (0.7 * torch.randn(viewers, OBJECTS, generator=random)).exp()
        offsets = 0.01 * torch.randn(viewers, 1, 2, generator=random)
        objects = torch.multinomial(tastes[self.viewer], FIXATIONS, replacement=True, generator=random)
        aims = places[self.image[:, None], objects] + offsets[self.viewer]
        self.points = aims + 0.03 * torch.randn(aims.shape, generator=random)

    def __len__(self) -> int:
        return len(self.viewed)

    def __getitem__(self, rows: Tensor | slice) -> Tensor:
        images = torch.arange(len(self))[rows]
        place, trial = (self.image == images[:, None]).nonzero().T
        numbers = torch.arange(len(trial)).repeat_interleave(FIXATIONS)
        block = torch.zeros(len(images), self.viewed.shape[1], *SHAPE)
        maps = render(numbers, self.points[trial].flatten(0, 1), SIGMA.expand(len(trial), 2), SHAPE)
        block[place, self.viewer[trial]] = maps
        return block


def measure(viewers: int, images: int, each: int) -> str:
    """A row of the table. Noise stands in for the layers that come from pixels, which cost the same."""
    torch.set_num_threads(1)
    crowd = Crowd(viewers, images, each)
    layers: dict[str, Any] = {"viewed": crowd.viewed, "gaze": crowd}
    layers["usm"] = recorded_usm(Scenes(layers), SETTINGS)
    layers["saliency"] = torch.rand(images, *SHAPE) * 2 / (SHAPE[0] * SHAPE[1])
    layers["concepts"] = torch.randn(images, 32, 24, 32)
    train = Scenes(layers, training=True).take(crowd.viewed.any(1).nonzero()[:, 0])
    start = time.process_time()
    terms = len(prior(train, SETTINGS, Job())["mean"])
    seconds, trials = time.process_time() - start, viewers * each
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    design = f"{viewers:,} simulated viewers, {each} of {images:,} images each"
    return f"| {design} | {trials:,} | {terms} | {seconds:.1f} s | {1000 * seconds / trials:.2f} ms | {peak:.2f} GB |"


if __name__ == "__main__":
    print("| pool | trials | terms | CPU time | per trial | peak memory |\n| --- | --- | --- | --- | --- | --- |")
    # A new process for each design, so that each has its own peak.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as process:
        for design in DESIGNS:
            print(process.submit(measure, *design).result(), flush=True)
