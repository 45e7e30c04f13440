"""The loop measures users' own worlds, priors and recorders rightly, or says why it cannot."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import itcb_jax as itcb
from itcb_jax.models.mdp.environment import MDPEnvironment
from itcb_jax.sweeps.plan import plan_sweep
from support import errors_from, final

BANDIT = itcb.bernoulli_bandit(3)
EPISODES = [[0, 1, 0]] * 20, [[0, 1]] * 20, [[1.0, 0.0]] * 20


class Coins(itcb.BanditEnvironment):
    prize: float

    def step(self, key, action):
        return self.prize * jax.random.bernoulli(key, self.means[action])


class Restless(MDPEnvironment):
    def advance(self, key):
        return self.replace(start=self.start[::-1])


class Unbounded(itcb.Recorder):
    def measure(self, moment, action, outcome):
        return jnp.where((moment.period == 2) & (moment.environment.means[0] < 0.35), jnp.inf, 1)


class Seen(itcb.Snapshot):
    def measure(self, moment):
        return {"a": moment.belief.alpha[0, 0], "b": moment.belief.alpha[0, 1]}


class Counting(itcb.BanditBelief):
    seen: float
    arms = 3

    def sample(self, key):
        return BANDIT.sample(key)

    def update(self, action, outcome):
        return self.replace(seen=self.seen + 1)

    def divergence(self):
        return self.seen


@pytest.mark.parametrize(
    "posterior",
    [
        lambda: BANDIT.update_from_log([0, 1, 2] * 20, [1, 0, 1] * 20),
        lambda: itcb.linear_bandit([[1, 0], [1, 2]]).update_from_log([0, 1] * 9, [3.0, -1.0] * 9),
        lambda: itcb.tabular_mdp(2, 2, 2, reward_prior=itcb.gaussian_rewards()).update_from_log(
            None, EPISODES
        ),
    ],
)
@pytest.mark.slow
def test_divergence_is_measured_from_the_runs_own_prior(posterior):
    prior = posterior()
    results = itcb.sweep(prior, itcb.thompson(), 20, 4096, record=["information", "divergence"])
    excess = final(results, "divergence") - final(results, "information")
    assert errors_from(excess, 0) < 4 < errors_from(excess, float(prior.divergence()))


def test_a_traced_posterior_is_measured_from_too():
    def divergence(prior):
        record = {"divergence": "divergence", "seen": Seen()}
        return itcb.simulate(jax.random.key(0), prior, itcb.thompson(), 5, record=record)

    run = jax.jit(divergence)(itcb.bernoulli_bandit(1).update_from_log([0] * 5, [1, 1, 1, 0, 1]))
    a, b = np.float64([run["seen_a"], run["seen_b"]])
    means = special.digamma([a, b]) - special.digamma(a + b)
    exact = special.betaln(5, 2) - special.betaln(a, b) + (a - 5) * means[0] + (b - 2) * means[1]
    np.testing.assert_allclose(run["divergence"], exact, rtol=1e-4)


def test_a_users_posterior_that_measures_from_an_earlier_prior_is_refused():
    assert plan_sweep(Counting(0.0), itcb.thompson(), 5, 1, record="divergence").jobs
    with pytest.raises(ValueError, match=r"define Counting\.as_prior"):
        plan_sweep(Counting(3.0), itcb.thompson(), 5, 1, record="divergence")


def test_a_beta_prior_learns_any_world_that_pays_0_or_1_and_no_other():
    def regret(world):
        return final(itcb.sweep(BANDIT, itcb.thompson(), 100, 1024, world=world, record="regret"))

    means = np.array([0.2, 0.5, 0.6])
    assert errors_from(regret(Coins(means, 1.0)) - regret(BANDIT.environment(means)), 0) < 4
    with pytest.raises(ValueError, match=r"seed \d+ that its prior rules out"):
        regret(Coins(means, 0.9))


@pytest.mark.parametrize("agent", [itcb.ucbvi, itcb.ucrl2, itcb.rlsvi])
def test_a_world_that_changes_but_shows_no_context_needs_no_observe(agent):
    plain = itcb.worlds.river_swim(3, 2)
    world = Restless.with_fields_of(plain)
    assert plan_sweep(itcb.tabular_mdp(3, 2, 2), agent(), 5, 1, world=world).jobs


def test_an_infinite_term_leaves_an_infinite_total():
    totals = itcb.sweep(BANDIT, itcb.uniform_random(), 9, 256, record={"x": Unbounded()})["x"]
    assert set(totals.sel(period=9).values.ravel()) == {9, np.inf}
    assert itcb.analysis.summarise(totals.sel(period=9))["mean"] == np.inf


@pytest.mark.parametrize(
    "record",
    [
        {"equation_regret": "regret", "equation": "equation"},
        {"seen": Seen(), "seen_a": "divergence"},
    ],
)
def test_two_quantities_cannot_share_a_name(record):
    with pytest.raises(ValueError, match="two quantities are named"):
        itcb.sweep(BANDIT, itcb.thompson(), 5, record=record)
