"""In a sweep or a simulation, users' code means what it means in JAX."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import sparse

import itcb_jax as itcb
from itcb_jax.engine.batching import call_on
from itcb_jax.numerics.choice import NO_CHOICE
from support import final, keys

ARMS, SEEDS, PERIODS = 4, 16, 1000
PRIOR = itcb.bernoulli_bandit(ARMS)


class Ucb1(itcb.Agent):
    count: Callable = itcb.static()
    choose: Callable = itcb.static()

    def init(self, key, prior, periods):
        return jnp.zeros(ARMS), jnp.zeros(ARMS)

    def act(self, key, state):
        pulls, wins = state
        # An untried arm scores 0 / 0.
        return self.choose(wins / pulls + jnp.sqrt(2 * jnp.log(pulls.sum() + 1) / pulls))

    def update(self, state, action, outcome):
        return self.count(state[0], action), state[1].at[action].add(outcome)


def by_adding(pulls, arm):
    return pulls.at[arm].add(1)


def by_applying(pulls, arm):
    return pulls.at[arm].apply(lambda n: n + 1)


def untried_first(scores):
    return jnp.argmax(jnp.where(jnp.isnan(scores), jnp.inf, scores))


def first_nan(scores):
    return jnp.arange(ARMS)[jnp.argmax(scores)]


@pytest.mark.optimised  # Unoptimised, JAX 0.10 rounds the worlds of these programs differently.
def test_three_ways_to_write_ucb1_have_one_regret():
    agents = {
        "plain": Ucb1(by_adding, untried_first),
        "apply": Ucb1(by_applying, untried_first),
        "nan": Ucb1(by_adding, first_nan),
    }
    results = itcb.sweep(PRIOR, agents, PERIODS, SEEDS, record=["regret"], at=[PERIODS])
    plain = final(results, agent="plain")
    assert 10 < plain.mean() < 80
    for name in "apply", "nan":
        np.testing.assert_array_equal(final(results, agent=name), plain, err_msg=name)


def branched(period, outcome):
    pair = lax.cond(
        period % 2 == 0, lambda a, b: (a + outcome, a * 2), lambda a, b: (a, b), 1.0, 2.0
    )
    return sum(pair)


def sparse_product(period, outcome):
    matrix = sparse.BCOO.fromdense(jnp.array([[outcome, 0.0], [2 * outcome, 3.0]]), nse=3)
    return (matrix @ jnp.ones(2)).sum()


def through_a_reference(period, outcome):
    tally = jax.new_ref(jnp.zeros(2))
    tally[period % 2] += outcome + 1
    return tally[0]


class Measured(itcb.Recorder):
    function: Callable = itcb.static()
    reads_belief = False

    def measure(self, moment, action, outcome):
        return {"value": self.function(moment.period, outcome), "outcome": outcome}


@pytest.mark.parametrize(
    ("function", "formula"),
    [
        (branched, lambda is_even, outcome: 3 + is_even * outcome),
        (sparse_product, lambda is_even, outcome: 3 + 3 * outcome),
        (through_a_reference, lambda is_even, outcome: is_even * (outcome + 1)),
    ],
)
def test_a_recorder_may_use_any_of_jax(function, formula):
    totals = itcb.sweep(PRIOR, itcb.uniform_random(), 6, SEEDS, record={"x": Measured(function)})
    values, outcomes = (np.diff(totals[x].squeeze(), prepend=0) for x in ("x_value", "x_outcome"))
    assert 0 < outcomes.mean() < 1
    np.testing.assert_array_equal(values, formula(np.arange(6) % 2 == 0, outcomes))


@pytest.mark.parametrize("engine", ["lanes", "vmap"])
def test_a_simulation_may_hold_a_mutable_reference(engine):
    record = {"x": Measured(through_a_reference)}
    totals = jax.vmap(
        lambda key: itcb.simulate(
            key, PRIOR, itcb.uniform_random(), 6, record=record, engine=engine
        )
    )(keys(4))
    values, outcomes = (np.diff(totals[x], prepend=0) for x in ("x_value", "x_outcome"))
    assert 0 < outcomes.mean() < 1
    np.testing.assert_array_equal(values, (np.arange(6) % 2 == 0) * (outcomes + 1))


def test_information_directed_sampling_flags_nan_without_help_from_argmax():
    def act_after(key, outcome):
        belief = itcb.linear_bandit(np.eye(3)).update(0, outcome)
        return itcb.information_directed(8).act(key, belief)

    run = jax.vmap(lambda *arguments: call_on("lanes", act_after, *arguments))
    actions = run(keys(2), jnp.array([1.0, jnp.nan]))
    assert actions[0] >= 0 and actions[1] == NO_CHOICE
