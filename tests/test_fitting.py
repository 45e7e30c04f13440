import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

import itcb_jax as itcb
from itcb_jax.conjugate.evidence import dirichlet_evidence
from itcb_jax.fitting import ConvergenceWarning, fit_prior, log_evidence, random_logs
from support import errors_from, final

ACTIONS = np.array([[1, 0], [0, 1], [0.5, -1]])
compiled_evidence = jax.jit(dirichlet_evidence)


def sequence_probability(alpha, counts):
    """SciPy's probability of the counts, shared among the orders in which they can come."""
    orders = special.gammaln(sum(counts) + 1) - special.gammaln(np.add(counts, 1)).sum()
    return (
        stats.dirichlet_multinomial.logpmf(counts, alpha, sum(counts)) - orders
        if sum(counts)
        else 0
    )


def gaussian_density(features, outcomes, mean, cov, noise_std):
    joint = features @ cov @ features.T + noise_std**2 * np.eye(len(features))
    return (
        stats.multivariate_normal.logpdf(outcomes, features @ mean, joint) if len(features) else 0
    )


def triples(entries):
    return st.lists(entries, min_size=3, max_size=3)


@given(triples(st.floats(1e-4, 1e4)), triples(st.integers(0, 1000)))
def test_dirichlet_evidence_agrees_with_scipy(alpha, counts):
    with jax.enable_x64(True):
        ours = compiled_evidence(np.array(alpha), np.array(counts))
    assert float(ours) == pytest.approx(sequence_probability(alpha, counts), abs=1e-8)


def test_dirichlet_evidence_at_huge_and_zero_concentrations():
    def of(alpha, counts):
        return float(compiled_evidence(np.float32(alpha), np.int32(counts)))

    assert of([1e9, 3e9, 0], [2, 1, 0]) == pytest.approx(np.log(3 / 64), rel=1e-5)
    assert of([1, 1, 0], [2, 1, 1]) == -np.inf


def test_linear_evidence_agrees_with_scipy_at_any_length(float64):
    rng, mean, cov = np.random.default_rng(0), np.array([1, -2]), np.array([[4, 2], [2, 1]])
    logs = [(rng.integers(3, size=length), rng.normal(size=length)) for length in (0, 1, 2, 30)]
    expected = sum(gaussian_density(ACTIONS[a], y, mean, cov, 0.7) for a, y in logs)
    prior = itcb.linear_bandit(ACTIONS, mean, cov, 0.7)
    assert log_evidence(prior, logs) == pytest.approx(expected, rel=1e-10)
    assert log_evidence(prior, [(ACTIONS[a], y) for a, y in logs]) == pytest.approx(
        expected, rel=1e-10
    )


def test_an_mdps_evidence_agrees_with_scipy_on_ragged_episodes(float64):
    rng = np.random.default_rng(1)
    alpha, mean, std = rng.uniform(0.2, 2, (3, 2, 2, 2)), *rng.uniform(1, 2, (2, 3, 2, 2))
    rewards = itcb.gaussian_rewards(mean, std, 0.5)
    prior = itcb.tabular_mdp(2, 2, 3, transition_prior=alpha, reward_prior=rewards, by_step=True)

    def episode(length):
        states, actions = rng.integers(2, size=length + 1), rng.integers(2, size=length)
        return itcb.Trajectory(states, actions, rng.normal(size=length))

    tasks = [[episode(length) for length in rng.integers(1, 4, count)] for count in (2, 15)]
    expected = 0
    for episodes in tasks:
        seen = {}
        for states, actions, paid in episodes:
            for step, action in enumerate(actions):
                seen.setdefault((step, states[step], action), []).append(
                    (states[step + 1], paid[step])
                )
        for row, steps in seen.items():
            successors, paid = zip(*steps, strict=True)
            expected += sequence_probability(alpha[row], np.bincount(successors, minlength=2))
            ones = np.ones((len(paid), 1))
            expected += gaussian_density(ones, paid, [mean[row]], [[std[row] ** 2]], 0.5)
    assert log_evidence(prior, [(None, task) for task in tasks]) == pytest.approx(
        expected, rel=1e-10
    )


def coin_logs(seed, tasks=60):
    rng = np.random.default_rng(seed)
    arms = [np.arange(3 + task) % 3 for task in range(tasks)]
    return [(pulls, rng.random(len(pulls)) < rng.beta(2, 6, 3)[pulls]) for pulls in arms]


def test_the_fit_is_scipys_maximum():
    logs = coin_logs(0)
    wins, pulls = np.transpose(
        [(y[a == i].sum(), (a == i).sum()) for a, y in logs for i in range(3)]
    )

    def loss(logarithms):
        return -stats.betabinom.logpmf(wins, pulls, *np.exp(logarithms)).sum()

    best = optimize.minimize(loss, [0, 0], method="Nelder-Mead", options={"xatol": 1e-7})
    fit = fit_prior(itcb.bernoulli_bandit(3), logs, penalty=0)
    assert fit.converged and fit.gradient <= 1e-5
    np.testing.assert_allclose(fit.prior.alpha, [np.exp(best.x)] * 3, rtol=1e-3)
    assert fit.log_evidence == pytest.approx(-best.fun - np.log(special.comb(pulls, wins)).sum())


