"""What `sweep` returns."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pandas as pd

from fpsp_ray.pipeline.outcome import Outcome
from fpsp_ray.tracking.statistics import Difference, compare, summarise


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Finished(Outcome):
    """An `Outcome`, with where it was saved and what went wrong."""

    folder: Path
    errors: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        errors = f", {len(self.errors)} error(s)" * bool(self.errors)
        return f"{super().__repr__().replace('Outcome', 'Finished', 1)[:-1]}{errors}, in {self.folder})"

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each label, as in summary.csv."""
        return summarise(self.results, self.axes) if len(self.results) else self.results

    def compare(self, label: str, other: str, metric: str = "CC") -> Difference:
        return compare(self.results, label, other, metric)
