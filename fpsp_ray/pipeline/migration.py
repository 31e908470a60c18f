"""Results of format 1, with what format 2 states and they left implicit."""

from typing import Any

import pandas as pd

from fpsp_ray.pipeline.config import DEFAULTS

CONTROL = "setting", "value", "title", "rival"
DECLARED: dict[str, dict[str, Any]] = {
    "fpsp": {"controls": [("method", "uniform", "Similar viewers against all viewers", "uniform")]},
    "bayes": {"controls": [("bayes.offset", False, "With and without the offset", "its fit without the offset")]},
    "uniform": {"meaning": "the blend of fpsp with an equal weight for every pool viewer"},
    "salgan": {"caveat": "not the SALICON model"},
}
TITLES = {
    **{name: name.upper() for name in ("usm", "fpsp", "gbvs", "ais", "isvf", "ispsm")},
    **{name: name.capitalize() for name in ("uniform", "bayes", "itti", "signature")},
    **{"center": "Centre prior", "salgan": "SalGAN", "baseline1": "Baseline 1", "baseline2": "Baseline 2"},
}


def from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    results, axes = fields["results"], fields["axes"]
    rows = results.drop_duplicates("label").to_dict("records")
    return fields | {
        "labels": {row["label"]: _settings(row, axes) for row in rows},
        "defaults": {axis: DEFAULTS[axis] for axis in axes},
        "methods": {method: _declared(method) for method in results["method"].unique()},
        "titles": TITLES,
    }


def _declared(method: str) -> dict[str, Any]:
    declared = DECLARED.get(method, {})
    controls = [dict(zip(CONTROL, control, strict=True)) for control in declared.get("controls", ())]
    return declared | {"controls": controls}


def _settings(row: dict[str, Any], axes: list[str]) -> dict[str, Any]:
    label = row["label"]
    if label == row.get("case") and label.split(" ")[0] != row["method"]:
        return {}
    named = [key for key in ("method", "selection") if pd.notna(row[key])]
    settings = {key: row[key] for key in (*named, *(key for key in axes if f" {key}=" in label))}
    # A column with nulls holds its whole numbers as floats.
    settings |= {key: int(value) for key, value in settings.items() if _is_whole(label, key, value)}
    return settings | ({"tau": "median"} if " tau=median" in label else {})


def _is_whole(label: str, key: str, value: Any) -> bool:
    return isinstance(value, float) and f" {key}={value:.0f} " in f"{label} "
