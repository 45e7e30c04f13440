"""Agents outside the simulator: one real observation at a time, or a log in one call."""

import jax
import numpy as np
import pytest
from agents.driving import KEY, after, episodes

import itcb_jax as itcb

ACTIONS, PAID = [0, 2, 2, 1, 3, 2], [1, 0, 1, 1, 0, 1]
FEATURES = np.random.default_rng(0).normal(size=(6, 4, 3))
MODELS = {
    "linear": lambda: itcb.linear_bandit(FEATURES[0]),
    "bernoulli": lambda: itcb.bernoulli_bandit(4),
    "mdp": lambda: itcb.tabular_mdp(3, 4, 3),
}
CASES = [
    (itcb.thompson(), "linear"),
    (itcb.thompson(), "mdp"),
    (itcb.information_ucb(), "mdp"),
    (itcb.tight_ucb(), "linear"),
    (itcb.uniform_random(), "bernoulli"),
    (itcb.epsilon_greedy(estimate="empirical"), "bernoulli"),
    (itcb.lin_ucb(), "linear"),
    (itcb.gp_ucb(), "linear"),
    (itcb.bayes_ucb(), "bernoulli"),
    (itcb.information_directed(8), "bernoulli"),
    (itcb.ucbvi(scale=0.002), "mdp"),
    (itcb.ucrl2(scale=0.05), "mdp"),
    (itcb.rlsvi(), "mdp"),
]


def history(name):
    return (None, episodes(6, 3, 4, 3)) if name == "mdp" else (ACTIONS, PAID)


def assert_same(left, right):
    assert jax.tree.structure(left) == jax.tree.structure(right)
    for pair in zip(jax.tree.leaves(left), jax.tree.leaves(right), strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("agent", "name"), CASES, ids=lambda x: x if isinstance(x, str) else type(x).__name__
)
def test_a_log_equals_repeated_updates(agent, name):
    prior, log = MODELS[name](), history(name)
    stepped = after(agent, prior, *log)
    assert_same(agent.update_from_log(agent.init(KEY, prior, 100), *log), stepped)
    if (posterior := agent.posterior(stepped)) is not None:
        direct = prior.update_from_log(*log)
        assert_same(posterior.replace(moments=None) if name == "linear" else posterior, direct)


def test_a_contextual_log_equals_repeated_observations_and_updates():
    prior, agent = itcb.contextual_linear_bandit(itcb.sphere_actions(4, 3)), itcb.gp_ucb()
    state = start = agent.init(KEY, prior, 100)
    for shown, action, outcome in zip(FEATURES.tolist(), ACTIONS, PAID, strict=True):
        state = agent.update(agent.observe(state, shown), action, outcome)
    assert_same(agent.update_from_log(start, ACTIONS, PAID, FEATURES), state)
    assert_same(prior.update_from_log(ACTIONS, PAID, FEATURES), state.belief)
    assert agent.update_from_log(start, [], [], FEATURES[:0]) is start
    with pytest.raises(ValueError, match=r"contexts must be \[6, count, 3\]"):
        agent.update_from_log(start, ACTIONS, PAID, FEATURES[1:])
    with pytest.raises(ValueError, match="with_context"):
        agent.act(KEY, start)


def test_driving_by_hand_learns_and_stops_compiling(caplog):
    agent, rng = itcb.gp_ucb(), np.random.default_rng(0)
    state, means, chosen = agent.init(KEY, MODELS["linear"](), 100), FEATURES[0] @ [2, -2, 2], []
    for period in range(40):
        with jax.log_compiles(period > 0):
            chosen.append(int(agent.act(jax.random.fold_in(KEY, period), state)))
            state = agent.update(state, chosen[-1], rng.normal(means[chosen[-1]]))
    assert np.bincount(chosen).argmax() == means.argmax()
    assert "Compiling" not in caplog.text
    with jax.log_compiles():
        jax.jit(lambda state: state.period)(state)
    assert "Compiling" in caplog.text


@pytest.mark.parametrize(
    "agent", [itcb.thompson(), itcb.information_ucb(), itcb.greedy("empirical")]
)
@pytest.mark.parametrize(("action", "outcome", "name"), [(4, 1, "action"), (0, 0.5, "outcome")])
def test_an_impossible_observation_is_refused(agent, action, outcome, name):
    state = agent.init(KEY, MODELS["bernoulli"](), 100)
    with pytest.raises(ValueError, match=name):
        agent.update(state, action, outcome)
    with pytest.raises(ValueError, match=name):
        agent.update_from_log(state, [0, action], [1, outcome])


@pytest.mark.parametrize("agent", [itcb.ucbvi(), itcb.ucrl2()])
def test_an_impossible_episode_is_refused(agent):
    state = agent.init(KEY, MODELS["mdp"](), 100)
    with pytest.raises(ValueError, match="states"):
        agent.update(state, None, itcb.Trajectory([0, 1, 2, 3], [0, 0, 0], [0, 0, 0]))
    with pytest.raises(ValueError, match=r"\[episode, step\]"):
        agent.update_from_log(state, None, itcb.Trajectory([0, 1, 2, 2], [0, 0, 0], [0, 0, 0]))
    with pytest.raises(ValueError, match="periods"):
        agent.init(KEY, MODELS["mdp"](), 0)
