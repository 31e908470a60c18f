"""What the pool's viewers say about an image, in a number of maps that does not grow with the pool."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from fpsp_ray.core.maps import blur
from fpsp_ray.core.scenes import Scenes, Tensors
from fpsp_ray.methods.bayes.trials import enough_images, trials
from fpsp_ray.methods.bayes.warp import warp

AXES = 32  # a pool of up to this many has an axis for each viewer
LIKENESS_TRIALS = 200  # of each viewer
CHOICE_BLUR = 3  # cells. So blurred, a map says which things a viewer chose, and not which spot on them


@dataclass(frozen=True)
class Pool:
    """Sums over the aligned maps g of each image's viewers, whose places on the J axes are a."""

    count: Tensor  # (n, 1, 1, 1)
    total: Tensor  # (n, 1, H, W): Σ g
    levelled: Tensor  # Σ g / ‖g‖
    roots: Tensor  # Σ √g
    squares: Tensor  # Σ g²
    places: Tensor  # (n, J, 1, 1): Σ a
    placed: Tensor  # (n, J, H, W): Σ a g

    def __getitem__(self, rows: Tensor) -> "Pool":
        return Pool(*(part[rows] for part in vars(self).values()))

    def __sub__(self, other: "Pool") -> "Pool":
        return Pool(*(part - vars(other)[name] for name, part in vars(self).items()))

    def mean(self) -> Tensor:
        """(n, 1, H, W)."""
        return self.total / self.count.clamp_min(1)

    def contrasts(self) -> Tensor:
        """Eq. B4, (n, J, H, W): how the viewers along each axis differ from the mean."""
        return torch.addcmul(self.placed, self.places, self.mean(), value=-1)


def _sums(viewers: Tensor, maps: Tensor, fitted: Tensors) -> Pool:
    """Of n images with t trials each: viewers (n, t) and their recorded maps (n, t, H, W)."""
    axes = fitted["axes"] if "axes" in fitted else torch.eye(len(fitted["moves"]))
    places = axes[viewers]
    aligned = warp(maps.flatten(0, 1), fitted["moves"][viewers.flatten()]).view_as(maps)
    squares = aligned.square()
    lengths = squares.sum((2, 3), keepdim=True).sqrt().clamp_min(1e-12)
    return Pool(
        count=torch.full((len(maps), 1, 1, 1), viewers.shape[1]),
        total=aligned.sum(1, keepdim=True),
        levelled=(aligned / lengths).sum(1, keepdim=True),
        roots=aligned.sqrt().sum(1, keepdim=True),
        squares=squares.sum(1, keepdim=True),
        places=places.sum(1)[..., None, None],
        placed=torch.einsum("ntj,nthw->njhw", places, aligned),
    )


def pool_of(scenes: Scenes, fitted: Tensors) -> Pool:
    """Each image is summed as it is read, so that its trials are not kept."""
    images = [vars(_sums(viewers[None], maps[None], fitted)).values() for viewers, maps in trials(scenes)]
    return Pool(*(torch.cat(parts) for parts in zip(*images, strict=True)))


def without(pool: Pool, viewers: Tensor, maps: Tensor, fitted: Tensors) -> Pool:
    """The pool less one trial of each image: that of `viewers` (n,), recorded as `maps` (n, H, W)."""
    rest = pool - _sums(viewers[:, None], maps[:, None], fitted)
    for part in (rest.total, rest.levelled, rest.roots, rest.squares):
        part.clamp_min_(0)  # rounding can leave a cell just below zero
    return rest


def viewer_axes(train: Scenes, moves: Tensor) -> Tensor:
    """Eq. B5, (P, AXES): each viewer's place on the principal axes of the pool's choices."""
    likeness = torch.zeros(len(moves), len(moves))
    for viewers, maps in trials(enough_images(train, LIKENESS_TRIALS)):
        blurred = blur(warp(maps, moves[viewers]), CHOICE_BLUR)
        choices = blurred[:, ::CHOICE_BLUR, ::CHOICE_BLUR].flatten(1)
        choices = functional.normalize(choices - choices.mean(0), dim=1)
        likeness[viewers[:, None], viewers] += choices @ choices.T
    strengths, axes = torch.linalg.eigh(likeness.double())
    # The axes share one prior variance, so the weak ones, which are mostly noise, are scaled down.
    scale = strengths[-AXES:] / strengths[-1].clamp_min(1e-6)
    return (axes[:, -AXES:] * scale).float()