def test_fitting_recovers_a_beta_prior():
    fits = [fit_prior(itcb.bernoulli_bandit(3), coin_logs(seed)) for seed in range(20)]
    estimates = np.log([fit.prior.alpha[0] for fit in fits])
    assert errors_from(estimates, np.log([2, 6])) < 4 < errors_from(estimates, np.log([3, 9]))


def test_a_fit_that_stops_early_says_so():
    with pytest.warns(ConvergenceWarning, match="stopped after 1 steps"):
        assert not fit_prior(itcb.bernoulli_bandit(3), coin_logs(0), steps=1).converged


def test_the_penalty_keeps_a_prior_open_to_what_the_logs_never_showed():
    logs = [(arms, np.zeros(len(arms))) for arms, _ in coin_logs(0)]
    plain, default = (
        fit_prior(itcb.bernoulli_bandit(3), logs, **settings).prior.action_means()[0]
        for settings in ({"penalty": 0}, {})
    )
    assert default > 1e-5 > 10 * plain


def test_a_fitted_prior_saves_regret_on_new_tasks():
    world, vague = (
        itcb.bernoulli_bandit(3, reward_prior=[(1, 9), (5, 5), (2, 8)]),
        itcb.bernoulli_bandit(3),
    )
    fit = fit_prior(vague, random_logs(world, 100, 60), tie="none")
    before, after = (
        final(itcb.sweep(prior, itcb.thompson(), 30, 512, world=world, record="regret"))
        for prior in (vague, fit.prior)
    )
    assert after.mean() < before.mean() / 2 and errors_from(before - after, 0) > 10


def repeated_fits(start, world, periods, read, tasks=100, **settings):
    """``read(prior)`` for fits to independent sets of tasks, whose spread is their standard error."""
    logs = random_logs(world, 12 * tasks, np.resize(periods, 12 * tasks))
    fits = [fit_prior(start, logs[i : i + tasks], **settings) for i in range(0, len(logs), tasks)]
    assert all(fit.converged for fit in fits)
    return np.array([np.hstack(read(fit.prior)) for fit in fits])


def assert_recovers(estimates, truth):
    """Student's t with 11 degrees of freedom exceeds 5 once in 2,500 times."""
    assert errors_from(estimates, truth) < 5
    assert min(map(errors_from, estimates.T, 1.5 * np.asarray(truth))) > 5


def test_fitting_recovers_a_gaussian_prior_in_distant_units():
    actions = itcb.sphere_actions(3, 2)
    world = itcb.contextual_linear_bandit(actions, [3e4, -1e4], [4e6, 2.5e5], 300)

    def read(prior):
        return prior.gaussian.origin, prior.gaussian.basis, prior.noise_std

    estimates = repeated_fits(
        itcb.contextual_linear_bandit(actions), world, [3, 20], read, tie="none"
    )
    assert_recovers(estimates, [3e4, -1e4, 2000, 500, 300])


def test_fitting_recovers_a_gaussian_process_and_holds_what_it_is_told_to():
    def process(**settings):
        return itcb.gaussian_process_bandit("rbf", [0, 1, 2], noise_std=0.5, **settings)

    def read(prior):
        assert prior.noise_std == 0.5
        return prior.point_means, prior.point_cov[0, :2]

    estimates = repeated_fits(process(), process(mean=5, variance=9), [8], read, hold="noise")
    assert_recovers(estimates, [5, 5, 5, 9, 9 * np.exp(-0.5)])


@pytest.mark.slow
def test_fitting_recovers_a_tabular_prior_and_keeps_its_zeros():
    def mdp(transitions, *rewards):
        rewards = itcb.gaussian_rewards(*rewards)
        return itcb.tabular_mdp(
            3, 1, 4, transition_prior=transitions, reward_prior=rewards, start=[0.5, 0.5, 0]
        )

    def read(prior):
        alpha, rewards = np.asarray(prior.transitions.prior), prior.rewards
        assert not alpha[2].any()
        return alpha[:2, 0], rewards.prior_mean[0], rewards.prior_variance[0], rewards.noise_std

    estimates = repeated_fits(mdp((1, 1, 0)), mdp((2, 4, 0), -5, 2, 3), [30, 60], read)
    assert_recovers(estimates, [2, 4, -5, 4, 3])


