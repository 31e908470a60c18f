"""Outcomes with known effects, in the shapes of the shipped sweeps."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd

from fpsp_ray.pipeline.config import DEFAULTS, IMAGE_GROUPS
from fpsp_ray.pipeline.labels import label_of
from fpsp_ray.pipeline.migration import from_format_1
from fpsp_ray.pipeline.outcome import REPEATS, Outcome

BLIND = ("center", "itti", "salgan")
WINNER = "search winner"
NAMES = ["<script>", "=1+1", "a@b (2)", "$x_1$", "../x", r"$\nope{$", "_你好", "@SUM(1)"]
TAUS = [0.0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.99]


def grid(gain, **axes):
    """A configuration for each combination of the lists in `axes`; `gain` is a number or a function of one."""
    axes = {
        key.replace("_", ".") if key != "shots_seen" else key: value if isinstance(value, list) else [value]
        for key, value in axes.items()
    }
    cells = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    return [{**cell, "gain": gain(cell) if callable(gain) else gain} for cell in cells]


def fpsp(gain, **axes):
    return grid(gain, **{"method": "fpsp", "selection": "ais", "shots": 10, "tau": 0.7, **axes})


def bayes(gain, **axes):
    return grid(gain, **{"method": "bayes", "selection": "ais", "shots": 10, **axes})


def outcome(cells, viewers=8, seeds=(0,), images=20, **fields):
    """Viewers differ far more than methods do, so only a paired analysis finds the gains. τ above 0.9 falls back.

    The noise averages to 0 in every run, so that verdicts follow from the gains alone. Without `images`
    there are no scores by image, as in format 1.
    """
    random = np.random.default_rng(0)
    subjects = [str(n + 1) for n in range(viewers)] if isinstance(viewers, int) else viewers
    level = random.normal(0.7, 0.05, len(subjects))
    protocols = dict.fromkeys(cell.get("protocol", "seen") for cell in cells) or ["seen"]
    controls = [{"method": "usm", "protocol": protocol, "gain": 0} for protocol in protocols]
    rows, details, labels = [], {}, {}
    trials = np.bincount(np.arange(images or 0) % IMAGE_GROUPS, minlength=IMAGE_GROUPS)
    for cell, seed in itertools.product(controls + cells, seeds):
        cell = {**cell, "protocol": cell.get("protocol", "seen"), "seed": seed}
        gain, method, fallback = cell.pop("gain"), cell["method"], cell.get("tau", 0) > 0.9
        hidden = (*REPEATS, "case", "blind", "shots_seen", *["protocol"] * (len(protocols) == 1))
        stated = {key: value for key, value in cell.items() if key not in hidden}
        label = WINNER if cell.get("case") == WINNER else label_of(stated)
        labels[label] = {} if label == WINNER else stated
        key = f"{label}/{seed}/{cell.get('draw')}/{cell.get('fold')}"
        control = f"usm protocol={cell['protocol']}" if len(protocols) > 1 else "usm"
        noise = random.normal(0, 0.003, len(subjects))
        gains = (gain + noise - noise.mean()) * (method != "usm" and not fallback)
        common = {
            **{"selection": None, "shots": None, "tau": None, "case": None, **cell, "label": label, "run_key": key},
            "control_key": f"{control}/{seed}/None/None",
            "blind": cell.get("blind", method in BLIND or cell["protocol"] == "unseen"),
            "neighbours": round(10 * (1 - cell["tau"])) if "tau" in cell else None,
            "fallback": fallback,
        }
        for subject, score in zip(subjects, level + gains - 0.05 * (cell["protocol"] == "unseen"), strict=True):
            rows.append({**common, "subject": subject, "CC": score, "Sim": 0.8 * score, "KLdiv": 1.5 - score})
            if images:
                by_images = {
                    f"{m}_by_images": np.where(trials > 0, rows[-1][m], np.nan) for m in ("CC", "Sim", "KLdiv")
                }
                rows[-1] |= {"shots_seen": cell.get("shots_seen", cell.get("shots")), "trials_by_images": trials}
                rows[-1] |= by_images
        if method == "fpsp" and len(details) < 200:
            similarity = {subject: random.uniform(0.4, 0.9, len(subjects)).tolist() for subject in subjects}
            details[key] = {"pool": [f"{subject}p" for subject in subjects], "similarity": similarity}
        if method == "bayes" and len(details) < 200:
            names = ["offset/x", "offset/y", "spread/blur", "space/centre", f"preference/{subjects[0]}"]
            details[key] = {"traits": {s: dict(zip(names, random.normal(size=5), strict=True)) for s in subjects}}
    fields = {"sweep": "made-up", "description": "Known effects.", "dataset": "toy", "simulated": True, **fields}
    results = pd.DataFrame(rows).assign(dataset=fields["dataset"], simulated=fields["simulated"])
    given = dict.fromkeys(key for cell in controls + cells for key in cell)
    axes = [key for key in given if key not in ("gain", "case", "blind", "shots_seen")]
    tested = [f"{n}.png" for n in range(images or 20)]
    splits = {str(seed): {"pool": [], "held_out": subjects, "train": [], "test": tested} for seed in seeds}
    fields = {
        "labels": labels,
        "defaults": {axis: DEFAULTS[axis] for axis in axes if axis in DEFAULTS},
        **{name: from_format_1({"results": results, "axes": []})[name] for name in ("methods", "titles")},
        **{"splits": splits, "details": details, **fields},
    }
    return Outcome(results=results, axes=[*axes, "seed"], **fields)


def exhibit(labels, subjects, photos=True):
    random = np.random.default_rng(0)
    images = np.array([f"{subject}.png" for subject in subjects[:2]])
    arrays = {
        **{"labels": np.array(labels), "subjects": np.array(subjects), "images": images, "selected_images": images},
        **{"aspects": np.array([1.5, 0.8]), "selected_aspects": np.array([1.5, 0.8]), "selection": np.array("ais")},
        **{"usm": random.random((2, 6, 8)), "selected_usm": random.random((2, 6, 8))},
        "truth": random.random((len(subjects), 2, 6, 8)) * np.array([1, 0])[:, None, None],
        "predicted": random.random((len(labels), len(subjects), 2, 6, 8)),
    }
    if photos:
        arrays["photos"] = arrays["selected_photos"] = random.integers(256, size=(2, 12, 16, 3), dtype=np.uint8)
        arrays["selected_boxes"] = np.array([[[0.1, 0.2, 0.5, 0.6, 3], [0, 0, 0, 0, -1]]] * 2)
    return arrays


def tau(**options):
    curve = dict(zip(TAUS, [0, 0.01, 0.03, 0.02, 0.015, -0.01, 0], strict=True))
    return outcome(grid(0, method="uniform") + fpsp(lambda cell: curve[cell["tau"]], tau=TAUS), **options)


def shots(**options):
    def gain(cell):
        return 0.005 * np.log(cell["shots"] + 1) + 0.01 * (cell["selection"] == "ais") + 0.001 * cell.get("draw", 0)

    chosen = {"selection": ["ais", "ispsm"], "shots": [1, 10, 100]}
    drawn = {**chosen, "selection": "random", "draw": [0, 1, 2]}
    cells = fpsp(gain, **chosen) + fpsp(gain, **drawn) + bayes(gain, **chosen) + bayes(gain, **drawn)
    return outcome(cells + grid(0.001, method="bayes", shots=0), **options)


def paper(**options):
    both = {"protocol": ["seen", "unseen"]}
    blind = grid(-0.2, method=["itti", "salgan"], **both)
    return outcome(fpsp(0.02, **both) + bayes(0.02, **both) + blind, **options)


def ablation(**options):
    blend, terms = {"shots": 100, "network_residual": True}, {"shots": 100, "bayes_offset": True, "fit": "own"}
    cells = [
        *fpsp(0.0, **{**blend, "network_residual": False}, case="no residual"),
        *fpsp(0.02, **blend, case="full"),
        *fpsp(0.02, **blend, tau=0.0, case="no threshold"),
        *bayes(0.04, **terms, case="full"),
        *bayes(0.02, **{**terms, "bayes_offset": False}, case="no offset"),
        *bayes(-0.02, **{**terms, "fit": "other"}, case="another viewer"),
    ]
    return outcome(cells, **options)


def search(rivals=(), **options):
    points = [(2, 0.01, True), (5, 0.005, False), (10, 0.03, True), (50, 0.02, False)]
    trials = [
        {"settings": {"tau": 0.55, "shots": c}, "state": "complete", "gain": g, "pareto": p} for c, g, p in points
    ]
    trials.append({"settings": {"tau": 0.1, "shots": 3}, "state": "failed", "gain": None, "pareto": False})
    seeds = options.get("seeds", [0])
    trials = [trial | {"settings": trial["settings"] | {"seed": seed}} for seed in seeds for trial in trials]
    found = {"metric": "CC", "winner": {"tau": 0.55, "shots": 10, "seed": 0}, "folds": 5, "trials": trials}
    return outcome([*rivals, *fpsp(0.02, tau=0.55, case=WINNER)], search=found, **options)


def with_exhibit(outcome, subjects=("1", "2"), photos=True):
    return replace(outcome, exhibit=exhibit(outcome.results["label"].unique().tolist()[:3], subjects, photos))
