"""Flipped and swapped gaze, which stays on the images and shows only against what they hold."""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from fpsp_ray.data.demo import demo
from fpsp_ray.data.images import read_image
from fpsp_ray.data.importing import orientation
from fpsp_ray.data.importing.checks import check_orientation
from fpsp_ray.data.options import Geometry
from fpsp_ray.errors import UserError


@pytest.mark.parametrize(
    ("change", "remedy"),
    [
        (lambda x, y: (x, 1 - y), "--origin bottom-left"),
        (lambda x, y: (y, x), "--column 'x=y' --column 'y=x'"),
        (lambda x, y: (1 - y, x), "--column 'x=y' --column 'y=x' --origin bottom-left"),
    ],
)
def test_the_import_stops_and_its_remedy_works(imported, frame, tmp_path, change, remedy):
    truth = frame(demo(tmp_path, viewers=2, images=20))
    x, y = change((truth.x + 0.5) / 320, (truth.y + 0.5) / 240)
    table, options = truth.assign(x=x, y=y), ["--units", "fraction"]
    with pytest.raises(UserError, match=f"contrast.*give {remedy}\\."):
        imported(table, *options, images=tmp_path)
    mended = frame(imported(table, *options, *remedy.replace("'", "").split(), images=tmp_path))
    np.testing.assert_allclose(mended[["x", "y"]], truth[["x", "y"]] + 0.5, atol=0.01)


def test_subsets_of_osie(osie, monkeypatch):
    monkeypatch.setattr(orientation, "read_image", cache(read_image))
    recording = SimpleNamespace(geometry=Geometry(), table=SimpleNamespace(header=SimpleNamespace(name=str)))
    passed = {"upright": 0, "flipped": 0}
    for seed in range(50):
        part = osie.subset(np.arange(15), np.random.default_rng(seed).choice(700, 20, replace=False))
        for name, y in (("upright", part.fixations.y), ("flipped", 599 - part.fixations.y)):
            with suppress(UserError):
                check_orientation(replace(part.fixations, y=y), part.sizes, recording, part.files)
                passed[name] += 1
    assert passed["upright"] == 50 and passed["flipped"] <= 2
