"""The figures' font: the one that matplotlib ships, so that a figure is the same on every machine."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from fontTools import subset
from matplotlib.font_manager import FontEntry, FontProperties, findfont, fontManager

WHOLE, COMMON = "DejaVu Sans", "DejaVu Sans Common"
LETTERS = "".join(map(chr, range(32, 127))) + "τβσ·−–†“”…"


@cache
def _cut_down() -> TemporaryDirectory:
    """Each PDF embeds its letters. Picking them out of the whole font takes longer than drawing the figure."""
    folder = TemporaryDirectory(prefix="fpsp-font-")
    options = subset.Options(layout_features=[], hinting=False, notdef_outline=True)
    options.drop_tables += ["FFTM", "GDEF", "GPOS", "GSUB", "MATH"]
    subsetter, path = subset.Subsetter(options), str(Path(folder.name, "common.ttf"))
    subsetter.populate(text=LETTERS)
    with subset.load_font(str(findfont(FontProperties(family=[WHOLE]))), options) as font:
        subsetter.subset(font)
        font.save(path)
    fontManager.ttflist.append(FontEntry(fname=path, name=COMMON, weight=400, size="scalable"))
    return folder  # it is deleted when the process ends


def families() -> list[str]:
    """For matplotlib's `font.family`. The whole font serves the rarer letters."""
    _cut_down()
    return [COMMON, WHOLE, "sans-serif"]
