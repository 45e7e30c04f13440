"""Where each agent runs, what it refuses, and what it warns of."""

import jax
import numpy as np
import pytest
from agents.driving import KEY

import itcb_jax as itcb
from itcb_jax.capabilities import is_suited
from itcb_jax.experiments.support import default_agents

MODELS = {
    "linear": lambda: itcb.linear_bandit(np.eye(3), clip=(0, 1)),
    "drawn": lambda: itcb.linear_bandit(itcb.sphere_actions(3, 2)),
    "contextual": lambda: itcb.contextual_linear_bandit(itcb.sphere_actions(3, 2)),
    "gp": lambda: itcb.gaussian_process_bandit("rbf", [0, 1, 2]),
    "bernoulli": lambda: itcb.bernoulli_bandit(3),
    "tabular": lambda: itcb.tabular_mdp(2, 2, 2),
    "gaussian": lambda: itcb.tabular_mdp(
        2, 2, 2, reward_prior=itcb.gaussian_rewards(), by_step=True
    ),
    "factored": lambda: itcb.factored_mdp([2, 2], [2], [[0, 2], [1]], [[0]], 2),
}
AGENTS = default_agents() | {
    "empirical": itcb.epsilon_greedy(estimate="empirical"),
    "lin_ucb": itcb.lin_ucb(ridge=1.0),
}


@pytest.mark.parametrize("model", MODELS)
def test_each_unsuited_pair_is_refused_by_name(model):
    """The test of named axes traces every other pair."""
    prior = MODELS[model]()
    refused = {name: x for name, x in AGENTS.items() if not is_suited(x.needs(), prior)}
    assert refused and ("empirical" in refused) == (model == "contextual")
    for agent in refused.values():
        with pytest.raises(itcb.UnsupportedError, match=f"{agent.kind_name()} is not.*it needs"):
            agent.init(KEY, prior, 5)


def test_a_sweep_refuses_before_it_compiles_any_agent(monkeypatch):
    monkeypatch.setattr(jax.stages.Lowered, "compile", lambda *_, **__: pytest.fail("compiled"))
    agents = {"fine": itcb.uniform_random(), "wrong": itcb.ucbvi()}
    with pytest.raises(itcb.UnsupportedError, match=r"'wrong' cannot run.*itcb\.flatten"):
        itcb.sweep(MODELS["factored"](), agents, 5, 4, record="regret")


@pytest.mark.parametrize(
    ("build", "setting", "value"),
    [
        (itcb.greedy, "estimate", "mean"),
        (itcb.epsilon_greedy, "epsilon", 1.5),
        (itcb.epsilon_greedy, "epsilon", np.nan),
        (itcb.lin_ucb, "ridge", 0),
        (itcb.lin_ucb, "norm_bound", -1),
        (itcb.gp_ucb, "delta", 0),
        (itcb.gp_ucb, "scale", [1, 2]),
        (itcb.bayes_ucb, "log_power", -1),
        (itcb.bayes_ucb, "scale", np.inf),
        (itcb.information_directed, "samples", 1),
        (itcb.information_directed, "samples", 10**9),
        (itcb.ucbvi, "bonus", "chernoff"),
        (itcb.ucbvi, "monotone", "no"),
        (itcb.ucrl2, "delta", 2),
        (itcb.rlsvi, "noise_std", -1),
        (itcb.rlsvi, "prior_mean", "high"),
        (itcb.rlsvi, "prior_count", 0),
    ],
)
def test_a_bad_setting_is_named(build, setting, value):
    with pytest.raises(ValueError, match=setting):
        build(**{setting: value})


@pytest.mark.parametrize(
    ("agent", "sound", "broken", "words"),
    [
        (itcb.ucbvi(), "tabular", "gaussian", "bounded rewards"),
        (itcb.ucrl2(), "tabular", "gaussian", "bounded rewards"),
        (itcb.rlsvi(), "tabular", "gaussian", "bounded rewards"),
        (itcb.bayes_ucb(log_power=5), "bernoulli", "linear", "uniform priors"),
        (itcb.gp_ucb(), "gp", "bernoulli", "Gaussian arms"),
        (itcb.lin_ucb(norm_bound=1.5), "drawn", "linear", "norm_bound is 1.5"),
    ],
)
def test_caveats(agent, sound, broken, words):
    assert agent.caveats(MODELS[sound]()) == []
    assert words in agent.caveats(MODELS[broken]())[0]
