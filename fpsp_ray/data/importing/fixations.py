"""From many recordings to one set of fixations in image pixels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from fpsp_ray.console import progress
from fpsp_ray.data.dataset import Fixations, natural_order, running_count
from fpsp_ray.data.geometry import on_image, place, place_in_boxes, shown
from fpsp_ray.data.importing import checks, samples
from fpsp_ray.data.importing.headers import listing
from fpsp_ray.data.importing.paths import BLOCK
from fpsp_ray.data.importing.recordings import Recording
from fpsp_ray.data.importing.rows import in_most_of
from fpsp_ray.data.importing.tally import Tally
from fpsp_ray.data.options import Geometry, Placement, Units
from fpsp_ray.errors import UserError


def _joined(parts: Sequence[Fixations]) -> Fixations:
    columns = zip(*(part.columns.values() for part in parts), strict=True)
    return parts[0] if len(parts) == 1 else Fixations(*map(np.concatenate, columns))


def assemble(
    recordings: Sequence[Recording], sizes: np.ndarray, tally: Tally, files: Sequence[Path] = ()
) -> tuple[tuple[str, ...], Fixations]:
    """The subjects, and their fixations in image pixels, from recordings that have subjects and matched images."""
    subjects = _subjects(recordings, tally)
    index = {name: i for i, name in enumerate(subjects)}
    if not (filled := [recording for recording in recordings if len(recording.fixations)]):
        raise UserError(f"{recordings[0].table.label} has no position on any of the images. Check its columns.")
    _check(filled, sizes, files, tally)
    parts, viewings = [], 0
    for recording in filled:
        own = _placed(recording, sizes)
        subject = np.array([index[name] for name in recording.subjects], np.int32)[own.subject]
        parts.append(replace(own, subject=subject, viewing=own.columns["viewing"] + viewings))
        viewings = parts[-1].columns["viewing"].max() + 1
    fixations = _without_copies(_detected(filled, parts, sizes, tally), len(subjects), tally)
    fixations = _numbered(fixations) if all(r.ordered for r in filled) else replace(fixations, viewing=None, order=None)
    inside = tally.drop(on_image(fixations, sizes), "fixation(s) off the image")
    if not inside.any():
        raise UserError("No fixation lies on its image. Check --screen, --placement, --origin and --units.")
    read, kept = (
        np.bincount(subject, minlength=len(subjects)) for subject in (fixations.subject, fixations.subject[inside])
    )
    if poor := [name for name, all_, on in zip(subjects, read, kept, strict=True) if on <= all_ / 2]:
        tally.remarks.append(f"Warning: half or more of the gaze of {listing(poor)} is missing or off the images.")
    return subjects, fixations if inside.all() else fixations[inside]


def _check(recordings: Sequence[Recording], sizes: np.ndarray, files: Sequence[Path], tally: Tally) -> None:
    """Once for all the recordings that are read alike."""
    groups = defaultdict(list)
    for recording in map(_thinned, recordings):
        groups[recording.geometry, _in_boxes(recording)].append(recording)
    for (geometry, in_boxes), group in groups.items():
        if not geometry.force and in_boxes:
            checks.check_boxes(_joined([_placed(recording, sizes) for recording in group]), sizes, group[0])
        elif not geometry.force:
            fixations = _joined([recording.fixations for recording in group])
            # One trial may lie far off its image, which in fractions looks like another unit.
            alone = [r for r in group if geometry.units == Units.PIXELS or len(r.fixations) >= 100]
            for recording in [replace(group[0], fixations=fixations), *alone]:
                checks.check_units(recording, sizes)
            tally.remarks += checks.check_geometry(fixations, sizes, group[0])
            if files:
                checks.check_orientation(fixations, sizes, group[0], files)
        tally.remarks.append(
            "Placed the images where the file says that they were." if in_boxes else _reading(geometry)
        )


def _thinned(recording: Recording) -> Recording:
    """Of samples, about one for each fixation, since the checks count points as evidence."""
    if recording.times is None:
        return recording
    return recording.where(np.diff(recording.times // 0.25, prepend=np.nan) != 0)


def _reading(geometry: Geometry) -> str:
    reading = f"Read positions with --units {geometry.units} and --origin {geometry.origin}, on"
    if geometry.screen is None:
        return f"{reading} each image."
    (width, height), placement = geometry.screen, geometry.placement or Placement.FIT
    return f"{reading} a {width}×{height} screen, with images centred by --placement {placement}."


def _in_boxes(recording: Recording) -> bool:
    return recording.boxes is not None and not recording.geometry.on_image


def _placed(recording: Recording, sizes: np.ndarray) -> Fixations:
    if recording.boxes is not None and _in_boxes(recording):
        return place_in_boxes(recording.fixations, sizes, recording.boxes)
    return place(recording.fixations, sizes, recording.geometry)


def stated_scales(recordings: Sequence[Recording], sizes: np.ndarray) -> np.ndarray:
    """Each image's mean screen pixels per image pixel, or NaN where no file states its size on the screen."""
    sums, counts = np.zeros((2, len(sizes)))
    for recording in recordings:
        if recording.boxes is not None:
            image = recording.fixations.image
            scales = np.nan_to_num(np.sqrt(recording.boxes[:, 2:4].prod(1).clip(1) / sizes.prod(1)[image]), nan=1)
            sums += np.bincount(image, scales, len(sizes))
            counts += np.bincount(image, minlength=len(sizes))
    return sums / np.where(counts, counts, np.nan)


