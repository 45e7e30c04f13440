"""Faults that any agent could have. Each pair of agent and model compiles once, under plain vmap."""

import functools
import inspect

import jax
import numpy as np
import pytest
from agents.driving import KEY, share_errors
from jax import lax

import itcb_jax as itcb
from itcb_jax.experiments.support import default_agents
from support import keys

SEEDS, PERIODS = 600, 24
FEATURES = np.random.default_rng(0).normal(size=(4, 3))
# Action a leads to state a % 2. The best is not the one that pays at once.
MOVES = np.eye(2)[np.arange(4) % 2]
PAYS = np.array([[1, 0, 0, 0], [0, 0, 0, 1]])


def model(name, case):
    if name == "linear":
        settings = {"tied": (FEATURES[[0] * 4],), "known": (FEATURES, [1.0, -2.0, 0.5], 0.0)}
        return itcb.linear_bandit(*settings.get(case, (FEATURES,)))
    pays = np.stack([PAYS, 1 - PAYS], -1) if case == "known" else np.ones((2, 4, 2))
    if name == "bernoulli":
        return itcb.bernoulli_bandit(4, reward_prior=pays[1])
    moves = MOVES if case == "known" else None
    return itcb.tabular_mdp(2, 4, 2, transition_prior=moves, reward_prior=pays)


UCB = {"delta": (0.1, 0.001), "scale": (0.05, 0.5)}
DRAWS = {"samples": (8, 4), "prior_count": (1.0, 0.2), "scale": (1.0, 0.5)}
SCALE = {"scale": (1.0, 0.5)}
BY_SAMPLES = itcb.ucb1, itcb.ucb_tuned, itcb.moss, itcb.kl_ucb
BOTH = ["linear", "mdp"]
# For each agent: its models, and for each setting the value to test at and another.
AGENTS = {
    itcb.thompson: (BOTH, {}),
    itcb.information_ucb: (["bernoulli", *BOTH], UCB),
    itcb.tight_ucb: (BOTH, UCB),
    itcb.horizon_ucb: (["bernoulli", "mdp"], {"schedule": ("horizon", "frequency")}),
    itcb.uniform_random: (BOTH, {}),
    itcb.greedy: (BOTH, {"estimate": ("posterior", "empirical")}),
    itcb.epsilon_greedy: (["mdp"], {"epsilon": (0.1, 0.3), "estimate": ("posterior", "empirical")}),
    itcb.lin_ucb: (["linear"], UCB | {"ridge": (None, 5.0), "norm_bound": (None, 50.0)}),
    itcb.gp_ucb: (["linear"], UCB),
    itcb.bayes_ucb: (["linear", "bernoulli"], {"log_power": (0.0, 1.0), "scale": (1.0, 0.5)}),
    itcb.information_directed: (
        ["linear"],
        {"samples": (16, 8), "information": ("variance", "mutual")},
    ),
    **dict.fromkeys([*BY_SAMPLES, itcb.gittins], (["bernoulli"], SCALE)),
    itcb.knowledge_gradient: (["bernoulli", "linear"], SCALE),
    itcb.top_two_thompson: (["bernoulli", "linear"], {"beta": (0.5, 0.7), "redraws": (2, 3)}),
    itcb.ucbvi: (
        ["mdp"],
        UCB
        | {"scale": (0.002, 0.01), "bonus": ("bernstein", "hoeffding"), "monotone": (True, False)},
    ),
    itcb.k_learning: (["mdp"], {"temperature": ("optimised", "scheduled"), "scale": (1.0, 0.3)}),
    itcb.regularised_ids: (["mdp"], {"scale": (1.0, 0.1)}),
    itcb.opsrl: (["mdp"], DRAWS),
    itcb.bayes_ucbvi: (["mdp"], DRAWS | {"quantile": (0.85, 0.6)}),
    itcb.ensemble_sampling: (["linear"], {"members": (8, 4)}),
    itcb.tsde: ([], {}),  # One step's regret may be negative there. See test_continuing.py.
    itcb.ucrl2: (["mdp"], UCB),
    itcb.rlsvi: (
        ["mdp"],
        {"noise_std": (0.5, 1.0), "prior_mean": (0.0, 1.0), "prior_count": (1.0, 0.2)},
    ),
}
PAIRS = [(build, name) for build, (models, _) in AGENTS.items() for name in models]
IGNORE_THE_PRIOR = itcb.uniform_random, itcb.ucbvi, itcb.ucrl2, itcb.rlsvi, *BY_SAMPLES


@jax.jit
@functools.partial(jax.vmap, in_axes=(0, None, None))
def _play(key, agent, prior):
    world_key, key = jax.random.split(key)
    world = prior.sample(world_key)

    def period(state, pair):
        action = agent.act(pair[0], state)
        state = agent.update(state, action, world.step(pair[1], action))
        return state, (action, world.optimal_value() - world.value(action))

    return lax.scan(period, agent.init(KEY, prior, PERIODS), jax.random.split(key, (PERIODS, 2)))[1]


def play(build, name, case="usual", **changes):
    """Actions and regrets, [seed, period, ...]."""
    settings = {setting: values[0] for setting, values in AGENTS[build][1].items()} | changes
    return jax.device_get(_play(keys(SEEDS), build(**settings), model(name, case)))


def test_every_agent_and_setting_is_listed():
    builders = [getattr(itcb, name) for name in default_agents()]
    expected = {build: set(inspect.signature(build).parameters) for build in builders}
    assert {build: set(settings) for build, (_, settings) in AGENTS.items()} == expected


@pytest.mark.parametrize(("build", "name"), PAIRS)
@pytest.mark.slow
class TestEveryAgent:
    def test_four_tied_actions_are_each_chosen_a_quarter_of_the_time(self, build, name):
        actions = play(build, name, "tied")[0]
        # Identical actions of a linear bandit stay tied.
        tied = actions if name == "linear" else actions[:, 0]
        if tied.dtype.kind == "f":  # A stochastic policy shows its chances.
            np.testing.assert_allclose(tied, 0.25, atol=1e-6)
            return
        assert share_errors(tied, [0.25] * 4) < 4 < share_errors(tied, [0.35, 0.25, 0.25, 0.15])

    def test_regret_is_never_negative(self, build, name):
        actions, regrets = play(build, name)
        assert actions.min() >= 0
        assert regrets.min() >= -1e-6
        assert regrets.max() > 0.1

    def test_knowing_theta_costs_no_regret_unless_the_prior_is_ignored(self, build, name):
        changes = {"epsilon": 0.0} if build is itcb.epsilon_greedy else {}
        regrets = play(build, name, "known", **changes)[1]
        assert (np.abs(regrets).max() <= 1e-6) == (build not in IGNORE_THE_PRIOR)

    def test_any_one_setting_changes_the_actions(self, build, name):
        usual = play(build, name)[0]
        np.testing.assert_array_equal(play(build, name)[0], usual)
        for setting, (_, other) in AGENTS[build][1].items():
            assert (play(build, name, **{setting: other})[0] != usual).any(), setting
