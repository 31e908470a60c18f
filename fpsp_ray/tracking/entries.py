"""How one of our runs is laid out in MLflow."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from fpsp_ray.tracking.statistics import METRICS

TABLE = "subjects.json"
# MLflow's limits, in characters.
LONGEST_NAME = 250
LONGEST_VALUE = 6000


def storable(text: object, longest: int) -> str:
    """Cut to length, with escapes for what a database refuses: NUL, and the stray bytes of a command line."""
    whole = str(text).replace("\0", r"\x00").encode(errors="backslashreplace").decode()
    return whole if len(whole) <= longest else whole[: longest - 1] + "…"


def _pairs(values: Mapping[str, Any]) -> dict[str, str]:
    """MLflow allows few characters in a key."""
    return {
        re.sub(r"[^\w. -]", "_", key)[:LONGEST_NAME]: storable(value, LONGEST_VALUE) for key, value in values.items()
    }


@dataclass(frozen=True)
class Entry:
    key: str
    name: str
    settings: Mapping[str, Any]
    labels: Mapping[str, str]
    subjects: Mapping[int, str]  # by their number in the dataset, from 1
    viewers: list[dict[str, Any]]

    @property
    def _averaged(self) -> list[str]:
        return [name for name in (*METRICS, "fallback", "neighbours") if self._by_subject(name)]

    def _by_subject(self, name: str) -> dict[int, float]:
        numbered = zip(self.subjects, self.viewers, strict=True)
        return {number: viewer[name] for number, viewer in numbered if viewer.get(name) is not None}

    @property
    def params(self) -> dict[str, str]:
        return _pairs(self.settings)

    @property
    def tags(self) -> dict[str, str]:
        return _pairs(self.labels) | {
            "run_key": self.key,
            "mlflow.runName": storable(self.name, LONGEST_NAME),
            "mlflow.loggedArtifacts": json.dumps([{"path": TABLE, "type": "table"}]),  # as `log_table` marks one
        }

    @property
    def metrics(self) -> list[tuple[str, float, int]]:
        """Key, value and step. With the subject as its step, a metric draws one line for each run."""
        metrics = []
        for name in self._averaged:
            values = self._by_subject(name)
            metrics.append((name, fmean(values.values()), 0))
            if name in METRICS:
                metrics += [(f"by_subject/{name}", value, number) for number, value in sorted(values.items())]
        return metrics

    def write_table(self, folder: Path) -> Path:
        columns = self._averaged
        named = zip(self.subjects.values(), self.viewers, strict=True)
        rows = [[subject, *map(viewer.get, columns)] for subject, viewer in named]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / TABLE).write_text(json.dumps({"columns": ["subject", *columns], "data": rows}))
        return folder / TABLE
