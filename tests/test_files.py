"""A command replaces or deletes only what it wrote."""

import subprocess
import sys
from pathlib import Path

import pytest

from fpsp_ray import files
from fpsp_ray.errors import UserError
from fpsp_ray.files import check_free, new_folder, write_outputs


def test_only_a_file_that_we_wrote_and_nobody_changed_is_replaced(tmp_path):
    write_outputs(tmp_path, {"ours": b"1", "edited": b"1"})
    write_outputs(tmp_path, {"ours": b"2"})
    (tmp_path / "edited").write_bytes(b"with my notes")
    (tmp_path / "theirs").write_bytes(b"1")
    (tmp_path / "link").symlink_to("nowhere")
    for name in ("edited", "theirs", "link"):
        with pytest.raises(UserError, match=f"{name} would be replaced"):
            write_outputs(tmp_path, {"ours": b"3", name: b"3"})
    assert [(tmp_path / name).read_bytes() for name in ("ours", "edited", "theirs")] == [b"2", b"with my notes", b"1"]


def fill(path, text, overwrite=True):
    with new_folder(path, "marker", overwrite) as folder:
        (folder / "images").mkdir()
        for name in ("marker", "images/a"):
            (folder / name).write_text(text)


@pytest.mark.parametrize("name", ["notes", "images/mine", "images/a"])
def test_a_folder_with_a_file_of_the_users_at_any_depth_is_not_replaced(tmp_path, name):
    fill(tmp_path / "out", "1")
    with pytest.raises(UserError, match="exists already"):
        fill(tmp_path / "out", "2", overwrite=False)
    fill(tmp_path / "out", "2")
    (tmp_path / "out" / name).write_text("mine")
    with pytest.raises(UserError, match=f"would delete .*{name}"):
        fill(tmp_path / "out", "3")
    assert (tmp_path / "out/marker").read_text() == "2" and [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere two folders cannot be exchanged in one step")
def test_replacing_a_folder_never_leaves_its_place_empty(tmp_path, monkeypatch):
    fill(tmp_path / "out", "1")
    monkeypatch.setattr(Path, "rename", lambda *_: pytest.fail("the folder was moved away first"))
    fill(tmp_path / "out", "2")
    assert (tmp_path / "out/images/a").read_text() == "2"


def test_where_it_takes_two_renames_a_kill_between_them_loses_nothing_and_leaves_no_litter(tmp_path):
    fill(tmp_path / "out", "1")
    script = (
        "import os, pathlib, sys; from fpsp_ray import files; files._exchange = lambda *_: False\n"
        "pathlib.Path.rename = lambda old, new: (os.rename(old, new), os._exit(9))\n"
        "with files.new_folder(pathlib.Path(sys.argv[1]), 'marker', True) as folder: (folder / 'marker').touch()"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "out"]).returncode == 9
    assert not (tmp_path / "out").exists()
    check_free(tmp_path / "out", "marker", overwrite=True)
    assert (tmp_path / "out/marker").read_text() == "1"
    with files.new_file(tmp_path / "live") as aside:  # another command, still writing
        aside.touch()
        fill(tmp_path / "out", "2")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["live", "out"]
