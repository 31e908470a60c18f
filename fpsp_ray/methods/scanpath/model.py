"""`method=scanpath`: where a viewer's next fixation will be and how long it will last, given the path so far.

cues.py      what is known about an image
terms.py     the features of a next fixation
choices.py   fitting their weights
timing.py    durations, and when a path ends
prior.py     what the pool teaches
typical.py   one path that stands for many
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from fpsp_ray.core.declarations import Control, Input, needs
from fpsp_ray.core.maps import blur, resize
from fpsp_ray.core.scanpaths import draw_cells, joined, listed, points_in, random_for
from fpsp_ray.core.scenes import Fit, Scenes, Shots, Tensors
from fpsp_ray.core.settings import Settings
from fpsp_ray.methods.scanpath.choices import best_departure
from fpsp_ray.methods.scanpath.cues import Cues, cues
from fpsp_ray.methods.scanpath.prior import IMAGE_INPUTS, READS, TermsOf, Trial, part, scanpath_prior
from fpsp_ray.methods.scanpath.terms import logits, map_terms, path_terms
from fpsp_ray.methods.scanpath.timing import Regression, duration_features, viewing_times
from fpsp_ray.methods.scanpath.typical import typical
from fpsp_ray.methods.universal import is_seen

RIVALS = 64
MAP_BLUR = 1.5  # cells of the dataset's grid: about its σ
BLOCK_PATHS = 64  # whose terms are held at once
REAL_PATH = Control("method", "replay", "Against a real path", "a pool viewer's real path")
INPUTS = *IMAGE_INPUTS, Input("paths", when=is_seen), scanpath_prior


def _cues(targets: Scenes) -> list[Cues]:
    return [cues(image, targets.models["scanpath_prior"]) for image in targets.chunks(1)]


@dataclass(frozen=True, eq=False)
class Viewer:
    path_weights: Tensor
    map_weights: Tensor
    duration: Regression
    viewing: Regression
    longest: int
    samples: int  # that the typical path is matched to

    def maps(self, targets: Scenes) -> Tensor:
        found = [
            logits(map_terms(known, torch.zeros(1, 0, 3)), self.map_weights).softmax(1).view(known.shape)
            for known in targets.derived(_cues)
        ]
        _, height, width = targets["usm"].shape
        return blur(resize(torch.stack(found), (height, width)), MAP_BLUR)

    def _chances(self, known: Cues, earlier: Tensor) -> Tensor:
        """(S, cells)"""
        found = [logits(path_terms(known, block), self.path_weights) for block in earlier.split(BLOCK_PATHS)]
        return torch.cat(found).softmax(1)

    def next_fixation(self, targets: Scenes, earlier: Tensor) -> Tensor:
        images = targets.derived(_cues)
        return torch.stack(list(map(self._chances, images, earlier))).unflatten(2, images[0].shape)

    def sample(self, known: Cues, count: int, random: torch.Generator) -> Tensor:
        """(count, L, 3). Each path ends with the fixation that brings it nearest to its viewing's time."""
        paths = torch.full((count, self.longest, 3), torch.nan)
        left, going = self.viewing.draw(torch.ones(count, 1), random), torch.arange(count)
        for step in range(self.longest):
            earlier = paths[going, : max(1, step)]
            cells = draw_cells(self._chances(known, earlier), 1, random)[:, 0]
            points = points_in(cells, known.shape, torch.rand(len(going), 2, generator=random))
            seconds = self.duration.draw(duration_features(known, earlier, points), random)
            fits = (seconds / 2 < left[going]) | (step == 0)
            paths[going[fits], step] = torch.cat([points, seconds[:, None]], 1)[fits]
            left[going] -= seconds
            if not len(going := going[left[going] > 0]):
                break
        return listed(paths)

    def scanpaths(self, targets: Scenes, samples: int) -> Tensor:
        found = []
        for known in targets.derived(_cues):
            random = random_for(known.salience[0])
            drawn = self.sample(known, self.samples, random)
            more = [self.sample(known, samples - len(drawn), random)] if samples > len(drawn) else []
            found.append(joined([typical(drawn), drawn[:samples], *more])[None])
        return joined(found)


def _weights(prior: Tensors, trials: list[Trial], terms_of: TermsOf) -> Tensor:
    mean = prior["mean"]
    if not trials:
        return mean
    design = torch.cat([trial.choices(terms_of, mean, RIVALS) for trial in trials])
    return mean + best_departure(design, torch.zeros_like(mean), prior["covariance"])


def _fitted(shots: Shots, samples: int) -> Viewer:
    fitted = shots.scenes.models["scanpath_prior"]
    trials = list(map(Trial, shots.scenes.derived(_cues), map(listed, shots.paths)))
    return Viewer(
        path_weights=_weights(part(fitted, "path"), trials, path_terms),
        map_weights=_weights(part(fitted, "map"), trials, map_terms),
        duration=Regression.fitted(part(fitted, "duration"), [trial.durations() for trial in trials]),
        viewing=Regression.fitted(part(fitted, "viewing"), [viewing_times(trial.paths) for trial in trials]),
        longest=int(fitted["longest"]),
        samples=samples,
    )


@needs(*INPUTS, reads=("selection", "shots", "scanpath", *READS), controls=(REAL_PATH,), title="Scanpath")
def scanpath(shots: Shots, settings: Settings) -> Fit:
    viewer = shots.derived(_fitted, settings.scanpath.samples)
    return Fit(predict=viewer.maps, scanpaths=viewer.scanpaths, next_fixation=viewer.next_fixation)
