"""How one of our runs is laid out in MLflow."""

import colorsys
import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from fpsp_ray.tracking.statistics import METRICS

TABLE = "subjects.json"
# MLflow's limits, in characters.
LONGEST_NAME = 250
LONGEST_VALUE = 6000
LONGEST_SUBJECT = 100
# MLflow's pages load every metric of every run that they list. A crowd's scores are in the table alone.
MOST_SUBJECTS = 50
GOLDEN_TURN = 0.381966  # of the colour wheel: each hue falls in the widest gap that is left
COUNTS = "fallback", "neighbours"

Viewers = Mapping[str, Mapping[str, Any]]  # each held-out viewer's scores, by their id


def storable(text: object, longest: int) -> str:
    """Cut to length, with escapes for what a database refuses: NUL, and the stray bytes of a command line."""
    whole = str(text).replace("\0", r"\x00").encode(errors="backslashreplace").decode()
    return whole if len(whole) <= longest else whole[: longest - 1] + "…"


@cache
def allowed_key(key: str) -> str:
    """MLflow allows few characters in a key."""
    return re.sub(r"[^\w. -]", "_", key)[:LONGEST_NAME]


@cache
def _subject_key(column: str, subject: str) -> str:
    """The metric that holds one subject's score. An id that has to be changed gets a digest, so that no two meet."""
    allowed = allowed_key(subject)[:LONGEST_SUBJECT].strip(". ")
    if allowed != subject:
        allowed += "-" + hashlib.sha256(subject.encode(errors="backslashreplace")).hexdigest()[:6]
    return f"by_subject/{column}/{allowed}"


def _pairs(values: Mapping[str, Any]) -> dict[str, str]:
    return {allowed_key(key): storable(value, LONGEST_VALUE) for key, value in values.items()}


def _rounded(gain: float) -> float:
    """MLflow's table cuts a number short, so a rounding error of 3.12345678e-8 would read as a gain of 3.1."""
    return round(gain, 6)


def _colour(place: int) -> str:
    """A bar is known by its colour alone, and MLflow's own choice often gives two runs the same one."""
    red, green, blue = colorsys.hls_to_rgb(place * GOLDEN_TURN % 1, 0.35 + place % 3 * 0.17, 0.65)
    return f"#{int(red * 255):02x}{int(green * 255):02x}{int(blue * 255):02x}"


def _column(viewers: Viewers, name: str) -> dict[str, float]:
    return {subject: scores[name] for subject, scores in viewers.items() if scores.get(name) is not None}


@dataclass(frozen=True)
class Entry:
    key: str
    name: str
    settings: Mapping[str, Any]
    labels: Mapping[str, str]
    viewers: Viewers
    control: Viewers  # the same viewers under `usm`; empty if the two cannot be compared
    place: int = 0  # among its sweep's runs

    @cached_property
    def _columns(self) -> dict[str, dict[str, float]]:
        """Each score, gain and count that some subject has, by subject."""
        columns = {}
        for metric in METRICS:
            ours, theirs = _column(self.viewers, metric), _column(self.control, metric)
            columns[metric] = ours
            columns[f"{metric}_gain"] = {who: _rounded(ours[who] - theirs[who]) for who in ours if who in theirs}
        columns |= {name: _column(self.viewers, name) for name in COUNTS}
        return {name: values for name, values in columns.items() if values}

    @property
    def params(self) -> dict[str, str]:
        return _pairs(self.settings)

    @property
    def tags(self) -> dict[str, str]:
        return _pairs(self.labels) | {
            "run_key": self.key,
            "mlflow.runName": storable(self.name, LONGEST_NAME),
            "mlflow.runColor": _colour(self.place),
            "mlflow.loggedArtifacts": json.dumps([{"path": TABLE, "type": "table"}]),  # as `log_table` marks one
        }

    @property
    def metrics(self) -> dict[str, float]:
        """None has steps: MLflow would show its last step as if it were the whole."""
        metrics = {}
        for name, values in self._columns.items():
            mean = fmean(values.values())
            metrics[name] = _rounded(mean) if name.endswith("_gain") else mean
            if name not in COUNTS and len(self.viewers) <= MOST_SUBJECTS:
                metrics |= {_subject_key(name, subject): value for subject, value in values.items()}
        return metrics

    def write_table(self, folder: Path) -> Path:
        rows = [[subject, *(values.get(subject) for values in self._columns.values())] for subject in self.viewers]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / TABLE).write_text(json.dumps({"columns": ["subject", *self._columns], "data": rows}))
        return folder / TABLE
