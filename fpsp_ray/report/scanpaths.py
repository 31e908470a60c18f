"""The section on scanpaths: scores, controls, whether samples are like real paths, and examples."""

import numpy as np
import pandas as pd
from PIL import Image

from fpsp_ray.core.path_spread import EDGES
from fpsp_ray.data.path_overlay import path_overlay
from fpsp_ray.report import charts
from fpsp_ray.report.answers.scanpaths import DECIMALS, TITLE, TYPICAL, figure, gaps, leading, means, scored
from fpsp_ray.report.blocks import Figure, Section, Table
from fpsp_ray.report.pictures import Tile, as_jpeg, sheet
from fpsp_ray.report.text import MISSING, brief
from fpsp_ray.report.view import View

MOST_ROWS, MOST_VIEWERS, PIXELS = 60, 2, 480
QUANTITIES = {"saccades": "Saccade length (pixels of 512 × 384)", "durations": "Fixation duration (seconds)"}


def _table(view: View, title: str, caption: str, columns: dict[str, str]) -> Table:
    """`columns` gives each heading its column of the results."""
    labels = view.shortlist(MOST_ROWS).intersection(scored(view), sort=False)
    columns = columns | {"Recorded length": "recorded_length"}
    values = means(view, list(columns.values())).loc[labels]
    shown = {name: values[column].map(f"{{:.{DECIMALS.get(name, 1)}f}}".format) for name, column in columns.items()}
    return Table(title, view.stamp, caption, pd.DataFrame({"Run": view.names[labels], **shown}), values.reset_index())


def _scores(view: View) -> list[Table]:
    of_typical = (
        "bits is the next fixation's likelihood over the centre prior's. ScanMatch and MultiMatch (higher is better) "
        "and SED (lower is better) compare the typical path with the recorded one. Lengths are in fixations. "
        "A method that gives only a map, such as usm, goes from peak to peak."
    )
    of_sample = "The metrics favour a short, central path. A sample varies as a person does, and scores lower."
    typical = {name: name for name in DECIMALS} | {"Length": "typical_length"}
    sample = {name: f"sample_{name}" for name in TYPICAL} | {"Length": "sample_length"}
    return [_table(view, "The typical path", of_typical, typical), _table(view, "One sample", of_sample, sample)]


def _controls(view: View) -> list[Table]:
    if (found := gaps(view)).empty:
        return []
    texts = found.assign(text=list(map(figure, found.to_dict("records"))))
    shown = texts.pivot_table("text", ["rival", "label"], "metric", "first", sort=False).reset_index().head(MOST_ROWS)
    sizes = shown.reindex(columns=list(DECIMALS)).fillna(MISSING)
    shown = pd.DataFrame({"Run": shown["label"].map(view.names), "Minus": shown["rival"]}).join(sizes)
    caption = f"Paired by viewer and image. Brackets are 95% intervals over {view.interval}. For SED, lower is better."
    return [Table("Scanpaths against their controls", view.stamp, caption, shown, found)]


def _spread(view: View, label: str, name: str) -> Figure:
    rows, edges = view.rows[view.rows["label"] == label], EDGES[name]
    counts = {kind: np.stack(rows[f"{kind}_{name}"].tolist()).sum(0) for kind in ("sample", "recorded")}
    shares = {kind: own / max(1, own.sum()) for kind, own in counts.items()}
    axes = charts.panel()
    recorded = axes.stairs(100 * shares["recorded"], edges, fill=True, color="#cfd8e3")
    sampled = axes.stairs(100 * shares["sample"], edges, color=charts.PALETTE[0], linewidth=1.2)
    axes.set(xscale="log", xlabel=QUANTITIES[name], ylabel="Share (%)")
    axes.xaxis.set_major_formatter("{x:g}")
    charts.legend(axes, {"recorded": recorded, "sampled": sampled})
    overlap = np.minimum(shares["sample"], shares["recorded"]).sum()
    caption = (
        f"One sample of {view.names[label]} for each viewer and test image, beside the viewers' own paths. "
        f"The two overlap by {overlap:.0%}."
    )
    return charts.finish(axes, f"Sampled and recorded {name}", view.source, caption)


def _tile(name: str, exhibit: dict[str, np.ndarray], image: int, path: np.ndarray) -> Tile:
    aspect = float(exhibit["aspects"][image])
    size = PIXELS, round(PIXELS / np.clip(aspect, 0.5, 4))
    ground = Image.fromarray(exhibit["photos"][image]) if "photos" in exhibit else Image.new("RGB", size, "#2a3040")
    return Tile(name, as_jpeg(path_overlay(np.asarray(ground.resize(size)), path)), aspect)


def _examples(view: View, label: str) -> list[Figure]:
    exhibit = view.outcome.exhibit
    labels = [view.own_labels.get(str(own)) for own in exhibit.get("path_labels", [])]
    if label not in labels:
        return []
    figures = []
    for viewer, subject in enumerate(exhibit["subjects"][:MOST_VIEWERS]):
        rows: list[list[Tile]] = []
        for image, recorded in enumerate(exhibit["recorded_paths"][viewer]):
            typical, sample = exhibit["predicted_paths"][labels.index(label), viewer, image]
            paths = {f"{brief(exhibit['images'][image], 24)}: recorded": recorded, "typical": typical, "sample": sample}
            if np.isfinite(recorded).any():
                rows.append([_tile(name, exhibit, image, path) for name, path in paths.items()])
        caption = f"By {view.names[label]}, on held-out images. A dot's area follows the fixation's duration."
        title = f"Recorded and predicted scanpaths of viewer {brief(subject)}"
        figures += [sheet(title, view.source, caption, rows, 3)] if rows else []
    return figures


def section(view: View) -> Section:
    if not len(scored(view)):
        return Section(TITLE, [])
    label = leading(view)
    figures = [*_examples(view, label), *(_spread(view, label, name) for name in QUANTITIES)] if label else []
    return Section(TITLE, [*_scores(view), *_controls(view), *figures])
