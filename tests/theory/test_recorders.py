"""The recorders of coverage, width, Gamma and Equation 1, and the plots of them."""

from math import log, sqrt

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import itcb_jax as itcb
from itcb_jax import theory
from itcb_jax.analysis import bound_plots
from itcb_jax.protocols import Terms
from itcb_jax.simulation.equation import equation_sides
from support import errors_from, final

PERIODS, SEEDS, DELTA = 20, 512, 0.2
RECORD = {name: name for name in ("regret", "information", "coverage", "width", "rate", "equation")}
RECORD["shrunk"] = theory.Coverage(DELTA, scale=0.3)
ODD_NAME = "<b>$x_1$ & ../=1"


def trap(lure=0.1):
    """A known arm looks slightly better than an unknown one."""
    return itcb.linear_bandit(np.eye(2), mean=[lure, 0], cov=[0, 1])


def run(agents, prior=None, **settings):
    return itcb.sweep(
        prior or trap(), agents, PERIODS, SEEDS, record=RECORD, at=[1, 5, 20], **settings
    )


@pytest.fixture(scope="module")
def results():
    return run({"ts": itcb.thompson(), "ucb": itcb.information_ucb(DELTA), ODD_NAME: itcb.greedy()})


@pytest.mark.slow
def test_a_greedy_agent_breaks_equation_1(results):
    greedy = results.sel(agent=ODD_NAME)
    missed = stats.norm.pdf(0.1) - 0.1 * stats.norm.sf(0.1)
    assert errors_from(greedy["equation_regret"], missed) < 4
    assert (greedy["equation_information"] == 0).all()
    np.testing.assert_allclose(greedy["equation_bound"], 0.1 / PERIODS, rtol=1e-6)
    excess = (results["equation_regret"] - results["equation_bound"]) / results["equation_error"]
    assert excess.sel(agent=ODD_NAME).median() > 3
    assert not (excess.sel(agent=["ts", "ucb"]) > 4).any()


def test_the_error_is_the_spread_of_the_estimate(results):
    greedy = results.sel(agent=ODD_NAME)
    assert float(
        greedy["equation_regret"].std() / greedy["equation_error"].mean()
    ) == pytest.approx(1, abs=0.1)


def test_equation_1_after_one_pull_matches_closed_forms(results):
    """UCB pulls the unknown arm first, so its variance halves and its mean is N(0, 1/2)."""
    first, rng = results.sel(agent="ucb", period=1), np.random.default_rng(0)
    gamma, root = 4 * sqrt(0.5 / log(1.5) * log(8 / DELTA)), sqrt(log(1.5) / 2)
    np.testing.assert_allclose(first["rate"], gamma, rtol=1e-5)
    np.testing.assert_allclose(first["width"], gamma / 2 * root / 2, rtol=1e-5)
    np.testing.assert_allclose(
        first["equation_bound"].max(), gamma / 2 * root + 0.1 * DELTA * sqrt(0.5), rtol=1e-5
    )
    mean = rng.normal(0, sqrt(0.5), 10**6)
    theta = rng.normal(mean, sqrt(0.5))
    regret = np.maximum(theta, 0.1) - np.where(mean + gamma / 2 * root > 0.1, theta, 0.1)
    assert errors_from(first["equation_regret"], regret.mean(), stats.sem(regret)) < 4


def test_a_shrunk_set_loses_coverage(results):
    z = sqrt(2 * log(8 / DELTA))
    ucb = results.sel(agent="ucb")
    assert errors_from(ucb["shrunk"], 1 - 2 * stats.norm.sf(0.3 * z)) < 4
    assert ucb["shrunk"].mean("seed").max() < 1 - DELTA / 2 < ucb["coverage"].mean("seed").min()


def test_coverage_is_of_the_agents_own_set():
    own = run({"ucb": itcb.information_ucb(DELTA, scale=0.3)})
    assert (own["coverage"] == own["shrunk"]).all() and final(own, "coverage").mean() < 0.7
    assert "no guarantee" in labels(bound_plots.plot_coverage(own, trap(), axes()))[-1]


