"""From files and folders to recordings on known images."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fpsp_ray.console import progress
from fpsp_ray.data.importing.headers import NoGaze, listing
from fpsp_ray.data.importing.layouts import SCANPATHS, UNREAD_SUFFIXES
from fpsp_ray.data.importing.names import Catalogue, files_in
from fpsp_ray.data.importing.recordings import Recording, read_recording
from fpsp_ray.data.importing.tables import MAX_ROWS, SUFFIXES, read_tables
from fpsp_ray.data.importing.tally import Tally
from fpsp_ray.data.options import Geometry
from fpsp_ray.errors import UserError

LOOKED_AT = {*SUFFIXES, *UNREAD_SUFFIXES, ".gz", ".hdf5"}  # in a folder; what is not read is at least named


def _read_file(path: Path, geometry: Geometry, columns: Mapping[str, str], tally: Tally) -> list[Recording]:
    tables, recordings = read_tables(path, columns, geometry), []
    while tables:  # popped, so that a large table's text is freed once it is read
        try:
            recordings.append(read_recording(tables.pop(0), geometry, tally))
        except NoGaze as refusal:
            if not (tables or recordings):
                raise
            tally.dropped[f"sheet(s) or snapshot(s) {refusal.what}"] += 1
    return recordings


def read_recordings(
    sources: Sequence[Path], geometry: Geometry, columns: Mapping[str, str], tally: Tally
) -> list[Recording]:
    """Every table in these files and folders."""
    found = (path for source in sources for path in (files_in(source, LOOKED_AT) if source.is_dir() else [source]))
    paths = list({path.resolve(): path for path in found}.values())
    recordings: list[Recording] = []
    strays, total = {}, 0
    with progress("Reading tables", len(paths)) as advance:
        for path in paths:
            try:
                recordings += (own := _read_file(path, geometry, columns, tally))
                if (total := total + sum(len(recording.fixations) for recording in own)) > MAX_ROWS:
                    raise UserError(f"With {path}, the study is past the limit of {MAX_ROWS:,} rows. Split it.")
            except NoGaze as refusal:
                if path in sources:
                    raise
                strays[path] = refusal
            advance(1)
    if strays and not recordings:
        raise strays[max(strays, key=lambda path: path.stat().st_size)]
    if not recordings:
        raise NoGaze(f"{sources[0]} has no tables ({', '.join(sorted(SUFFIXES))}). Give the tracker's exports.")
    for what in dict.fromkeys(refusal.what for refusal in strays.values()):
        names = [path.name for path, refusal in strays.items() if refusal.what == what]
        tally.remarks.append(f"Skipped {len(names)} file(s) {what}: {listing(list(dict.fromkeys(names)))}.")
    kinds = Counter(recording.table.header.layout.name for recording in recordings)
    tally.remarks[:0] = [f"Read {count} table(s) as {kind}." for kind, count in kinds.items()]
    return recordings


def match_images(recording: Recording, catalogue: Catalogue, skip: bool, tally: Tally) -> Recording:
    """With images as indices into `catalogue`. Rows on other images are an error, unless `skip`."""
    image = recording.fixations.image
    first = np.full(len(recording.images), -1)
    changes = np.flatnonzero(np.diff(image, prepend=np.int32(-1)))[::-1]
    first[image[changes]] = changes
    found = np.full(len(first), -1, np.int32)
    copies = recording.table.header.layout is SCANPATHS  # COCO-Search18 has an image again for each of its tasks
    for i in np.flatnonzero(first >= 0):
        match = catalogue.find(recording.images[i], recording.table.at(first[i]), copies)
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