def _detected(
    recordings: Sequence[Recording], parts: Sequence[Fixations], sizes: np.ndarray, tally: Tally
) -> list[Fixations]:
    """With fixations in place of samples. A trial that also has a table of fixations takes those."""
    pairs = list(zip(recordings, parts, strict=True))
    ready = [part for recording, part in pairs if recording.times is None]
    if not (sampled := [(recording, part) for recording, part in pairs if recording.times is not None]):
        return ready
    covered = np.zeros((max(part.subject.max() for part in parts) + 1, len(sizes)), bool)
    for part in ready:
        covered[part.subject, part.image] = True
    found, used, count = [], [], 0
    with progress("Detecting fixations", sum(len(part) for _, part in sampled)) as advance:
        for recording, part in sampled:
            keep = tally.drop(~covered[part.subject, part.image], "sample(s) of trials whose fixations are given too")
            scales = np.sqrt(shown(sizes, recording.geometry)[1].prod(1))
            own = np.asarray(recording.times)[keep]
            for fixations, how in samples.detect(part[keep], own, sizes, scales, recording.geometry, advance):
                found.append(fixations)
                used.append(how)
            count += len(own)
    if count and not (total := sum(map(len, found))):
        raise UserError(
            f"The rows of {sampled[0][0].table.label} were read as samples, and hold no fixation. Raise --dispersion, "
            "lower --min-duration, or give the right --rate. If they are fixations, give --rows fixations."
        )
    if count:
        tally.remarks.append(samples.how_detected(np.array(used), count, total, sampled[0][0].geometry))
    return ready + found


def _numbered(fixations: Fixations) -> Fixations:
    """With viewings counted within each trial, where they were numbered through the study."""
    viewing = fixations.columns["viewing"]
    row = np.full(viewing.max() + 1, -1, np.int32)
    starts = np.flatnonzero(np.append(True, viewing[1:] != viewing[:-1]))
    row[viewing[starts]] = starts
    one, counts = fixations[row[row >= 0]], np.zeros(len(row), np.int32)
    counts[row >= 0] = running_count(one.image.astype(np.int64) * (one.subject.max() + 1) + one.subject)
    return replace(fixations, viewing=counts[viewing])


def _subjects(recordings: Sequence[Recording], tally: Tally) -> tuple[str, ...]:
    """Ids are text, so two spellings are two viewers. That may be a slip, and is said."""
    homes = {name: recording for recording in recordings for name in recording.subjects}
    spellings: dict[str, str] = {}
    people: dict[str, str] = {}
    for name, home in homes.items():
        if (other := people.setdefault(BLOCK.sub("", name) or name, name)) != name and not home.geometry.force:
            raise UserError(
                f"The subjects {other!r} and {name!r} of {home.table.label} look like two blocks of one viewer. Name "
                "the viewer with --column subject=NAME or --pattern, or add --force if they are two viewers."
            )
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
    copied = in_most_of(copied, fixations.columns["viewing"])
    return fixations[tally.drop(~copied, "fixation(s) that another file has too")] if copied.any() else fixations
