"""Trackers' exports, folders of images and maps, and boxes."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from fpsp_ray.data.gaze import gaze
from fpsp_ray.data.grid import grid
from fpsp_ray.data.stored import read_dataset
from fpsp_ray.errors import UserError

SCREEN = "--screen", "1000x500"
ONE = "subject,image,x,y\na,plain,400,300\n"
ROWS = [("007", "Tall é.png", 50, 100, 0.2), ("007", "wide.png", 800, 200, 0.3)]  # both (400, 200) on the screen
EXPORTS = {
    "eyelink": """RECORDING_SESSION_LABEL|CURRENT_FIX_DURATION|CURRENT_FIX_X|CURRENT_FIX_Y|image
007|200|400.00|200.00|Tall é.png
007|90|.|.|Tall é.png
007|90|100.00|200.00|Tall é.png
007|300|400.00|200.00|wide.png
""",
    "tobii": """Sensor|Participant name|Presented Media name|Eye movement type|Gaze event duration [μs]|\
Eye movement type index|Fixation point X [DACS px]|Fixation point Y [DACS px]
Eye Tracker|007||Fixation|700000|1|500|250
Eye Tracker|007|Tall é.png|Fixation|200000|2|400|200
Mouse|007|Tall é.png|Fixation|200000|9|450|200
Eye Tracker|007|Tall é.png|Fixation|200000|2|400|200
Eye Tracker|007|Tall é.png|Saccade|30000|2||
Eye Tracker|007|wide.png|Fixation|300000|3|400|200
""",
    "gazepoint": """MEDIA_NAME|FPOGX|FPOGY|FPOGD|FPOGID|FPOGV|
Tall é.png|0.39|0.41|0.1|1|1|
Tall é.png|0.4|0.4|0.2|1|1|
Tall é.png|0.5|0.5|0.2|1|0|
wide.png|0.4|0.4|0.3|2|1|
""",
    "smi": """Trial|Stimulus|Participant|Category|Eye L/R|Index|Event Duration [ms]|Fixation Position X [px]|\
Fixation Position Y [px]
T1|Tall é.png|007|Separator|-|1|-|-|-
T1|Tall é.png|007|Fixation|Left|1|204.0|403.0|201.0
T1|Tall é.png|007|Fixation|Right|1|200.0|400.0|200.0
T2|wide.png|007|Blink|Right|1|90.0|-|-
T2|wide.png|007|Fixation|Left|1|300.0|400.0|200.0
""",
}


@pytest.mark.parametrize("vendor", EXPORTS)
def test_a_vendor_is_recognised_and_needs_its_screen(imported, rows, tmp_path, vendor):
    path = tmp_path / "007_all_gaze.xls"
    path.write_text(EXPORTS[vendor].replace("|", "\t"), "utf-8")
    assert rows(imported(path, *SCREEN)) == ROWS
    with pytest.raises(UserError, match="--screen 1920x1080"):
        imported(path)


def test_a_tobii_fixation_counts_once_on_each_stimulus_it_spans(imported, rows):
    content = """Participant name,Recording name,Presented Media name,Eye movement type index,Fixation point X,\
