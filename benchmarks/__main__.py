"""Prints rows of the tables in docs/speed.md. Each pair of timings is checked to give the same numbers."""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks import commands, kernels, wide
from benchmarks.measure import Inputs

KERNELS = kernels.scoring, kernels.training, kernels.maps
AGAINST_BASELINES = (
    commands.grid,
    *KERNELS,
    commands.detection,
    commands.cold_and_warm,
    commands.workers,
    commands.quick,
)
WIDE = wide.demo, wide.osie, wide.psm, wide.sparse, wide.crowd, wide.large
ALL = {row.__name__: row for row in (*AGAINST_BASELINES, *WIDE)}

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("data", type=Path, help="a folder with data/osie, data/psm and weights/yolo11n.onnx")
parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ALL)}; by default, the first eight")
parser.add_argument("--keep", type=Path, help="a folder in which to leave the workdirs")
parser.add_argument("--before", type=Path, help="a checkout of an earlier release, to time beside this one")
arguments = parser.parse_args()
if unknown := set(arguments.rows) - ALL.keys():
    parser.error(f"unknown rows: {', '.join(unknown)}")

data = arguments.data.resolve()
with tempfile.TemporaryDirectory() as temporary:
    scratch = str(arguments.keep or temporary)
    # The baselines' libraries would otherwise send analytics.
    os.environ.update(
        MLFLOW_DISABLE_TELEMETRY="true", YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=scratch
    )
    inputs = Inputs(
        data / "data/osie", data / "data/psm", data / "weights/yolo11n.onnx", Path(scratch), arguments.before
    )
    print("| work | ours | baseline | ratio | note |\n| --- | --- | --- | --- | --- |")
    for measure in [ALL[name] for name in arguments.rows] or AGAINST_BASELINES:
        measure(inputs)
