"""What an import left out or concluded, to be said to the user."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np


@dataclass
class Tally:
    dropped: Counter[str] = field(default_factory=Counter)
    remarks: list[str] = field(default_factory=list)

    def drop(self, keep: np.ndarray, what: str) -> np.ndarray:
        self.dropped[what] += len(keep) - int(np.count_nonzero(keep))
        return keep

    def notes(self) -> tuple[str, ...]:
        return *dict.fromkeys(self.remarks), *(f"Dropped {n:,} {what}." for what, n in self.dropped.items() if n)
