"""What a sweep's runs are called in MLflow. Its charts cut a name short, so what tells runs apart comes first."""

import os
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from fpsp_ray.pipeline.labels import label_of

Settings = Mapping[str, Any]


def _is_path(value: Any) -> bool:
    return isinstance(value, str) and os.path.exists(os.path.expanduser(value))  # noqa: PTH110, PTH111 - any text may come


def _ending(path: str, paths: Collection[str]) -> str:
    """The fewest last parts that tell this path from the others."""
    parts = PurePath(path).parts
    others = {PurePath(other).parts for other in paths} - {parts}
    length = 1
    while any(other[-length:] == parts[-length:] for other in others):
        length += 1
    return str(PurePath(*parts[-length:]))


def _differing(peers: Sequence[Settings]) -> set[str]:
    keys = {key for settings in peers for key in settings}
    return {key for key in keys if len({settings.get(key) for settings in peers}) > 1}


def _name(case: str | None, settings: Settings, differing: set[str]) -> str:
    leading = differing if case else differing | {"method"}
    order = sorted(settings, key=lambda key: key not in leading)
    words = label_of({key: settings[key] for key in order if key != "method" or settings[key] != case})
    return f"{case}: {words}" if case else words


def run_names(runs: Sequence[tuple[str | None, Settings]]) -> list[str]:
    """A name for each case and its settings: the case or the method, what differs among its runs, and the rest."""
    values = {value for _, settings in runs for value in settings.values()}
    paths = [value for value in values if _is_path(value)]
    short = {path: _ending(path, paths) for path in paths}
    runs = [(case, {key: short.get(value, value) for key, value in settings.items()}) for case, settings in runs]
    peers = defaultdict(list)
    for case, settings in runs:
        peers[case or settings["method"]].append(settings)
    differing = {family: _differing(own) for family, own in peers.items()}
    return [_name(case, settings, differing[case or settings["method"]]) for case, settings in runs]
