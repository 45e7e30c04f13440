"""Every public function, with each argument in turn replaced by something a user might pass."""

import inspect
import re
import warnings

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import itcb_jax as itcb
from itcb_jax.experiments.catalogue import kinds
from itcb_jax.sweeps.plan import plan_sweep
from support import final

KEY = jax.random.key(0)
BANDIT, MDP = itcb.bernoulli_bandit(2), itcb.tabular_mdp(2, 2, 2)
KINDS = {name: function for section in kinds().values() for name, function in section.items()}
FORMULAS = {
    name: getattr(itcb, name)
    for name in itcb.__all__
    if re.search("(dirichlet|gaussian)_information", name)
}


def simulate(key, prior, agent, periods, world=None, record="regret", at=None):
    jax.eval_shape(
        lambda: itcb.simulate(key, prior, agent, periods, world=world, record=record, at=at)
    )


def sweep(prior, agents, periods, seeds, seed=0, world=None, record="regret", at=None, grid=None):
    plan_sweep(prior, agents, periods, seeds, seed, world, record, at, grid)


def factored(sizes):
    return itcb.factored_mdp(sizes, [2], [[0], [1]], [[0]], 2)


FUNCTIONS = KINDS | FORMULAS | {"simulate": simulate, "sweep": sweep}
FUNCTIONS |= {"optimal_value": itcb.optimal_value, "optimistic_values": itcb.optimistic_values}
FUNCTIONS |= {
    "update": BANDIT.update,
    "confidence_set": MDP.confidence_set,
    "environment": BANDIT.environment,
}
GOOD = {
    **dict.fromkeys(
        ["arms", "states", "actions", "horizon", "count", "dim", "n", "periods", "seeds"], 2
    ),
    **{"size": 2, "lag": 2, "rows": 2, "columns": 2, "factor": 0.5},
    **{
        "state_sizes": [2],
        "action_sizes": [2],
        "transition_scopes": [[0, 1]],
        "reward_scopes": [[0]],
    },
    **{"transitions": np.full((2, 2, 2), 0.5), "rewards": np.eye(2), "env": "FrozenLake-v1"},
    **{
        "alpha": [1, 2],
        "cov": np.eye(2),
        "action": 1,
        "outcome": 1,
        "noise_std": 1,
        "delta": 0.1,
        "means": 0.5,
    },
    **{
        "key": KEY,
        "prior": BANDIT,
        "agent": itcb.thompson(),
        "agents": {"ts": itcb.thompson()},
        "belief": MDP,
    },
    "world": itcb.worlds.from_arrays(np.full((2, 2, 2), 0.5), np.eye(2), 2),
}
OWN = {
    "bernoulli_arms": {"means": [0.5, 0.25]},
    "linear_bandit": {"actions": np.eye(2)},
    "contextual_linear_bandit": {"actions": itcb.sphere_actions(2, 2)},
    "logistic_bandit": {"actions": np.eye(2)},
    "contextual_logistic_bandit": {"actions": itcb.sphere_actions(2, 2)},
    "semi_bandit": {"items": 2, "choose": 1},
    "switching": {"world": BANDIT, "rate": 0.5},
    "scheduled": {"worlds": [BANDIT.environment(0.5)] * 2, "changes": [3]},
    "gaussian_process_bandit": {"points": [0, 1]},
    "gaussian_information": {"action": [1, 0]},
    "gaussian_information_after": {"actions": np.eye(2)},
}
NEVER_VALID = [np.nan, np.inf, [1, np.nan], "many", 1j, [[1], [1, 2]], object()]
SOMETIMES_VALID = [
    None,
    0,
    -1,
    0.5,
    1e30,
    True,
    [],
    [[]],
    [1, 1],
    np.ones((3, 5, 7)),
    np.int8(1),
    {"a": 1},
]
# Where an error uses another word for the argument.
SYNONYMS = {
    "prior": "prior|world",
    "agents": "agent",
    "points": "points|kernel",
    "env": "env|many",
    "state_sizes": "state",
}


