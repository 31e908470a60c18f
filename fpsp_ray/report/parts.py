"""A method's gain in three parts, where a sweep has it with no shots and without the viewer's offset."""

from functools import lru_cache

import pandas as pd

from fpsp_ray.report.blocks import Section, Table
from fpsp_ray.report.contrasts import matched
from fpsp_ray.report.text import plain, setting, signed, span
from fpsp_ray.report.view import MOST_VIEWS, View
from fpsp_ray.tracking.statistics import differences

TITLE = "Where the gain comes from"
WHOLE, PARTS = "the gain over usm", ("a better universal map", "the offset", "the person")
MOST_SAID = 3


@lru_cache(maxsize=MOST_VIEWS)
def parts(view: View) -> pd.DataFrame:
    """For each label that can be split: the whole and the parts, each with the fields of a `Difference`."""
    no_shots = matched(view, "shots", "0").set_index("label")["other"]
    rows = []
    for method, axis, value in view.offset_controls:
        pairs = matched(view, axis, setting(value), view.summary["method"] == method)
        for label, unshifted in pairs[pairs["label"].isin(no_shots.index)].to_numpy():
            usm, nobody = view.summary.at[label, "control"], no_shots[label]
            steps = [(label, usm), (nobody, usm), (label, unshifted), (unshifted, nobody)]
            rows += [(label, part, *step) for part, step in zip((WHOLE, *PARTS), steps, strict=True)]
    found = pd.DataFrame(rows, columns=["label", "part", "of", "against"])
    return found.join(differences(view.rows, found["of"].tolist(), found["against"].tolist())) if rows else found


def _figures(found: pd.DataFrame) -> pd.DataFrame:
    """As text, with a row for each label and a column for each part."""
    text = [f"{signed(row['mean'])} {span(row['low'], row['high'])}" for row in found.to_dict("records")]
    table = found.assign(text=text).pivot_table("text", "label", "part", "first", sort=False)
    return table[[WHOLE, *PARTS]]


def sentences(view: View) -> list[str]:
    if (found := parts(view)).empty:
        return []
    return [
        plain(f"{view.names[label]} gains {row[WHOLE]} CC: {', '.join(f'{row[part]} from {part}' for part in PARTS)}.")
        for label, row in _figures(found).head(MOST_SAID).to_dict("index").items()
    ]


def section(view: View) -> Section:
    if (found := parts(view)).empty:
        return Section(TITLE, [])
    shown = _figures(found).rename(index=view.names, columns=str.capitalize).rename_axis("Run").reset_index()
    caption = (
        "CC against gaze as recorded. The universal map's part is the gain with no shots. "
        "The offset is a constant shift, which belongs to the recording and is gone after a calibration. "
        "The person's part is the rest. "
        f"Brackets are 95% intervals over {view.interval}."
    )
    return Section(TITLE, [Table("The gain in three parts", view.stamp, caption, shown, found)])
