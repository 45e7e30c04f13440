"""Ways to run agents through init, act and update alone, and small histories to feed them."""

import jax
import numpy as np

import itcb_jax as itcb
from support import keys

KEY = jax.random.key(0)


@jax.jit
def _choices(agent, keys, state):
    return jax.vmap(agent.act, (0, None))(keys, state)


def choices(agent, state, count=4000):
    """Many independent actions from one state."""
    return np.asarray(_choices(agent, keys(count), state))


def share_errors(chosen, chances):
    """How many standard errors lie between the actions' shares and their chances, at worst."""
    chances = np.asarray(chances, float)
    shares = np.bincount(np.ravel(chosen), minlength=len(chances)) / np.size(chosen)
    errors = np.sqrt(np.maximum(chances * (1 - chances), 1e-12) / np.size(chosen))
    return np.max(np.abs(shares - chances) / errors)


def after(agent, prior, actions, outcomes, periods=100):
    """The state after a history, given one period at a time as plain Python numbers."""
    state = agent.init(KEY, prior, periods)
    for period in range(len(actions if actions is not None else outcomes[0])):
        if actions is None:
            episode = itcb.Trajectory(*(part[period].tolist() for part in outcomes))
            state = agent.update(state, None, episode)
        else:
            state = agent.update(state, int(actions[period]), float(outcomes[period]))
    return state


def episodes(count, states, actions, horizon, gaussian=False, seed=0):
    """Random trajectories, which never take the last action in the last state."""
    rng = np.random.default_rng(seed)
    visited = rng.choice(states, (count, horizon + 1), p=rng.dirichlet(np.full(states, 3)))
    taken = rng.integers(actions, size=(count, horizon))
    taken[(visited[:, :-1] == states - 1) & (taken == actions - 1)] = 0
    means = rng.random((states, actions))[visited[:, :-1], taken]
    noisy = means + rng.normal(size=means.shape) if gaussian else rng.random(means.shape) < means
    return itcb.Trajectory(visited, taken, noisy.astype(float))


def tallies(log, states, actions, by_step=False):
    """Transition counts [step, state, action, next state] and reward sums [step, state, action]."""
    horizon = log.actions.shape[1]
    counts, sums = (
        np.zeros((horizon, states, actions, states)),
        np.zeros((horizon, states, actions)),
    )
    for visited, taken, paid in zip(*log, strict=True):
        for step in range(horizon):
            shared = step if by_step else slice(None)
            counts[shared, visited[step], taken[step], visited[step + 1]] += 1
            sums[shared, visited[step], taken[step]] += paid[step]
    return counts, sums


def is_greedy(policies, q):
    """Whether policies [..., step, state] take only best actions of q, [step, state, action]."""
    steps, states = np.indices(q.shape[:2])
    return bool(np.all(q[steps, states, policies] >= q.max(2) - 1e-4))
