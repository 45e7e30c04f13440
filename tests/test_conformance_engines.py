"""The checks tell a fault of the lanes from rounding, and run users' code as it is now."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import itcb_jax as itcb
from itcb_jax.conformance import (
    ConformanceError,
    agreement,
    check_agent,
    check_model,
    check_recorder,
    check_world,
)
from itcb_jax.engine import selection
from itcb_jax.engine.kernel import kernel_of
from itcb_jax.engine.lanes import interpreter
from itcb_jax.fitting import random_logs

SETTINGS = {"shape": (), "pay": 1.0}


@jax.jit
def pay(key):
    return jnp.full(SETTINGS["shape"], SETTINGS["pay"])


class Arms(itcb.BanditEnvironment):
    def step(self, key, action):
        return self.means[action] + pay(key) - 1


class Vague(itcb.BanditBelief):
    """Its arms pay their means. It is cheap to compile, and never learns."""

    arms = 4

    def sample(self, key):
        return Arms(jnp.tanh(itcb.random.uniform(key, (4,))))

    def update(self, action, outcome):
        return self

    def random_action(self, key):
        return jnp.int32(0)


class Deafening(Arms):
    def step(self, key, action):
        return self.means[action] + 1e3 * jnp.tanh(itcb.random.uniform(key) - 0.5)


class Unlearnable(Vague):
    def sample(self, key):
        return Deafening(super().sample(key).means)


class Counting(itcb.Agent):
    """Its counts never change its actions, so only its state shows a fault."""

    def init(self, key, prior, periods):
        return {"pulls": jnp.zeros(4)}

    def act(self, key, state):
        return itcb.random.integers(key, 4)

    def update(self, state, action, outcome):
        return {"pulls": state["pulls"].at[action].apply(lambda n: n + 1)}


class Squashed(itcb.Recorder):
    def measure(self, moment, action, outcome):
        return jnp.tanh(outcome)


@pytest.fixture
def break_lanes(monkeypatch):
    """Has the lanes misread each equation as ``misread`` does."""

    def patch(misread):
        def walk(closed, inputs, shared, apply):
            return sound(closed, inputs, shared, lambda x, values: apply(misread(x), values))

        monkeypatch.setattr(interpreter, "_walk", walk)

    sound = interpreter._walk
    kernel_of.cache_clear()
    yield patch
    kernel_of.cache_clear()


def ignoring_apply(equation):
    if equation.primitive is not lax.scatter_p:
        return equation
    return equation.replace(params=equation.params | {"update_jaxpr": None})


def sine_for_tanh(equation):
    return equation.replace(primitive=lax.sin_p) if equation.primitive is lax.tanh_p else equation


def test_a_scatter_that_ignores_apply_is_caught(break_lanes):
    break_lanes(ignoring_apply)
    message = r'Counting gives other results in lanes.*: state_pulls on 64 of 64 .*engine="vmap"'
    with pytest.raises(ConformanceError, match=message):
        check_agent(Counting(), Vague())
    check_agent(Counting(), Vague(), engine="vmap")


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (lambda: check_world(Vague()), "Vague gives other results.* value on"),
        (lambda: check_model(Unlearnable()), "Unlearnable gives other results.* drawn_value on"),
        (
            lambda: check_recorder(Squashed(), Vague(), Counting(), Arms(jnp.arange(4.0))),
            r"Squashed gives other results.*: measured on 64",
        ),
    ],
)
@pytest.mark.slow
def test_every_check_compares_the_engines(break_lanes, check, message):
    break_lanes(sine_for_tanh)
    with pytest.raises(ConformanceError, match=message):
        check()


def test_lanes_that_crash_or_cannot_load_leave_a_way_on(break_lanes, monkeypatch):
    break_lanes(lambda equation: 1 / 0)
    with pytest.raises(ConformanceError, match=r'lanes raised ZeroDivisionError.*engine="vmap"'):
        check_world(Vague())
    monkeypatch.setattr(selection, "_missing_for_lanes", lambda: "a part is missing")
    with pytest.warns(selection.EngineWarning):
        check_world(Vague())


class Tied(itcb.Agent):
    """Each score is the same sum in another order, so rounding alone decides, on every seed."""

    def init(self, key, prior, periods):
        return jnp.ones((4, 40), int)

    def act(self, key, counts):
        rolled = jnp.stack([jnp.roll(counts[0], 7 * arm) for arm in range(4)])
        return jnp.argmax(jnp.sum(1 / jnp.sqrt(rolled), axis=1))

    def update(self, counts, action, outcome):
        return counts + jnp.arange(40) * (1 + (outcome > 0.4)) % 7


class Residual(Counting):
    """Its state is nothing but rounding error, as a compensated sum's is."""

    def update(self, state, action, outcome):
        terms = outcome / jnp.arange(1.0, 41.0)
        return {"pulls": state["pulls"].at[action].add(terms.sum() - terms[::-1].cumsum()[-1])}


@pytest.mark.parametrize("agent", [Tied(), Residual()])
def test_rounding_on_most_seeds_is_no_alarm(agent, monkeypatch):
    widened, widen = [], agreement.with_wide_ties
    monkeypatch.setattr(agreement, "with_wide_ties", lambda x: widened.append(x) or widen(x))
    check_agent(agent, Vague(), random_ties=False)
    assert widened, "the engines did not round differently, so this test shows nothing"


def test_the_checks_see_an_edited_helper(monkeypatch):
    check_world(Vague(), engine="vmap")
    check_recorder(Squashed(), Vague(), Counting(), run=False)
    monkeypatch.setitem(SETTINGS, "pay", 2.0)
    with pytest.raises(ConformanceError, match="value is not the mean reward"):
        check_world(Vague(), engine="vmap")
    monkeypatch.setitem(SETTINGS, "shape", (2,))
    with pytest.raises(ConformanceError, match="reward must return one number"):
        check_world(Vague(), run=False)
    with pytest.raises(ConformanceError, match="measure must return one number"):
        check_recorder(Squashed(), Vague(), Counting(), run=False)


def test_simulated_logs_see_an_edited_helper(monkeypatch):
    before = random_logs(Vague(), 2, 3)
    monkeypatch.setitem(SETTINGS, "pay", 3.0)
    np.testing.assert_allclose(random_logs(Vague(), 2, 3)[1][1], before[1][1] + 2, rtol=1e-6)


class Drifting(Arms):
    def advance(self, key):
        return self.replace(means=self.means + itcb.random.normal(key, (4,)))


def test_a_world_that_changes_without_a_context_needs_no_observe():
    check_agent(Counting(), Vague(), Drifting(jnp.zeros(4)), engine="vmap")
