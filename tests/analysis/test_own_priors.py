"""Agents with different priors in one real sweep, tuned and set beside their bounds."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import itcb_jax as itcb
from itcb_jax import analysis
from itcb_jax.analysis.provenance import OWN_PRIOR, runs

pytestmark = pytest.mark.filterwarnings("ignore::itcb_jax.analysis.TuningWarning")

PRIOR = itcb.bernoulli_bandit(3)
BELIEFS = [[[1, 99], [1, 99], [99, 1]], [[1, 1]] * 3, [[99, 1], [1, 99], [1, 99]]]
AXIS = "agents.own.prior.reward_prior"
EXPERIMENT = f"""
periods = 30
seeds = 64
at = [10, 30]
record = ["regret", "information"]
prior = {{ kind = "bernoulli_bandit", arms = 3 }}
[agents.ts]
kind = "thompson"
[agents.own]
kind = "with_prior"
agent = {{ kind = "thompson" }}
prior = {{ kind = "bernoulli_bandit", arms = 3 }}
[grid]
{AXIS} = {BELIEFS}
"""


def own(belief):
    return itcb.with_prior(itcb.thompson(), itcb.bernoulli_bandit(3, reward_prior=belief))


@pytest.fixture(scope="module")
def results():
    agents = {"ts": itcb.thompson(), "own": own}
    return itcb.sweep(PRIOR, agents, 30, 64, at=[10, 30], grid={"belief": BELIEFS})


def test_agents_with_different_priors_meet_the_same_worlds(results):
    ts, theirs = results["regret"].values[0, 0], results["regret"].values[1]
    np.testing.assert_allclose(theirs[1], ts, atol=1e-5)
    # The two stubborn agents each keep to one arm, and only one arm is a given world's best.
    is_right = theirs[[0, 2], :, 0] == 0
    assert is_right.sum(1).min() > 10
    assert not is_right.all(0).any()


def test_a_bound_has_a_caveat_only_where_the_agents_prior_is_not_the_runs(results):
    bounds = [analysis.regret_bounds(results.isel(belief=i), PRIOR) for i in range(3)]
    assert [x["own"].caveats for x in bounds] == [(OWN_PRIOR,), (), (OWN_PRIOR,)]
    assert all(x["ts"].guaranteed for x in bounds)


def test_a_file_gives_the_same_and_an_agents_own_prior_is_a_setting(results, tmp_path):
    (tmp_path / "own.toml").write_text(EXPERIMENT)
    stored = itcb.run_experiment(tmp_path / "own.toml", tmp_path / "out")
    np.testing.assert_allclose(stored["regret"], results["regret"], atol=1e-5)
    best = analysis.tuned(itcb.load(tmp_path / "out"))
    assert best[AXIS].sel(agent="own") == str(BELIEFS[1])
    assert analysis.regret_bounds(best, PRIOR)["own"].guaranteed
    wrong = analysis.tuned(stored.isel({AXIS: [0, 2]}))
    assert analysis.regret_bounds(wrong.sel(agent="own"), PRIOR)["own"].caveats == (OWN_PRIOR,)
    assert analysis.tuned(stored.sel(agent=["own"]))[AXIS].dims == ("agent",)


def test_bounds_follow_the_chosen_setting_at_each_problem():
    agents = {"ucb": lambda level, scale: itcb.information_ucb(level, scale=scale)}
    grid = {"periods": [10, 30], "level": [0.1, 0.5], "scale": [1.0, 0.05]}
    record = "regret", "information", "coverage"
    results = itcb.sweep(PRIOR, agents, None, 64, at=[5, 10], grid=grid, record=record)
    best = analysis.tuned(results).sel(periods=30)
    level, scale = best["level"].item(), best["scale"].item()
    assert scale == 0.05
    assert best["delta"].item() == pytest.approx(level) == runs(best)[0].delta()

    by_hand = results.sel(periods=30, level=level, scale=scale, seed=best["seed"])
    found, expected = (analysis.regret_bounds(x, PRIOR)["ucb"] for x in (best, by_hand))
    np.testing.assert_allclose(found.value, expected.value)
    assert found.caveats == expected.caveats != ()
    for name in "regret", "information", "ratio", "coverage":
        ax = getattr(analysis, f"plot_{name}")(best, PRIOR, Figure().subplots())
        assert ax.get_lines()[0].get_label() == f"ucb, level = {level}, scale = 0.05"
    with pytest.raises(ValueError, match=r"one point of the grid.*'periods'"):
        analysis.regret_bounds(analysis.tuned(results), PRIOR)


def test_each_line_of_a_ratio_names_its_own_setting(results):
    lines = analysis.plot_ratio(analysis.tuned(results), PRIOR, Figure().subplots()).get_lines()
    assert [x.get_label() for x in lines[:2]] == ["ts", f"own, belief = {BELIEFS[1]}"]
