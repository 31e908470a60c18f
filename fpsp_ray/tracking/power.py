"""How large a study must be to tell two labels apart."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from fpsp_ray.pipeline.config import IMAGE_GROUPS
from fpsp_ray.tracking.intervals import MIN_IMAGES, MIN_VIEWERS, ROUNDING, TAIL, variances
from fpsp_ray.tracking.statistics import paired_gaps

POWER = 0.8
# That a difference must span to be found this often. However many images there are, they come in a few groups.
STANDARD_ERRORS = stdtrit(IMAGE_GROUPS - 1, [1 - TAIL, POWER]).sum()
FOR_STUDENTS_T = 2  # more viewers or images than a known variance would need


@dataclass(frozen=True)
class Size:
    viewers: int  # held out
    images: int  # in the test split


def enough(rows: pd.DataFrame, label: str, other: str, present: Size) -> Size | None:
    """The size at which the interval in CC would exclude zero with `POWER`, if the true difference is the one seen.

    Neither number is below the present one. It takes two viewers to see a spread, so with one there is no estimate.
    """
    gaps, whose = paired_gaps(rows, [label], [other])
    by_viewer = gaps.averaged(whose["viewer"].to_numpy())
    n = len(by_viewer.means)
    if n < 2:
        return None
    # Results without scores by image show the viewers' part alone.
    of_viewers, of_images = np.nan_to_num(variances(by_viewer[np.arange(n)[None]]))[:, 0]
    allowed = (max(abs(by_viewer.means.mean()), ROUNDING) / STANDARD_ERRORS) ** 2
    # Each gets half of the variance that is allowed, and whatever the other does not use.
    for_images = max(allowed / 2, allowed - of_viewers)
    for_viewers = allowed - min(of_images, for_images)
    viewers = math.ceil(n * of_viewers / for_viewers) + FOR_STUDENTS_T
    images = math.ceil(present.images * of_images / for_images) + FOR_STUDENTS_T
    return Size(max(viewers, present.viewers, MIN_VIEWERS), max(images, present.images, MIN_IMAGES))
