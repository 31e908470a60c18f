"""A Bayesian model of a viewer. Here are its settings."""

from fpsp_ray.core.settings import Section


class Bayes(Section):
    """Which groups of terms describe a viewer."""

    shape: bool = True
    offset: bool = True
    space: bool = True
    pool: bool = True
    meaning: bool = True
    shift: bool = True  # when false, the viewer's constant offset is fitted and then left out of their maps
