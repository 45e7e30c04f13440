from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import itcb_jax as itcb
from itcb_jax.capabilities import is_suited
from itcb_jax.conformance import (
    ConformanceError,
    check_agent,
    check_model,
    check_recorder,
    check_world,
)
from itcb_jax.experiments.support import default_agents
from itcb_jax.simulation.registry import RECORDERS

MODELS = {
    "continuing": lambda: itcb.continuing_mdp(3, 2),
    "unknown noise": lambda: itcb.normal_gamma_bandit(4),
    "bernoulli": lambda: itcb.bernoulli_bandit(3),
    "gaussian": lambda: itcb.gaussian_bandit(3, variance=[1, 2, 0], noise_std=[0.5, 1, 2]),
    "independent": lambda: itcb.linear_bandit([[0, 2], [-1, 0]]),
    "linear": lambda: itcb.linear_bandit(itcb.sphere_actions(3, 2), 0.5, 2.0, clip=(-1, 2)),
    "contextual": lambda: itcb.contextual_linear_bandit(itcb.sphere_actions(3, 2)),
    "process": lambda: itcb.gaussian_process_bandit("rbf", [0.0, 0.5, 2.0]),
    "tabular": lambda: itcb.tabular_mdp(
        2, 2, 2, reward_prior=itcb.gaussian_rewards(), by_step=True
    ),
    "factored": lambda: itcb.factored_mdp([2, 3], [2], [[0, 2], [0, 1]], [[0], [1, 2]], 2),
}


@pytest.fixture(scope="module")
def models():
    return {name: make() for name, make in MODELS.items()}


@pytest.mark.parametrize("name", default_agents())
def test_our_agents_conform(models, name):
    suited = [prior for prior in models.values() if name in itcb.suitable_agents(prior)]
    check_agent(getattr(itcb, name)(), suited[-1], run=False)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.slow
def test_our_models_conform(models, name):
    check_model(models[name], run=name in ("bernoulli", "gaussian", "linear", "tabular"))


@pytest.mark.parametrize("name", RECORDERS)
def test_our_recorders_conform(models, name):
    suited = [x for x in models.values() if is_suited(RECORDERS[name].needs(), x)]
    check_recorder(RECORDERS[name], suited[-1], run=False)


@pytest.mark.slow
def test_our_worlds_conform():
    worlds = itcb.worlds
    check_world(worlds.deep_sea(3))
    for world in worlds.chain(3), worlds.sysadmin(2), worlds.from_gymnasium("FrozenLake-v1"):
        check_world(world, run=False)


class Faulty(itcb.Agent):
    fault: str = "none"
    bonus: float = 1.0

    def init(self, key, prior, periods):
        return {"pulls": jnp.zeros(3, int), "total": 0}

    def act(self, key, state):
        scores = self.bonus / (1 + state["pulls"])
        return {
            "none": lambda: itcb.random_argmax(key, scores),
            "if": lambda: 0 if self.bonus > 1 else 1,
            "numpy": lambda: np.argmax(np.asarray(scores)),
            "impure": lambda: itcb.random_argmax(key, scores + np.random.default_rng().random(3)),
            "scores": lambda: scores,
            "float": lambda: scores.argmax() * 1.0,
            "typo": lambda: state["pull"],
            "nan": lambda: itcb.random_argmax(key, jnp.sqrt(2 - state["pulls"])),
            "ties": lambda: scores.argmax(),
        }.get(self.fault, lambda: itcb.random_argmax(key, scores))()

    def update(self, state, action, outcome):
        pulls = state["pulls"].at[action].add(1)
        pulls = {"grows": jnp.append(pulls, 0), "retypes": pulls * 1.0}.get(self.fault, pulls)
        return (
            None if self.fault == "forgets" else {"pulls": pulls, "total": state["total"] + outcome}
        )


class Listing(Faulty):
    sizes: list = itcb.static(default=None)


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (Faulty("if"), "Faulty.act uses a traced number in Python"),
        (Faulty("numpy"), "Faulty.act uses a traced number in Python or NumPy"),
        (Faulty("impure"), "Faulty.act is not pure"),
        (Faulty("scores"), r"act returns float32\[3\], but this model's actions are int32\[\]"),
        (Faulty("float"), r"act returns float32\[\]"),
        (Faulty("typo"), "Faulty.act raised KeyError"),
        (Faulty("nan"), "Faulty.act chose an invalid action"),
        (Faulty("ties"), "starts with action 0 on every seed"),
        (Faulty("grows"), r"\['pulls'\] went from int32\[3\] to int32\[4\]"),
        (Faulty("retypes"), r"went from int32\[3\] to float32\[3\]"),
        (Faulty("forgets"), "made a dict a NoneType"),
        (Faulty(bonus=np.sqrt), r"Faulty.bonus holds .* declare it with itcb.static"),
        (Listing(sizes=[1]), "Listing.sizes is static, so it must be hashable"),
        (itcb.Agent(), "must define act"),
        (itcb.thompson, "agent must be an instance of itcb.Agent"),
    ],
)
def test_faulty_agents_are_named(models, agent, message):
    with pytest.raises(ConformanceError, match=message):
        check_agent(agent, models["bernoulli"])


def test_sound_agents_pass_and_contexts_need_observing(models):
    check_agent(Faulty(), models["bernoulli"])
    check_agent(Faulty("ties"), models["bernoulli"], random_ties=False)
    with pytest.raises(ConformanceError, match="must define observe"):
        check_agent(Faulty(), models["contextual"])


