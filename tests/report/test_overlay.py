import numpy as np
import pytest

from fpsp_ray.data.overlay import overlay

GREY = np.full((60, 80, 3), 100, np.uint8)


@pytest.mark.parametrize("shrunk", [1, 10])
def test_the_peak_is_bright_and_the_rest_is_dimmed_whatever_the_maps_size_and_scale(shrunk):
    saliency = np.zeros((60 // shrunk, 80 // shrunk), np.float32)
    saliency[: 30 // shrunk, 40 // shrunk :] = 1e-7
    picture = np.asarray(overlay(GREY, saliency))
    assert picture.shape == GREY.shape
    assert picture[5, 75, :2].min() > 220
    assert picture[55, 5].tolist() == pytest.approx([70, 70, 70], abs=2)
    assert (GREY == 100).all()


@pytest.mark.filterwarnings("error")
def test_an_empty_map_only_dims():
    assert np.asarray(overlay(GREY, np.zeros((6, 8), np.float32))).max() < 75
