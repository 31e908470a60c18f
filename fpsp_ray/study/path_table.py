"""Predicted scanpaths as a table."""

from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

if TYPE_CHECKING:
    import pandas as pd


def path_table(paths: Tensor, size: tuple[int, int]) -> "pd.DataFrame":
    """From paths (S, L, 3) on an image of this width and height. Pixels are to a tenth, and seconds to a thousandth."""
    import pandas as pd  # slow to import

    is_fixation = paths[..., 0].isfinite().numpy()
    fixations = paths.double().numpy()[is_fixation]
    x, y = (fixations[:, :2] * size).clip(0, np.subtract(size, 0.1)).round(1).T
    return pd.DataFrame({"path": is_fixation.nonzero()[0], "x": x, "y": y, "duration": fixations[:, 2].round(3)})
