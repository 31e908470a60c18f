"""EyeLink's ASC files: their fixations, with the image and the variables of each trial, as columns."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from fpsp_ray.data.importing.headers import unread
from fpsp_ray.errors import UserError

MESSAGE = re.compile(r"MSG\s+(?P<time>\d+\.?\d*)\s+(?:(?P<delay>-?\d+)\s+)?(?P<text>.*)")
IMGLOAD = re.compile(r"!V\s+IMGLOAD\s+(FILL|CENTER|TOP_LEFT)\s+(.+?)((?:\s+-?\d+(?:\.\d*)?){0,4})")
VARIABLE = re.compile(r"!V\s+TRIAL_VAR\s+(\S+)\s+(.*)")
SCREEN = re.compile(r"(?:DISPLAY|GAZE)_COORDS[\s=]+0(?:\.0*)?[\s,]+0(?:\.0*)?[\s,]+(\d+)[.\d]*[\s,]+(\d+)")
TOGETHER_MS = 50  # images that are loaded within this are on the screen at once


@dataclass
class Trial:
    name: str = ""
    fixations: list[list[str]] = field(default_factory=list)  # eye, start, end, duration, x and y
    displays: list[tuple[float, list[dict[str, str]]]] = field(default_factory=list)  # an onset, and its images
    variables: dict[str, str] = field(default_factory=dict)


def read_asc(path: Path, encoding: str, screen: tuple[int, int] | None) -> tuple[dict[str, list[str]], list[int]]:
    """The cells by header, and each row's line in the file."""
    rows = [row for number, trial in enumerate(_trials(path, encoding, screen)) for row in _rows(trial, number)]
    if not rows:
        raise unread(path, "an EyeLink file with no EFIX lines", "Convert it again with edf2asc, keeping the events")
    columns: dict[str, list[str]] = defaultdict(lambda: [""] * len(rows))
    for i, row in enumerate(rows):
        for header, cell in row.items():
            columns[header][i] = cell
    return dict(columns), list(map(int, columns.pop("line")))


def _trials(path: Path, encoding: str, given: tuple[int, int] | None) -> list[Trial]:
    trials, screen = [Trial()], given
    with path.open(encoding=encoding) as file:
        for number, line in enumerate(file, 1):
            if line[:1].isdigit():  # a sample
                continue
            line, trial = line.strip(), trials[-1]
            if line.startswith("EFIX"):
                fields = line.split()[1:7]
                if len(fields) < 6 or not all(re.fullmatch(r"\d+\.?\d*", time) for time in fields[1:3]):
                    raise UserError(f"{path}, line {number} is cut short or damaged: {line[:80]!r}. Convert it again.")
                trial.fixations.append([*fields, str(number)])
            elif line.startswith("START") and trial.fixations and not trial.name:
                # Without TRIALID, each recording is a trial, and its image may be logged just before it.
                ahead = len(trial.displays) > 1 and trial.displays[-1][0] > float(trial.fixations[-1][2])
                trials.append(Trial(displays=[trial.displays.pop()] if ahead else []))
            elif message := MESSAGE.match(line):
                text, time = message["text"], float(message["time"]) - float(message["delay"] or 0)
                if text.startswith("TRIALID"):
                    trials.append(Trial(text.removeprefix("TRIALID").strip() or "."))
                elif match := VARIABLE.match(text):
                    trial.variables[match[1]] = match[2].strip('"')
                elif match := SCREEN.match(text):
                    screen = _screen(path, int(match[1]), int(match[2]), given)
                elif (match := IMGLOAD.fullmatch(text)) or re.match(r"!V\s+CLEAR", text):
                    if not (match and trial.displays and time - trial.displays[-1][0] <= TOGETHER_MS):
                        trial.displays.append((time, []))
                    if match:
                        trial.displays[-1][1].append(_image(match[1], match[2], match[3].split(), screen))
    return trials


def _screen(path: Path, right: int, bottom: int, given: tuple[int, int] | None) -> tuple[int, int]:
    """Some programs write the last pixel, and some the size."""
    width, height = right + right % 2, bottom + bottom % 2
    if given and max(abs(given[0] - width), abs(given[1] - height)) > 1:
        raise UserError(f"{path} was recorded on a screen of {width}×{height}. Give --screen {width}x{height}.")
    return width, height


def _image(mode: str, name: str, numbers: list[str], screen: tuple[int, int] | None) -> dict[str, str]:
    """With no size, an image has its own. With no position, it lies at the screen's centre or corner."""
    anchor, box = 0.5 * (mode == "CENTER"), [float(number) for number in numbers]
    if screen and mode == "FILL":
        box = [0, 0, *screen]
    elif screen and not box:
        box = [anchor * side for side in screen]
    cells = dict(zip(("left", "top", "width", "height"), box, strict=False), anchor=anchor)
    return {"IMGLOAD": name.strip('"')} | {f"IMGLOAD {role}": f"{value:g}" for role, value in cells.items()}


def _rows(trial: Trial, number: int) -> list[dict[str, str]]:
    """A fixation counts on each image that was on the screen when it ended."""
    shown = [(onset, images) for onset, images in trial.displays if images]
    last_start = max((float(fixation[1]) for fixation in trial.fixations), default=0)
    displays = trial.displays
    if not shown:
        displays = [(0, [{}])]
    elif len(shown) == 1 and shown[0][0] > last_start:  # logged when the trial was over
        displays = [(0, shown[0][1])]
    shared = {**trial.variables, "TRIALID": trial.name, "EFIX trial": str(number)}
    ends = [onset for onset, _ in displays[1:]] + [float("inf")]
    return [
        {**image, **shared, "EFIX eye": eye, "EFIX duration": duration, "EFIX x": x, "EFIX y": y, "line": line}
        for (onset, images), end in zip(displays, ends, strict=True)
        for image in images
        for eye, _, ended, duration, x, y, line in trial.fixations
        if onset < float(ended) <= end
    ]
