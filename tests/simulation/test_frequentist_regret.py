"""Mean regret in one world, where it varies little, against whole runs in NumPy.

The bonuses are scaled to where regret responds to them, so that one a tenth too wide fails.
"""

import numpy as np
import pytest
from simulation import numpy_runs

import itcb_jax as itcb
from support import errors_between, final

S, A, H, SEEDS, PERIODS = 3, 2, 3, 2048, 60
RNG = np.random.default_rng(0)
TRANSITIONS = RNG.dirichlet(np.ones(S), (S, A))
REWARDS = np.array([[0.2, 0.6], [0.9, 0.5], [0.3, 0.1]])


def assert_only_the_right_width_matches(reference, prior, world, agent_at):
    settings = {"world": world, "record": "regret", "grid": {"factor": [1, 1.1]}}
    results = itcb.sweep(prior, {"agent": agent_at}, PERIODS, SEEDS, **settings)
    right, wide = (errors_between(final(results, factor=x), reference) for x in (1, 1.1))
    print("ERR", right, wide, reference.mean())
    assert right < 4 < wide


@pytest.mark.parametrize(
    ("name", "width", "value", "others"),
    [
        ("ucbvi", "scale", 0.03, {}),
        ("ucrl2", "scale", 0.2, {}),
        ("rlsvi", "noise_std", 1.5, {"prior_mean": 1.0, "prior_count": 0.5}),
    ],
    ids=["ucbvi", "ucrl2", "rlsvi"],
)
def test_a_tabular_agent_has_the_regret_of_its_formula(name, width, value, others):
    copies = (np.broadcast_to(x, (SEEDS, *x.shape)) for x in (TRANSITIONS, REWARDS))
    run = numpy_runs.TabularRun(*copies, H, PERIODS)
    assert_only_the_right_width_matches(
        run.regret(getattr(numpy_runs, name), **{width: value}, **others),
        itcb.tabular_mdp(S, A, H),
        itcb.worlds.from_arrays(TRANSITIONS, REWARDS, H),
        lambda factor: getattr(itcb, name)(**{width: factor * value}, **others),
    )


def test_lin_ucb_has_the_regret_of_its_formula():
    actions, noise_std = np.random.default_rng(1).normal(size=(6, 3)), 0.7
    prior, theta = itcb.linear_bandit(actions, noise_std=noise_std), np.array([0.8, -0.5, 0.3])
    assert_only_the_right_width_matches(
        numpy_runs.lin_ucb_regret(actions, actions @ theta, noise_std, SEEDS, PERIODS, scale=0.5),
        prior,
        prior.environment(theta),
        lambda factor: itcb.lin_ucb(scale=0.5 * factor),
    )
