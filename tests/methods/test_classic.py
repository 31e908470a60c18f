import pickle

import numpy as np
import pytest
import torch

from fpsp_ray.core.maps import pool_mean, resize
from fpsp_ray.core.metrics import cc
from fpsp_ray.core.scenes import Scenes, Shots
from fpsp_ray.data.gaze import gaze
from fpsp_ray.data.grid import grid
from fpsp_ray.data.images import read_image
from fpsp_ray.data.splits import split
from fpsp_ray.methods.baselines import gbvs
from fpsp_ray.methods.baselines.classic import SHAPE, itti, signature
from fpsp_ray.methods.baselines.classic import gbvs as gbvs_method
from fpsp_ray.methods.baselines.itti import promote_peaks
from fpsp_ray.methods.baselines.signature import lab
from fpsp_ray.pipeline.config import DEFAULTS, validate

each = pytest.mark.parametrize("method", [itti, gbvs_method, signature])


def predict(method, images):
    source = method.declaration.inputs[0].source
    read = pickle.loads(pickle.dumps(source(DEFAULTS)))
    scenes = Scenes({source.__name__: torch.stack(read(images, torch.device("cpu")))})
    return method(Shots(scenes.take(slice(0)), torch.zeros(0, *SHAPE)), DEFAULTS).predict(scenes)


def bars(odd, feature):
    """A 6 × 8 array of upright green bars on grey, with one that differs."""
    image = np.full((480, 640, 3), 110, np.uint8)
    for row, column in np.ndindex(6, 8):
        differs = feature if (row, column) == odd else None
        down, across = (6, 24) if differs == "orientation" else (24, 6)
        y, x = 80 * row + 40, 80 * column + 40
        colour = {"colour": (220, 130, 130), "intensity": (255, 255, 255)}.get(differs, (130, 220, 130))
        image[y - down : y + down, x - across : x + across] = colour
    return image


@each
@pytest.mark.parametrize("feature", ["colour", "intensity", "orientation"])
def test_the_odd_one_pops_out(method, feature):
    places = (1, 5), (4, 2)
    for odd, saliency in zip(places, predict(method, [bars(odd, feature) for odd in places]), strict=True):
        row, column = divmod(int(saliency.argmax()), SHAPE[1])
        assert (row // 8, column // 8) == odd


@each
def test_any_size_gives_one_shape_and_a_flat_image_gives_nothing(method):
    random = np.random.default_rng(0)
    images = [random.integers(256, size=(*size, 3), dtype=np.uint8) for size in ((1, 1), (3, 900), (301, 97))]
    maps = predict(method, [*images, *(np.full((60, 80, 3), level, np.uint8) for level in (0, (200, 90, 30)))])
    assert maps.shape == (5, *SHAPE)
    assert maps.isfinite().all() and maps.min() >= 0
    assert not maps[3:].any()


def test_one_peak_is_promoted_over_many():
    maps = torch.zeros(2, 9, 9)
    maps[1, ::4, ::4] = 4
    maps[:, 4:6, 4] = 5  # a plateau
    assert promote_peaks(maps).amax((1, 2)).tolist() == pytest.approx([1, (1 - 4 / 5) ** 2])


def test_the_closed_forms_are_the_equilibria_of_the_chains():
    feature = torch.rand(12, 16, generator=torch.Generator().manual_seed(0))
    values = feature.flatten()
    for found, edges in (
        (gbvs.activate(feature), (values[:, None] - values).abs() * gbvs.closeness(12, 16, gbvs.ACTIVATION_SIGMA)),
        (gbvs.concentrate(feature), values * gbvs.closeness(12, 16, gbvs.CONCENTRATION_SIGMA)),
    ):
        transitions = edges.double() / edges.double().sum(1, keepdim=True)
        torch.testing.assert_close(found.flatten(), transitions.matrix_power(2**13)[0].float(), rtol=1e-4, atol=0)


def test_lab_of_red_and_white():
    red_and_white = np.array([[1.0, 1], [0, 1], [0, 1]])[:, None]
    np.testing.assert_allclose(lab(red_and_white)[:, 0].T, [[53.24, 80.09, 67.20], [100, 0, 0]], atol=0.05)


@each
def test_beats_its_shuffled_copy_on_osie(method, osie):
    validation = split(osie, validate({"fold": 0}))
    sample = osie.subset(validation.pool, validation.test[:30])
    truth = pool_mean(**gaze(sample, grid(sample)))
    maps = resize(predict(method, [read_image(file) for file in sample.files]), grid(sample))
    gain = cc(maps, truth) - torch.stack([cc(maps.roll(shift, 0), truth) for shift in range(1, 30)]).mean(0)
    assert gain.mean() > max(0.08, 3 * gain.std() / 30**0.5)