Fixation point Y,Fixation point X (MCSnorm),Fixation point Y (MCSnorm)
a,r1,wide.png,5,1,1,0.5,0.5
a,r1,plain.jpg,5,1,1,0.25,0.5
a,r1,plain.jpg,5,1,1,,
a,r1,plain.jpg,6,1,1,,
a,r2,plain.jpg,5,1,1,0.25,0.5
"""
    assert [row[1:4] for row in rows(imported(content))] == [("wide.png", 1000, 300), *[("plain.jpg", 200, 300)] * 2]


@pytest.mark.parametrize(
    "name",
    ["eyelink.xls", "eyelink-utf16-decimal-comma.xls", "tobii.tsv", "tobii-with-units.tsv", "gazepoint", "smi.txt"],
)
def test_sample_exports(shared, imported, frame, name):
    exports = shared / "exports"
    column = ["--column", "image=picture"] if name.startswith("eyelink") else []
    got = frame(imported(exports / name, "--screen", "1920x1080", *column, images=exports / "images", sigma="24"))
    expected = pd.read_csv(exports / "expected.csv", dtype={"subject": str})
    assert got[["subject", "image"]].to_numpy().tolist() == expected[["subject", "image"]].to_numpy().tolist()
    np.testing.assert_allclose(got[["x", "y"]], expected[["x", "y"]], atol=0.5)
    np.testing.assert_allclose(got.duration, expected.duration, atol=0.001)


def test_osie_through_a_csv_is_osie(shared, osie, imported, frame):
    dataset = imported(frame(osie), images=shared / "data/osie/data/stimuli", sigma="24")
    assert (dataset.key, dataset.digests, grid(dataset)) == (osie.key, osie.digests, grid(osie))
    assert torch.equal(*(gaze(each, grid(each))["gaze"] for each in (dataset, osie)))


@pytest.mark.parametrize(
    ("files", "subjects"),
    [
        (["007.csv", "more/P2.CSV"], ("007", "P2")),
        (["a/gaze.csv", "b/gaze.csv"], ("a", "b")),
    ],
)
def test_files_name_their_viewers_among_strays(imported, tmp_path, files, subjects):
    for name in files:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("image,x,y\nplain,400,300\n")
    (tmp_path / "notes.txt").write_text("Recorded in room 4.")
    (tmp_path / "._007.csv").write_bytes(b"\0\5\xff")
    Image.new("RGB", (8, 6), "red").save(tmp_path / "heat map.png")
    dataset = imported(tmp_path)
    assert dataset.subjects == subjects
    assert "Skipped 1 file(s) with no x and y: 'notes.txt'." in dataset.notes


def test_a_copy_counts_once_and_a_second_viewing_twice(imported, tmp_path):
    first = pd.DataFrame({"subject": "a", "image": "plain", "x": [100, 200, 300, 400], "y": 300})
    first.to_csv(tmp_path / "day1.csv")
    first.to_parquet(tmp_path / "day1.parquet")
    assert list(imported(tmp_path).fixations.x) == [100, 200, 300, 400]
    (tmp_path / "day1.parquet").unlink()
    first.assign(x=[400, 500, 600, 700]).to_csv(tmp_path / "day2.csv")
    assert len(imported(tmp_path).fixations) == 8


@pytest.fixture
def tree(tmp_path):
    for name in ("cats/1.png", "dogs/1.png", "a.png", "a.jpg", "deep/er/<script>=1+1.PNG", "v1.2.png", "image.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (80, 60)).save(tmp_path / name)
    (tmp_path / "unused.png").write_text("not an image")
    return tmp_path


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["A.JPG", "../<script>=1+1", "v1.2", "image"], ("<script>=1+1.PNG", "a.jpg", "image.png", "v1.2.png")),
        (["D:\\run\\Cats\\1.png", "dogs/1"], ("cats/1.png", "dogs/1.png")),
        (["a"], "could be 'a.jpg' or 'a.png'"),
        (["1.png"], "could be 'cats/1.png' or 'dogs/1.png'"),
        (["birds/1.png"], "no image 'birds/1.png'"),
        (["old/a.png", "new/a.png"], "both match"),
        (["unused"], "Cannot read the image .*unused.png"),
    ],
)
def test_image_names(imported, tree, names, expected):
    table = pd.DataFrame({"subject": "../x", "image": names, "x": 40, "y": 30})
    if isinstance(expected, str):
        with pytest.raises(UserError, match=expected):
            imported(table, images=tree)
    else:
        dataset = imported(table, images=tree)
        assert (dataset.subjects, dataset.images) == (("../x",), expected)
        assert {file.parent.name for file in dataset.files if file.is_file()} == {"images"}


def test_nothing_is_lost_or_left_half_written(fpsp, pictures, tmp_path):
    shutil.copytree(pictures, images := tmp_path / "images")
    (table := tmp_path / "gaze.csv").write_text(ONE)
    to = tmp_path / "study"

    def run(*options, images=images, to=to):
        return fpsp("import", table, "--images", images, "--sigma", "20", "--to", to, *options)

    run()
    table.write_text(ONE + "b,plain,300,200\n")
    with pytest.raises(UserError, match="--overwrite"):
        run()
    with pytest.raises(UserError, match="left alone"):
        run("--overwrite", to=images)
    with pytest.raises(UserError, match="would be lost"):
        run("--overwrite", images=to / "images")
    (images / "plain.jpg").write_bytes((pictures / "plain.jpg").read_bytes()[:2000])
    with pytest.raises(UserError, match=r"plain\.jpg.*truncated"):
        run("--overwrite")
    assert read_dataset(to).subjects == ("a",)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["gaze.csv", "images", "study"]
    assert "study (simulated gaze): 2 viewers" in run("--overwrite", "--simulated", images=pictures)


def blob(width, height, x, y):
    rows, columns = np.indices((height, width)) + 0.5
    return np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 200).astype(np.float32)


def centre(cells):
    rows, columns = np.indices(cells.shape) + 0.5
    return (cells * columns).sum() / cells.shape[1], (cells * rows).sum() / cells.shape[0]


@pytest.fixture
def viewers(tmp_path):
    for name in ("007", "b"):
        (tmp_path / name).mkdir()
    (tmp_path / "viewers.csv").write_text("id,age\n007,30\n")
    return tmp_path


def test_maps_in_place_of_fixations(imported, viewers):
    np.save(viewers / "007/plain.npy", blob(400, 300, 100, 200))
    Image.fromarray((blob(200, 250, 150, 50) * 65535).astype(np.uint16)).save(viewers / "b/TALL é.png")
    Image.new("L", (800, 600)).save(viewers / "b/plain.png")
    dataset = imported(viewers, sigma=None)
    assert (dataset.subjects, dataset.images) == (("007", "b"), ("Tall é.png", "plain.jpg"))
    assert dataset.viewed.tolist() == [[False, True], [True, False]]
    assert centre(dataset.maps[1, 0]) == pytest.approx((0.25, 2 / 3), abs=0.002)
    assert centre(dataset.maps[0, 1]) == pytest.approx((0.75, 0.2), abs=0.002)


def test_a_map_of_the_screen_is_cropped_to_its_image(imported, viewers):
    np.save(viewers / "007/Tall é.npy", blob(1000, 500, 400, 200))
    with pytest.raises(UserError, match=r"1000×500.*200×250"):
        imported(viewers)
    assert centre(imported(viewers, *SCREEN).maps[0, 0]) == pytest.approx((0.25, 0.4), abs=0.002)


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("plain", np.eye(600, 800), "fixation points"),
        ("plain", -np.ones((6, 8)), "not negative"),
        ("plain", np.ones((80, 60)), "transposed"),
        ("plain", np.zeros((6, 8)), "Every map is zero"),
        ("plane", np.ones((6, 8)), "no image 'plane'"),
    ],
)
def test_bad_maps(imported, viewers, name, values, message):
    np.save(viewers / "007" / name, values)
    with pytest.raises(UserError, match=message):
        imported(viewers)


def coco(folder, image=None, box=None):
    images = [{"id": 1, "file_name": "train/PLAIN.jpg", **(image or {})}, {"id": 2, "file_name": "other.jpg"}]
    boxes = [
        {"image_id": 1, "category_id": 18, "bbox": [100, 150, 100, 75], **(box or {})},
        {"image_id": 2, "category_id": 3, "bbox": [1, 1, 5, 5]},
    ]
    (folder / "boxes.json").write_text(json.dumps({"images": images, "annotations": boxes}), "utf-8-sig")
    return "--boxes", folder / "boxes.json"


def test_coco_boxes_follow_a_resized_image(imported, tmp_path):
    dataset = imported(ONE + "a,wide,900,300\n", *coco(tmp_path, image={"width": 400, "height": 300}))
    assert dataset.boxes.tolist() == [[[0.25, 0.5, 0.5, 0.75, 0]], [[-1] * 5]]
    assert "Dropped 1 box(es) on images outside the study, such as 'other.jpg'." in dataset.notes


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image": {"width": 600, "height": 800}}, "upright it is 800×600"),
        ({"image": {"file_name": "else.jpg"}}, "no box on any"),
        ({"box": {"bbox": [500, 300, 700, 500]}}, "left, top, width and height"),
        ({"box": {"bbox": [0.1, 0.1, 0.5, 0.5]}}, "in pixels"),
        ({"box": {"bbox": [1, 2]}}, "annotations.0.bbox"),
        ({"box": {"image_id": 9}}, "no image has the id 9"),
    ],
)
def test_bad_boxes(imported, tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        imported(ONE, *coco(tmp_path, **change))