@pytest.mark.parametrize(
    "make",
    [
        lambda: itcb.contextual_linear_bandit(itcb.sphere_actions(4, 2, radius=3.0), cov=[2, 0.5]),
        lambda: itcb.gaussian_process_bandit("rbf", np.linspace(0, 2, 6), mean=1.0, clip=(0, 2)),
    ],
    ids=["contextual", "gaussian_process"],
)
@pytest.mark.slow
def test_the_bounds_hold_for_other_linear_bandits(make, float64):
    prior = make()
    found = run({"ts": itcb.thompson()}, prior).sel(agent="ts")
    means, bound = found.mean("seed"), bound_plots.regret_bounds(found, prior)["ts"]
    ceiling = theory.information_ceiling(prior, found["period"]).value
    assert bound.guaranteed and (means["regret"] < bound.value).all()
    assert (ceiling / 4 < means["information"]).all() and (
        found["information"] <= ceiling + 1e-9
    ).all()
    assert (found["rate"] <= theory.rate(prior, 1 / PERIODS)).all()
    assert (found["equation_regret"] < found["equation_bound"]).all()
    assert means["shrunk"].max() < 0.9 < means["coverage"].min()


def test_mdp_recorders_on_a_path_that_is_known():
    """Two states swap at every step, and the second always pays. The first episode is all cold."""
    prior = itcb.tabular_mdp(
        2, 1, 6, transition_prior=[[[0, 2]], [[2, 0]]], reward_prior=[[[0, 2]], [[2, 0]]]
    )
    record = {name: name for name in ("cold_visits", "rate", "reward", "transition_width", "width")}
    record["equation"] = theory.Equation(0.5, draws=2)
    run = itcb.simulate(jax.random.key(0), prior, itcb.uniform_random(), 2, record=record)
    assert run["cold_visits"].tolist() == [6, 6] and run["reward"].tolist() == [3, 6]
    np.testing.assert_allclose(run["rate"], 4 * 7 * sqrt(6 * 6 * log(8 * 2 * 6 * 2)), rtol=1e-6)
    assert not run["width"].any() and not run["transition_width"].any()
    np.testing.assert_allclose(run["equation_slack"], 0.5 * 6)


def test_cold_steps_enter_epsilon():
    prior = itcb.tabular_mdp(1, 1, 30, reward_scale=2)
    sides = jax.jit(
        lambda key: equation_sides(key, prior, prior.random_action, Terms(1.0, 1.0, 30.0), 2)
    )
    assert sides(jax.random.key(0))["slack"] == 30 + 30 * 60


class Coin(itcb.BanditEnvironment):
    def step(self, key, action):
        return jax.random.bernoulli(key, self.means[action]).astype(float)


class TwoCoins(itcb.Belief):
    """A user's model: one of two coins lands heads with chance 0.9, and the other with 0.1."""

    first: jax.Array

    def sample(self, key):
        return Coin(
            jnp.where(
                jax.random.bernoulli(key, self.first), jnp.array([0.9, 0.1]), jnp.array([0.1, 0.9])
            )
        )

    def update(self, action, outcome):
        chance = jnp.where((action == 0) == (outcome == 1), 0.9, 0.1)
        return TwoCoins(
            self.first * chance / (self.first * chance + (1 - self.first) * (1 - chance))
        )

    def action_means(self):
        return 0.1 + 0.8 * jnp.stack([self.first, 1 - self.first])

    def action_information(self):
        def entropy(p):
            return -p * jnp.log(p) - (1 - p) * jnp.log1p(-p)

        return jnp.maximum(entropy(self.action_means()) - entropy(0.9), 0)

    def information(self, action, outcome):
        return self.action_information()[action]


class TwoCoinsWithSets(TwoCoins):
    def update(self, action, outcome):
        return TwoCoinsWithSets(super().update(action, outcome).first)

    def confidence_set(self, delta, construction="information", scale=1.0):
        return theory.reward_confidence_set(self, lambda _: 2.0 * scale, delta, 1.0)


def test_a_users_model_gets_a_ucb_and_the_recorders_from_lemma_3():
    record = "coverage", "width", "rate", "equation"
    found = itcb.sweep(TwoCoinsWithSets(0.5), itcb.information_ucb(DELTA), 1, SEEDS, record=record)
    root = sqrt(stats.entropy([0.82, 0.18]) - stats.entropy([0.9, 0.1]))
    np.testing.assert_allclose(final(found, "width"), root, rtol=1e-4)
    np.testing.assert_allclose(final(found, "equation_bound"), 2 * root + DELTA, rtol=1e-4)
    # One flip leaves the likelier side at 0.9. The set holds that side only.
    assert errors_from(final(found, "coverage"), 0.9) < 4
    assert errors_from(final(found, "equation_regret"), 0.08) < 4


