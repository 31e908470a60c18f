import base64
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image

from fpsp_ray.api import UserError, Viewer, personalize
from fpsp_ray.core.maps import render
from fpsp_ray.data.images import read_image
from fpsp_ray.pipeline.stages import ImagePass
from fpsp_ray.study.predictions import Wanted, open_viewer, write_predictions
from fpsp_ray.study.regions import read_regions
from fpsp_ray.study.screens import Screens, screenful
from fpsp_ray.study.targets import cache_for
from fpsp_ray.vision import backbone


@pytest.mark.parametrize("axis", [0, 1])
def test_each_screenful_of_a_long_page_is_like_its_own_map(dataset, person, axis):
    images = [read_image(file) for file in dataset.files[20:]]
    page = person.predict(np.concatenate(images, axis))
    assert page.sum() == pytest.approx(1, abs=1e-4)
    for part, image in zip(np.split(page, 4, axis), images, strict=True):
        assert np.corrcoef(part.ravel(), person.predict(image).ravel())[0, 1] > 0.7
        assert part.sum() == pytest.approx(0.25, abs=0.08)


@pytest.mark.parametrize(
    ("size", "seen"),
    [((4000, 3000), (4000, 3000)), ((600, 800), (600, 800)), ((1600, 9000), (1600, 1200)), ((390, 3000), (390, 600))],
)
def test_a_screenful(size, seen):
    assert screenful(size, (800, 600)) == pytest.approx(seen)


@pytest.mark.parametrize("size", [(450, 600), (800, 350)])
def test_the_blur_is_round_in_pixels(size):
    dot = render(torch.zeros(1).long(), torch.full((1, 2), 0.5), 1.6 / torch.tensor([[56, 40]]), (40, 56))
    joined = Screens(size, (40, 56), [(0, 0)], [None]).joined(lambda scenes: dot)
    across, down = (
        (joined.sum(axis) * ((torch.arange(cells) + 0.5) / cells - 0.5) ** 2).sum().sqrt() * side
        for axis, cells, side in ((0, 56, size[0]), (1, 40, size[1]))
    )
    assert across / down == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("first_format", [False, True])
def test_the_backbone_sees_a_square_as_one_unless_a_study_was_fitted_otherwise(study, first_format, monkeypatch):
    monkeypatch.setattr(backbone, "pretrained", lambda name, remedy, **more: timm.create_model("test_vit", **more))
    study = replace(study, manifest=study.manifest.model_copy(update={"format": 1 if first_format else 2}))
    stage = ImagePass("tokens", "", backbone.tokens, study.settings | {"backbone.model": "test_vit"})
    read, given = cache_for(study).reader(stage), []
    read.network.register_forward_pre_hook(lambda network, inputs: given.append(inputs[0][0, 0]))
    portrait = np.zeros((400, 300, 3), np.uint8)
    portrait[100:200, 100:200] = 255
    assert read([portrait], torch.device("cpu"))[0].shape[1:] == backbone.PATCHES
    white = given[0] > 0.9 * given[0].max()
    assert white.any(0).sum() / white.any(1).sum() == pytest.approx(16 / 9 if first_format else 1, abs=0.05)


def test_arrays_and_pil_images_predict_as_their_file(dataset, person):
    file = dataset.files[21]
    pixels, expected = read_image(file), person.predict(file)
    for image in (pixels, pixels / 255, Image.open(file), Image.fromarray(pixels).convert("RGBA")):
        assert np.array_equal(person.predict(image), expected)
    for wrong, cause in [
        (pixels.T, "colours last"),
        (pixels - 0.5e3, "0 to 255"),
        (pixels[:1, :1].repeat(99_999, 0), "limit"),
    ]:
        with pytest.raises(UserError, match=cause):
            person.predict(wrong)


