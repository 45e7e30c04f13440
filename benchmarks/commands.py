"""Times whole processes, of this checkout or of release 0.1, with a cache of their own."""

import compileall
import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.tasks import CHECKOUT, Command

RELEASE = "97c7bb0"


class AbsentError(Exception):
    """What a row compares with is not at hand, so the row is skipped."""


def time_command(command: Command, scratch: Path) -> dict[str, Any]:
    """The fastest of its runs."""
    tree = release(scratch) if command.by == "release" else CHECKOUT
    cache = scratch / f"cache-{command.by}"
    environment = os.environ | {
        "PYTHONPATH": str(tree),
        "ITCB_NO_CACHE": "",
        "ITCB_CACHE_DIR": str(cache),
    }
    if command.by == "release" and command.cached:  # Its commands used JAX's cache.
        environment["JAX_COMPILATION_CACHE_DIR"] = str(cache)
        environment["JAX_ENABLE_COMPILATION_CACHE"] = "true"

    def run() -> dict[str, float]:
        if not command.cached:
            shutil.rmtree(cache, ignore_errors=True)
        folder = Path(tempfile.mkdtemp(dir=scratch))
        (folder / "experiment.toml").write_text(command.experiment, "utf-8")
        return _run(command.arguments, environment, folder)

    if command.cached:
        run()
    return min((run() for _ in range(command.repeats)), key=lambda figures: figures["command"])


def _run(arguments: tuple[str, ...], environment: dict[str, str], folder: Path) -> dict[str, float]:
    with (folder / "log").open("wb") as log:
        start, line = time.perf_counter(), [sys.executable, *arguments]
        child = subprocess.Popen(line, cwd=folder, env=environment, stdout=log, stderr=log)
    # Unlike wait, wait4 reports this one child's peak memory.
    _, child.returncode, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - start
    if child.returncode:
        raise RuntimeError((folder / "log").read_text("utf-8"))
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return {"command": seconds, "memory": usage.ru_maxrss / unit}


def release(scratch: Path) -> Path:
    """A folder that holds its package, with the bytecode that an installation would have."""
    if not (tree := scratch / "release").exists():
        try:
            line = ["git", "archive", RELEASE, "itcb_jax"]
            archive = subprocess.run(line, cwd=CHECKOUT, capture_output=True, check=True).stdout
        except (OSError, subprocess.CalledProcessError) as error:
            raise AbsentError(f"git cannot give release 0.1, the commit {RELEASE}") from error
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(tree, filter="data")
        compileall.compile_dir(tree, quiet=1)
    return tree