def call(name, argument=None, value=None):
    parameters = inspect.signature(FUNCTIONS[name]).parameters
    good = {key: GOOD.get(key) for key, x in parameters.items() if x.default is x.empty}
    good |= OWN.get(name, {})
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        result = FUNCTIONS[name](**good | ({argument: value} if argument else {}))
        # A reward prior's arrays are checked where their shape is known.
        return (
            itcb.tabular_mdp(2, 2, 2, reward_prior=result) if name.endswith("_rewards") else result
        )


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_argument_gives_a_sound_result_or_an_error_that_names_it(name):
    call(name)
    for argument in inspect.signature(FUNCTIONS[name]).parameters:
        for index, value in enumerate(NEVER_VALID + SOMETIMES_VALID):
            case = f"{name}({argument}={value!r:.30})"
            try:
                result = call(name, argument, value)
            except ValueError as error:
                assert re.search(SYNONYMS.get(argument, argument), str(error)), f"{case}: {error}"
            else:
                assert index >= len(NEVER_VALID), f"{case} was accepted"
                assert not any(np.isnan(leaf).any() for leaf in jax.tree.leaves(result)), case


@settings(max_examples=60)
@given(
    st.lists(st.integers(-1, 3), max_size=3),
    st.lists(st.lists(st.integers(-1, 3), max_size=3), max_size=3),
)
def test_a_factored_mdp_is_accepted_exactly_when_it_is_well_formed(sizes, scopes):
    in_range = all(0 <= variable <= len(sizes) for scope in scopes for variable in scope)
    distinct = all(len(set(scope)) == len(scope) for scope in scopes)
    if sizes and min(sizes) > 0 and len(scopes) == len(sizes) and in_range and distinct:
        assert itcb.factored_mdp(sizes, [2], scopes, [[]], 2).layout.states == np.prod(sizes)
    else:
        with pytest.raises(ValueError, match=r"state_sizes|transition_scopes"):
            itcb.factored_mdp(sizes, [2], scopes, [[]], 2)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: itcb.tabular_mdp(2, 2, 2, transition_prior=[0, 0]), "positive entry in every row"),
        (lambda: itcb.tabular_mdp(2, 2, 2, start=[0.5, 0.4]), "start needs rows that sum to 1"),
        (lambda: itcb.linear_bandit(np.eye(2), noise_std=0), "noise_std must be positive"),
        (lambda: sweep(BANDIT, GOOD["agents"], 2, 2, grid={"mean": [1]}), "names a statistic"),
        (
            lambda: sweep(
                itcb.linear_bandit(np.eye(2)),
                GOOD["agents"],
                2,
                2,
                world=itcb.linear_bandit(itcb.sphere_actions(2, 2)),
            ),
            "draw both",
        ),
        (
            lambda: sweep(factored([2, 3]), GOOD["agents"], 2, 2, world=factored([3, 2])),
            "state_sizes",
        ),
        (lambda: itcb.tabular_mdp(10**6, 2, 2), "too large.*GiB"),
        (lambda: itcb.factored_mdp([2] * 29, [2], [[]] * 29, [[]], 2), "too large.*GiB"),
        (lambda: sweep(BANDIT, {"ts": itcb.thompson}, 2, 2), "call it"),
        (
            lambda: sweep(BANDIT, GOOD["agents"], 2, 2, world=itcb.bernoulli_bandit(3)),
            "world has 3 actions",
        ),
        (lambda: sweep(BANDIT, GOOD["agents"], 2, 2, grid={"noise": [1]}), "nothing takes 'noise'"),
    ],
)
def test_common_mistakes(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(
    ("prior", "information"),
    [
        (itcb.tabular_mdp(1, 1, 1), np.log(2) - 0.5),
        (itcb.factored_mdp([1], [1], [[]], [[]], 1), np.log(2) - 0.5),
        (itcb.linear_bandit([[1]]), np.log(2) / 2),
        (itcb.linear_bandit([[0, 0], [1, 1]], cov=0), 0),
    ],
    ids=["tabular", "factored", "linear", "certain"],
)
@pytest.mark.slow
def test_the_smallest_problems_for_one_seed_and_one_period(prior, information):
    results = itcb.sweep(
        prior, {"ts": itcb.thompson(), "ucb": itcb.information_ucb()}, periods=1, seeds=1
    )
    np.testing.assert_allclose(final(results), 0, atol=1e-7)
    np.testing.assert_allclose(final(results, "information"), information, rtol=1e-5)
