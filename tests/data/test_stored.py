import subprocess
import sys
from dataclasses import fields, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fpsp_ray.data.dataset import Dataset, natural_order
from fpsp_ray.data.demo import demo
from fpsp_ray.data.sources import open_dataset
from fpsp_ray.data.stored import read_dataset, write_dataset
from fpsp_ray.errors import UserError


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    maps = np.random.default_rng(0).random((4, 3, 8, 12), np.float32)
    dataset = demo(tmp_path_factory.mktemp("demo"), viewers=3, images=4)
    return replace(dataset, sigmas=np.array([10, 1 / 3, 12, 13]), maps=maps, notes=("Dropped 1.",))


@pytest.mark.parametrize("absent", [(), ("files", "boxes", "maps")])
def test_every_field_survives_a_move(small, tmp_path, absent):
    dataset = replace(small, **dict.fromkeys(absent))
    write_dataset(dataset, tmp_path / "here")
    again = open_dataset(str((tmp_path / "here").rename(tmp_path / "there")), tmp_path)
    assert (again.key, again.digests) == (dataset.key, dataset.digests)
    for field in fields(Dataset):
        if field.name not in ("fixations", "files"):
            np.testing.assert_equal(getattr(again, field.name), getattr(dataset, field.name), field.name)
    schema = pq.read_schema(tmp_path / "there/fixations.parquet")
    assert schema.names == ["subject", "image", "x", "y", "duration", "viewing", "order"]
    assert schema.types == [pa.string()] * 2 + [pa.float32()] * 3 + [pa.int32()] * 2


NAMES = st.sampled_from(["007", "7", "../x", "null", "no", "=1+1", "1e3", "a: b"]) | st.text(min_size=1, max_size=8)


@given(st.sets(NAMES, min_size=4, max_size=4))
def test_names_stay_text(small, tmp_path_factory, names):
    names, folder = tuple(sorted(names, key=natural_order)), tmp_path_factory.mktemp("names")
    write_dataset(replace(small, images=names, subjects=names[:3]), folder / "study")
    again = read_dataset(folder / "study")
    assert (again.images, again.subjects, again.digests) == (names, names[:3], small.digests)
    assert [path.name for path in folder.iterdir()] == ["study"]


TABLE = pd.DataFrame({"subject": ["10", "2"], "image": "a.png", "x": [1, 79], "y": [2.5, 59], "duration": None})


@pytest.fixture
def own(tmp_path):
    """The least that docs/data.md asks for."""
    (tmp_path / "images").mkdir()
    Image.new("L", (80, 60)).save(tmp_path / "images/a.png")
    (tmp_path / "dataset.yaml").write_text("format: 1\nsigma: 4\n")
    TABLE.to_parquet(tmp_path / "fixations.parquet")
    return tmp_path


@pytest.mark.parametrize("more", ["", "subjects: ['10', '2']\n"])
def test_a_folder_written_by_hand(own, rows, more):
    (own / "dataset.yaml").write_text(f"format: '1'\nsigma: 4\n{more}", "utf-16")
    dataset = read_dataset(own)
    assert (dataset.subjects, dataset.sizes.tolist(), dataset.sigmas.tolist()) == (("2", "10"), [[80, 60]], [4])
    assert rows(dataset) == [("10", "a.png", 1, 2.5, None), ("2", "a.png", 79, 59, None)]


def test_order_is_optional_and_rows_may_lie_anyhow(own):
    plain = read_dataset(own)
    assert not plain.fixations.ordered
    with pytest.raises(UserError, match="in what order"):
        plain.fixations.paths()
    table = TABLE.iloc[[0, 0, 1, 0]].assign(x=[1, 2, 3, 4], viewing=[1, 0, 0, 0], order=[0, 5, 0, 2])
    table.to_parquet(own / "fixations.parquet")
    ordered = read_dataset(own)
    assert [ordered.fixations.x[rows].tolist() for rows in ordered.fixations.paths()] == [[3], [4, 2], [1]]
    table.assign(order=[0, 2, 0, 5]).to_parquet(own / "fixations.parquet")
    assert read_dataset(own).key != ordered.key


def test_reprs_are_short(small):
    assert repr(replace(small, maps=None)) == "<Dataset 'demo': 3 viewers, 4 images, 360 fixations, simulated>"
    assert repr(small.fixations) == "<Fixations: 360, in order>"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("format: 2", "has format 2"),
        ("format: 1", "gives no sigma"),
        ("format: 1\nsigma: 4: 5", "line 2"),
        ("format: 1\nsigmas: 4", "sigmas: Extra"),
        ("format: 1\nsigma: 4\nsubjects: [10, 2]", "subjects.0: Input should be a valid string"),
        ("format: 1\nsigma: 4\nsubjects: ['2']", "subject '10', which dataset.yaml does not list"),
        ("format: 1\nsigma: 4\nimages: [{name: a.png, file: ../a.png}]", "outside its folder"),
        ("format: 1\nsigma: 4\nboxes: gone.npy", "gone.npy"),
        (TABLE.assign(x=[1, 80]), "row 2 of fixations.parquet does not lie on its image"),
        (TABLE.assign(subject=[10, 2]), "'subject' .* must hold a string"),
        (TABLE.assign(viewing=0, order=[0, None]), "'order' .* must hold a whole number"),
        (TABLE.drop(columns="y"), "no column 'y'"),
        (TABLE.assign(image="b.png"), "b.png"),
        (TABLE[:0], "is empty"),
        (TABLE.to_parquet()[:-20], "fixations.parquet cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "table",
)
def test_damage_is_named(own, damage, message):
    if isinstance(damage, str):
        (own / "dataset.yaml").write_text(damage)
    else:
        (own / "fixations.parquet").write_bytes(damage if isinstance(damage, bytes) else damage.to_parquet())
    with pytest.raises(UserError, match=message):
        read_dataset(own)


def test_overwriting_spares_what_the_user_wrote(own, small, tmp_path_factory):
    with pytest.raises(UserError, match="would delete"):
        write_dataset(small, own, overwrite=True)
    assert read_dataset(own).subjects == ("2", "10")
    write_dataset(small, ours := tmp_path_factory.mktemp("ours"))
    (ours / "images/mine.png").write_text("mine")
    with pytest.raises(UserError, match=r"would delete .*mine\.png"):
        write_dataset(small, ours, overwrite=True)
    assert (ours / "images/mine.png").read_text() == "mine"


@pytest.mark.parametrize("read", [read_dataset, lambda folder: open_dataset(str(folder), folder.parent)])
def test_a_killed_replacement_loses_no_dataset(small, tmp_path, read):
    write_dataset(small, tmp_path / ".study.replaced")
    assert read(tmp_path / "study").key == small.key


def test_opening_and_importing_do_without_torch(own):
    code = (
        "import sys, pathlib, fpsp_ray.data.importing.participant, fpsp_ray.data.sources as sources;"
        "sources.open_dataset(sys.argv[1], pathlib.Path()); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, own], check=True)
