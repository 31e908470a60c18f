"""The Python API: `select` a study, `personalize` it for a participant, and `Viewer.predict`."""

from fpsp_ray.cluster.selecting import select
from fpsp_ray.core.declarations import needs
from fpsp_ray.core.scenes import Fit, Scenes, Shots, Weighted
from fpsp_ray.data.options import Geometry
from fpsp_ray.errors import UserError
from fpsp_ray.study.study import Study
from fpsp_ray.study.viewer import Viewer, personalize

__all__ = [
    "Fit",
    "Geometry",
    "Scenes",
    "Shots",
    "Study",
    "UserError",
    "Viewer",
    "Weighted",
    "needs",
    "personalize",
    "select",
]
