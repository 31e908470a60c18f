"""Who is held out, and which images are for testing."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fpsp_ray.core.settings import Settings
from fpsp_ray.data.dataset import Dataset
from fpsp_ray.errors import UserError

FOLDS = 5
MIN_SUBJECTS, MIN_IMAGES = 3, 3
RANDOM, LEAVE_ONE_OUT = "random", "leave-one-out"
PARTS = {"pool": "viewer", "held_out": "viewer", "train": "image", "test": "image"}
LAYOUT = 'Lay it out as splits.json is: {"0": {"pool": [...], "held_out": [...], "train": [...], "test": [...]}}.'


@dataclass(frozen=True, eq=False)
class Split:
    """Indices into a dataset's subjects and images."""

    pool: np.ndarray
    held_out: np.ndarray
    train: np.ndarray
    test: np.ndarray

    def names(self, dataset: Dataset) -> dict[str, list[str]]:
        return {part: [_names(dataset, part)[i] for i in rows] for part, rows in vars(self).items()}


def _names(dataset: Dataset, part: str) -> tuple[str, ...]:
    return dataset.subjects if PARTS[part] == "viewer" else dataset.images


def split(dataset: Dataset, settings: Settings) -> Split:
    """A fold divides the split's pool and training images again, and has none of its test viewers or images."""
    whole = _whole(dataset, settings)
    pool, held_out, train, test = vars(whole).values()
    if settings.fold is not None:
        if settings.fold >= (folds := _folds(whole)):
            raise UserError(
                f"The pool of {len(pool)} viewers gives {folds} validation folds, so no fold={settings.fold}."
            )
        chosen = slice(settings.fold, None, folds)
        held_out, pool, test, train = pool[chosen], np.delete(pool, chosen), train[chosen], np.delete(train, chosen)
    # A viewer with no trial on their side is of no use, and an image that the pool did not see has no universal map.
    pool = pool[dataset.viewed[np.ix_(train, pool)].any(0)]
    has_usm = dataset.viewed[:, pool].sum(1) > 0
    train, test = train[has_usm[train]], test[has_usm[test]]
    held_out = held_out[dataset.viewed[np.ix_(test, held_out)].any(0)]
    if len(pool) < 2 or not len(held_out):
        raise TooSparse(
            f"With seed={settings.seed}, too few viewers of {dataset.name} looked at the same images. "
            "Personalization needs images that several people saw."
        )
    return Split(*map(np.sort, (pool, held_out, train, test)))


class TooSparse(UserError):
    pass


def fold_count(dataset: Dataset, settings: Settings) -> int:
    return _folds(_whole(dataset, settings))


def _folds(whole: Split) -> int:
    """How many validation folds the pool can give, each with at least two viewers left in it."""
    return min(FOLDS, len(whole.pool), len(whole.train)) if len(whole.pool) > 2 else 0


def _whole(dataset: Dataset, settings: Settings) -> Split:
    """In a random order, from which the folds are dealt."""
    if len(dataset.subjects) < MIN_SUBJECTS or len(dataset.images) < MIN_IMAGES:
        raise UserError(
            f"{dataset.name} has {len(dataset.subjects)} viewer(s) and {len(dataset.images)} image(s). "
            f"A split needs at least {MIN_SUBJECTS} and {MIN_IMAGES}."
        )
    if settings.test.subject is not None and settings.split != LEAVE_ONE_OUT:
        raise UserError(f"test.subject picks one turn of split={LEAVE_ONE_OUT}. Set that too.")
    random = np.random.default_rng(settings.seed)
    if settings.split not in (RANDOM, LEAVE_ONE_OUT):
        return Split(*map(random.permutation, _given(dataset, Path(settings.split).expanduser(), settings.seed)))
    viewers, images = random.permutation(len(dataset.subjects)), random.permutation(len(dataset.images))
    test, train = _divided(images, "test.images", settings, rest=1)
    if settings.split == RANDOM:
        held_out, pool = _divided(viewers, "test.viewers", settings, rest=2)
        return Split(pool, held_out, train, test)
    if settings.test.subject not in dataset.subjects:
        raise UserError(f"test.subject={settings.test.subject} is not a viewer of {dataset.name}.")
    is_theirs = viewers == dataset.subjects.index(settings.test.subject)
    return Split(viewers[~is_theirs], viewers[is_theirs], train, test)


def _divided(order: np.ndarray, key: str, settings: Settings, rest: int) -> list[np.ndarray]:
    count = round(len(order) * settings[key])
    if not 1 <= count <= len(order) - rest:
        raise UserError(
            f"{key}={settings[key]:g} holds out {count} of {len(order)}. Hold out at least 1, and keep {rest}."
        )
    return np.split(order, [count])


def _given(dataset: Dataset, path: Path, seed: int) -> list[np.ndarray]:
    """The entry `seed` of a file that is laid out as splits.json."""
    if not path.is_file():
        raise UserError(f"split={path} is not a file. It takes {RANDOM}, {LEAVE_ONE_OUT}, or a JSON file.")
    try:
        entries = json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is not JSON ({error}). {LAYOUT}") from None
    if not isinstance(entries, dict) or not all(isinstance(entry, dict) for entry in entries.values()):
        raise UserError(f"{path} has no entry for each seed. {LAYOUT}")
    if str(seed) not in entries:
        raise UserError(f"{path} has no entry for seed={seed}, only for: {', '.join(entries)}.")
    entry = {part.strip().lower(): names for part, names in entries[str(seed)].items()}
    if absent := [part for part in PARTS if not (isinstance(entry.get(part), list) and entry[part])]:
        raise UserError(f"{path} lists nothing as {absent[0]}. {LAYOUT}")
    indices = {part: _indices(dataset, part, entry[part], path) for part in PARTS}
    for one, other in (("pool", "held_out"), ("train", "test")):
        if twice := [i for i, count in Counter(indices[one] + indices[other]).items() if count > 1]:
            name = _names(dataset, one)[twice[0]]
            raise UserError(
                f"{path} lists the {PARTS[one]} {name!r} twice in {one} and {other}. They must not overlap."
            )
    return [np.sort(rows) for rows in indices.values()]


def _indices(dataset: Dataset, part: str, listed: list, path: Path) -> list[int]:
    index = {name: i for i, name in enumerate(_names(dataset, part))}
    if strangers := [name for name in listed if str(name) not in index]:
        raise UserError(
            f"{path} lists {len(strangers)} {PARTS[part]}(s) that {dataset.name} does not have, such as "
            f"{strangers[0]!r} in {part}. Its own are named like {next(iter(index))!r}."
        )
    return [index[str(name)] for name in listed]
