"""A user's own method. The test puts it on the head alone."""

from pathlib import Path

from fpsp_ray.core.scenes import Fit


def own_mean(shots, settings):
    Path.home().joinpath("scored-here").touch()
    return Fit(predict=lambda targets: targets["usm"] + shots.gaze.mean(0))
