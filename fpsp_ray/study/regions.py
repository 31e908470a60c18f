"""Named rectangles on images, from a table."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fpsp_ray.data.importing.cells import coded, numbers
from fpsp_ray.data.importing.headers import NoGaze, alternatives, folded, listing
from fpsp_ray.data.importing.names import Catalogue
from fpsp_ray.data.importing.tables import Table, read_tables
from fpsp_ray.data.options import Geometry
from fpsp_ray.errors import UserError

Regions = dict[str, Sequence[float]]  # by name: x, y, width and height, in image pixels from the top-left corner
COLUMNS = {
    "region": "region | region name | aoi | aoi name | name | label",
    "width": "width | w | width px",
    "height": "height | h | height px",
}
SIDES = "x", "y", "width", "height"
LAYOUT = "A table of regions has the columns region, x, y, width and height, and may have image."


def _tables(path: Path) -> list[Table]:
    if not path.is_file():
        raise UserError(f"There is no file {path}. Check --regions.")
    for corner in ({}, {"x": "left", "y": "top"}):
        try:
            names = read_tables(path, corner, Geometry())[0].header.names
            break
        except NoGaze:
            continue
    else:
        raise UserError(f"{path} has no rows under a header with x and y. {LAYOUT}")
    by_key, chosen = {folded(name): name.strip() for name in names}, dict(corner)
    for role, spellings in COLUMNS.items():
        if not (found := [by_key[key] for key in alternatives(spellings) if key in by_key]):
            raise UserError(f"{path} has no column {role!r} among {listing(names)}. {LAYOUT}")
        chosen[role] = found[0]
    return read_tables(path, chosen, Geometry())


def _texts(table: Table, role: str) -> list[str]:
    if role not in table.cells:
        return [""] * len(table.rows)
    names, codes = coded(table.cells[role])
    return [names[code] for code in codes]


def read_regions(path: Path, images: Sequence[Path]) -> tuple[list[Regions], list[str]]:
    """Each image's regions, and notes. A row that names no image is on all of them."""
    catalogue = Catalogue([image.absolute().as_posix() for image in images])
    found: list[Regions] = [{} for _ in images]
    strangers = []
    for table in _tables(path):
        values = numbers(table, None)
        boxes = np.column_stack([values[side] for side in SIDES])
        for row, (name, image, box) in enumerate(
            zip(_texts(table, "region"), _texts(table, "image"), boxes, strict=True)
        ):
            if not name and np.isnan(box).all():
                continue
            if not name or np.isnan(box).any():
                raise UserError(f"{table.at(row)} lacks a name or a number. {LAYOUT}")
            if (index := catalogue.find(image, table.at(row)) if image else None) is None and image:
                strangers.append(image)
                continue
            for own in found if index is None else [found[index]]:
                if own.setdefault(name, box.tolist()) != box.tolist():
                    raise UserError(f"{table.at(row)}: two regions of one image are named {name!r}. Rename one.")
    others = listing(list(dict.fromkeys(strangers))[:3])
    if not any(found):
        raise UserError(f"{path} has no region on these images. It names {others or 'none'}. Check its image column.")
    return found, [f"Left out {len(strangers):,} region(s) on other images, such as {others}."] * bool(strangers)


def check_regions(regions: Regions, size: tuple[int, int], image: str) -> None:
    for name, box in regions.items():
        if np.shape(box) != (4,) or np.asarray(box).dtype.kind not in "uif" or not np.isfinite(box).all():
            raise UserError(f"The region {name!r} is {box!r}. Give x, y, width and height, in pixels.")
        corner, sides = np.reshape(box, (2, 2))
        middle = corner + sides / 2
        if sides.min() <= 0 or sides.max() <= 1 or middle.min() < 0 or (middle > size).any():
            raise UserError(
                f"The region {name!r} at {list(box)} does not lie on {image}, which is {size[0]}×{size[1]}. "
                "Give its left, top, width and height, in pixels."
            )
