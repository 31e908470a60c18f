"""How people move their eyes, and how they differ in it, from fitting each pool viewer as if new."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from fpsp_ray.core.declarations import Input, Job, model
from fpsp_ray.core.scanpaths import cells_of, joined, listed, random_for, steps
from fpsp_ray.core.scenes import Scenes, Tensors
from fpsp_ray.core.settings import Settings
from fpsp_ray.methods.concepts import concepts
from fpsp_ray.methods.hierarchy import population, posterior
from fpsp_ray.methods.readout import saliency
from fpsp_ray.methods.scanpath.choices import best_departure, choices, evidence
from fpsp_ray.methods.scanpath.cues import Cues, cues, density
from fpsp_ray.methods.scanpath.terms import Terms, map_terms, path_terms
from fpsp_ray.methods.scanpath.timing import Observed, duration_features, regression_prior, viewing_times
from fpsp_ray.methods.universal import beginnings, is_seen

FIXATIONS = 24_000  # fitted in all; the prior gains nothing from more
MOST_VIEWERS, MOST_TRIALS = 80, 4000
MOST_CELLS = 2500  # a finer grid is coarsened
RIVALS = 24
FIRST_GUESS = 4  # a trial in so many gives the first guess at the weights
START_BLUR = 1.2  # cells

TermsOf = Callable[[Cues, Tensor], Terms]
IMAGE_INPUTS = (
    "usm",
    Input(concepts, when=lambda settings: settings.scanpath.meaning, optional=True),
    Input(saliency, when=lambda settings: settings.scanpath.meaning and is_seen(settings), optional=True),
)
READS = "scanpath.meaning", "protocol", "usm"


@dataclass(frozen=True)
class Trial:
    """One viewer's viewings (V, L, 3) of one image."""

    known: Cues
    paths: Tensor

    def choices(self, terms_of: TermsOf, reference: Tensor, rivals: int) -> Tensor:
        earlier, fixations = steps(self.paths)
        cells = cells_of(fixations, self.known.shape)
        return choices(terms_of(self.known, earlier), cells, reference, rivals, random_for(cells))

    def durations(self) -> Observed:
        earlier, fixations = steps(self.paths)
        return duration_features(self.known, earlier, fixations[:, :2]), fixations[:, 2]


def part(fitted: Tensors, name: str) -> Tensors:
    return {key.removeprefix(f"{name}."): value for key, value in fitted.items() if key.startswith(f"{name}.")}


@model(*IMAGE_INPUTS, "paths", reads=READS)
def scanpath_prior(train: Scenes, settings: Settings, job: Job) -> Tensors:
    """All that the model learns from the pool.

    start                         (H, W)  where viewings begin, on the model's grid
    longest                       ()      the most fixations in a viewing
    path.*, map.*                 the mean and covariance of viewers' weights for `path_terms` and `map_terms`
    duration.*, viewing.*         see `regression_prior`
    """
    firsts, counts = beginnings(train, 1)
    fitted = {"start": density(firsts, _grid(train), START_BLUR), "longest": counts.max()}
    each_trial = counts.sum() / train["viewed"].sum()
    chosen = _chosen_trials(train["viewed"], min(MOST_TRIALS, math.ceil(FIXATIONS / each_trial)))

    def viewers(every: int = 1) -> Iterator[list[Trial]]:
        for viewer, images in chosen.items():
            yield _trials(train, viewer, images[::every], fitted, is_seen(settings))

    first_guess = [trial for trials in viewers(FIRST_GUESS) for trial in trials]
    parts = {}
    for done, (name, terms_of) in enumerate({"path": path_terms, "map": map_terms}.items()):
        parts[name] = _weights_prior(first_guess, viewers(), terms_of)
        job.report((done + 1) / 2.5)
    durations, times = [], []
    for trials in viewers():
        features, seconds = zip(*(trial.durations() for trial in trials), strict=True)
        durations.append((torch.cat(features), torch.cat(seconds)))
        times.append(viewing_times(joined([trial.paths for trial in trials])))
    parts |= {"duration": regression_prior(durations), "viewing": regression_prior(times)}
    return fitted | {f"{name}.{key}": value for name, own in parts.items() for key, value in own.items()}


def _grid(train: Scenes) -> tuple[int, int]:
    height, width = train.take(slice(1))["usm"].shape[1:]
    scale = min(1, math.sqrt(MOST_CELLS / (height * width)))
    return max(8, round(height * scale)), max(8, round(width * scale))


def _chosen_trials(viewed: Tensor, count: int) -> dict[int, list[int]]:
    """About `count` trials: the images to fit for each of some viewers."""
    random = torch.Generator().manual_seed(0)
    viewers = torch.randperm(viewed.shape[1], generator=random)[:MOST_VIEWERS].tolist()
    chosen, each = {}, math.ceil(count / len(viewers))
    for viewer in viewers:
        images = viewed[:, viewer].nonzero()[:, 0]
        shuffled = images[torch.randperm(len(images), generator=random)]
        chosen[viewer] = shuffled[:each].tolist()
    return chosen


def _trials(train: Scenes, viewer: int, images: list[int], fitted: Tensors, seen: bool) -> list[Trial]:
    found = []
    for image in (train.take(slice(row, row + 1)) for row in images):
        layers = {name: image[name] for name in image.layers if seen or name != "paths"}
        found.append(Trial(cues(Scenes(layers), fitted, without=viewer), listed(image["paths"][0, viewer])))
    return found


def _weights_prior(first_guess: list[Trial], viewers: Iterator[list[Trial]], terms_of: TermsOf) -> Tensors:
    example = terms_of(first_guess[0].known, first_guess[0].paths)
    family = torch.tensor([number for number, term in enumerate(example.values()) for _ in range(term.size)])
    nothing, vague = torch.zeros(len(family), dtype=torch.float64), torch.eye(len(family), dtype=torch.float64)

    def design(trials: list[Trial], reference: Tensor) -> Tensor:
        return torch.cat([trial.choices(terms_of, reference, RIVALS) for trial in trials])

    # From the consensus itself to weights that suit everyone, against whose rivals each viewer is then measured.
    shared = nothing.index_fill(0, torch.tensor(0), 1)
    shared = shared + best_departure(design(first_guess, shared), nothing, vague)
    designs = [design(trials, shared) for trials in viewers]
    departures = [nothing] * len(designs)
    for _ in range(2):
        grams, scores = map(torch.stack, zip(*map(evidence, designs, departures), strict=True))
        mean, covariance = population(grams, scores, family, torch.ones(len(family), dtype=torch.bool))
        departures = [posterior(mean, covariance, gram, score) for gram, score in zip(grams, scores, strict=True)]
    return {"mean": shared + mean, "covariance": covariance}
