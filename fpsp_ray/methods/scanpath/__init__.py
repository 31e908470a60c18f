"""A model of a viewer's next fixation and its duration. Here are its settings."""

from pydantic import Field

from fpsp_ray.core.settings import Section


class Scanpath(Section):
    meaning: bool = True  # whether it reads what the image shows, beyond the universal map
    samples: int = Field(default=64, ge=2, le=4096)  # of the model, that the typical path is matched to
