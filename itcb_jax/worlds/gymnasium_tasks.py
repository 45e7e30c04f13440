"""Gymnasium tasks that publish their transition table."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from itcb_jax.extras import optional_module
from itcb_jax.models.mdp.environment import MDPEnvironment
from itcb_jax.numerics import checks
from itcb_jax.numerics.overrides import overrides
from itcb_jax.planning.sparse import prefers_sparse
from itcb_jax.worlds.assembly import (
    branch_payments,
    environment,
    slotted_environment,
    tabular_layout,
)

# The wrappers that pass on every action, state, reward and termination as it is.
_HARMLESS = (
    *("TimeLimit", "PassiveEnvChecker", "OrderEnforcing", "RecordEpisodeStatistics"),
    *("HumanRendering", "RenderCollection", "RecordVideo", "AddWhiteNoise", "ObstructView"),
)


class _Branches(NamedTuple):
    """Gymnasium's table as [branch, action, state] arrays, padded with branches of chance 0."""

    chances: np.ndarray
    successors: np.ndarray
    rewards: np.ndarray
    ends: np.ndarray


def from_gymnasium(
    env: Any, horizon: int | None = None, options: dict[str, Any] | None = None
) -> MDPEnvironment:
    """The MDP of a task that publishes its table ``P``, as FrozenLake, CliffWalking and Taxi do.

    Rewards are paid as the task pays them. Terminal states absorb and pay nothing more. States keep
    their numbers; if one is entered both by steps that end the episode and by steps that do not,
    the former lead to one further state instead.

    Args:
        env: a Gymnasium environment, or its id. Its wrappers may only limit time, check, record
            or render.
        horizon: the steps in an episode. The default is the least of the task's time limits.
        options: with an id, arguments for ``gymnasium.make``, such as ``{"is_slippery": False}``.
    """
    if options is not None and not (isinstance(env, str) and isinstance(options, dict)):
        raise ValueError("options must be a dict, and goes with an id for env")
    if isinstance(env, str):
        gymnasium = optional_module("gymnasium", "gymnasium")
        try:
            made = gymnasium.make(env, **options or {})
        except (gymnasium.error.Error, TypeError, KeyError) as error:
            raise ValueError(
                f"env: Gymnasium cannot make {env!r} with options {options}: {error}"
            ) from None
        with made:
            return from_gymnasium(made, horizon)

    task = _tabular_task(env)
    horizon = _time_limit(env) if horizon is None else horizon
    states, actions = int(task.observation_space.n), int(task.action_space.n)
    tabular_layout(states, actions, horizon, slots=1)
    start = checks.distributions("env's initial_state_distrib", task.initial_state_distrib)
    if start.shape != (states,):
        raise ValueError(
            f"env's initial_state_distrib must have {states} entries, not {start.shape}"
        )
    branches = _absorbing(_read(task.P, states, actions), start > 0)

    slots = len(branches.chances)
    layout = tabular_layout(branches.chances.shape[-1], actions, horizon, slots=slots)
    chances, successors, rewards, _ = (x.reshape(len(x), -1) for x in branches)
    # Chances of 0 and 1 pay exactly too, and let a Beta prior learn the task.
    noise_std = None if np.isin(rewards, (0, 1)).all() else 0.0
    paid = branch_payments(successors, chances, rewards, noise_std)
    start = np.pad(start, (0, layout.states - states))
    if prefers_sparse(layout.states, actions, slots):
        return slotted_environment(layout, successors, chances, paid, start)
    transitions = np.zeros((layout.states, chances.shape[1]))
    np.add.at(transitions, (successors, np.indices(chances.shape)[1]), chances)
    return environment(layout, transitions, paid, start)


def _tabular_task(env: Any) -> Any:
    """The environment inside any wrappers, if its table tells the whole truth."""
    gymnasium = optional_module("gymnasium", "gymnasium")
    if not isinstance(env, gymnasium.Env):
        raise ValueError(f"env must be a Gymnasium environment or its id, not {env!r:.60}")
    task = env.unwrapped
    spaces = task.observation_space, task.action_space
    is_numbered = all(isinstance(x, gymnasium.spaces.Discrete) and x.start == 0 for x in spaces)
    if not (is_numbered and hasattr(task, "P") and hasattr(task, "initial_state_distrib")):
        raise ValueError(
            f"env must number its states and actions from 0, and publish P and "
            f"initial_state_distrib, but {type(task).__name__} does not: use from_arrays"
        )
    if getattr(task, "fickle_passenger", False):
        raise ValueError("env's table leaves out its fickle passenger: set fickle_passenger=False")
    _require_unchanged(gymnasium, env)
    return task


