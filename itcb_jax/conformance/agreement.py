"""Compares the lanes with the reference engine, and tells a fault from rounding.

The engines round differently. That can flip a tie, after which a seed's runs part, and a tie can be
common to all seeds. So a difference is a fault only if it is still there when close calls are made
exact ties, and if the reference, given a digit less of precision, does not move as much itself.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from itcb_jax.conformance.probing import ConformanceError
from itcb_jax.conformance.rehearsal import Rehearsal
from itcb_jax.conformance.rounding import with_less_precision, with_wide_ties
from itcb_jax.engine.selection import EngineChoice, chosen_engine

_TOLERANCE = 1e-3
_STRAY_ENTRIES = 1e-3
"""The share of one seed's entries that may differ: a large policy always holds some near tie."""
_STRAY_SEEDS = 1 / 16
_ERRORS = 4
_MEND = 'Pass engine="vmap" to sweep, simulate and this check, and please report it'

Departures = dict[str, np.ndarray]
"""For each quantity, whether each seed differs from the reference."""


def check_engine(engine: EngineChoice, owner: object, rehearsal: Rehearsal, expected: Any) -> None:
    """Raise a :class:`ConformanceError` unless the engine gives ``expected``, as the reference did."""
    if chosen_engine(engine) == "vmap":
        return
    name = type(owner).__name__
    try:
        found = rehearsal.run("lanes")
    except Exception as error:
        raise ConformanceError(
            f"{name} runs under jax.vmap, but the lanes raised {error!r:.200}. {_MEND}"
        ) from error
    if not _faults(_departures(found, expected)):
        return

    rehearsal = rehearsal._replace(program=with_wide_ties(rehearsal.program))
    expected = rehearsal.run()
    if not _faults(departed := _departures(rehearsal.run("lanes"), expected)):
        return

    coarser = rehearsal._replace(program=with_less_precision(rehearsal.program))
    if faults := _faults(departed, _departures(coarser.run(), expected)):
        counts = ", ".join(f"{quantity} on {departed[quantity].sum()}" for quantity in faults)
        raise ConformanceError(
            f"{name} gives other results in lanes than under jax.vmap, beyond what rounding "
            f"explains: {counts} of {rehearsal.seeds} seeds. {_MEND}"
        )


def _departures(found: Any, expected: Any) -> Departures:
    pairs = zip(jax.tree.leaves_with_path(found), jax.tree.leaves(expected), strict=True)
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): _differs(ours, theirs)
        for (path, ours), theirs in pairs
        if theirs.size
    }


def _differs(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    if jnp.issubdtype(expected.dtype, jnp.floating):
        found, expected = found.astype(float), expected.astype(float)
        scale = np.abs(np.nan_to_num(expected, posinf=0, neginf=0)).mean()
        is_same = np.isclose(found, expected, _TOLERANCE, _TOLERANCE * scale, equal_nan=True)
    else:
        is_same = found == expected
    return (~is_same).reshape(len(found), -1).mean(1) > _STRAY_ENTRIES


def _faults(departed: Departures, control: Departures | None = None) -> list[str]:
    """The quantities that depart on more seeds than in the control, by a sign test."""

    def is_fault(name: str) -> bool:
        excess = departed[name].astype(int) - (control[name] if control else 0)
        chance = _ERRORS * np.sqrt(np.count_nonzero(excess))
        return bool(excess.sum() > max(chance, _STRAY_SEEDS * len(excess)))

    return list(filter(is_fault, departed))