def test_a_share_is_that_of_the_written_map(dataset, person):
    image, box = dataset.files[21], (43, 31, 150, 101)
    found = person.shares(image, {"box": box, "all": (0, 0, 320, 240)}).set_index("region")
    inside = np.s_[31:132, 43:193]
    assert found.at["box", "share"] == pytest.approx(person.predict(image)[inside].sum(), abs=1e-3)
    assert found.at["box", "average"] == pytest.approx(
        Viewer.average(person.study).predict(image)[inside].sum(), abs=1e-3
    )
    assert found.at["box", "difference"] == pytest.approx(person.difference(image)[inside].sum(), abs=1e-3)
    assert found.at["all", "share"] == pytest.approx(1, abs=1e-4)
    assert 0 < found.at["box", "share_low"] < found.at["box", "share"] < found.at["box", "share_high"] < 1
    for wrong in [(0.1, 0.1, 0.5, 0.5), (900, 10, 50, 50), (1, 2, 3)]:
        with pytest.raises(UserError, match="in pixels"):
            person.shares(image, {"box": wrong})


def test_regions_are_read_as_people_save_them(dataset, tmp_path):
    first, second = images = dataset.files[:2]
    (path := tmp_path / "regions.csv").write_text(
        f"My regions\nImage;AOI;Left;Top;Width (px);Height (px)\n{first.stem.upper()};Büro;1,5;2;30;40\n;;;;;\n"
        ";007;5;5;9;9\nother.png;c;1;1;5;5\n",
        "utf-16",
    )
    regions, notes = read_regions(path, images)
    assert regions == [{"Büro": [1.5, 2, 30, 40], "007": [5, 5, 9, 9]}, {"007": [5, 5, 9, 9]}]
    assert "'other.png'" in notes[0]
    for text, cause in [
        ("region,x,y,right,bottom\na,1,1,5,5\n", "no column 'width'"),
        ("name,x,y,w,h\na,1,1,5,\n", "row 2"),
    ]:
        path.write_text(text)
        with pytest.raises(UserError, match=cause):
            read_regions(path, [second])


def test_a_habit_is_found_and_more_images_promise_more(study, table, person):
    right = personalize(study, table[(table["x"] > 160) | (np.arange(len(table)) % 8 == 0)], force=True)
    usual, found = ({habit.where: habit for habit in one.habits}["on the right half"] for one in (person, right))
    assert found.low < found.more < found.high and found.more > usual.more + 1
    fewer = personalize(study, table[table["image"].isin(study.images[:3])])
    assert 0 < fewer.expected_gain < person.expected_gain < 0.3


def test_predict_writes_shares_differences_and_one_page(dataset, study, person, tmp_path):
    image = shutil.copy(dataset.files[21], tmp_path / "<b>.png")
    (regions := tmp_path / "regions.csv").write_text("region,x,y,width,height\n=<script>,10,10,100,100\n")
    write_predictions(person, [image], tmp_path / "maps", Wanted(difference=True, regions=regions, page="p1"))
    shares, page = pd.read_csv(tmp_path / "maps/shares.csv"), (tmp_path / "maps/participant.html").read_text()
    assert shares["region"][0] == "'=<script>" and shares["simulated"].all()
    assert Image.open(tmp_path / "maps/<b>.difference.png").size == (320, 240)
    assert f"{shares['share'][0]:.1%}" in page and "passed its check" in page and "simulated data" in page
    assert "<script>" not in page and "://" not in re.sub(r"base64,[^\"]*", "", page)
    drawn = b"".join(map(base64.b64decode, re.findall(r'src="data:image/svg\+xml;base64,([^"]*)', page)))
    assert b"&lt;b&gt;.png" in drawn and b">feature 1<" in drawn and drawn.count(b"<circle") == 300

    study.write(tmp_path)
    write_predictions(open_viewer(tmp_path), [image], tmp_path / "average", Wanted(regions=regions, page="study"))
    average = pd.read_csv(tmp_path / "average/shares.csv")
    assert "share" not in average and average["average"][0] == pytest.approx(shares["average"][0])
