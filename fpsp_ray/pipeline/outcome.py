"""What a sweep found, as its output folder stores it."""

import io
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fpsp_ray.errors import UserError
from fpsp_ray.files import write_outputs
from fpsp_ray.pipeline.migration import from_format_1

FORMAT = 2
FILES = "results.parquet", "exhibit.npz", "splits.json", "sweep.json"
REPORT_FILES = "summary.csv", "summary.tex", "report.html"
FIGURES = "figures"  # a folder
REPEATS = ("seed", "fold", "draw", "test.subject")  # settings that repeat a configuration, and do not make a new one


@dataclass(frozen=True, eq=False, repr=False)
class Outcome:
    """`results` has a row per run and held-out subject, with these columns.

    run_key, subject, dataset, simulated
    method, selection, shots, tau, protocol, seed, and any other setting in `axes`; null where the method ignores it
    label        the configuration's name: the same for runs that differ only in REPEATS
    case         the sweep file's name for it, such as "no deep supervision", or null
    control_key  the run_key of the `usm` run to pair with; a `usm` run has its own
    blind        True if the method never sees anyone's gaze on the test image
    CC, Sim, KLdiv, and with metrics=all NSS, AUC and IG
    bits, ScanMatch, MultiMatch, SED with metrics=scanpath, and the columns beside them that docs/scanpaths.md lists
    neighbours   how many pool viewers were blended, or null
    fallback     True if the method gave up and used the USM
    shots_seen   how many images this viewer's fit used; null for a method that takes no shots
    trials_by_images, CC_by_images, Sim_by_images, ...
                 arrays of 32 values: how many of the viewer's test trials lie in each group of images, and
                 their mean score, NaN if there are none. An image is in the same group in every run on its dataset.

    Results of format 1 lack `shots_seen` and the scores by images.
    """

    sweep: str
    description: str
    dataset: str
    simulated: bool
    results: pd.DataFrame
    axes: list[str]  # the setting columns of `results`
    # name -> pool, held_out, train, test. The name is the seed; where a seed has several splits, more follows a space.
    splits: dict[str, dict[str, list[str]]]
    notes: list[str] = field(default_factory=list)  # what was adapted, left out or failed
    # run_key -> {"pool": [subject], "selected": [image], "similarity": {subject: [β by pool viewer, or None]},
    #             "traits": {subject: {"group/name": value}}}
    details: dict[str, Any] = field(default_factory=dict)
    # Of a search, whose `results` hold the winner alone: {"metric": "CC", "winner": {key: value}, "folds": 5,
    #   "trials": [{"settings": {key: value}, "state": "complete" | "stopped" | "failed",
    #               "gain": mean gain over `usm` on the validation folds or None, "pareto": bool}]}
    search: dict[str, Any] | None = None
    # Examples from one split. Photos are stretched to one shape, and absent without images; aspects are width/height.
    #   labels (R,), subjects (V,), images (k,), aspects (k,), photos (k, h, w, 3), usm (k, H, W),
    #   truth (V, k, H, W; zero if missing), predicted (R, V, k, H, W)
    # `usm` is the first label's. That of another protocol is among the labels.
    # with metrics=scanpath: path_labels (R',), recorded_paths (V, k, L, 3), predicted_paths (R', V, k, 2, L, 3)
    # and, if some run selects images: selection (), selected_images (c,), selected_aspects, selected_photos,
    #   selected_usm, selected_boxes (c, B, 5; as the `boxes` layer, absent if unused)
    exhibit: dict[str, np.ndarray] = field(default_factory=dict)
    # label -> the settings that it is made of, by `label_of`. A label that is a name, as a search's is, has none.
    labels: dict[str, dict[str, Any]] = field(default_factory=dict)
    defaults: dict[str, Any] = field(default_factory=dict)  # of the `axes`, on this dataset
    # method -> {"meaning": text, "caveat": text, "controls": [{"setting", "value", "title", "rival"}]}, as declared
    methods: dict[str, dict[str, Any]] = field(default_factory=dict)
    titles: dict[str, str] = field(default_factory=dict)  # of the methods and strategies that declare one
    # {"command": text, "settings": {key: [values], where not the default}, "versions": {package: version}}
    provenance: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        data = self.dataset + " (simulated)" * self.simulated
        return f"Outcome({self.sweep} on {data}: {self.results['run_key'].nunique():,} runs)"

    @property
    def winner(self) -> dict[str, Any]:
        """The settings that a search chose, on its first split."""
        if not self.search:
            raise UserError(f"{self.sweep} is a grid, whose best score is not a tuned result. Run `fpsp sweep search`.")
        return {key: value for key, value in self.search["winner"].items() if key != "test.subject"}

    def save(self, folder: str | Path) -> None:
        np.savez(exhibit := io.BytesIO(), allow_pickle=False, **dict(sorted(self.exhibit.items())))
        rest = {
            name: getattr(self, name)
            for name in Outcome.__annotations__
            if name not in ("results", "exhibit", "splits")
        }
        texts = json.dumps(self.splits, indent=1), json.dumps({"format": FORMAT, **rest})
        contents = self.results.to_parquet(index=False), exhibit.getvalue(), *(text.encode() for text in texts)
        write_outputs(Path(folder), dict(zip(FILES, contents, strict=True)), "--out")

    @classmethod
    def load(cls, folder: str | Path) -> "Outcome":
        folder = Path(folder)
        try:
            fields = json.loads((folder / "sweep.json").read_bytes())
            if (found := fields.pop("format")) not in (1, FORMAT):
                raise UserError(f"{folder} is in results format {found}, and this version reads {FORMAT}. Upgrade it.")
            fields["results"] = pd.read_parquet(folder / "results.parquet")
            fields["splits"] = json.loads((folder / "splits.json").read_bytes())
            with np.load(folder / "exhibit.npz") as exhibit:
                fields["exhibit"] = dict(exhibit)
            return cls(**(from_format_1(fields) if found == 1 else fields))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UserError(f"{folder} is not a sweep's output ({error}). Give the folder that it printed.") from error
