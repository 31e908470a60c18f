"""Timing, and a row of the table."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

FPSP = [str(Path(sys.executable).with_name("fpsp"))]


@dataclass(frozen=True)
class Inputs:
    osie: Path
    psm: Path
    weights: Path
    scratch: Path
    before: Path | None = None  # a checkout of an earlier release, to time beside this one

    def home(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))


def row(work: str, ours: float, baseline: float | None = None, note: str = "") -> None:
    def shown(seconds: float) -> str:
        return f"{seconds * 1000:.3g} ms" if seconds < 1 else f"{seconds:,.1f} s"

    against = f"{shown(baseline)} | {baseline / ours:.1f}×" if baseline else " | "
    print(f"| {work} | {shown(ours)} | {against} | {note} |", flush=True)


def timed(function: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The median time, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return sorted(times)[repeats // 2], result


def command(*arguments: Any, cwd: Path, code: int = 0, **environment: Any) -> float:
    line, variables = [*FPSP, *map(str, arguments)], os.environ | {key: str(one) for key, one in environment.items()}
    seconds, done = timed(lambda: subprocess.run(line, cwd=cwd, env=variables, capture_output=True, text=True))
    assert done.returncode == code, done.stdout + done.stderr
    return seconds


def command_and_memory(*arguments: Any, cwd: Path, every: float = 1) -> tuple[float, float]:
    """Seconds, and the peak of all its processes' memory in GB, with shared pages counted once."""
    start, peak = time.perf_counter(), 0
    with (cwd / "log").open("w") as log:
        process = psutil.Popen([*FPSP, *map(str, arguments)], cwd=cwd, stdout=log, stderr=log)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(one.memory_full_info().pss for one in (process, *process.children(True))))
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(every)
    assert process.wait() == 0, (cwd / "log").read_text()
    return time.perf_counter() - start, peak / 1e9
