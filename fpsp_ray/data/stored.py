"""An imported dataset on disk: a folder that holds all it needs. docs/data.md describes the format."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from pydantic import Field, ValidationError

from fpsp_ray.core.settings import Count, Positive, Section
from fpsp_ray.data.dataset import Dataset, Fixations, natural_order
from fpsp_ray.data.geometry import on_image
from fpsp_ray.data.images import image_size
from fpsp_ray.errors import UserError
from fpsp_ray.files import new_folder, recover

FORMAT = 1
MARKER, TABLE = "dataset.yaml", "fixations.parquet"
NAMES, NUMBERS = ["subject", "image"], ["x", "y", "duration"]
ORDER = ["viewing", "order"]  # optional, and a reader that passes over them gets the same maps


class ImageEntry(Section):
    name: str
    file: str | None = None  # within the folder; none for gaze without images
    size: tuple[Count, Count] | None = None
    sigma: Positive | None = None


class Manifest(Section):
    format: int
    name: str | None = None
    simulated: bool = False
    sigma: Positive | None = None
    defaults: dict[str, Any] = Field(default_factory=dict)
    notes: tuple[str, ...] = ()
    boxes: str | None = None
    maps: str | None = None
    subjects: tuple[str, ...] = ()
    images: tuple[ImageEntry, ...] = ()


def write_dataset(dataset: Dataset, folder: Path, overwrite: bool = False) -> None:
    files = _stored_names(dataset.files) if dataset.files else [None] * len(dataset.images)
    entries = zip(dataset.images, files, dataset.sizes.tolist(), dataset.sigmas.tolist(), strict=True)
    manifest = Manifest(
        format=FORMAT,
        name=dataset.name,
        simulated=dataset.simulated,
        defaults=dataset.defaults,
        notes=dataset.notes,
        boxes=None if dataset.boxes is None else "boxes.npy",
        maps=None if dataset.maps is None else "maps.npy",
        subjects=dataset.subjects,
        images=tuple(ImageEntry(name=name, file=file, size=size, sigma=sigma) for name, file, size, sigma in entries),
    )
    columns = dataset.fixations.columns
    for role, names in zip(NAMES, (dataset.subjects, dataset.images), strict=True):
        columns[role] = pa.DictionaryArray.from_arrays(columns[role], pa.array(names, pa.string()))
    with new_folder(folder, MARKER, overwrite) as aside:
        fields = manifest.model_dump(mode="json", exclude_defaults=True)
        (aside / MARKER).write_bytes(yaml.safe_dump(fields, sort_keys=False, allow_unicode=True, encoding="utf-8"))
        # Without Arrow's own schema, other programs read the names as plain strings.
        pq.write_table(
            pa.table(columns), aside / TABLE, store_schema=False, use_dictionary=NAMES + ORDER, write_page_checksum=True
        )
        for file, array in ((manifest.boxes, dataset.boxes), (manifest.maps, dataset.maps)):
            if file and array is not None:
                np.save(aside / file, array)
        if dataset.files:
            (aside / "images").mkdir()
            for source, file in zip(dataset.files, files, strict=True):
                shutil.copyfile(source, aside / str(file))


def _stored_names(files: Sequence[Path]) -> list[str | None]:
    """Names that are valid and distinct on any file system."""
    names = [re.sub(r'[<>:"\\|?*\x00-\x1f]', "_", file.name) for file in files]
    distinct = len({name.casefold() for name in names}) == len(names)
    return [f"images/{name}" if distinct else f"images/{i}-{name}" for i, name in enumerate(names)]


def present(path: Path) -> bool:
    """Whether `path` exists, once a dataset that a killed replacement left beside it is put back."""
    recover(path)
    return path.exists()


def read_dataset(folder: Path) -> Dataset:
    if not present(folder):
        raise UserError(f"There is no folder {folder}. Check the path.")
    try:
        return _read(folder, _manifest(folder / MARKER))
    except (ValueError, OSError, EOFError, yaml.YAMLError, pa.ArrowException) as error:
        raise UserError(f"The dataset {folder} is damaged: {error}. Mend it, or run `fpsp import` again.") from error


def _manifest(path: Path) -> Manifest:
    with path.open("rb") as file:
        fields = yaml.load(file, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    if isinstance(fields, dict) and fields.get("format", FORMAT) not in (FORMAT, str(FORMAT)):
        raise UserError(f"{path} has format {fields['format']!r}, and this fpsp reads format {FORMAT}. Upgrade fpsp.")
    try:
        return Manifest.model_validate(fields or {})
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"in {MARKER}, {'.'.join(map(str, first['loc'])) or 'the top'}: {first['msg']}") from error


def _read(folder: Path, manifest: Manifest) -> Dataset:
    read = partial(_table, folder / TABLE)
    subjects, subject = _numbered(read(["subject"]), "subject", manifest.subjects)
    images, image = _numbered(read(["image"]), "image", tuple(entry.name for entry in manifest.images))
    entries = manifest.images or [ImageEntry(name=name, file=f"images/{name}") for name in images]
    files = tuple(_within(folder, entry.file) for entry in entries if entry.file)
    if len(files) != len(entries) and (files or not all(entry.size for entry in entries)):
        raise ValueError(f"in {MARKER}, give every image a file, or else give every image a size and no file")
    if manifest.sigma is None and not all(entry.sigma for entry in entries):
        raise ValueError(f"{MARKER} gives no sigma, the blur in image pixels")
    sizes = np.array([entry.size or image_size(files[i]) for i, entry in enumerate(entries)], np.int64)
    x, y, duration = (np.array(read([role])[role].to_numpy()) for role in NUMBERS)
    fixations = Fixations(subject, image, x, y, duration, *_order(read([*ORDER])))
    if not (inside := on_image(fixations, sizes)).all():
        row = int(inside.argmin())
        raise ValueError(f"row {row + 1} of {TABLE} does not lie on its image, {images[image[row]]!r}")
    dataset = Dataset(
        name=manifest.name or folder.resolve().name,
        subjects=subjects,
        images=images,
        sizes=sizes,
        sigmas=np.array([entry.sigma or manifest.sigma for entry in entries], np.float64),
        fixations=fixations,
        files=files or None,
        simulated=manifest.simulated,
        defaults=manifest.defaults,
        notes=manifest.notes,
    )
    if manifest.boxes:
        dataset = replace(dataset, boxes=_array(folder, manifest.boxes, (len(images), None, 5), least=-1))
    if manifest.maps:
        dataset = replace(dataset, maps=_array(folder, manifest.maps, (len(images), len(subjects), None, None)))
    orders = [sorted(range(len(names)), key=lambda i: natural_order(names[i])) for names in (subjects, images)]
    return dataset if all(order == sorted(order) for order in orders) else dataset.subset(*map(np.array, orders))


def _table(path: Path, roles: list[str]) -> pa.Table:
    """Those of these columns that it has. A few are read at a time, since Arrow's copy is as large as ours."""
    try:
        pa.default_memory_pool().release_unused()
        schema = pq.read_schema(path)
        if absent := [role for role in NAMES + NUMBERS if role not in schema.names]:
            raise ValueError(f"it has no column {absent[0]!r}")
        with pq.ParquetFile(path, read_dictionary=NAMES, page_checksum_verification=True) as file:
            table = file.read([role for role in roles if role in schema.names])
        fields = [field.with_type(pa.float32()) if field.name in NUMBERS else field for field in table.schema]
        return table.cast(pa.schema(fields), safe=False)
    except (ValueError, OSError, pa.ArrowException) as error:
        raise ValueError(f"{TABLE} cannot be read ({error})") from error


