import numpy as np
import pytest
import scipy.io
from PIL import Image

from fpsp_ray.core.metrics import cc
from fpsp_ray.data.gaze import gaze
from fpsp_ray.data.importing.participant import read_participant
from fpsp_ray.data.published import read_published
from fpsp_ray.data.stored import read_dataset
from fpsp_ray.errors import UserError


def save(path, **variables):
    path.parent.mkdir(parents=True, exist_ok=True)
    scipy.io.savemat(path, variables)


def cells(*items):
    array = np.empty(len(items), object)
    array[:] = items
    return array


def trial(x, y):
    return {"fix_x": x, "fix_y": y, "fix_duration": [250] * len(x)}


@pytest.fixture
def small_osie(tmp_path):
    """Viewer 2 skipped one image and viewer 1 the other, each recorded in its own way."""
    first = {"img": "b.png", "subjects": cells(trial([1, 40, 41], [1, 30, 30]), trial([], []), trial([5], [6]))}
    second = {"img": "a.png", "subjects": cells(np.zeros((0, 0)), trial([20], [50]))}
    save(tmp_path / "osie/data/eye/fixations.mat", fixations=cells(first, second))
    (stimuli := tmp_path / "osie/data/stimuli").mkdir()
    Image.new("RGB", (20, 50)).save(stimuli / "a.png")
    Image.new("RGB", (40, 30)).save(stimuli / "b.png")
    return tmp_path / "osie"


@pytest.fixture
def small_psm(tmp_path):
    def viewing(name, row, column):
        return {"im_name": name, "fix_X": row, "fix_Y": column, "duration": [0.25] * len(row)}

    both = cells(viewing("My Pic (1).png", [271, 541], [691, 11]), viewing("other.png", [1], [1]))
    save(tmp_path / "psm/Data/fixData/ImfixData_Sub_10.mat", ImfixDataALL=both)
    save(tmp_path / "psm/Data/fixData/ImfixData_Sub_2.mat", ImfixDataALL=cells(viewing("My Pic (1).png", [541], [961])))
    (tmp_path / "images").mkdir()
    Image.new("RGB", (108, 108)).save(tmp_path / "images/mypic1.png")
    return tmp_path / "psm"


def test_osie_layout_with_missing_trials_and_mixed_sizes(small_osie, rows, fpsp, tmp_path):
    dataset = read_published(small_osie)
    assert dataset.sizes.tolist() == [[20, 50], [40, 30]]
    assert dataset.viewed.tolist() == [[False, True, False], [True, False, True]]
    assert [row[2:] for row in rows(dataset)] == [(0, 0, 0.25), (39, 29, 0.25), (4, 5, 0.25), (19, 49, 0.25)]
    assert dataset.fixations.order.tolist() == [0, 1, 0, 0]
    assert dataset.notes == ("Dropped 1 fixations that are missing or off the image.",)
    fpsp("import", small_osie, "--to", tmp_path / "imported")
    assert read_dataset(tmp_path / "imported").key == dataset.key


def test_psm_layout_is_placed_on_its_images(small_psm, rows, fpsp, tmp_path):
    alone = read_published(small_psm)
    assert (alone.subjects, alone.files, alone.viewed.tolist()) == (("2", "10"), None, [[True, True], [False, True]])
    assert rows(alone)[0] == ("10", "My Pic (1).png", 690, 270, 0.25)
    fpsp("import", small_psm, "--images", tmp_path / "images", "--to", tmp_path / "imported")
    placed = read_dataset(tmp_path / "imported")
    assert rows(placed) == [("10", "My Pic (1).png", 27, 27, 0.25), ("2", "My Pic (1).png", 54, 54, 0.25)]
    assert placed.sigmas.tolist() == [4.8]
    own, _ = read_participant(small_psm, placed.images, placed.sizes, subject="10")
    assert (own.x.tolist(), own.y.tolist()) == ([27], [27])


def test_the_cache_follows_the_content(small_psm, tmp_path, monkeypatch):
    cache = tmp_path / "cache"
    key = read_published(small_psm, cache=cache).key
    with monkeypatch.context() as patch:
        patch.setattr(scipy.io.matlab, "loadmat", None)
        assert read_published(small_psm, cache=cache).key == key
    (kept,) = cache.iterdir()
    kept.write_bytes(kept.read_bytes()[:100])
    assert read_published(small_psm, cache=cache).key == key
    (small_psm / "Data/fixData/ImfixData_Sub_2.mat").unlink()
    assert read_published(small_psm, cache=cache).subjects == ("10",)


def test_damage_is_named(small_osie):
    (small_osie / "data/stimuli/a.png").unlink()
    with pytest.raises(UserError, match=r"missing, such as .*a\.png"):
        read_published(small_osie)
    file = small_osie / "data/eye/fixations.mat"
    file.write_bytes(file.read_bytes()[:300])
    with pytest.raises(UserError, match=r"fixations\.mat.*cut short"):
        read_published(small_osie)
    save(file, fixations=cells({"img": "b.png"}))
    with pytest.raises(UserError, match="no field 'subjects'"):
        read_published(small_osie)


def test_real_counts(osie, psm):
    assert (len(osie.subjects), len(osie.images), len(osie.fixations)) == (15, 700, 98_321)
    assert (len(psm.subjects), len(psm.images), len(psm.fixations)) == (30, 1606, 1_899_807)
    assert (osie.sizes == [800, 600]).all()
    assert all(0.15 < np.median(dataset.fixations.duration) < 0.35 for dataset in (osie, psm))


def test_real_viewings(osie, psm):
    assert len(osie.fixations.paths()) == osie.viewed.sum() and not osie.fixations.viewing.any()
    first = psm.subset(np.array([0]), np.array([psm.images.index("000004.jpg")])).fixations
    assert [len(rows) for rows in first.paths()] == [8, 7, 8, 14]
    assert first[first.paths()[1]].x[:3].tolist() == [1106, 1211, 1353]


def test_psm_lines_up_with_osie_on_the_images_they_share(shared, osie, psm):
    placed = read_published(shared / "data/psm", shared / "data/osie/data/stimuli")
    assert len(placed.images) == 59

    def group(dataset):
        part = dataset.subset(np.arange(len(dataset.subjects)), np.array([*map(dataset.images.index, placed.images)]))
        return gaze(part, (48, 64))["gaze"].mean(1)

    assert cc(group(placed), group(osie)).mean() == pytest.approx(0.897, abs=0.01)
    assert cc(group(psm), group(osie)).mean() == pytest.approx(0.641, abs=0.03)  # stretched over the screen
