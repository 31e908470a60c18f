import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fpsp_ray.data.splits import TooSparse, split
from fpsp_ray.errors import UserError
from fpsp_ray.pipeline.config import validate

GIVEN = {
    "pool": ["1", "2", "3", 4],
    "held_out": ["6"],
    "train": [f"scene{i:04d}.png" for i in range(10)],
    "test": ["scene0023.png", "scene0020.png"],
}


def parts(dataset, **settings):
    return split(dataset, validate({key.replace("_", "."): value for key, value in settings.items()}))


def test_a_split_has_the_papers_shares_unless_others_are_asked_for(dataset):
    assert [len(part) for part in vars(parts(dataset, seed=3)).values()] == [4, 2, 16, 8]
    assert [len(part) for part in vars(parts(dataset, test_viewers=0.5, test_images=0.25)).values()] == [3, 3, 18, 6]
    with pytest.raises(UserError, match=r"test\.viewers=0\.9 holds out 5 of 6"):
        parts(dataset, test_viewers=0.9)


@pytest.fixture
def file(tmp_path):
    def write(content, encoding="utf-8"):
        (path := tmp_path / "split.json").write_text(
            content if isinstance(content, str) else json.dumps(content), encoding
        )
        return path

    return write


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_given_split_is_used_as_it_is_and_the_seed_picks_the_entry(dataset, file, encoding):
    path = file({"0": GIVEN, "7": GIVEN | {"held_out": ["5"]}}, encoding)
    assert [part.tolist() for part in vars(parts(dataset, split=path)).values()] == [
        [0, 1, 2, 3],
        [5],
        [*range(10)],
        [20, 23],
    ]
    assert parts(dataset, split=path, seed=7).held_out.tolist() == [4]


@pytest.mark.parametrize("kind", ["random", "leave-one-out", "file"])
def test_folds_keep_clear_of_the_test_viewers_and_images(dataset, file, kind):
    settings = {"split": file({"0": GIVEN}) if kind == "file" else kind}
    settings |= {"test_subject": "2"} if kind == "leave-one-out" else {}
    whole = parts(dataset, **settings)
    folds = [parts(dataset, **settings, fold=fold) for fold in range(len(whole.pool))]
    assert sorted(np.concatenate([fold.held_out for fold in folds])) == list(whole.pool)
    for fold in folds:
        assert sorted([*fold.pool, *fold.held_out]) == list(whole.pool)
        assert sorted([*fold.train, *fold.test]) == list(whole.train)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"0": GIVEN | {"held_out": ["4"]}}, "viewer '4' twice in pool and held_out"),
        ({"0": GIVEN | {"test": ["scene0003.png"]}}, "image 'scene0003.png' twice"),
        ({"0": GIVEN | {"held_out": ["P9"]}}, "does not have, such as 'P9' in held_out"),
        ({"0": GIVEN | {"test": []}}, "lists nothing as test"),
        ({"1": GIVEN}, "no entry for seed=0, only for: 1"),
        (GIVEN, "no entry for each seed"),
        ("pool: [1]", "is not JSON"),
    ],
)
def test_a_split_that_overlaps_or_names_strangers_is_refused(dataset, file, content, message):
    with pytest.raises(UserError, match=message):
        parts(dataset, split=file(content))


@given(st.integers(0, 1000))
def test_on_sparse_data_every_image_has_a_universal_map_and_every_viewer_a_score(dataset, seed):
    random = np.random.default_rng(seed)
    seen = random.random(dataset.viewed.shape) < 0.4
    whole = parts(dataset, seed=seed)
    seen[whole.train, whole.pool[0]] = False  # so this viewer leaves the pool, and their test gaze with them
    sparse = replace(dataset, fixations=dataset.fixations[seen[dataset.fixations.image, dataset.fixations.subject]])
    try:
        found = parts(sparse, seed=seed)
    except TooSparse:
        return
    assert seen[np.ix_(np.concatenate([found.train, found.test]), found.pool)].any(1).all()
    assert seen[np.ix_(found.test, found.held_out)].any(0).all()