def _wrappers(gymnasium: ModuleType, env: Any) -> Iterator[Any]:
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env


def _require_unchanged(gymnasium: ModuleType, env: Any) -> None:
    """Refuse any code that stands between the table and what an agent sees."""
    # Exact types, since a subclass may do anything.
    harmless = {gymnasium.Wrapper, *(getattr(gymnasium.wrappers, name) for name in _HARMLESS)}
    wrappers, task = list(_wrappers(gymnasium, env)), env.unwrapped
    for wrapper in wrappers:
        if type(wrapper) not in harmless:
            raise ValueError(
                f"env's table leaves out its wrapper {type(wrapper).__name__}: remove it, and give "
                "any change that it makes to from_arrays"
            )
    # A task of the user's own vouches for its table. One of Gymnasium's does so for its own methods.
    publishers = [x for x in type(task).__mro__ if x.__module__.startswith("gymnasium.envs.")]
    for method in "step", "reset":
        is_replaced = any(method in vars(layer) for layer in (*wrappers, task))
        if is_replaced or (publishers and overrides(task, publishers[0], method)):
            raise ValueError(
                f"env's table leaves out {type(task).__name__}'s own {method}(): make the change in "
                "P and initial_state_distrib instead, or use from_arrays"
            )


def _time_limit(env: Any) -> int:
    gymnasium = optional_module("gymnasium", "gymnasium")
    # ``env.spec`` shows only the outermost limit, and none if the task was not made from an id.
    limits = [
        wrapper._max_episode_steps
        for wrapper in _wrappers(gymnasium, env)
        if isinstance(wrapper, gymnasium.wrappers.TimeLimit)
    ]
    limit = min(limits, default=getattr(env.spec, "max_episode_steps", None))
    if limit is None:
        raise ValueError("env has no time limit: pass horizon=, the steps in an episode")
    return int(limit)


def _read(table: Any, states: int, actions: int) -> _Branches:
    try:
        lists = [[list(table[s][a]) for s in range(states)] for a in range(actions)]
        most = max(len(branches) for row in lists for branches in row)
        padded = [[x + [(0, 0, 0, False)] * (most - len(x)) for x in row] for row in lists]
        chances, successors, rewards, ends = np.array(padded, float).transpose(3, 2, 0, 1)
    except (LookupError, TypeError, ValueError):
        raise ValueError(
            "env's P[state][action] must list (probability, next state, reward, terminated) "
            "for every state and action"
        ) from None
    chances = checks.distributions("env's P", chances.T).T
    successors = np.asarray(checks.indices("each next state in env's P", successors, states))
    rewards = np.where(chances > 0, checks.finite("each reward in env's P", rewards), 0)
    return _Branches(chances, successors, rewards, (ends != 0) & (chances > 0))


def _absorbing(branches: _Branches, is_start: np.ndarray) -> _Branches:
    """Gymnasium ends episodes on steps, and its table may go on paying after them."""
    states = len(is_start)
    is_terminal = np.isin(np.arange(states), branches.successors[branches.ends])
    if (is_terminal & _reachable(branches, is_start)).any():
        branches = branches._replace(
            successors=np.where(branches.ends, states, branches.successors)
        )
        branches = _Branches(*(np.pad(x, ((0, 0), (0, 0), (0, 1))) for x in branches))
        is_terminal = np.arange(states + 1) == states
    branch, _, state = np.indices(branches.chances.shape)
    absorbed: list[Any] = [branch == 0, state, 0, False]
    pairs = zip(absorbed, branches, strict=True)
    return _Branches(*(np.where(is_terminal, inside, outside) for inside, outside in pairs))


def _reachable(branches: _Branches, is_start: np.ndarray) -> np.ndarray:
    """The states in which an episode can be under way."""
    goes_on = (branches.chances > 0) & ~branches.ends
    reached, frontier = is_start.copy(), np.flatnonzero(is_start)
    while frontier.size:
        following = np.unique(branches.successors[..., frontier][goes_on[..., frontier]])
        frontier = following[~reached[following]]
        reached[frontier] = True
    return reached
