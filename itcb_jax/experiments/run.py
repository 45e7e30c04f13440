"""Running an experiment file from Python."""

import os
from pathlib import Path
from typing import Any

import xarray as xr

from itcb_jax.engine.selection import EngineChoice
from itcb_jax.experiments.catalogue import experiment_files
from itcb_jax.experiments.experiment import Experiment
from itcb_jax.experiments.schema import ExperimentError
from itcb_jax.simulation.precision import PrecisionChoice
from itcb_jax.sweeps.sweep import run_plan


def run_experiment(
    file: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    seeds: int | None = None,
    periods: int | None = None,
    engine: EngineChoice | None = None,
    precision: PrecisionChoice | None = None,
    chunk_size: int | None = None,
    state_mib: float | None = None,
    cluster: Any = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """Run an experiment file, or a bundled experiment, as ``itcb run`` does.

    ``seeds``, ``periods``, ``engine`` and ``precision`` replace the file's. The other
    arguments are those of :func:`sweep`.
    """
    files = experiment_files(Path(file))
    if len(files) > 1:
        raise ExperimentError(
            f"{file} is several experiments: run each of {', '.join(map(str, files))}"
        )
    overrides = {"seeds": seeds, "periods": periods, "engine": engine, "precision": precision}
    plan = Experiment.read(files[0], **overrides).plan()
    return run_plan(plan, out, chunk_size, cluster, progress, state_mib)
