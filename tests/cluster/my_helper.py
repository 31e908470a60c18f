"""A module that the user's method imports. It too is on the head alone."""


def mean_map(shots):
    return shots.gaze.mean(0)
