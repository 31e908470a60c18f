import numpy as np
import pytest
from PIL import Image

from fpsp_ray.data import images
from fpsp_ray.data.images import image_size, read_image, read_map
from fpsp_ray.errors import UserError

KINDS = {
    "grey.png": (Image.new("L", (4, 2), 100), [100] * 3),
    "deep.png": (Image.fromarray(np.full((2, 4), 100 * 257, np.uint16)), [100] * 3),
    "float.tif": (Image.new("F", (4, 2), 0.4), [102] * 3),
    "alpha.png": (Image.new("RGBA", (4, 2), (255, 0, 0, 51)), [255, 204, 204]),
    "print.tif": (Image.new("CMYK", (4, 2), (0, 255, 255, 0)), [255, 0, 0]),
}


@pytest.mark.parametrize("name", KINDS)
def test_any_mode_becomes_rgb(tmp_path, name):
    image, colour = KINDS[name]
    image.save(tmp_path / name)
    assert read_image(tmp_path / name).tolist() == [[colour] * 4] * 2


@pytest.mark.parametrize("name", ["turned.jpg", "turned.png", "turned.tif", "turned.webp"])
def test_exif_rotation_turns_size_pixels_and_maps(tmp_path, name):
    (exif := Image.Exif())[images.EXIF_ORIENTATION] = 6
    Image.fromarray(np.repeat([[255] * 16 + [0] * 16], 16, 0).astype(np.uint8)).save(tmp_path / name, exif=exif)
    assert image_size(tmp_path / name) == (16, 32)
    for pixels in (read_image(tmp_path / name), read_map(tmp_path / name)):
        assert pixels.shape[:2] == (32, 16)
        assert pixels[:14].min() > 240 and pixels[18:].max() < 15


def test_refusals(tmp_path, monkeypatch):
    Image.new("RGB", (4, 2), "red").save(tmp_path / "heat.png")
    with pytest.raises(UserError, match="in colour"):
        read_map(tmp_path / "heat.png")
    np.save(tmp_path / "map.npy", np.ones((2, 4)))
    monkeypatch.setattr(images, "MAX_PIXELS", 7)
    for read, name in ((image_size, "heat.png"), (read_image, "heat.png"), (read_map, "map.npy")):
        with pytest.raises(UserError, match=f"{name}.*limit of 7"):
            read(tmp_path / name)
