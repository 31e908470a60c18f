"""Why a run failed, in words that lead to the line."""

import traceback
from pathlib import Path

from fpsp_ray.errors import UserError
from fpsp_ray.pipeline.code import is_installed

OURS = str(Path(__file__).parents[1])


class Failure(Exception):
    """Carries a `cause` from a worker to the driver."""


def cause(error: BaseException) -> str:
    """One line and, for a fault in a user's function, the traceback from there on."""
    line = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(OURS)]
    own = [frame for frame in frames if not is_installed(frame.filename)]
    if not own:
        return line
    first, _, rest = line.partition("\n")
    place = f"{Path(own[-1].filename).name}, line {own[-1].lineno}, in {own[-1].name}"
    trace = "".join(traceback.format_list(frames[frames.index(own[0]) :]))
    return f"{first} ({place})\nTraceback (most recent call last):\n{trace}{first}\n{rest}".rstrip()
