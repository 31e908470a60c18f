"""How many images must a new viewer look at? The full gain is the one with the most images that were tried."""

import pandas as pd

from fpsp_ray.report.answers import Answer
from fpsp_ray.report.blocks import Table
from fpsp_ray.report.claims import gains, size
from fpsp_ray.report.enough import advice_on_gains
from fpsp_ray.report.text import MISSING, count, number, signed, span
from fpsp_ray.report.view import FEWEST_POINTS, View
from fpsp_ray.tracking.intervals import ROUNDING
from fpsp_ray.tracking.statistics import BETTER, FELL_BACK

SECTION = "How the gain varies"
SHARES = {"half": 0.5, "nine tenths": 0.9}


def _curve(view: View, method: str, anchor: str) -> pd.DataFrame:
    """The gains of the labels that differ from `anchor` in shots alone, from no shots to the most."""
    own = view.summary.index[view.summary["method"] == method]
    shots = view.numbers(view.along(own, ["shots"], anchor), "shots")
    return gains(view, shots.index).assign(shots=shots.astype(int)).dropna(subset="mean")


def _is_curve(curve: pd.DataFrame) -> bool:
    return curve.loc[curve["shots"] > 0, "shots"].nunique() >= FEWEST_POINTS


def _fewest(curve: pd.DataFrame, share: float) -> int | None:
    full = curve["mean"].iloc[-1]
    return curve.loc[curve["mean"] >= share * full, "shots"].iloc[0] if full > ROUNDING else None


def _needs(curve: pd.DataFrame) -> str:
    half, nearly_all = (_fewest(curve, share) or 0 for share in SHARES.values())
    images = count(half, "image") if half else "no images"
    images += ", the fewest tried," * bool(0 < half == curve["shots"].iloc[0])
    if half == nearly_all:
        return f"needs {images} for both half and nine tenths of its full gain"
    return f"needs {images} for half of its full gain, and {nearly_all} for nine tenths"


def _sentence(who: str, curve: pd.DataFrame) -> str:
    full, most = curve.iloc[-1], count(curve["shots"].iloc[-1], "image")
    if full["mean"] <= ROUNDING or full["verdict"] == FELL_BACK:
        return f"{who} gains nothing over usm even with {most}: {size(full)}."
    gain = f"{signed(full['mean'])} CC"
    if full["verdict"] == BETTER:
        return f"{who} {_needs(curve)}. With {most}, it beats usm by {gain}."
    return f"{who} is not shown to beat usm even with {most}: {gain}. At face value, it {_needs(curve)}."


def _dips(who: str, curve: pd.DataFrame) -> list[str]:
    """A noisy curve may cross a level by luck."""
    for name, share in SHARES.items():
        if (fewest := _fewest(curve, share)) is not None:
            below = curve[(curve["shots"] > fewest) & (curve["mean"] < share * curve["mean"].iloc[-1])]
            if len(below):
                return [f"The gain of {who} is uneven: with {below['shots'].iloc[-1]} images it is below {name} again."]
    return []


def _who(view: View, method: str) -> str:
    held = view.held(method, ["shots"]).replace("selection=", "")
    return view.with_caveat(method, view.references[method]) + f" with {held}" * bool(held)


def answer(view: View) -> Answer | None:
    curves = {method: _curve(view, method, reference) for method, reference in view.references.items()}
    curves = {_who(view, method): curve for method, curve in curves.items() if _is_curve(curve)}
    if not curves:
        return None
    gaining = [who for who, curve in curves.items() if curve["verdict"].iloc[-1] == BETTER]
    names = list(dict.fromkeys([*gaining, *curves]))
    labels = [curves[who].index[-1] for who in names]
    return Answer(
        sentences=[_sentence(who, curves[who]) for who in names],
        labels=labels,
        weight=max(map(len, curves.values())),
        section=SECTION,
        details=[sentence for who in names for sentence in _dips(who, curves[who])],
        advice=advice_on_gains(view, labels),
        aside=[_sentence(who, curves[who]) for who in gaining],
    )


def table(view: View) -> list[Table]:
    """The same answer for every method and strategy."""
    rows = []
    for method, reference in view.references.items():
        strategies = view.along(view.methods[method], ["selection"], reference)
        for curve in filter(_is_curve, (_curve(view, method, anchor) for anchor in strategies)):
            fewest = {name: _fewest(curve, share) for name, share in SHARES.items()}
            rows.append({"label": curve.index[-1], **curve.iloc[-1], **fewest})
    if not rows:
        return []
    found = pd.DataFrame(rows)
    shown = {
        "Run with the most images": view.names[found["label"]].tolist(),
        **{f"For {name}": [number(shots, ".0f") for shots in found[name]] for name in SHARES},
        "Full gain": found["mean"].map(signed),
        "95% interval": list(map(span, found["low"], found["high"])),
        "Against usm": found["verdict"],
    }
    caption = "The fewest images, of those tried, that reach each share of the full gain in CC."
    caption += f" Intervals cover {view.interval}."
    caption += f" {MISSING} There is no gain to reach." * bool(found["half"].isna().any())
    return [Table("Images needed", view.stamp, caption, pd.DataFrame(shown), found)]
