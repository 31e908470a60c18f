"""What a sweep found, as its output folder stores it."""

import io
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fpsp_ray.errors import UserError
from fpsp_ray.files import write_bytes

FORMAT = 1
FILES = "results.parquet", "exhibit.npz", "splits.json", "sweep.json"
REPEATS = ("seed", "fold", "draw")  # settings that repeat a configuration, and do not make a new one


@dataclass(frozen=True, eq=False)
class Outcome:
    """`results` has a row per run and held-out subject, with these columns.

    run_key, subject, dataset, simulated
    method, selection, shots, tau, protocol, seed, and any other setting in `axes`; null where the method ignores it
    label        the configuration's name: the same for runs that differ only in REPEATS
    case         the sweep file's name for it, such as "no deep supervision", or null
    control_key  the run_key of the `usm` run to pair with; a `usm` run has its own
    blind        True if the method never sees anyone's gaze on the test image, so that only `unseen` is a fair match
    CC, Sim, KLdiv, and with metrics=all NSS, AUC and IG
    neighbours   how many pool viewers were blended, or null
    fallback     True if the method gave up and used the USM
    """

    sweep: str
    description: str
    dataset: str
    simulated: bool
    results: pd.DataFrame
    axes: list[str]  # the setting columns of `results`
    splits: dict[str, dict[str, list[str]]]  # seed -> pool, held_out, train, test
    notes: list[str] = field(default_factory=list)  # what was adapted, left out or failed
    # run_key -> {"pool": [subject], "selected": [image], "similarity": {subject: [β by pool viewer]},
    #             "traits": {subject: {"group/name": value}}}
    details: dict[str, Any] = field(default_factory=dict)
    # Of a search, whose `results` hold the winner alone: {"metric": "CC", "winner": {key: value}, "folds": 5,
    #   "trials": [{"settings": {key: value}, "state": "complete" | "stopped" | "failed",
    #               "gain": mean gain over `usm` on the validation folds or None, "pareto": bool}]}
    search: dict[str, Any] | None = None
    # Examples from one split. Photos are stretched to one shape, and absent without images; aspects are width/height.
    #   labels (R,), subjects (V,), images (k,), aspects (k,), photos (k, h, w, 3), usm (k, H, W),
    #   truth (V, k, H, W; zero if missing), predicted (R, V, k, H, W)
    # and, if some run selects images: selection (), selected_images (c,), selected_aspects, selected_photos,
    #   selected_usm, selected_boxes (c, B, 5; as the `boxes` layer, absent if unused)
    exhibit: dict[str, np.ndarray] = field(default_factory=dict)

    def save(self, folder: Path) -> None:
        """A file that is already right is left untouched, so its time tells whether a report is up to date."""
        np.savez(exhibit := io.BytesIO(), allow_pickle=False, **dict(sorted(self.exhibit.items())))
        rest = {name: value for name, value in vars(self).items() if name not in ("results", "exhibit", "splits")}
        texts = json.dumps(self.splits, indent=1), json.dumps({"format": FORMAT, **rest})
        contents = self.results.to_parquet(index=False), exhibit.getvalue(), *(text.encode() for text in texts)
        for name, content in zip(FILES, contents, strict=True):
            write_bytes(folder / name, content)

    @classmethod
    def load(cls, folder: Path) -> "Outcome":
        try:
            rest = json.loads((folder / "sweep.json").read_bytes())
            if (found := rest.pop("format")) != FORMAT:
                raise UserError(f"{folder} is in results format {found}, and this version reads {FORMAT}. Upgrade it.")
            with np.load(folder / "exhibit.npz") as exhibit:
                return cls(
                    results=pd.read_parquet(folder / "results.parquet"),
                    splits=json.loads((folder / "splits.json").read_bytes()),
                    exhibit=dict(exhibit),
                    **rest,
                )
        except (OSError, ValueError, KeyError) as error:
            raise UserError(f"{folder} is not a sweep's output ({error}). Give the folder that it printed.") from error