@pytest.mark.slow
def test_fitting_recovers_the_strength_of_each_factor():
    def mdp(**priors):
        return itcb.factored_mdp([2, 3], [1], [[1], []], [[], [2]], 4, **priors)

    def read(prior):
        return np.asarray(prior.transitions.prior)[0, [0, 3]], np.asarray(
            prior.rewards.table.prior
        )[0]

    world = mdp(transition_prior=[0.7, 5.0], reward_prior=[0.5, 3.0])
    assert_recovers(repeated_fits(mdp(), world, [40], read, tie="all"), [0.7, 5, 0.5, 3])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"logs": []}, "logs must be a list"),
        ({"logs": [([], [])]}, "at least one observation"),
        ({"logs": [[0, 1, 1]]}, r"logs\[0\] must be a pair"),
        ({"logs": [([0], [1]), ([2], [1])]}, r"logs\[1\]: action must hold whole numbers"),
        ({"logs": [([0], [0.5])]}, r"logs\[0\]: outcome must be 0 or 1"),
        ({"prior": itcb.bernoulli_bandit(2, reward_prior=(0, 1))}, "gives no chance"),
        ({"prior": itcb.linear_bandit(itcb.sphere_actions(3, 2))}, "chosen actions' features"),
        ({"prior": itcb.tabular_mdp(2, 2, 2)}, "must be a Trajectory"),
        ({"prior": itcb.thompson()}, "prior must be a built-in model"),
        ({"tie": "some"}, "tie must be"),
        ({"hold": "noise"}, "hold must be 'rewards'"),
        ({"hold": ["rewards"]}, "hold must leave something"),
        ({"penalty": -1}, "penalty must not be negative"),
        ({"steps": 0}, "steps must be"),
        ({"tolerance": np.nan}, "tolerance must be finite"),
    ],
)
def test_bad_fits_are_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        fit_prior(**{"prior": itcb.bernoulli_bandit(2), "logs": [([0], [1])]} | changes)


def exact_information(*alpha, added=0):
    """Lemma 15 in mpmath, with counts added to the first entry."""
    alpha = [alpha[0] + added, *alpha[1:]]

    def scaled_gap(x):
        return x * (mpmath.digamma(x + 1) - mpmath.log(x)) if x else 0

    return (sum(map(scaled_gap, alpha)) - scaled_gap(sum(alpha))) / sum(alpha)


# The largest entry is first. There are ties, a zero, the series' switches at 4 and 16, and extremes.
CONCENTRATIONS = [
    (2.5, 0.3, 1),
    (1, 1, 1),
    (3, 3, 0.5),
    (16, 4, 4),
    (2, 1, 0),
    (1e-4, 1e-4, 1e-4),
    (10, 1e-4, 1e-3),
    (1e6, 2, 1),
    (3e8, 1e8, 2e8),
]


@pytest.mark.parametrize("horizon", [1, 5])
def test_dirichlet_information_has_the_exact_gradient(precision, horizon):
    gradients = jax.jit(jax.grad(lambda a, h: itcb.min_dirichlet_information(a, h).sum()))(
        jnp.array(CONCENTRATIONS, float), horizon
    )
    assert np.isfinite(gradients).all()
    for alpha, gradient in zip(CONCENTRATIONS, np.asarray(gradients), strict=True):
        with mpmath.workdps(50):
            slopes = np.array(
                [
                    float(
                        mpmath.diff(
                            lambda *a: exact_information(*a, added=horizon - 1), alpha, order
                        )
                    )
                    for order in np.eye(3, dtype=int)[np.array(alpha) > 0].tolist()
                ]
            )
        # I^min has a kink where the largest entries tie, and its gradient there is their average.
        tied = np.array(alpha[: len(slopes)]) == alpha[0]
        slopes[tied] = slopes[tied].mean()
        tolerance = 1e-8 if precision == "float64" else 3e-3
        np.testing.assert_allclose(
            gradient[: len(slopes)], slopes, rtol=tolerance, err_msg=str(alpha)
        )


def test_information_after_many_observations_has_the_exact_gradient(float64):
    alphas = np.array(CONCENTRATIONS[:7], float)
    gradients = jax.jit(jax.grad(lambda a: itcb.dirichlet_information_after(a, 20).sum()))(alphas)
    assert np.isfinite(gradients).all()
    for entry in np.eye(3):
        up, down = (
            itcb.dirichlet_information_after(alphas * (1 + h * entry), 20) for h in (1e-4, -1e-4)
        )
        np.testing.assert_allclose(
            (gradients * alphas) @ entry, (up - down) / 2e-4, rtol=1e-5, atol=1e-9
        )


@pytest.mark.parametrize("variance", [0, 1e-8, 1, 1e8])
@pytest.mark.parametrize("information", ["gaussian_information", "gaussian_information_after"])
def test_gaussian_information_has_the_exact_gradient(information, variance):
    cov, action, noise = (
        np.float32([[1, 1], [1, 1]]) * variance,
        np.float32([1, 2]),
        np.float32(0.5),
    )
    total = noise**2 + action @ cov @ action
    expected = np.outer(action, action) / 2, cov @ action, noise - total / noise
    gradients = jax.jit(jax.grad(getattr(itcb, information), (0, 1, 2)))(cov, action, noise)
    for gradient, slope in zip(gradients, expected, strict=True):
        np.testing.assert_allclose(gradient * total, slope, rtol=1e-4, atol=1e-6)
