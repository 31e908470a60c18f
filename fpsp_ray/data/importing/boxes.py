"""Object boxes from COCO JSON."""

import json
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from pydantic import BaseModel, FiniteFloat, ValidationError

from fpsp_ray.data.importing.headers import listing
from fpsp_ray.data.importing.names import Catalogue
from fpsp_ray.data.importing.tally import Tally
from fpsp_ray.errors import UserError

MAX_BYTES = 500_000_000


class CocoImage(BaseModel):
    id: int | str
    file_name: str
    width: FiniteFloat | None = None
    height: FiniteFloat | None = None


class Annotation(BaseModel):
    image_id: int | str
    category_id: int | str
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]  # left, top, width and height in pixels


class Coco(BaseModel):
    images: list[CocoImage]
    annotations: list[Annotation]


def read_coco(path: Path) -> Coco:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is past the limit of {MAX_BYTES:,} bytes. Keep only this study's images in it.")
    try:
        return Coco.model_validate(json.loads(path.read_bytes()))
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc'])) or 'the top'}: {first['msg']}"
        raise UserError(f"{path} is not COCO JSON with images and annotations ({cause}). Correct it.") from error
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON in UTF-8 ({error}). Export it again.") from error


def match_boxes(coco: Coco, path: Path, catalogue: Catalogue, sizes: np.ndarray, tally: Tally) -> np.ndarray:
    """(images, B, 5): corners as fractions of the image, and the class, with -1 as padding."""
    images = {str(image.id): (image, catalogue.find(image.file_name, str(path))) for image in coco.images}
    if len(images) < len(coco.images):
        raise UserError(f"Two images of {path} have the same id. Give each its own.")
    classes = {name: i for i, name in enumerate(sorted({str(box.category_id) for box in coco.annotations}))}
    found = defaultdict(list)
    strangers: Counter[str] = Counter()
    for number, box in enumerate(coco.annotations, 1):
        if str(box.image_id) not in images:
            raise UserError(f"{path}, annotation {number}: no image has the id {box.image_id!r}. Correct it.")
        image, index = images[str(box.image_id)]
        if index is None:
            strangers[image.file_name] += 1
            continue
        width, height = image.width or sizes[index, 0], image.height or sizes[index, 1]
        if abs(width / height * sizes[index, 1] / sizes[index, 0] - 1) > 0.02:
            raise UserError(
                f"{path} has {image.file_name!r} as {width:g}×{height:g}, but upright it is {sizes[index, 0]}×"
                f"{sizes[index, 1]}. Draw the boxes on the image as the viewers saw it."
            )
        left, top, wide, high = np.array(box.bbox) / [width, height, width, height]
        corners = np.clip([left, top, left + wide, top + high], 0, 1)
        if max(left + wide, top + high) > 1.1 or min(wide, high) < 0 or (0 < max(box.bbox) <= 1):
            raise UserError(
                f"{path}, annotation {number}: {list(box.bbox)} does not fit {image.file_name!r}. "
                "A bbox is left, top, width and height, in pixels."
            )
        if (corners[2:] > corners[:2]).all():
            found[index].append([*corners, classes[str(box.category_id)]])
        else:
            tally.dropped["box(es) with no area on the image"] += 1
    if not found:
        raise UserError(f"{path} has no box on any of this study's images. Check its file_name fields.")
    tally.dropped[f"box(es) on images outside the study, such as {listing(list(strangers)[:3])}"] = strangers.total()
    boxes = np.full((len(sizes), max(map(len, found.values())), 5), -1, np.float32)
    for index, rows in found.items():
        boxes[index, : len(rows)] = rows
    tally.remarks.append(f"Read {sum(map(len, found.values())):,} boxes on {len(found):,} of {len(sizes):,} images.")
    return boxes
