"""Starts each task's process: pinned, uncached, and for a library, in an environment of its own."""

import contextlib
import json
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.baselines.libraries import REQUIREMENTS
from benchmarks.tasks import CHECKOUT, Task
from benchmarks.worker import Figures


def clean_environment() -> dict[str, str]:
    """Variables for a process with no compilation cache, but with Python's usual bytecode."""
    environment = dict(os.environ)
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    if environment.pop("PYTHONDONTWRITEBYTECODE", None):
        # Otherwise every row might spend seconds parsing JAX, which no installation by pip does.
        environment["PYTHONPYCACHEPREFIX"] = str(CHECKOUT / ".bytecode_cache")
    return environment | {
        "ITCB_NO_CACHE": "1",
        "JAX_ENABLE_COMPILATION_CACHE": "false",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }


def library_python(library: str, base_python: str) -> Path:
    """The interpreter of a library's environment, which is made on first use or if the pins change."""
    folder, pins = CHECKOUT / f".venv-{library}", REQUIREMENTS[library]
    python, stamp = folder / "bin" / "python", folder / "installed.txt"
    if not (python.exists() and stamp.exists() and stamp.read_text() == "\n".join(pins)):
        print(f"Installing {' '.join(pins)} in {folder.name}", flush=True)
        for line in (
            [base_python, "-m", "venv", "--clear", str(folder)],
            [str(python), "-m", "pip", "install", *pins],
        ):
            subprocess.run(line, check=True, capture_output=True, text=True)
        stamp.write_text("\n".join(pins))
    return python


@contextlib.contextmanager
def _pinned(core: int | None) -> Iterator[None]:
    """A child inherits this from its first instruction, so thread pools size themselves to it."""
    if core is None or not hasattr(os, "sched_setaffinity"):
        yield
        return
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {sorted(allowed)[core]})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


class Processes:
    """Measures each distinct task once. `core` counts among the cores that this process may use."""

    def __init__(self, core: int | None, base_python: str, is_timed: bool = True) -> None:
        self._core, self._base_python, self._is_timed = core, base_python, is_timed
        self._shared: dict[str, tuple[Any, subprocess.Popen[bytes]]] = {}
        self._measured: dict[Task, Figures] = {}

    def measure(self, task: Task) -> Figures:
        if task not in self._measured:
            try:
                self._measured[task] = self._ask(task)
            except (subprocess.CalledProcessError, FileNotFoundError) as error:
                cause = getattr(error, "stderr", str(error))[-500:]
                mend = "pass --python with an older Python that it supports"
                return {"error": f"{cause}\ncould not install {task.by}: {mend}"}
        return self._measured[task]

    def _ask(self, task: Task) -> Figures:
        settings = task.shares, task.all_cores, task.double, task.on_host
        kept, process = self._shared.pop(task.by, (None, None))
        if process and kept != settings:
            process.communicate()
        if not process or kept != settings:
            process = self._start(task)
        assert process.stdin and process.stdout
        process.stdin.write(pickle.dumps((task, self._is_timed), protocol=4))
        process.stdin.flush()
        line = process.stdout.readline()
        if line and task.shares:
            self._shared[task.by] = settings, process
        else:
            process.communicate()
        return json.loads(line) if line else {"error": f"it ended with status {process.returncode}"}

    def _start(self, task: Task) -> subprocess.Popen[bytes]:
        python, environment = Path(sys.executable), clean_environment()
        environment["JAX_ENABLE_X64"] = str(task.double)
        if task.on_host:
            environment["JAX_PLATFORMS"] = "cpu"
        if task.by in REQUIREMENTS:
            python = library_python(task.by, self._base_python)
            environment.pop("PYTHONPATH", None)
        with _pinned(None if task.all_cores else self._core):
            line = [str(python), "-m", "benchmarks.worker", str(time.time())]
            pipe = subprocess.PIPE
            return subprocess.Popen(line, stdin=pipe, stdout=pipe, cwd=CHECKOUT, env=environment)

    def close(self) -> None:
        while self._shared:
            self._shared.popitem()[1][1].communicate()
