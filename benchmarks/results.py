"""The results files: one for each JAX version and device, into which rows are merged."""

import datetime
import importlib.metadata
import json
import os
import platform
import re
import subprocess
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock

from benchmarks.processes import clean_environment
from benchmarks.tasks import CHECKOUT

FOLDER = CHECKOUT / "benchmarks" / "results"
Results = dict[str, Any]


def _output(*line: str) -> str:
    try:
        done = subprocess.run(line, cwd=CHECKOUT, env=clean_environment(), capture_output=True)
        return done.stdout.decode().strip()
    except FileNotFoundError:
        return ""


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    if named := re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else ""):
        return named[1]
    return _output("sysctl", "-n", "machdep.cpu.brand_string") or platform.machine()


def machine() -> dict[str, Any]:
    """The hardware and software. Another process asks JAX, so that this one holds no device."""
    # It imports what the rows do, so that the first of them finds those files cached too.
    code = "import jax, itcb_jax; print(jax.devices()[0].device_kind); itcb_jax.sweep"
    kind = _output(sys.executable, "-c", code)
    if not kind:
        raise SystemExit("JAX cannot start: run `python -c 'import jax; jax.devices()'` to see why")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return {
        "device": _processor() if kind == "cpu" else kind,
        "processor": _processor(),
        "cores": cores,
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
    } | {name: importlib.metadata.version(name) for name in ("jax", "numba", "numpy", "scipy")}


def stamp() -> dict[str, str]:
    commit = _output("git", "describe", "--always", "--dirty")
    return {"date": datetime.date.today().isoformat(), "commit": commit}


def merge(
    folder: Path, machine: dict[str, Any], name: str, entry: Results | None, known: Collection[str]
) -> None:
    """Set one row, or remove it if `entry` is None. Rows that the suite no longer has are dropped."""
    device = re.sub(r"[^a-z0-9]+", "-", machine["device"].lower()).strip("-")
    path = folder / f"jax-{machine['jax']}-{device}.json"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        rows = json.loads(path.read_text())["rows"] if path.exists() else {}
        rows[name] = entry
        results = {"machine": machine, "rows": {key: rows[key] for key in known if rows.get(key)}}
        draft = path.with_suffix(".draft")
        draft.write_text(json.dumps(results, indent=1) + "\n")
        draft.replace(path)


def load(folder: Path) -> list[Results]:
    """Every file, by device and then JAX version."""

    def order(results: Results) -> Any:
        machine = results["machine"]
        return machine["device"], [int(part) for part in re.findall(r"\d+", machine["jax"])]

    return sorted((json.loads(path.read_text()) for path in folder.glob("*.json")), key=order)
