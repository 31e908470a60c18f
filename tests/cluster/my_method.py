"""A user's own method. The test puts it on the head alone."""

from pathlib import Path

from my_helper import mean_map

from fpsp_ray.api import Fit


def own_mean(shots, settings):
    Path.home().joinpath("scored-here").touch()
    return Fit(predict=lambda targets: targets["usm"] + mean_map(shots))
