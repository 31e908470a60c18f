"""The viewer and the image of a table that does not name them, from its folders, its file's name and its sheet's."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from fpsp_ray.data.importing.cells import clean
from fpsp_ray.data.importing.headers import Header, listing
from fpsp_ray.data.importing.names import Catalogue
from fpsp_ray.data.importing.recordings import Recording
from fpsp_ray.data.importing.tables import SUFFIXES, Table
from fpsp_ray.data.importing.tally import Tally
from fpsp_ray.errors import UserError

GAPS = "-_ ."
BLOCK = re.compile(r"(?i)[-_ .]*(?<![a-z])(block|blk|run|trial|session|sess?|day|visit)[-_ ]?\d+")
VIEWER = re.compile(r"(?i)(?<![a-z\d])(p|pp|vp|s|sub|subj|subject|participant|user|viewer|obs|observer)[-_ ]?\d+")
EXAMPLES = "'{subject}/{image}.csv' or '{subject}_block*.csv'"

Parts = tuple[str, ...]


def identify(
    recordings: Sequence[Recording], catalogue: Catalogue, skip: bool, tally: Tally, alone: str | None = None
) -> list[Recording]:
    """Every recording with its subjects and images. `alone` names the viewer where the paths show only one."""
    if pattern := recordings[0].geometry.pattern:
        recordings = _by_pattern(recordings, pattern, catalogue, tally)
    parts = _own_parts([recording.table for recording in recordings])
    if any(not recording.images for recording in recordings):
        recordings, parts = _with_images(recordings, parts, catalogue, skip, tally)
    unnamed = [i for i, recording in enumerate(recordings) if not recording.subjects]
    if not unnamed:
        return list(recordings)
    first = recordings[unnamed[0]].table
    if (len(unnamed) < len(recordings) and not first.header.layout.affix) or _has_viewers(first.header):
        raise _which_viewer(first)
    names = _viewers([recordings[i] for i in unnamed], [parts[i] for i in unnamed], alone, tally)
    named = dict(zip(unnamed, names, strict=True))
    return [replace(r, subjects=[clean(named[i])]) if i in named else r for i, r in enumerate(recordings)]


def _parts(table: Table) -> Parts:
    path = Path(os.path.abspath(table.path))  # noqa: PTH100 - a link's own name is the one that counts
    return *path.parent.parts[1:], path.stem, *filter(None, [table.sheet])


def _shared(sequences: Sequence[Sequence[str]]) -> int:
    """The length of the start that they have in common."""
    return len(list(takewhile(lambda items: len(set(items)) == 1, zip(*sequences, strict=False))))


def _own_parts(tables: Sequence[Table]) -> list[Parts]:
    """From the deepest folder that all share, without what the tracker adds, and of one length."""
    whole = [_parts(table) for table in tables]
    shared = _shared([parts[:-1] for parts in whole])
    depth = max(map(len, whole))
    return [
        (*[""] * (depth - len(parts)), *parts[max(0, shared - 1) : -1], _bare(table, parts[-1]))
        for table, parts in zip(tables, whole, strict=True)
    ]


def _bare(table: Table, name: str) -> str:
    return re.sub(table.header.layout.affix or "$", "", name, flags=re.IGNORECASE) or name


def _readings(pieces: Sequence[str], text: str) -> Iterator[list[tuple[str, str]]]:
    """Every way to cut `text` into the pattern's pieces."""
    if not pieces:
        yield from [[]] if not text else []
    elif pieces[0] != "*" and not pieces[0].startswith("{"):
        if text[: len(pieces[0])].casefold() == pieces[0].casefold():
            yield from _readings(pieces[1:], text[len(pieces[0]) :])
    else:
        for end in range(pieces[0] != "*", len(text.partition("/")[0]) + 1):
            for rest in _readings(pieces[1:], text[end:]):
                yield [(pieces[0], text[:end]), *rest]


