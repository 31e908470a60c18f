"""How a participant differs from the average viewer, read off their predicted maps of the study's own images."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fpsp_ray.core.maps import resize, standardise
from fpsp_ray.core.metrics import cc
from fpsp_ray.core.scenes import Fit, Scenes
from fpsp_ray.study.fitting import fit_to, maps_of
from fpsp_ray.study.shares import TAILS, centred
from fpsp_ray.study.study import Study

HOTSPOT = 0.25  # of the average viewer's peak
MOST_IMAGES, LEFT_OUT = 20, 5


@dataclass(frozen=True)
class Habit:
    """In percentage points of gaze, against the average viewer."""

    where: str
    more: float
    low: float
    high: float

    @property
    def is_clear(self) -> bool:
        return self.low > 0 or self.high < 0

    def __str__(self) -> str:
        low, high = sorted([abs(self.low), abs(self.high)])
        interval = f"(95% interval {low:.1f} to {high:.1f})"
        size = f"{abs(self.more):.1f} points {'more' if self.more > 0 else 'less'}"
        return f"They put {size} of their gaze {self.where} than the average viewer {interval}."


def described(study: Study) -> Scenes:
    return study.scenes.take(slice(MOST_IMAGES))


def tastes(study: Study, fit: Fit, average: Tensor) -> Tensor:
    """(n, F, H, W): each feature, above its mean where the average viewer looks. F is 0 with no photos to show."""
    if fit.tastes is None or "photo:0" not in study.reference:
        return average[:, None][:, :0]
    features = resize(torch.as_tensor(fit.tastes(described(study).copy())), study.manifest.grid)
    return features - (features * average[:, None]).sum((2, 3), keepdim=True)


def habits(study: Study, fit: Fit, average_fit: Fit) -> list[Habit]:
    assert fit.draws
    scenes = described(study)
    own, average, draws = (maps_of(study, f, scenes.copy()) for f in (fit.predict, average_fit.predict, fit.draws))
    level = average / average.amax((1, 2), keepdim=True)
    down, across = (torch.linspace(-1, 1, side) for side in study.manifest.grid)
    places = {
        "on the strongest hotspot": level > 1 - HOTSPOT,
        "away from the hotspots": level < HOTSPOT,
        "near the centre": down[:, None].square() + across.square() < 0.25,
        "on the right half": across > 0,
        "on the lower half": down[:, None] > 0,
        **{f"on image feature {k + 1}": taste > 0 for k, taste in enumerate(tastes(study, fit, average).unbind(1))},
    }
    masks = torch.stack([place.expand_as(own) for place in places.values()]) * 100 / len(own)
    more = torch.einsum("nhw,rnhw->r", own - average, masks)
    low, high = centred(torch.einsum("nshw,rnhw->sr", draws, masks), more).quantile(TAILS, 0).tolist()
    return list(map(Habit, places, more.tolist(), low, high))


def _doubt(fit: Fit, target: Scenes, average: Tensor) -> Tensor:
    """The share of CC that is lost by not knowing the viewer's true map of one image, apart from its offset."""
    assert fit.draws
    draws = torch.as_tensor(fit.draws(target.copy()))[0].float()
    gaps = resize(draws - draws.mean(0), (average.shape[0], average.shape[1])).flatten(1)
    harmless = torch.stack([standardise(average), *torch.gradient(average)]).flatten(1)
    gaps -= gaps @ harmless.pinverse() @ harmless
    return 1 - (1 + gaps.square().sum(1) / (average - average.mean()).square().sum()).rsqrt().mean()


def expected_gain(study: Study, images: Tensor, gaze: Tensor, paths: Tensor | None, average_fit: Fit) -> float:
    """The CC that these shots should add on a new image: how far they narrow the draws on one that was left out."""
    average = maps_of(study, average_fit.predict, study.scenes.take(images))
    narrowed = []
    for i in range(min(LEFT_OUT, len(images))):
        rest = (torch.arange(len(images)) != i) | (len(images) == 1)
        target = study.scenes.take(images[i, None])
        fit = fit_to(study, images[rest], gaze[rest], None if paths is None else paths[rest])
        narrowed.append(_doubt(average_fit, target, average[i]) - _doubt(fit, target, average[i]))
    return float(cc(average, gaze).mean().clamp_min(0) * torch.stack(narrowed).mean())


def sentences(found: list[Habit], gain: float, images: int) -> list[str]:
    said = [str(habit) for habit in found if habit.is_clear]
    if unclear := [habit for habit in found if not habit.is_clear]:
        most = max(unclear, key=lambda habit: abs(habit.more) / max(habit.high - habit.low, 1e-9))
        said.append(
            f"In {len(unclear)} of {len(found)} habits they cannot be told apart from the average viewer. The nearest "
            f"is gaze {most.where}: {most.more:+z.1f} points (95% interval {most.low:+.1f} to {most.high:+.1f})."
        )
    return [
        *said,
        f"From {images} image(s), the model expects {gain:+.3f} CC over the average viewer's map. "
        "Real gains tend to be smaller, and for some people are below 0.",
    ]
