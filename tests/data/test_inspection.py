import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from fpsp_ray.data import inspection
from fpsp_ray.data.demo import demo
from fpsp_ray.data.gaze import gaze
from fpsp_ray.data.grid import grid
from fpsp_ray.data.stored import write_dataset
from fpsp_ray.errors import UserError


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The last viewer's tracker was mirrored, and the first viewer skipped an image."""
    dataset = demo(tmp_path_factory.mktemp("demo"), viewers=6, images=4)
    old = dataset.fixations
    new = replace(old, x=np.where(old.subject == 5, 319 - old.x, old.x))[(old.subject > 0) | (old.image > 0)]
    return replace(dataset, name="../$x^$", subjects=("1", "2", "3", "<b>", "[red]", "z\x1b"), fixations=new)


def test_agreement_is_the_correlation_with_the_others(study, monkeypatch):
    monkeypatch.setattr(inspection, "BLOCK_CELLS", 1)
    maps = gaze(study, grid(study))["gaze"].flatten(2).numpy()
    expected = [
        np.mean([np.corrcoef(on[p], np.delete(on, p, 0).sum(0))[0, 1] for on in maps if on[p].any()]) for p in range(6)
    ]
    np.testing.assert_allclose(inspection.agreement(study), expected, atol=1e-5)


def test_inspect_reports_and_draws(study, fpsp, tmp_path):
    write_dataset(study, tmp_path / "study")
    lines = fpsp("inspect", "--data", tmp_path / "study", "--workdir", tmp_path / "work").splitlines()
    assert lines[0] == "../$x^$ (simulated gaze): 6 viewers, 4 images, 690 fixations"
    assert "23 of 24 trials" in lines[1]
    assert any(line.endswith("  [red]") for line in lines)
    assert [line.split()[3] for line in lines if "low:" in line] == [r"'z\x1b'"]
    (sheet,) = (tmp_path / "work/inspect").glob("*.png")
    with pytest.raises(UserError, match="--overwrite"):
        fpsp("inspect", tmp_path / "study", "--to", sheet)
    fpsp("inspect", tmp_path / "study", "--to", sheet, "--overwrite")

    sheet.write_bytes(b"the user's own")
    with pytest.raises(UserError, match="fpsp did not write it"):
        fpsp("inspect", tmp_path / "study", "--to", sheet, "--overwrite")
    assert "-2.png" in fpsp("inspect", tmp_path / "study", "--workdir", tmp_path / "work")
    assert sheet.read_bytes() == b"the user's own"


def test_a_dot_is_drawn_where_the_viewer_looked(imported):
    dataset = imported("subject,image,x,y\na,plain,600,150\n")
    pixels = np.asarray(Image.open(io.BytesIO(inspection.draw_sheet(dataset))).convert("RGB"), int)
    grey, dot = (pixels == 128).all(2), np.argwhere(np.ptp(pixels, axis=2) > 80).mean(0)
    rows, columns = (np.flatnonzero(grey.sum(axis) > 100) for axis in (1, 0))
    assert (dot - [rows[0], columns[0]]) / [len(rows), len(columns)] == pytest.approx([0.25, 0.75], abs=0.01)
    assert inspection.viewer_lines(dataset)[-1].split() == ["1", "1", "-", "a"]
