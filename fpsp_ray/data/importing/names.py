"""Finding files in a user's folders, and the image that a table means by a name."""

import difflib
import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath

from fpsp_ray.data.importing.cells import clean
from fpsp_ray.data.stored import MARKER
from fpsp_ray.errors import UserError


def files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """At any depth, without hidden files, Excel's lock files, or datasets imported earlier."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [n for n in folders if not n.startswith(".") and not Path(parent, n, MARKER).exists()]
        found += [Path(parent, name) for name in names if not name.startswith((".", "~$"))]
    return sorted(path for path in found if path.suffix.lower() in suffixes)


def _parts(name: str) -> tuple[str, ...]:
    name = re.sub(r"(?i)\.(rtf|pdf)$", "", clean(name))  # a tracker can show a document, whose picture the user gives
    return tuple(part for part in name.replace("\\", "/").split("/") if part not in ("", ".", ".."))


class Catalogue:
    """Images, by their paths within one folder."""

    def __init__(self, names: Sequence[str], files: Sequence[Path] = ()) -> None:
        self.names, self._files = names, files
        self._parts = [_parts(name) or (name,) for name in names]
        self._by_last: dict[str, list[int]] = defaultdict(list)
        for i, parts in enumerate(self._parts):
            for last in {parts[-1], PurePosixPath(parts[-1]).stem}:
                self._by_last[last.casefold()].append(i)
        self._meant: dict[int, tuple[str, ...]] = {}

    def has(self, name: str) -> bool:
        return bool(wanted := _parts(name)) and wanted[-1].casefold() in self._by_last

    def find(self, name: str, where: str, copies: bool = False) -> int | None:
        """The closest match, where the name may differ in case, lack the extension, or have more or fewer folders.

        With `copies`, files of the same name and content are one image.
        """
        wanted = _parts(name)
        misfits = defaultdict(list)
        for i in self._by_last.get(wanted[-1].casefold(), ()) if wanted else ():
            if misfit := _misfit(wanted, self._parts[i]):
                misfits[misfit].append(i)
        if not misfits:
            return None
        first, *others = misfits[min(misfits)]
        if copies and self._files:
            others = [i for i in others if not filecmp.cmp(self._files[first], self._files[i], shallow=False)]
        if others:
            raise UserError(
                f"{where}: the image {name!r} could be {self.names[first]!r} or {self.names[others[0]]!r}. "
                "Write its folder and extension too, or move one of them away."
            )
        if len(wanted) > 1 and (earlier := self._meant.setdefault(first, wanted))[-2].lower() != wanted[-2].lower():
            raise UserError(
                f"{where}: {name!r} and {'/'.join(earlier)!r} both match the one image {self.names[first]!r}. "
                "If they differ, keep each in its own sub-folder. If not, write them alike."
            )
        return first

    def hint(self, name: str) -> str:
        namesakes = [self.names[i] for i in self._by_last.get(PurePosixPath(name).stem.casefold(), ())]
        close = namesakes or difflib.get_close_matches(name, self.names, n=1)
        return f" Did you mean {close[0]!r}?" if close else ""


def _misfit(wanted: tuple[str, ...], parts: tuple[str, ...]) -> tuple[int, bool, bool, bool] | None:
    """How badly a path fits, as a sort key, or None if their folders disagree."""
    shared = min(len(wanted), len(parts))
    if [part.casefold() for part in wanted[-shared:-1]] != [part.casefold() for part in parts[-shared:-1]]:
        return None
    bare = wanted[-1].casefold() != parts[-1].casefold()
    other_case = wanted[-shared:] != (*parts[-shared:-1], PurePosixPath(parts[-1]).stem if bare else parts[-1])
    return -shared, len(parts) > len(wanted), bare, other_case
