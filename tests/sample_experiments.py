"""Every built-in part, in the experiments whose manifests tests/reference keeps for each format."""

import numpy as np

import itcb_jax as itcb

FEATURES = [[1.0, 0.0], [0.5, 2.0], [0.0, 1.0]]
MOVES = [[[0.25, 0.75], [1.0, 0.0]], [[0.5, 0.5], [0.0, 1.0]]]


def _fixed(prior, parameter):
    return {"prior": prior, "world": prior.environment(parameter)}


def _factored():
    return itcb.factored_mdp([2, 3], [2], [[0, 2], [0, 1]], [[0]], 2)


def _gaussian_mdp(*sizes, **settings):
    return itcb.tabular_mdp(*sizes, reward_prior=itcb.gaussian_rewards(0.5, 2, 0.25), **settings)


EXPERIMENTS = {
    "bernoulli": lambda: (
        _fixed(itcb.bernoulli_bandit(3, reward_prior=(1, 2)), [0.25, 0.5, 0.75])
        | {"agents": {"a": itcb.bayes_ucb(1, 0.5), "b": itcb.information_directed(8)}}
    ),
    "linear": lambda: (
        _fixed(itcb.linear_bandit(FEATURES, 1, [1, 4], 0.5, clip=(0, 3)), [0.5, 1])
        | {"agents": {"a": itcb.gp_ucb(0.125), "b": itcb.lin_ucb(ridge=4)}}
    ),
    "posterior": lambda: {"prior": itcb.bernoulli_bandit(2).update_from_log([0, 1], [1, 0])},
    "diverging posterior": lambda: {
        "prior": itcb.bernoulli_bandit(2).update_from_log([0, 1], [1, 0]),
        "record": "divergence",
    },
    "contextual": lambda: {
        "prior": itcb.contextual_linear_bandit(itcb.sphere_actions(4, 2, 2)),
        "agents": {"a": itcb.epsilon_greedy(0.25), "b": itcb.greedy()},
        "record": ["reward", "divergence"],
    },
    "drawn": lambda: {"prior": itcb.linear_bandit(itcb.uniform_actions(4, 2))},
    "spanned": lambda: {"prior": itcb.linear_bandit(np.eye(2, 30))},
    "deferred": lambda: {"prior": itcb.linear_bandit(np.eye(200, 384))},
    "process": lambda: {"prior": itcb.gaussian_process_bandit(np.diag([1, 4]))},
    "tabular": lambda: {
        "prior": itcb.tabular_mdp(6, 2, 3, start=0),
        "world": itcb.worlds.river_swim(6, 3),
        "agents": {"a": itcb.tight_ucb(), "b": itcb.ucbvi(), "c": itcb.ucrl2(), "d": itcb.rlsvi()},
    },
    "recorders": lambda: {
        "prior": itcb.tabular_mdp(2, 2, 2),
        "record": ["coverage", "width", "transition_width", "rate", "cold_visits", "equation"],
    },
    "branches": lambda: {
        "prior": _gaussian_mdp(2, 2, 2),
        "world": itcb.worlds.from_arrays(MOVES, np.arange(8).reshape(2, 2, 2), 2, noise_std=0.5),
    },
    "deep sea": lambda: {
        "prior": _gaussian_mdp(2, 2, 2, by_step=True),
        "world": itcb.worlds.deep_sea(2, 0.5),
    },
    "factored": lambda: {"prior": _factored()},
    "flattened": lambda: {"prior": itcb.tabular_mdp(6, 2, 2), "world": itcb.flatten(_factored())},
}


def experiment(name):
    usual = {"agents": {"a": itcb.uniform_random()}, "record": "regret", "periods": 2, "seeds": 1}
    return usual | EXPERIMENTS[name]()