def _by_pattern(recordings: Sequence[Recording], pattern: str, catalogue: Catalogue, tally: Tally) -> list[Recording]:
    bare = re.sub(rf"(?i)({'|'.join(map(re.escape, [*SUFFIXES, '.*']))})$", "", pattern.replace("\\", "/").strip("/"))
    pieces = [piece for piece in re.split(r"(\{\w*\}|\*)", re.sub(r"\*+", "*", bare)) if piece]
    roles = [role for role in ("subject", "image") if f"{{{role}}}" in pieces]
    if not roles:
        raise UserError(f"--pattern {pattern!r} has neither {{subject}} nor {{image}}. Write it like {EXAMPLES}.")
    named, unfit = [], []
    for recording in recordings:
        text = "/".join(_parts(recording.table)[-bare.count("/") - 1 :])
        readings = {
            tuple("/".join(value for piece, value in reading if piece == f"{{{role}}}") for role in roles)
            for reading in _readings(pieces, text)
        }
        if "image" in roles:
            readings = {reading for reading in readings if catalogue.has(reading[-1])} or readings
        if len(readings) > 1 and not ("image" in roles and not catalogue.has(min(readings)[-1])):
            one, other = (" and ".join(map(repr, reading)) for reading in sorted(readings)[:2])
            raise UserError(f"--pattern reads {text!r} as {one}, or as {other}. Spell out more of the name in it.")
        if readings:
            names = {f"{role}s": [clean(name)] for role, name in zip(roles, min(readings), strict=True)}
            fixations = replace(recording.fixations, **dict.fromkeys(roles, 0 * recording.fixations.image))
            named.append(replace(recording, fixations=fixations, **names))  # type: ignore[arg-type]
        else:
            unfit.append(recording.table.label)
    if not named:
        raise UserError(f"--pattern {pattern!r} does not fit the end of {unfit[0]}. Write it like {EXAMPLES}.")
    if unfit:
        tally.remarks.append(f"Warning: skipped {len(unfit)} table(s) that --pattern does not fit, such as {unfit[0]}.")
    return named


def _images_in(name: str, catalogue: Catalogue) -> list[tuple[str, str]]:
    """Each image that a file's or a folder's name holds as whole words, and the rest of the name."""
    if catalogue.has(name):
        return [(name, "")]
    masked = VIEWER.sub(lambda match: "?" * len(match[0]), BLOCK.sub(lambda match: "?" * len(match[0]), name))
    words = [match.span() for match in re.finditer(f"[^{GAPS}]+", masked)]
    spans = [(a, b) for i, (a, _) in enumerate(words) for _, b in words[i:] if catalogue.has(masked[a:b])]
    longest = [(a, b) for a, b in spans if not any(c <= a and b <= d and d - c > b - a for c, d in spans)]
    return [(name[a:b], (name[:a].rstrip(GAPS) + name[b:]).strip(GAPS)) for a, b in longest]


def _with_images(
    recordings: Sequence[Recording], parts: Sequence[Parts], catalogue: Catalogue, skip: bool, tally: Tally
) -> tuple[list[Recording], list[Parts]]:
    """The recordings, and what is left of their paths to name the viewer."""
    found = {i: [_images_in(part, catalogue) for part in parts[i]] for i, r in enumerate(recordings) if not r.images}
    first = recordings[next(iter(found))].table
    ask = (
        f"Which column of {first.label} names the image? Give --column image= one of {listing(first.header.names)}. "
        f"If its path does, give a --pattern such as {EXAMPLES}."
    )
    levels = {level for images in found.values() for level, own in enumerate(images) if own}
    rival = any(sum(map(catalogue.has, cells)) > len(cells - {""}) / 2 for cells in first.header.others.values())
    if not levels or rival or len(found) < len(recordings):
        raise UserError(ask)
    if len(levels) > 1 or any(len(own) > 1 for images in found.values() for own in images):
        raise UserError(
            f"More than one part of paths like {first.label} could name the image. "
            f"Say which with a --pattern such as {EXAMPLES}."
        )
    (level,) = levels
    named, rests = [], []
    for recording, own, images in zip(recordings, parts, found.values(), strict=True):
        if images[level]:
            ((image, rest),) = images[level]
            named.append(replace(recording, images=[image]))
            rests.append((*own[:level], rest, *own[level + 1 :]))
        elif skip:
            tally.dropped["table(s) of images outside the study"] += 1
        else:
            raise UserError(
                f"Other tables are named after their images, but {own[level]!r} in {recording.table.label} names none "
                "under --images. Add what is missing, or leave such tables out with --skip-unknown-images."
            )
    tally.remarks.append(f"Took the images from the paths, such as {named[0].images[0]!r} for {named[0].table.label}.")
    return named, rests


