"""Who is held out, and which images are for testing."""

from dataclasses import dataclass

import numpy as np

from fpsp_ray.data.dataset import Dataset
from fpsp_ray.errors import UserError

FOLDS = 5
MIN_SUBJECTS, MIN_IMAGES = 3, 3


@dataclass(frozen=True, eq=False)
class Split:
    """Sorted indices into a dataset's subjects and images."""

    pool: np.ndarray
    held_out: np.ndarray
    train: np.ndarray
    test: np.ndarray

    def names(self, dataset: Dataset) -> dict[str, list[str]]:
        lists = dataset.subjects, dataset.subjects, dataset.images, dataset.images
        return {part: [names[i] for i in rows] for (part, rows), names in zip(vars(self).items(), lists, strict=True)}


def fold_count(dataset: Dataset) -> int:
    """How many validation folds the pool can give, each with at least two viewers left in it."""
    pool = len(dataset.subjects) - round(len(dataset.subjects) / 3)
    return min(FOLDS, pool) if pool > 2 else 0


def split(dataset: Dataset, seed: int, fold: int | None = None) -> Split:
    """The paper's shares: a third of the viewers and 5/16 of the images.

    A fold divides that split's pool and training images again, and has none of its test viewers or images.
    """
    if len(dataset.subjects) < MIN_SUBJECTS or len(dataset.images) < MIN_IMAGES:
        raise UserError(
            f"{dataset.name} has {len(dataset.subjects)} viewer(s) and {len(dataset.images)} image(s). "
            f"A split needs at least {MIN_SUBJECTS} and {MIN_IMAGES}."
        )
    random = np.random.default_rng(seed)
    held_out, pool = np.split(random.permutation(len(dataset.subjects)), [round(len(dataset.subjects) / 3)])
    test, train = np.split(random.permutation(len(dataset.images)), [round(len(dataset.images) * 5 / 16)])
    if fold is not None:
        folds = fold_count(dataset)
        if fold >= folds:
            raise UserError(f"The pool of {len(pool)} viewers gives {folds} validation folds, so no fold={fold}.")
        chosen = slice(fold, None, folds)
        held_out, pool, test, train = pool[chosen], np.delete(pool, chosen), train[chosen], np.delete(train, chosen)
    # An image that no pool viewer saw has no universal map, and a viewer with no test trial has no score.
    has_usm = dataset.viewed[:, pool].sum(1) > 0
    train, test = train[has_usm[train]], test[has_usm[test]]
    held_out = held_out[dataset.viewed[np.ix_(test, held_out)].any(0)]
    pool = pool[dataset.viewed[np.ix_(train, pool)].any(0)]
    if len(pool) < 2 or not len(held_out):
        raise UserError(
            f"With seed={seed}, too few viewers of {dataset.name} looked at the same images. "
            "Personalization needs images that several people saw."
        )
    return Split(*map(np.sort, (pool, held_out, train, test)))
