"""From many tables to one set of fixations on known images."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from fpsp_ray.console import progress
from fpsp_ray.data.dataset import Fixations, natural_order
from fpsp_ray.data.geometry import on_image, place
from fpsp_ray.data.importing.checks import check_geometry, check_units
from fpsp_ray.data.importing.layouts import listing
from fpsp_ray.data.importing.names import Catalogue, files_in
from fpsp_ray.data.importing.recordings import Recording, Tally, read_recording
from fpsp_ray.data.importing.tables import MAX_ROWS, SUFFIXES, NoHeader, read_tables
from fpsp_ray.data.options import Geometry, Placement
from fpsp_ray.errors import UserError


def read_recordings(
    sources: Sequence[Path], geometry: Geometry, columns: Mapping[str, str], tally: Tally
) -> list[Recording]:
    """Every table in these files and folders."""
    found = (path for source in sources for path in (files_in(source, SUFFIXES) if source.is_dir() else [source]))
    paths = list({path.resolve(): path for path in found}.values())
    recordings: list[Recording] = []
    strays, total = {}, 0
    with progress("Reading tables", len(paths)) as advance:
        for path in paths:
            try:
                tables = read_tables(path, columns, geometry.encoding)
            except NoHeader as refusal:
                if path in sources:
                    raise
                tables, strays[path] = [], refusal
            while tables:  # popped, so that a large table's text is freed once it is read
                recordings.append(read_recording(tables.pop(0), geometry, tally))
                if (total := total + len(recordings[-1].fixations)) > MAX_ROWS:
                    raise UserError(f"With {path}, the study is past the limit of {MAX_ROWS:,} fixations. Split it.")
            advance(1)
    if strays and not recordings:
        raise strays[max(strays, key=lambda path: path.stat().st_size)]
    if not recordings:
        raise NoHeader(f"{sources[0]} has no tables ({', '.join(sorted(SUFFIXES))}). Give the tracker's exports.")
    if strays:
        tally.remarks.append(f"Skipped {len(strays)} file(s) with no x and y: {listing([p.name for p in strays])}.")
    kinds = Counter(recording.table.header.layout.name for recording in recordings)
    tally.remarks[:0] = [f"Read {count} table(s) as {kind}." for kind, count in kinds.items()]
    return recordings


def match_images(recording: Recording, catalogue: Catalogue, skip: bool, tally: Tally) -> Recording:
    """With images as indices into `catalogue`. Rows on other images are an error, unless `skip`."""
    image = recording.fixations.image
    first = np.full(len(recording.images), -1)
    first[image[::-1]] = np.arange(len(image))[::-1]
    found = np.full(len(first), -1, np.int32)
    for i in np.flatnonzero(first >= 0):
        match = catalogue.find(recording.images[i], recording.table.at(first[i]))
        found[i] = -1 if match is None else match
    unknown = np.flatnonzero((found < 0) & (first >= 0))
    if len(unknown) and not skip:
        name, others = recording.images[unknown[0]], [recording.images[i] for i in unknown[1:]]
        raise UserError(
            f"{recording.table.at(first[unknown[0]])}: there is no image {name!r} under --images."
            f"{catalogue.hint(name)} "
            + (f"Also missing: {listing(others)}. " if others else "")
            + "Add what is missing, or leave such rows out with --skip-unknown-images."
        )
    image = found[image]
    matched = replace(recording, images=[], fixations=replace(recording.fixations, image=image))
    return matched.where(tally.drop(image >= 0, "fixation(s) on images outside the study"))


def _joined(parts: Sequence[Fixations]) -> Fixations:
    columns = zip(*(part.columns.values() for part in parts), strict=True)
    return parts[0] if len(parts) == 1 else Fixations(*map(np.concatenate, columns))


def assemble(recordings: Sequence[Recording], sizes: np.ndarray, tally: Tally) -> tuple[tuple[str, ...], Fixations]:
    """The subjects, and their fixations in image pixels, from recordings that have subjects and matched images."""
    subjects = _subjects(recordings, tally)
    index = {name: i for i, name in enumerate(subjects)}
    groups = defaultdict(list)
    for recording in recordings:
        if len(recording.fixations):
            groups[recording.geometry].append(recording)
    if not groups:
        raise UserError(f"{recordings[0].table.label} has no position on any of the images. Check its columns.")
    parts = []
    for geometry, group in groups.items():
        if not geometry.force:
            for recording in group:
                check_units(recording, sizes)
            tally.remarks += check_geometry(_joined([recording.fixations for recording in group]), sizes, group[0])
        tally.remarks.append(_reading(geometry))
        for recording in group:
            subject = np.array([index[name] for name in recording.subjects], np.int32)[recording.fixations.subject]
            parts.append(place(replace(recording.fixations, subject=subject), sizes, geometry))
    fixations = _without_copies(parts, len(subjects), tally)
    inside = tally.drop(on_image(fixations, sizes), "fixation(s) off the image")
    if not inside.any():
        raise UserError("No fixation lies on its image. Check --screen, --placement, --origin and --units.")
    read, kept = (
        np.bincount(subject, minlength=len(subjects)) for subject in (fixations.subject, fixations.subject[inside])
    )
    if poor := [name for name, all_, on in zip(subjects, read, kept, strict=True) if on <= all_ / 2]:
        tally.remarks.append(f"Warning: half or more of the gaze of {listing(poor)} is missing or off the images.")
    return subjects, fixations if inside.all() else fixations[inside]


def _reading(geometry: Geometry) -> str:
    reading = f"Read positions with --units {geometry.units} and --origin {geometry.origin}, on"
    if geometry.screen is None:
        return f"{reading} each image."
    (width, height), placement = geometry.screen, geometry.placement or Placement.FIT
    return f"{reading} a {width}×{height} screen, with images centred by --placement {placement}."


def _subjects(recordings: Sequence[Recording], tally: Tally) -> tuple[str, ...]:
    """Ids are text, so two spellings are two viewers. That may be a slip, and is said."""
    homes = {name: recording for recording in recordings for name in recording.subjects}
    spellings: dict[str, str] = {}
    for name, home in homes.items():
        other = spellings.setdefault(name.casefold().lstrip("0"), name)
        if other != name and other.casefold() == name.casefold() and not home.geometry.force:
            rows = np.flatnonzero(home.fixations.subject == home.subjects.index(name))
            raise UserError(
                f"{home.table.at(rows[0]) if len(rows) else home.table.label}: the subjects {name!r} and {other!r} "
                "differ only in case. Spell them alike, or add --force if they are two viewers."
            )
        if other != name:
            tally.remarks.append(f"Warning: {other!r} and {name!r} were read as two viewers.")
    return tuple(sorted(homes, key=natural_order))


def _without_copies(parts: Sequence[Fixations], subjects: int, tally: Tally) -> Fixations:
    """One recording often lies in a folder twice: as CSV and xlsx, or as Gazepoint's samples and fixations."""
    fixations = _joined(parts)
    if len(parts) == 1:
        return fixations
    source = np.repeat(np.arange(len(parts), dtype=np.int32), [len(part) for part in parts])
    trial = pd.factorize(fixations.image.astype(np.int64) * subjects + fixations.subject)[0]
    last = np.zeros(trial.max() + 1, np.int32)
    last[trial] = source
    shared = np.flatnonzero(np.isin(trial, trial[last[trial] != source]))
    rows = pd.DataFrame({"trial": trial[shared], "x": fixations.x[shared], "y": fixations.y[shared]}).round(1)
    earliest = pd.Series(source[shared]).groupby([rows[key] for key in rows]).transform("min").to_numpy()
    copied = np.zeros(len(fixations), bool)
    copied[shared] = earliest < source[shared]
    # A second viewing may hit the same pixel now and then, but not in most of a trial.
    copied &= (np.bincount(trial, copied) >= np.bincount(trial) / 3)[trial]
    return fixations[tally.drop(~copied, "fixation(s) that another file has too")] if copied.any() else fixations