def _has_viewers(header: Header) -> bool:
    """Whether a column with no role seems to tell several viewers apart."""
    columns = ((header.names[i], cells - {"", header.names[i]}) for i, cells in header.others.items())
    return any(
        len(cells) > 1 and (all(map(VIEWER.fullmatch, cells)) or re.match(r"(?i)subj|partic|viewer|observ", name))
        for name, cells in columns
    )


def _which_viewer(table: Table) -> UserError:
    return UserError(
        f"Which column of {table.label} names the viewer? Give --column subject= one of "
        f"{listing(table.header.names)}. If its path does, give a --pattern such as '{{subject}}.csv'."
    )


def _viewers(recordings: Sequence[Recording], parts: Sequence[Parts], alone: str | None, tally: Tally) -> list[str]:
    """A name for each recording, where the paths can be read in only one way."""
    first = recordings[0].table
    levels = [level for level in zip(*parts, strict=True) if len(set(level)) > 1]
    kinds = [(r.table.path.suffix.lower(), r.times is None, _affix(r.table)) for r in recordings]
    # A folder for each kind of file, such as fixations and samples, says nothing about viewers.
    levels = [level for level in levels if not _one_to_one(level, kinds)] or levels[-1:]
    blockless = [tuple(BLOCK.sub("", name).strip(GAPS) for name in level) for level in levels]
    had_blocks = blockless != levels
    levels = [level for level in blockless if len(set(level)) > 1]
    if not levels:
        if alone or (first.header.layout.affix and parts[0][-1] and not had_blocks):
            return [alone or parts[0][-1]] * len(recordings)
        raise _which_viewer(first)
    places = list(zip(*levels, strict=True))
    telling = [level for level in levels if _one_to_one(level, places)]
    likely = [level for level in levels if all(map(VIEWER.search, level))]
    names = next(iter(reversed([level for level in telling if level in likely or not likely])), None)
    if names is None or (had_blocks and names not in likely) or _may_be_blocks(names, recordings):
        shared = _shared(parts)
        paths = list(dict.fromkeys("/".join(filter(None, own[shared:])) for own in parts))
        raise UserError(
            f"No column names the viewer, and {listing(paths[:4])} could each be a viewer, or several be one viewer's. "
            f"Give --column subject= one of {listing(first.header.names)}, or a --pattern: '{{subject}}.csv' makes "
            "each file's name a viewer, '{subject}/*' each folder, '{subject}/{subject}.csv' each pair of them, and "
            "'{subject}_block*.csv' the start of each name."
        )
    tally.remarks.append(f"Named the viewers after their files, sheets or folders: {listing(sorted(set(names))[:5])}.")
    return list(names)


def _affix(table: Table) -> str:
    return table.path.stem.replace(_bare(table, table.path.stem), "", 1)


def _one_to_one(these: Sequence[object], those: Sequence[object]) -> bool:
    return len(set(these)) == len(set(those)) == len(set(zip(these, those, strict=True)))


def _may_be_blocks(names: Sequence[str], recordings: Sequence[Recording]) -> bool:
    """Whether names share their first varying word, as `p1_a` and `p1_b` do, or no two share an image."""
    words = [re.split(rf"[{GAPS}]+|(?<=\d)(?=\D)", name) for name in set(names)]
    shared = _shared(words)
    if len({tuple(own[shared : shared + 1]) for own in words}) < len(words):
        return True
    seen = {(name, image) for name, recording in zip(names, recordings, strict=True) for image in recording.images}
    disjoint = len(seen) == len({image for _, image in seen}) >= 3 * len(words)
    return disjoint and not all(map(VIEWER.search, names))