def _order(table: pa.Table) -> list[np.ndarray]:
    """`viewing` and `order`, or neither: one of them alone may be a user's own column."""
    if not set(ORDER) <= set(table.column_names):
        return []
    columns = [table[role].to_numpy() for role in ORDER]
    for role, column in zip(ORDER, columns, strict=True):
        if column.dtype.kind not in "iuf" or not ((column >= 0) & (column < 2**31) & (column % 1 == 0)).all():
            raise ValueError(f"the column {role!r} of {TABLE} must hold a whole number from 0 up in every row")
    return [column.astype(np.int32) for column in columns]


def _numbered(table: pa.Table, role: str, listed: tuple[str, ...]) -> tuple[tuple[str, ...], np.ndarray]:
    """The names, and each row's index into them."""
    column = table[role].combine_chunks()
    if not pa.types.is_dictionary(column.type) or column.null_count or column.type.value_type != pa.string():
        raise ValueError(f"the column {role!r} of {TABLE} must hold a string in every row")
    used = column.dictionary.to_pylist()
    names = listed or tuple(sorted(used, key=natural_order))
    index = {name: i for i, name in enumerate(names)}
    if not names or len(index) < len(names):
        raise ValueError(f"{MARKER} lists one {role} twice" if names else f"{TABLE} is empty")
    if unlisted := [name for name in used if name not in index]:
        raise ValueError(f"{TABLE} has the {role} {unlisted[0]!r}, which {MARKER} does not list")
    return names, np.array([index[name] for name in used], np.int32)[column.indices.to_numpy()]


def _within(folder: Path, file: str) -> Path:
    if Path(file).is_absolute() or ".." in Path(file).parts:
        raise ValueError(f"{file!r} is outside its folder")
    return folder / file


def _array(folder: Path, file: str, shape: tuple[int | None, ...], least: float = 0) -> np.ndarray:
    try:
        array = np.load(_within(folder, file)).astype(np.float32, copy=False)
    except (ValueError, EOFError) as error:
        raise ValueError(f"{file} cannot be read ({error})") from error
    if array.ndim != len(shape) or any(want not in (None, got) for want, got in zip(shape, array.shape, strict=True)):
        raise ValueError(f"{file} has the shape {array.shape}, not {shape}".replace("None", "any"))
    if not (np.isfinite(array) & (array >= least)).all():
        raise ValueError(f"{file} has values that are not finite, or below {least}")
    return array
