"""Which maps should a study give: those of `bayes`, of a rival, or a mixture of the two? On validation folds.

python -m benchmarks.rivals DATA [KEY=VALUE]...
"""

import sys
from pathlib import Path

import pandas as pd
import torch
from scipy.stats import ttest_1samp

from fpsp_ray.core.maps import finish
from fpsp_ray.core.metrics import cc, kldiv
from fpsp_ray.core.scenes import Shots
from fpsp_ray.data.sources import open_dataset
from fpsp_ray.pipeline.cache import Cache
from fpsp_ray.pipeline.evaluate import Run, fit, predicted, ranked, viewers_shots
from fpsp_ray.pipeline.runs import Planner
from fpsp_ray.study import offset

RIVALS, SHOTS, SHARES = ("embedding", "scanpath"), (0, 10, 100), (0.25, 0.5, 1)
WORKDIR = Path("fpsp-runs")


def without_offset(shots: Shots, pool: torch.Tensor, scale: torch.Tensor, shape: torch.Size) -> Shots:
    """As `fpsp personalize` undoes it. `scale` is the cells in a σ."""
    cells = offset.estimate(shots.gaze, pool, scale.expand(len(pool), 2))[0] * scale
    paths = shots._paths
    if paths is not None:
        paths = torch.cat([(paths[..., :2] - cells / torch.tensor(shape[::-1])).clamp(0, 1), paths[..., 2:]], 3)
    return Shots(shots.scenes, offset.moved(shots.gaze, *-cells), _paths=paths)


def maps_of(run: Run, cache: Cache, planner: Planner, pool: torch.Tensor) -> dict[tuple, torch.Tensor]:
    """By viewer, shots and whether the offset is kept."""
    train, known, target = (run.inputs[side].scenes(cache.get) for side in ("train", "known", "target"))
    ranking, dataset = ranked(run.ranking, 0, cache.get), planner.dataset
    scale = torch.tensor(dataset.sigmas[0] / dataset.sizes[0] * run.shape[::-1]).float()
    chunks, found = list(target.chunks()), {}
    for count in SHOTS:
        for viewer, shots in enumerate(viewers_shots(ranking, count, train, known)):
            both = {"as recorded": shots}
            if count:
                both["no offset"] = without_offset(shots, pool[shots.scenes["index"]], scale, shots.gaze.shape[1:])
            for kind, own in both.items():
                fitted = fit(run.method, own, run.settings)
                found[viewer, count, kind] = torch.cat([predicted(fitted, part, run.shape, 0) for part in chunks])
    return found


def scores(data: str, given: dict[str, str]) -> pd.DataFrame:
    planner, rows = Planner(open_dataset(data, WORKDIR)), []
    for fold in range(5):
        cache, common = Cache(WORKDIR / "cache"), given | {"fold": fold, "selection": "random"}
        runs = {name: planner.run(planner.settings(common | {"method": name})) for name in ("bayes", *RIVALS)}
        graph = planner.graph(settings := planner.settings(common))
        (pool,) = cache.get(graph.stage("recorded_usm", graph.train, settings)).values()
        truth = runs["bayes"].inputs["truth"].scenes(cache.get)
        maps = {name: maps_of(run, cache, planner, pool) for name, run in runs.items()}
        for (viewer, *case), ours in maps["bayes"].items():
            mixed = {
                f"{s:.0%} {name}": torch.lerp(ours, maps[name][viewer, *case], s) for name in RIVALS for s in SHARES
            }
            seen, gaze = truth["viewed"][:, viewer], truth["gaze"][:, viewer]
            for name, own in ({"bayes": ours} | mixed).items():
                means = [float(metric(finish(own, 0.01), gaze)[seen].mean()) for metric in (cc, kldiv)]
                rows.append((f"{fold}/{viewer}", *case, name, *means))
    return pd.DataFrame(rows, columns=["viewer", "shots", "offset", "maps", "CC", "KLdiv"])


def summary(gaps: pd.Series) -> str:
    low, high = ttest_1samp(gaps, 0).confidence_interval()
    return f"{gaps.mean():+.4f} [{low:+.4f}, {high:+.4f}]"


if __name__ == "__main__":
    torch.set_num_threads(1)
    table = scores(sys.argv[1], dict(argument.split("=") for argument in sys.argv[2:]))
    for metric in ("CC", "KLdiv"):
        wide = table.pivot_table(metric, ["viewer", "shots", "offset"], "maps", sort=False)
        gaps = wide.drop(columns="bayes").sub(wide["bayes"], axis=0).groupby(["shots", "offset"]).agg(summary)
        print(f"\n{metric} minus that of bayes, with 95% intervals over viewers\n{gaps.T.to_string()}")
    wide = table.pivot_table("CC", ["shots", "offset", "viewer"], "maps", sort=False).sort_index()
    own = (wide.loc[100, "no offset"] - wide.loc[0, "as recorded"]).agg(summary)
    print(f"\nThe person's own share of CC: 100 shots with no offset, minus none\n{own.to_string()}")
