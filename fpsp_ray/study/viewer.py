"""A viewer: one participant's gaze on a study's images, and their predicted map of any other."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from fpsp_ray.core.maps import normalise, resize
from fpsp_ray.core.path_prediction import predicted_paths
from fpsp_ray.core.scenes import Fit, Tensors
from fpsp_ray.errors import UserError
from fpsp_ray.files import new_folder
from fpsp_ray.pipeline.cache import Cache
from fpsp_ray.pipeline.tensors import write_tensors
from fpsp_ray.study import pace, profile, recording, targets
from fpsp_ray.study.fitting import Predict, average_fit, fit_to, maps_of
from fpsp_ray.study.path_table import path_table
from fpsp_ray.study.recording import Recording
from fpsp_ray.study.regions import Regions, check_regions, read_regions
from fpsp_ray.study.screens import Picture, Screens, pixels_of
from fpsp_ray.study.shares import shares
from fpsp_ray.study.study import Study, read_manifest, read_sound

if TYPE_CHECKING:
    import pandas as pd

MARKER, PAGE = "viewer.json", "participant.html"
MOST_SAMPLES = 10_000
PATH_COLUMNS = "Give a row for each fixation, in order, each with its duration"


class Manifest(BaseModel):
    format: Literal[1, 2] = 2
    simulated: bool
    used: list[str]
    notes: list[str]
    recording: Recording | None = None  # from format 2


@dataclass(frozen=True, eq=False)
class Prediction:
    """One viewer on one image. Its maps are on the image's grid, and each is made when it is first read."""

    viewer: "Viewer"
    screens: Screens
    fit: Fit

    def _joined(self, predict: Predict) -> Tensor:
        return self.screens.joined(partial(maps_of, self.viewer.study, predict))

    @cached_property
    def own(self) -> Tensor:
        return self._joined(self.fit.predict)

    @cached_property
    def average(self) -> Tensor:
        return self._joined(self.viewer.average_fit.predict)

    def in_pixels(self, on_grid: Tensor) -> np.ndarray:
        width, height = self.screens.size
        return normalise(resize(on_grid, (height, width))).numpy()

    def shares(self, regions: Regions) -> list[dict[str, Any]]:
        draws = [self._joined(fit.draws) for fit in (self.fit, self.viewer.average_fit) if fit.draws]
        misses = self.viewer.study.reference.get("misses")
        rows = shares(regions, self.screens, (self.own, self.average), draws, misses)
        if self.viewer.used:
            return rows
        return [{key: row[key] for key in row if key.startswith(("region", "average"))} for row in rows]


