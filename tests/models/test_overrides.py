"""Built-in code honours a subclass's own methods, and names those that it lacks."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from agents.driving import KEY, choices

import itcb_jax as itcb


class Arms(itcb.BanditEnvironment):
    def step(self, key, action):
        return self.means[action] + jax.random.normal(key)


class LastIsClosed(Arms):
    def best_action(self, key):
        return itcb.random_argmax(key, self.means[:-1])


class Charged(Arms):
    """The values of means (1, 2, 3) are (1, 2, 0)."""

    def value(self, action):
        return self.means[action] - 3.0 * (action == 2)


class Narrow(itcb.BanditBelief):
    means: jax.Array
    kind: type = itcb.static(default=Arms)

    @property
    def arms(self):
        return len(self.means)

    def sample(self, key):
        return self.kind(self.means + 0.01 * jax.random.normal(key, (3,)))

    def mean_environment(self):
        return self.kind(self.means)

    def update(self, action, outcome):
        return self


MEANS = np.float32([1, 2, 3])


@pytest.mark.parametrize("kind", [LastIsClosed, Charged])
@pytest.mark.parametrize(
    "agent", [itcb.greedy(), itcb.epsilon_greedy(0), itcb.thompson(), itcb.information_directed(8)]
)
def test_agents_follow_a_bandits_own_values_and_best_action(agent, kind):
    assert set(choices(agent, Narrow(MEANS, kind), 20)) == {1}


@pytest.mark.parametrize(("kind", "best"), [(Arms, 3), (LastIsClosed, 2), (Charged, 2)])
def test_regret_is_measured_from_a_bandits_own_best_action(kind, best):
    assert itcb.optimal_value(kind(MEANS)) == kind(MEANS).optimal_value() == best


def subclassed(environment, **methods):
    fields = (getattr(environment, field.name) for field in dataclasses.fields(environment))
    return type("Own", (type(environment),), methods)(*fields)


@pytest.mark.parametrize(
    "methods",
    [
        {"value": lambda self, action: -self.means[action] + 2},
        {"mean_reward": lambda self, mean: 1 / mean},
        {"best_action": lambda self, key: jnp.argmin(self.means)},
    ],
)
def test_a_linear_bandits_subclass_is_honoured(methods):
    world = subclassed(itcb.linear_bandit(np.eye(3)).environment(MEANS), **methods)
    assert world.best_action(KEY) == 0 and itcb.optimal_value(world) == 1


@pytest.mark.parametrize("states", [2, 64])
def test_an_mdps_subclass_is_honoured(states):
    # Action a pays a, in each of two steps. Large tables have an algorithm of their own.
    moves = np.full((states, 3, states), 1 / states)
    plain = itcb.worlds.from_arrays(moves, np.tile(np.arange(3), (states, 1)), 2)
    base, ones = type(plain), np.ones((2, states), int)
    timid = subclassed(plain, best_action=lambda self, key: ones)
    taxed = subclassed(plain, value=lambda self, action: base.value(self, action) - 1)
    tipped = subclassed(plain, backup=lambda self, *now: base.backup(self, *now) + 1)
    found = jax.jit(lambda worlds: [x.optimal_value() for x in worlds])([timid, taxed, tipped])
    np.testing.assert_allclose(found, [2, 3, 6], rtol=1e-5)


def test_flatten_refuses_to_drop_a_subclasses_methods():
    world = subclassed(itcb.worlds.sysadmin(2), reward=lambda self, outcome: 0.0)
    with pytest.raises(ValueError, match="leave out Own's own methods"):
        itcb.flatten(world)


class Armless(itcb.BanditBelief):
    pass


class Unmeasured(itcb.Recorder):
    pass


class Unseen(itcb.Snapshot):
    pass


class WithMeans(Narrow):
    def action_means(self):
        return self.means

    def confidence_set(self, delta, construction="information", scale=1.0):
        return itcb.ConfidenceSet(self)


@pytest.mark.parametrize(
    ("prior", "agent", "record", "missing"),
    [
        (Narrow(MEANS), itcb.bayes_ucb(), "regret", "Narrow does not define action_means"),
        (WithMeans(MEANS), itcb.bayes_ucb(), "regret", "action_quantiles"),
        (Armless(), itcb.thompson(), "regret", r"Armless does not define sample\(\), update"),
        (Armless(), itcb.uniform_random(), "regret", "Armless does not define arms"),
        (Narrow(MEANS), itcb.thompson(), {"x": Unmeasured()}, "Unmeasured must define measure"),
        (Narrow(MEANS), itcb.thompson(), {"x": Unseen()}, "Unseen must define measure"),
        (WithMeans(MEANS), itcb.thompson(), "width", "has no width"),
    ],
)
def test_a_missing_method_is_named(prior, agent, record, missing):
    with pytest.raises(itcb.UnsupportedError, match=missing):
        itcb.sweep(prior, agent, 3, 2, world=Arms(MEANS), record=record)


@pytest.mark.parametrize("method", ["action_variances", "action_information"])
def test_a_missing_marginal_is_named(method):
    with pytest.raises(itcb.UnsupportedError, match=method):
        getattr(Narrow(MEANS), method)()
