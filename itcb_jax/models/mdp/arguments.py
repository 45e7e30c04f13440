"""Turns users' sizes, scopes and arrays into a layout and its tables, or a clear error."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import Numbers, PerState
from itcb_jax.numerics.limits import require_fits
from itcb_jax.planning.layout import Layout, Scope
from itcb_jax.planning.ordering import elimination_plan

Check = Callable[[str, Any], Any]
MOST_VARIABLES = 30


def _listed(name: str, value: Any, may_be_empty: bool = False) -> list[Any]:
    is_list = isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0
    if not is_list or not (len(value) or may_be_empty):
        wanted = "a list" if may_be_empty else "a non-empty list"
        raise ValueError(f"{name} must be {wanted}, not {value!r}")
    return list(value)


def _sizes(name: str, sizes: Sequence[int]) -> tuple[int, ...]:
    return tuple(checks.count(f"{name}[{i}]", size) for i, size in enumerate(_listed(name, sizes)))


def _scopes(name: str, scopes: Sequence[Sequence[int]], variables: int) -> tuple[Scope, ...]:
    result = []
    for index, given in enumerate(_listed(name, scopes)):
        label = f"{name}[{index}]"
        listed = _listed(label, given, may_be_empty=True)
        scope = tuple(
            checks.count(f"each variable in {label}", v, 0, variables - 1) for v in listed
        )
        if len(set(scope)) < len(scope):
            raise ValueError(f"{label} must list each variable once, not {list(scope)}")
        result.append(scope)
    return tuple(result)


def layout(
    state_sizes: Sequence[int],
    action_sizes: Sequence[int],
    transition_scopes: Sequence[Sequence[int]],
    reward_scopes: Sequence[Sequence[int]],
    horizon: int,
    by_step: bool = False,
    slots: int | None = None,
) -> Layout:
    """``slots`` is for a tabular MDP in the sparse form: the next states that a row names."""
    states, actions = _sizes("state_sizes", state_sizes), _sizes("action_sizes", action_sizes)
    variables = checks.count("the number of variables", len(states + actions), most=MOST_VARIABLES)
    transitions = _scopes("transition_scopes", transition_scopes, variables)
    if len(transitions) != len(states):
        raise ValueError(
            f"transition_scopes needs one scope for each of the {len(states)} state variables"
        )
    rewards = _scopes("reward_scopes", reward_scopes, variables)
    result = Layout(
        states,
        actions,
        transitions,
        rewards,
        checks.count("horizon", horizon),
        checks.flag("by_step", by_step),
    )
    needs = {
        "transition table": result.blocks * result.offsets(transitions)[-1] * max(states),
        "reward table": result.blocks * result.offsets(rewards)[-1] * 2,
        "policy": result.horizon * result.states,
        "planner": elimination_plan(result).largest,
    }
    if slots is not None:
        needs["transition table"] = 2 * slots * result.transition_rows
        needs["planner"] = result.horizon * result.transition_rows
    for part, entries in needs.items():
        require_fits("this MDP", part, entries)
    return result


def start(layout: Layout, given: Numbers | None) -> PerState:
    """The first state's distribution, from one, from a state's number, or uniform from None."""
    if given is None:
        return checks.floats(np.full(layout.states, 1 / layout.states))
    array = checks.finite("start", given)
    if not array.ndim:
        first = checks.indices("start", given, layout.states)
        states = np.arange(layout.states, dtype=first.dtype)
        return checks.floats(first == states if checks.is_traced(first) else states == int(first))
    if array.shape not in ((layout.states,), layout.state_sizes):
        raise ValueError(
            f"start must be a state or {layout.states} probabilities, but its shape is {array.shape}"
        )
    return checks.floats(checks.distributions("start", array.ravel()))


@dataclasses.dataclass(frozen=True)
class Tables:
    """Reads arrays into tables. If ``factored``, a Python list holds one array for each factor."""

    layout: Layout
    factored: bool

    def transitions(self, name: str, given: object, check: Check) -> Any:
        return self._table(
            name, given, check, self.layout.transition_scopes, self.layout.state_sizes
        )

    def rewards(self, name: str, given: object, check: Check, columns: int | None = None) -> Any:
        scopes = self.layout.reward_scopes
        table = self._table(name, given, check, scopes, [columns] * len(scopes))
        return table if columns else table[0]

    def _table(
        self,
        name: str,
        given: Any,
        check: Check,
        scopes: Sequence[Scope],
        columns: Sequence[int | None],
    ) -> Any:
        layout = self.layout
        factors = []
        per_factor = self.factored and isinstance(given, list)
        if per_factor and len(given) != len(scopes):
            raise ValueError(
                f"{name} is a list, so it needs one entry for each of the {len(scopes)} factors, "
                f"not {len(given)}: give a number, tuple or array to use one value for all"
            )
        for index, (scope, count) in enumerate(zip(scopes, columns, strict=True)):
            label = f"{name}[{index}]" if per_factor else name
            rows = [layout.sizes[variable] for variable in scope]
            steps = [layout.horizon] if layout.by_step else []
            shape = (*steps, *rows, *([count] if count else []))
            axes = ["step"] if layout.by_step else []
            axes.append("scope sizes" if self.factored else "state, action")
            array = checks.finite(label, given[index] if per_factor else given)
            array = checks.broadcast(
                label, array, shape, ", ".join([*axes, "outcome"] if count else axes)
            )
            factors.append(check(label, array).reshape(layout.blocks, *rows, count or 1))
        return layout.table(scopes, factors, jnp if checks.is_traced(factors) else np)