@dataclass(frozen=True, eq=False, repr=False)
class Viewer:
    """It holds its study and the participant's maps, and is fitted from them when first used."""

    study: Study
    # As recorded: `gaze` (C, H, W), `viewed` (C,), and from format 2 `points` (F, 3): image, and x and y as fractions.
    # Where the recording has order and durations, also `paths` (C, V, L, 3).
    shots: Tensors
    notes: tuple[str, ...] = ()
    recording: Recording = field(default_factory=Recording)

    def __repr__(self) -> str:
        return f"Viewer({len(self.used)} images of {self.study})"

    @classmethod
    def average(cls, study: Study) -> "Viewer":
        """The viewer of whom nothing is known."""
        count = len(study.images)
        return cls(study, {"gaze": torch.zeros(count, *study.manifest.grid), "viewed": torch.zeros(count).bool()})

    @property
    def used(self) -> list[str]:
        """The study's images that the participant looked at."""
        return [self.study.images[i] for i in self._seen]

    @property
    def _seen(self) -> Tensor:
        return self.shots["viewed"].nonzero()[:, 0]

    @cached_property
    def _corrected(self) -> Tensor:
        return recording.without_offset(self.study, self.shots["gaze"], self.recording)[self._seen]

    @cached_property
    def _corrected_paths(self) -> Tensor | None:
        if "paths" not in self.shots:
            return None
        return recording.paths_without_offset(self.study, self.shots["paths"], self.recording)[self._seen]

    @cached_property
    def fit(self) -> Fit:
        """Of the person: the recording's offset is undone first."""
        return fit_to(self.study, self._seen, self._corrected, self._corrected_paths)

    @cached_property
    def fit_as_recorded(self) -> Fit:
        paths = self.shots["paths"][self._seen] if "paths" in self.shots else None
        return fit_to(self.study, self._seen, self.shots["gaze"][self._seen], paths)

    @cached_property
    def _of_paths(self) -> "Viewer":
        """The same viewer, under the method that gives the study's scanpaths."""
        viewer = replace(self, study=self.study.of_paths)
        if viewer.study.manifest.needs_paths and self.used and "paths" not in self.shots:
            raise UserError(f"This participant's recording has no scanpaths. {PATH_COLUMNS} to `fpsp personalize`.")
        if viewer.fit.scanpaths is None:
            raise UserError(
                "This study gives no scanpaths. Run `fpsp select` with the default method or method=scanpath, "
                "on data whose fixations have an order and durations."
            )
        return viewer

    def check_scanpaths(self, samples: int) -> None:
        if not 0 <= samples <= MOST_SAMPLES:
            raise UserError(f"Ask for 0 to {MOST_SAMPLES:,} sampled scanpaths, not {samples:,}.")
        _ = self._of_paths

    @cached_property
    def average_fit(self) -> Fit:
        return average_fit(self.study)

    @cached_property
    def _cache(self) -> Cache:
        return targets.cache_for(self.study)

    def on(self, image: Picture, as_recorded: bool = False, whole: bool = False) -> Prediction:
        # The first release stretched every image over the grid, and its studies can still give those maps.
        as_released = as_recorded and self.study.manifest.format == 1
        screens = targets.screens(self.study, image, self._cache, whole or as_released, rounded=not as_released)
        return Prediction(self, screens, self.fit_as_recorded if as_recorded else self.fit)

    def predict_on_grid(self, image: Picture, *, as_recorded: bool = False) -> Tensor:
        """With `as_recorded`, and on an image of the study's shape, the map that a sweep would score."""
        return self.on(image, as_recorded).own

    def predict(self, image: Picture, *, as_recorded: bool = False, whole: bool = False) -> np.ndarray:
        """Where this viewer will look: float32, the image's height × width, summing to 1.

        `as_recorded` keeps the recording's offset, and `whole` takes a long image as seen at once.
        """
        prediction = self.on(image, as_recorded, whole)
        return prediction.in_pixels(prediction.own)

    def paths_on(self, image: Picture, samples: int, as_recorded: bool = False, whole: bool = False) -> Tensor:
        """(1 + samples, L, 3), as core/scanpaths.py lays them out."""
        self.check_scanpaths(samples)
        viewer = self._of_paths
        screens = targets.screens(viewer.study, image, self._cache, whole)
        if len(screens.scenes) > 1:
            raise UserError(targets.TOO_LONG.format("The image"))
        return predicted_paths(viewer.fit_as_recorded if as_recorded else viewer.fit, screens.scenes[0], samples)

    def scanpaths(
        self, image: Picture, samples: int = 0, *, as_recorded: bool = False, whole: bool = False
    ) -> "pd.DataFrame":
        """A row for each fixation: `path` (0 is the typical one), `x` and `y` in pixels, and `duration` in seconds."""
        height, width = pixels_of(image).shape[:2]
        return path_table(self.paths_on(image, samples, as_recorded, whole), (width, height))

    def difference(self, image: Picture, *, as_recorded: bool = False, whole: bool = False) -> np.ndarray:
        """`predict`, less the average viewer's map."""
        prediction = self.on(image, as_recorded, whole)
        return prediction.in_pixels(prediction.own) - prediction.in_pixels(prediction.average)

    def shares(
        self, image: Picture, regions: Regions | str | Path, *, as_recorded: bool = False, whole: bool = False
    ) -> "pd.DataFrame":
        """Each region's share of gaze. `regions` is a table's path, or `{name: (x, y, width, height)}` in pixels."""
        import pandas as pd

        if not isinstance(regions, Mapping):
            named = Path(image) if isinstance(image, str | os.PathLike) else Path("an image without a name")
            (regions,), _ = read_regions(Path(regions), [named])
        prediction = self.on(image, as_recorded, whole)
        check_regions(regions, prediction.screens.size, "the image")
        return pd.DataFrame(prediction.shares(regions))

    @cached_property
    def habits(self) -> list[profile.Habit]:
        """How this person differs from the average viewer. Empty if the method has no `draws`."""
        return profile.habits(self.study, self.fit, self.average_fit) if self.fit.draws and self.used else []

    @cached_property
    def expected_gain(self) -> float | None:
        """In CC, over the average viewer's map of a new image."""
        if not self.habits:
            return None
        return profile.expected_gain(self.study, self._seen, self._corrected, self._corrected_paths, self.average_fit)

    def describe_recording(self) -> list[str]:
        return recording.sentences(self.study, self.shots, self.recording)

    def describe_person(self) -> list[str]:
        return [*self._describe_places(), *self._describe_pace()]

    def _describe_pace(self) -> list[str]:
        if "pace" not in self.study.reference or not self.used:
            return []
        if "paths" not in self.shots:
            return [f"Their pace and scanpaths are not known. {PATH_COLUMNS}."]
        own = pace.measured(self.shots["paths"], torch.from_numpy(self.study.sizes))
        return pace.sentences(own, self.study.reference["pace"])

    def _describe_places(self) -> list[str]:
        if self.fit.fallback:
            return ["No pool viewer is similar enough, so the predictions are the universal map. Lower tau."]
        if self.expected_gain is None:
            method = self.study.manifest.settings["method"]
            return [f"method={method} does not say how sure it is, so where this person looks is not described."]
        return profile.sentences(self.habits, self.expected_gain, len(self.used))

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        from fpsp_ray.study.page import participant_page  # slow to import

        simulated = self.study.manifest.simulated
        manifest = Manifest(simulated=simulated, used=self.used, notes=list(self.notes), recording=self.recording)
        with new_folder(Path(folder), MARKER, overwrite) as aside:
            (aside / MARKER).write_text(json.dumps(manifest.model_dump(), indent=1), "utf-8")
            (aside / PAGE).write_text(participant_page(self, Path(folder).absolute().name), "utf-8")
            write_tensors(aside / "gaze.safetensors", self.shots)
            (aside / "study").mkdir()
            self.study.write(aside / "study")

    @classmethod
    def load(cls, folder: str | Path) -> "Viewer":
        folder = Path(folder)
        manifest = read_manifest(folder / MARKER, Manifest)
        study, shots = Study.load(folder / "study"), read_sound(folder / "gaze.safetensors")
        return cls(study, shots, tuple(manifest.notes), manifest.recording or recording.examine(study, shots))