class Arms(itcb.Environment):
    """Two arms with unit Gaussian noise. Each fault is a number, so that they share their code."""

    means: jax.Array
    faults: dict

    def step(self, key, action):
        return self.means[action] + jax.random.normal(key)

    def value(self, action):
        return self.means[action] * (1 + self.faults["value"])

    def best_action(self, key):
        return itcb.random_argmax(key, self.means * (1 - self.faults["best"]))


class Ball(itcb.ConfidenceSet):
    def contains(self, environment):
        mean, variance = self.belief.moments()
        radius = 2.5 - self.belief.faults["coverage"]
        return jnp.all(jnp.abs(environment.means - mean) <= radius * variance**0.5)


class Normal(itcb.Belief):
    counts: jax.Array
    sums: jax.Array
    faults: dict

    def moments(self):
        return self.sums / (1 + self.counts), 1 / (1 + self.counts)

    def sample(self, key):
        mean, variance = self.moments()
        noise = jax.random.normal(key, (2,)) * (1 - self.faults["key"])
        return Arms(mean + noise * variance**0.5, self.faults)

    def update(self, action, outcome):
        weight = 1 + self.faults["weight"]
        counts, sums = (
            self.counts.at[action].add(weight),
            self.sums.at[action].add(weight * outcome),
        )
        return self.replace(counts=counts, sums=sums)

    def update_from_log(self, actions, outcomes):
        logged = self.update(actions, outcomes)
        return logged.replace(sums=logged.sums + self.faults["log"])

    def information(self, action, outcome):
        return jnp.log1p(self.moments()[1][action]) / 2 * (1 + self.faults["information"])

    def divergence(self):
        mean, variance = self.moments()
        return (variance + mean**2 - 1 - jnp.log(variance)).sum() / 2

    def confidence_set(self, delta, construction="information", scale=1.0):
        return Ball(self)


def normal(**faults):
    none = dict.fromkeys(("value", "best", "coverage", "key", "weight", "log", "information"), 0.0)
    return Normal(jnp.zeros(2), jnp.zeros(2), none | faults)


def test_a_sound_model_passes():
    check_model(normal())


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"value": 0.2}, "Arms.value is not the mean reward of step"),
        ({"best": 2.0}, "Arms.best_action is not the best"),
        ({"key": 1.0}, "Normal.sample ignores its key"),
        ({"weight": -1.0}, "Normal.update is not Bayes' rule"),
        ({"weight": 1.0}, "Normal.update is not Bayes' rule"),
        ({"weight": np.nan}, "Normal.update leads to draws that are not finite"),
        ({"log": 0.1}, "Normal.update_from_log differs from repeated updates"),
        ({"information": 1 / np.log(2) - 1}, "Normal.information averages 1.16 nats"),
        ({"information": -2.0}, "Normal.information must be finite and not negative"),
        ({"coverage": 1.0}, "Normal.confidence_set covers 7.% of environments, not 90%"),
    ],
)
def test_faulty_models_are_named(fault, message):
    with pytest.raises(ConformanceError, match=message):
        check_model(normal(**fault))


class Bare(itcb.Belief):
    def sample(self, key):
        return jax.random.normal(key)


class Vectored(Arms):
    def value(self, action):
        return self.means


def test_tracing_alone_finds_missing_and_misshapen_methods():
    with pytest.raises(ConformanceError, match=r"Bare\.sample must return an itcb\.Environment"):
        check_model(Bare(), run=False)
    with pytest.raises(ConformanceError, match=r"instance of itcb\.Belief, not DeepSea"):
        check_model(itcb.worlds.deep_sea(3), run=False)
    with pytest.raises(ConformanceError, match="Forgetful does not define update"):
        members = {"sample": lambda self, key: itcb.worlds.chain(2)}
        check_model(type("Forgetful", (itcb.Belief,), members)(), run=False)
    with pytest.raises(ConformanceError, match=r"Vectored\.value must return one number"):
        check_world(Vectored(jnp.zeros(2), normal().faults), run=False)


class Measuring(itcb.Recorder):
    reads_belief: ClassVar[bool] = False
    fault: str = "none"

    def measure(self, moment, action, outcome):
        return {
            "none": lambda: {"first": action == 0, "paid": outcome},
            "array": lambda: {"means": moment.environment.means},
            "belief": lambda: moment.belief.divergence(),
            "infinite": lambda: {"ratio": 1 / outcome},
        }[self.fault]()


@pytest.mark.parametrize(
    ("recorder", "message"),
    [
        (Measuring("array"), r"Measuring.measure must return one number, not float32\[3\]"),
        (Measuring("belief"), "reads_belief must be True"),
        (Measuring("infinite"), "Measuring.measure gave inf for ratio in period"),
        (itcb.Snapshot(), "must define measure"),
    ],
)
def test_faulty_recorders_are_named(models, recorder, message):
    with pytest.raises(ConformanceError, match=message):
        check_recorder(recorder, models["bernoulli"], Faulty())


def test_a_sound_recorder_passes(models):
    check_recorder(Measuring(), models["bernoulli"], Faulty())


def test_a_posterior_is_checked_as_the_prior_that_a_sweep_would_make_of_it():
    check_model(itcb.bernoulli_bandit(3).update_from_log([0] * 20, [1.0] * 20), engine="vmap")


def test_a_field_that_needs_64_bits_is_checked_as_a_sweep_would_run_it():
    class Explores(itcb.Agent):
        stop: int

        def act(self, key, belief):
            return jnp.where(self.stop > 2**32, belief.random_action(key), -1)

    check_agent(Explores(10**12), itcb.bernoulli_bandit(3), engine="vmap")
