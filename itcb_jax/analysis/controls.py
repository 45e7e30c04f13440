"""Control variates for each seed of a sweep, which are worked out again from its key."""

import functools
import math
from typing import NamedTuple

import jax
import numpy as np

from itcb_jax.engine.batching import call_on_each
from itcb_jax.engine.selection import chosen_engine
from itcb_jax.numerics.recipe import remade
from itcb_jax.protocols import Belief
from itcb_jax.simulation import difficulty
from itcb_jax.simulation.difficulty import FEATURES, MEASURES, Gauge
from itcb_jax.simulation.fields import as_arrays
from itcb_jax.sweeps.job import root_words, seeded
from itcb_jax.sweeps.manifest import Manifest

_BATCH = 512
# No sweep has seeds of these numbers, so what they decide is independent of every run.
_PILOT = np.arange(2**32 - _BATCH, 2**32)
_LIMIT = 4.0
_RIDGE = 2.0
_FAINTEST = 1e-3

_controls_of_seed = functools.partial(seeded, difficulty.controls)


class Controls(NamedTuple):
    values: np.ndarray
    """[seed, feature], of mean zero."""
    penalty: np.ndarray
    """A ridge on their slopes, [feature, feature], which matters only with few seeds."""


def unplayed_worlds(periods: int) -> int:
    """For each seed. A world costs about a period, and this many give the most for the time."""
    return min(max(math.isqrt(8 * periods), 16), 128)


def controls_of(prior: Belief, manifest: Manifest, seeds: np.ndarray) -> Controls:
    engine = chosen_engine("vmap" if manifest.engine == "vmap" else "auto")
    with jax.enable_x64(manifest.dtype == "float64"):
        world, root = as_arrays(remade(prior).as_prior()), root_words(manifest.seed)

        def batch(numbers: np.ndarray, gauge: Gauge, unplayed: int = 0) -> np.ndarray:
            padded = np.resize(numbers, _BATCH).astype(np.uint32)
            arguments = world, root, as_arrays(gauge), np.int32(unplayed), padded
            is_mapped = False, False, False, False, True
            found = call_on_each(engine, _controls_of_seed, (_BATCH,), is_mapped, *arguments)
            return np.asarray(found, float)[: len(numbers)]

        gauge = Gauge(1.0, np.zeros(MEASURES), np.ones(MEASURES), np.inf)
        gauge = gauge._replace(signal=_or_one(np.median(batch(_PILOT, gauge)[:, -1])))
        measures = batch(_PILOT, gauge)[:, :MEASURES]
        gauge = Gauge(gauge.signal, measures.mean(0), _or_one(measures.std(0)), _LIMIT)
        spread = np.cov(batch(_PILOT, gauge)[:, :FEATURES].T)
        unplayed = unplayed_worlds(manifest.periods)
        parts = np.split(seeds, range(_BATCH, len(seeds), _BATCH))
        values = np.concatenate([batch(part, gauge, unplayed)[:, :FEATURES] for part in parts])
    return Controls(values, _RIDGE * (spread + _FAINTEST * np.eye(FEATURES)))


def _or_one(scale: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(scale) & (scale > 0), scale, 1.0)
