"""Screens, origins and units, and the stops for data that look misread."""

import math

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fpsp_ray.data.grid import grid
from fpsp_ray.errors import UserError

CENTIMETRES = "--distance 50 --screen-width 50"


@pytest.mark.parametrize(
    ("options", "x", "y"),
    [
        ("", 50, 100),
        ("--origin one-based", 51, 101),
        ("--units fraction --origin bottom-left", 0.25, 0.6),
        ("--screen 1000x500", 400, 200),
        ("--screen 1000X500 --placement native", 450, 225),
        ("--screen 1000×500 --placement STRETCH", 250, 200),
        ("--screen 1000x500 --origin center", -100, 50),
        ("--screen 1000x500 --units height", -0.2, 0.1),
        ("--screen 1000x500 --units norm", -0.2, 0.2),
        ("--screen 1000x500 --on-image", 50, 100),
        ("--screen 1000x500 --origin center-down --units percent", -10, -10),
        (
            f"--screen 1000x500 --origin center --units degrees {CENTIMETRES}",
            math.degrees(math.atan(-0.1)),
            math.degrees(math.atan(0.05)),
        ),
    ],
)
def test_every_reading_finds_the_same_pixel(imported, rows, options, x, y):
    dataset = imported(f"subject,image,x,y\na,Tall é,{x},{y}\n", *options.split())
    assert rows(dataset) == [("a", "Tall é.png", 50, 100, None)]


def test_sigma_is_on_the_screen(imported):
    content = "subject,image,x,y\na,Tall é,500,250\na,wide,500,250\n"
    assert list(imported(content.replace("500,250", "50,50")).sigmas) == [20, 20]
    assert list(imported(content, "--screen", "1000x500").sigmas) == [10, 40]
    assert list(imported(content.replace("500,250", "50,50"), "--screen", "1000x500", "--on-image").sigmas) == [10, 40]
    assert any("8 times finer" in note for note in imported(content.replace("500,250", "50,50")).notes)
    degree = imported(content, "--screen", "1000x500", *CENTIMETRES.split(), sigma="1,0 deg")
    np.testing.assert_allclose(degree.sigmas, [17.455 / 2, 17.455 * 2], rtol=1e-4)


@pytest.mark.parametrize(
    ("sigma", "options", "message"),
    [
        (None, "", "--sigma 24"),
        ("1deg", "", "--distance"),
        ("1deg", "--screen 1000x500 --distance 0.6 --screen-width 53", "in cm"),
        ("-3", "", "not a blur"),
        ("20", "--screen 1920", "not a size"),
        ("20", "--column imag=picture", "Did you mean 'image'"),
        ("20", "--column image", "ROLE=NAME"),
        ("20", "--encoding klingon", "Unknown --encoding"),
    ],
)
def test_what_is_unknown_is_asked_for(imported, sigma, options, message):
    with pytest.raises(UserError, match=message):
        imported("subject,image,x,y\na,wide,500,250\n", *options.split(), sigma=sigma)


def test_the_import_refuses_just_the_grids_that_a_sweep_would(imported):
    content = "subject,image,x,y\na,plain,500,250\n"
    finest = imported(content, sigma="4.4")
    finest.sigmas[:] = 4.3
    for refuse in (lambda: imported(content, sigma="4.3"), lambda: grid(finest)):
        with pytest.raises(UserError, match="300×224 cells"):
            refuse()


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    for i in range(12):
        Image.new("L", (800, 600)).save(folder / f"{i}.jpg")
    return folder


SCREEN = "--screen 1920x1080"
MISREAD = {
    "swapped": (lambda x, y: (y, x), "", "look swapped", "--column x=y --column y=x"),
    "fractions": (lambda x, y: (x / 800, y / 600), "", "--units fraction", "--units fraction"),
    "percent": (lambda x, y: (x / 8, y / 6), "", "--units percent", "--units percent"),
    "pixels": (lambda x, y: (x, y), "--units fraction", "--units pixels", ""),
    "centred": (lambda x, y: (x - 400, 300 - y), "", "--origin center", "--origin center"),
    "no screen": (lambda x, y: (1.8 * x + 240, 1.8 * y), "", "give --screen", SCREEN),
    "other screen": (lambda x, y: (1.8 * x + 240, 1.8 * y), "--screen 2560x1440", "Check --screen", SCREEN),
    "needless screen": (lambda x, y: (x, y), SCREEN, "leave out --screen", ""),
    "heights": (lambda x, y: ((x - 400) / 600, 0.5 - y / 600), "--origin center", "--units height", "--units height"),
    "heights as fractions": (
        lambda x, y: ((x - 400) / 600, 0.5 - y / 600),
        "--origin center --units fraction",
        "--units height",
        "--screen 800x600 --origin center --units height",
    ),
    "smaller copies": (lambda x, y: (0.64 * x, y * 320 / 600), "", "stretch", "--screen 512x320 --placement stretch"),
    "native": (lambda x, y: (x + 560, y + 240), SCREEN, "--placement native", f"{SCREEN} --placement native"),
    "stretched": (lambda x, y: (2.4 * x, 1.8 * y), SCREEN, "--placement stretch", f"{SCREEN} --placement stretch"),
}


@pytest.mark.parametrize(("change", "wrong", "message", "right"), MISREAD.values(), ids=MISREAD)
def test_a_misread_stops_and_its_remedy_works(imported, frame, scenes, change, wrong, message, right):
    truth = np.random.default_rng(0).beta(1.5, 1.5, (600, 2)) * [800, 600]
    x, y = change(*truth.T)
    table = pd.DataFrame({"subject": "a", "image": np.arange(600) % 12, "x": x, "y": y})
    with pytest.raises(UserError, match=message):
        imported(table, *wrong.split(), images=scenes)
    dataset = imported(table, *right.split(), images=scenes)
    np.testing.assert_allclose(frame(dataset)[["x", "y"]], truth, atol=1e-3)
    assert not any("Warning" in note for note in dataset.notes)


def test_force_goes_on(imported, rows):
    content = "subject,image,x,y\n" + "".join(f"a,wide,{x},1\n" for x in (0.2, 0.5, 0.7))
    assert [row[2] for row in rows(imported(content, "--force"))] == [0.2, 0.5, 0.7]
