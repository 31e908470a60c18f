import numpy as np
import pytest

from fpsp_ray.data.importing.participant import read_participant
from fpsp_ray.data.options import Geometry
from fpsp_ray.errors import UserError

IMAGES, SIZES = ["wide.png", "Tall é.png"], np.array([[2000, 600], [200, 250]])
TWO = "subject,image,x,y\n007,wide,900,100\nb,Tall é,50,60\nb,plain,5,5\n"


def points(fixations):
    return np.column_stack([fixations.subject, fixations.image, fixations.x, fixations.y]).tolist()


def test_a_table_needs_no_subject_and_may_have_other_images(tmp_path):
    (path := tmp_path / "new.csv").write_text("Image;X;Y\ntall É;400;200,5\ncross.png;5;5\nwide;400;200\n", "utf-8")
    fixations, notes = read_participant(path, IMAGES, SIZES, Geometry(screen=(1000, 500)))
    assert points(fixations) == [[0, 1, 50, 100.25], [0, 0, 800, 200]]
    assert "Dropped 1 fixation(s) on images outside the study." in notes


@pytest.mark.parametrize("stored", [False, True])
def test_one_of_several_viewers_must_be_named(imported, tmp_path, stored):
    (path := tmp_path / "two.csv").write_text(TWO, "utf-8")
    if stored:
        path = imported(path).files[0].parents[1]
    assert points(read_participant(path, IMAGES, SIZES, subject="b")[0]) == [[0, 1, 50, 60]]
    with pytest.raises(UserError, match="--subject: '007', 'b'"):
        read_participant(path, IMAGES, SIZES)
    with pytest.raises(UserError, match="no viewer '7'"):
        read_participant(path, IMAGES, SIZES, subject="7")
    with pytest.raises(UserError, match="no fixation on the study's images"):
        read_participant(path, IMAGES[:1], SIZES[:1], subject="b")
