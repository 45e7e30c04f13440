"""A run's state as named arrays, from which it can go on.

Only what changes is kept. The rest, such as a fixed environment, follows from the key.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from itcb_jax.engine.forwarding import forwarded_inputs
from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import Key
from itcb_jax.simulation.loop import RunState, Setup

Arrays = dict[str, Array]


def started(setup: Setup, key: Key) -> Arrays:
    start = setup.start(key)
    return _kept(start, _changing(setup, start))


def advanced(setup: Setup, key: Key, arrays: Arrays, until: Array) -> Arrays:
    state, changing = _restored(setup, key, arrays)
    return _kept(setup.advance(state, until), changing)


def restored(setup: Setup, key: Key, arrays: Arrays) -> RunState:
    return _restored(setup, key, arrays)[0]


def _named(state: RunState) -> dict[str, Any]:
    pairs = jax.tree.leaves_with_path(state)
    named = {jax.tree_util.keystr(path, simple=True, separator="."): x for path, x in pairs}
    if len(named) < len(pairs):
        raise ValueError("two arrays of the agent's state have one name: take the dots out of keys")
    return named


def _changing(setup: Setup, start: RunState) -> dict[str, Any]:
    """The type, after a period, of each array that the period does not hand on as it is."""
    with jax.disable_jit(False):
        period = jax.make_jaxpr(lambda state: setup.play(state).after)(start)
    arrays = enumerate(zip(_named(start), period.out_avals, forwarded_inputs(period), strict=True))
    return {name: kind for number, (name, kind, source) in arrays if source != number}


def _kept(state: RunState, changing: dict[str, Any]) -> Arrays:
    named = _named(state)
    return {
        name: checks.key_words(jnp.asarray(named[name], x.dtype)) for name, x in changing.items()
    }


def _restored(setup: Setup, key: Key, arrays: Arrays) -> tuple[RunState, dict[str, Any]]:
    start = setup.start(key)
    changing = _changing(setup, start)
    fresh = _kept(start, changing)
    for name in sorted(fresh.keys() | arrays.keys()):
        wanted, given = (_form(x.get(name)) for x in (fresh, arrays))
        if wanted != given:
            raise ValueError(f"state[{name!r}] must be {wanted}, but it is {given}")
    leaves = [_like(x, arrays[name]) if name in arrays else x for name, x in _named(start).items()]
    return jax.tree.unflatten(jax.tree.structure(start), leaves), changing


def _like(first: Any, kept: Array) -> Array:
    """A key is kept as its words."""
    if not checks.is_key(first):
        return kept
    return jax.random.wrap_key_data(kept, impl=jax.random.key_impl(first))


def _form(array: Any) -> str:
    return "absent" if array is None else f"{array.dtype}{list(array.shape)}"