def test_a_model_without_gamma_gives_both_expectations_but_no_bound():
    def shapes(record):
        return jax.eval_shape(
            lambda key, prior: itcb.simulate(key, prior, itcb.thompson(), 1, record=record),
            jax.random.key(0),
            TwoCoins(0.5),
        )

    assert {x for x in shapes("equation") if x.startswith("equation")} == {
        "equation_regret",
        "equation_information",
    }
    for name in "rate", "coverage", "cold_visits", "transition_width":
        with pytest.raises(itcb.UnsupportedError):
            shapes(name)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (theory.Coverage, {"delta": 0}),
        (theory.Coverage, {"construction": "paper"}),
        (theory.Width, {"scale": -1}),
        (theory.Rate, {"delta": np.nan}),
        (theory.Equation, {"draws": 1}),
    ],
)
def test_bad_settings_are_named(kind, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        kind(**settings)


def axes():
    return Figure().subplots()


def labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def heights(ax, style):
    return [
        line.get_ydata()
        for line in ax.get_lines()
        if line.get_linestyle() == style and len(line.get_ydata())
    ]


def test_regret_is_drawn_beside_each_agents_bound(results):
    ax = axes()
    assert bound_plots.plot_regret(results, trap(), ax) is ax
    gained = results["information"].mean("seed").values
    expected = [
        theory.regret_bound(trap(), [1, 5, 20], gained[i], delta=x).value
        for i, x in enumerate([1 / 20, DELTA])
    ]
    np.testing.assert_allclose(heights(ax, "--"), expected, rtol=1e-5)
    assert len(heights(ax, ":")) == 1 and "Proposition 6, unclipped (no guarantee)" in labels(ax)
    assert r"<b>\$x_1\$ & ../=1" in labels(ax)


def test_information_is_drawn_beside_its_ceilings(results):
    ax = bound_plots.plot_information(results, trap(), axes())
    np.testing.assert_allclose(
        heights(ax, "--") + heights(ax, "-."), np.log1p([[1, 5, 20]]) * [[1], [0.5]]
    )


def test_the_ratio_divides_the_means(results):
    ts = results.sel(agent="ts")
    means = ts.mean("seed")
    ax = bound_plots.plot_ratio(ts, trap(), axes())
    root = means["equation_information"] ** 0.5
    np.testing.assert_allclose(heights(ax, "-")[0], means["equation_regret"] / root, rtol=1e-4)
    np.testing.assert_allclose(heights(ax, "--")[0], means["equation_bound"] / root, rtol=1e-4)
    ax = bound_plots.plot_ratio(results[["regret", "information"]], trap(), axes())
    np.testing.assert_allclose(
        heights(ax, "-")[0],
        means["regret"] / (means["information"] * means["period"]) ** 0.5,
        rtol=1e-4,
    )


def test_coverage_is_drawn_against_each_delta(results):
    ax = bound_plots.plot_coverage(results, trap(), axes())
    assert [line[0] for line in heights(ax, "--")] == pytest.approx([0.975, 0.9, 0.975])
    assert not heights(bound_plots.plot_coverage(results, trap(), axes(), quantity="shrunk"), "--")


def test_exact_intervals_match_scipy():
    for successes in 0, 3, 10:
        expected = stats.binomtest(successes, 10).proportion_ci(0.9)
        assert bound_plots.proportion_interval(successes, 10, 0.05) == pytest.approx(
            tuple(expected)
        )


@pytest.mark.parametrize("name", ["regret", "information", "ratio", "coverage"])
def test_no_plot_shows_a_guarantee_for_another_world_or_prior(results, name):
    elsewhere = run({"ts": itcb.thompson()}, world=trap(2.0))
    for data, prior in (elsewhere, trap()), (results.sel(agent=["ts"]), trap(2.0)):
        ax = getattr(bound_plots, f"plot_{name}")(data, prior, axes())
        assert all("no guarantee" in label for label in labels(ax)[1:]) and heights(ax, ":")


def test_a_grid_needs_one_point_chosen():
    grid = run({"ts": itcb.thompson()}, trap, grid={"lure": [0.1, 2.0]})
    with pytest.raises(ValueError, match=r"\.sel\(\{'lure': 0.1\}\)"):
        bound_plots.plot_regret(grid, trap())
    chosen = grid.sel(lure=2.0)
    assert [bound_plots.regret_bounds(chosen, trap(x))["ts"].guaranteed for x in (0.1, 2.0)] == [
        False,
        True,
    ]
    with pytest.raises(ValueError, match="lack 'coverage'"):
        bound_plots.plot_coverage(chosen[["regret"]], trap())
    with pytest.raises(ValueError, match="dataset"):
        bound_plots.plot_regret(chosen["regret"], trap())
