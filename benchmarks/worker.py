"""The process that measures: it reads pickled tasks from its parent and answers in JSON lines.

Times are in seconds, rates in microseconds for one seed-period or item, and memory in MiB.
"""

import importlib
import json
import math
import os
import pickle
import resource
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.commands import AbsentError, release, time_command
from benchmarks.tasks import Command, Formula, Run

Figures = dict[str, Any]
REPEATS, LONGEST_REPEATS = 3, 1.5


def _timed(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _best(call: Callable[[], Any], *earlier: float) -> float:
    times = list(earlier)
    while len(times) < REPEATS and sum(times) < LONGEST_REPEATS:
        times.append(_timed(call))
    return min(times)


def _peak_memory() -> float:
    # On Linux, getrusage would include the parent's peak.
    if (status := Path("/proc/self/status")).exists():
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def _loop(run: Run, scratch: str) -> Callable[[int, int], Any]:
    if run.by == "release":
        sys.path.insert(0, str(release(Path(scratch))))
        run = replace(run, by="sweep")
    if run.by in ("sweep", "simulate"):
        return importlib.import_module("benchmarks.ours").loop(run, scratch)
    name = {"numba": "numba_loops", "jax": "plain_jax"}.get(run.by, "libraries")
    module = importlib.import_module(f"benchmarks.baselines.{name}")
    loop = module.loop(run.problem, run.agent, run.scale or 1.0)
    if run.by != "jax":
        loop(1, 1)  # Their compilation and imports do not depend on the sizes.
    return loop


def _regret(result: Any) -> Figures:
    is_array = isinstance(result, np.ndarray)
    totals = result.sum(1) if is_array else result["regret"].isel(period=-1).values.ravel()
    if np.isnan(totals).all() and is_array:
        return {}
    return {"regret": float(totals.mean(dtype=float)), "spread": float(totals.std(dtype=float))}


def check(run: Run, scratch: str) -> Figures:
    """Mean regret from one call, untimed."""
    return {"seeds": run.seeds} | _regret(_loop(run, scratch)(run.periods, run.seeds))


def time_run(run: Run, scratch: str, started: float) -> Figures:
    loop, seeds, kept = _loop(run, scratch), run.seeds, list[Any]()

    def call() -> None:
        kept.clear()
        kept.append(loop(run.periods, seeds))

    if run.stored:
        # Too long to repeat: compile on a few seeds, and then time all of them once.
        loop(run.periods, 1024)
    warm, figures = _timed(call), {}
    if run.shares is None:
        figures = {"command": time.time() - started, "memory": _peak_memory()}
        figures["working"] = figures["memory"] - (0 if run.stored else kept[0].nbytes / 2**20)
    compiles = run.by in ("sweep", "simulate", "release", "jax") and not run.stored
    if compiles:
        cold, warm = warm, _timed(call)
        figures["compile"] = max(cold - warm, 0)
    while warm < run.seconds:
        seeds *= 2 ** math.ceil(math.log2(run.seconds / warm))
        warm = _timed(call)
        if compiles and warm > 4 * run.seconds:  # It may have compiled for the new count.
            warm = _timed(call)
    figures["rate"] = 1e6 * _best(call, warm) / (seeds * run.periods)
    return figures | {"seeds": seeds, "periods": run.periods} | _regret(kept[0])


def time_formula(formula: Formula) -> Figures:
    call = importlib.import_module("benchmarks.formulas").call(formula)
    total = float(call().sum(dtype=float))
    return {"rate": 1e6 * _best(call) / formula.count, "total": total}


def answer(task: Any, is_timed: bool, scratch: str, started: float) -> Figures:
    try:
        if isinstance(task, Command):
            return time_command(task, Path(scratch))
        if isinstance(task, Formula):
            return time_formula(task)
        return time_run(task, scratch, started) if is_timed else check(task, scratch)
    except AbsentError as error:
        return {"absent": str(error)}
    except Exception as error:
        if type(error).__name__ == "UnsupportedError":
            return {"unsupported": str(error)}
        return {"error": traceback.format_exc(limit=-4)}


def main(started: float) -> None:
    # Whatever a library prints must not mix with the answers.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    with tempfile.TemporaryDirectory() as scratch, os.fdopen(0, "rb") as tasks:
        while tasks.peek(1):
            task, is_timed = pickle.load(tasks)
            print(json.dumps(answer(task, is_timed, scratch, started)), file=answers, flush=True)


if __name__ == "__main__":
    main(float(sys.argv[1]))
