"""The forms for wide Gaussians must agree with the normal equations, and with the plain form."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import itcb_jax as itcb
from itcb_jax.conjugate.deferred_gaussian import DeferredGaussian
from itcb_jax.conjugate.gaussian import Gaussian
from itcb_jax.conjugate.spanned_gaussian import SpannedGaussian
from itcb_jax.numerics.target import tracing_for
from itcb_jax.sweeps.description import describe
from support import final

KEY, RNG = jax.random.key(0), np.random.default_rng(0)
MEAN, FEATURES = RNG.normal(size=12), RNG.normal(size=(4, 12))[[0, 1, 2, 3, 0]]
BASES = {"diagonal": np.r_[0, RNG.uniform(0.5, 2, 11)], "singular": RNG.normal(size=(12, 9))}
FORMS = {
    "deferred": DeferredGaussian.from_prior,
    "spanned": lambda mean, basis: SpannedGaussian.seen_through(mean, basis, FEATURES),
}


@jax.jit
def updated(gaussian, features, outcomes, noise_std):
    def update(gaussian, seen):
        return gaussian.update(*seen, noise_std)

    return jax.lax.scan(update, gaussian, (features, outcomes))


def log(count):
    rng = np.random.default_rng(count)
    return FEATURES[rng.integers(len(FEATURES), size=count)], rng.normal(size=count)


def exact(basis, features, outcomes, noise_std):
    """The posterior's mean and covariance, and its divergence from the prior."""
    basis = np.diag(basis) if basis.ndim == 1 else basis
    design = features @ basis / noise_std
    cov = np.linalg.inv(np.eye(basis.shape[1]) + design.T @ design)
    shift = cov @ design.T @ (outcomes - features @ MEAN) / noise_std
    divergence = (np.trace(cov) + shift @ shift - len(cov) - np.linalg.slogdet(cov)[1]) / 2
    return MEAN + basis @ shift, basis @ cov @ basis.T, divergence


@jax.jit
def after_each_update(gaussian, features, outcomes, noise_std):
    def update(gaussian, seen):
        new, corrections = gaussian.update(*seen, noise_std)
        return new, (new.mean, new.cov, new.divergence(), new.sample(KEY), *corrections)

    return jax.lax.scan(update, gaussian, (features, outcomes))[1]


def test_a_gpu_updates_the_root_at_once_whatever_a_cpu_left_pending():
    features, outcomes = log(40)
    prior = DeferredGaussian.from_prior(MEAN, BASES["singular"])
    early = updated(prior, features[:3], outcomes[:3], 0.7)[0]
    with tracing_for("gpu"):
        late = updated(early, features[3:], outcomes[3:], 0.7)[0]
    assert late.pending == 3
    found = jax.jit(lambda x: (x.mean, x.cov, x.divergence()))(late)
    for own, true in zip(found, exact(BASES["singular"], features, outcomes, 0.7), strict=True):
        np.testing.assert_allclose(own, true, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize("form", FORMS)
def test_a_form_has_the_exact_posterior_and_the_plain_forms_draws(form, basis):
    features, outcomes = log(61)
    ours, plain = (
        after_each_update(make(MEAN, BASES[basis]), features, outcomes, 0.7)
        for make in (FORMS[form], Gaussian.from_prior)
    )
    posteriors = [exact(BASES[basis], features[:n], outcomes[:n], 0.7) for n in range(1, 62)]
    theirs = *zip(*posteriors, strict=True), *plain[3:]
    for left, right in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(left, right, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("form", FORMS)
def test_a_form_stays_accurate_when_the_variance_shrinks_a_billionfold(form):
    seen, basis = (*log(200_000), 0.05), BASES["diagonal"]
    found = updated(FORMS[form](MEAN, basis), *seen)[0]
    mean, cov, _ = exact(basis, *seen)
    std = np.sqrt(np.diag(FEATURES @ cov @ FEATURES.T))
    np.testing.assert_allclose(np.sqrt(found.variance(jnp.asarray(FEATURES))), std, rtol=0.01)
    assert (np.abs(FEATURES @ (np.asarray(found.mean, float) - mean)) < 0.05 * std).all()


@pytest.mark.parametrize(
    ("shape", "form", "lanes"),
    [
        ((5, 30), SpannedGaussian, 16),
        ((200, 390), DeferredGaussian, 1),
        ((200, 390), DeferredGaussian, 2),
    ],
)
@pytest.mark.slow
def test_a_sweep_gives_the_plain_forms_results(shape, form, lanes):
    prior = itcb.linear_bandit(np.random.default_rng(0).normal(size=shape) / shape[1] ** 0.5)
    assert type(prior.gaussian) is form
    plain = prior.replace(gaussian=Gaussian.from_prior(prior.mean, prior.gaussian.basis))
    agent = itcb.thompson() if lanes == 1 else itcb.tight_ucb()
    ours, theirs = (itcb.sweep(x, agent, 30, 2, chunk_size=lanes) for x in (prior, plain))
    for quantity in "regret", "information":
        np.testing.assert_allclose(final(ours, quantity), final(theirs, quantity), rtol=1e-4)


@pytest.mark.parametrize("form", [Gaussian.from_prior, *FORMS.values()])
def test_gradients_pass_through_updates(form):
    def variance(noise_std):
        posterior = updated(form(MEAN, BASES["diagonal"]), *log(30), noise_std)[0]
        return posterior.variance(jnp.asarray(FEATURES[0]))

    features, outcomes = log(30)
    above, below = (exact(BASES["diagonal"], features, outcomes, x)[1] for x in (1.001, 0.999))
    slope = FEATURES[0] @ (above - below) @ FEATURES[0] / 0.002
    assert float(jax.jit(jax.grad(variance))(1.0)) == pytest.approx(slope, rel=1e-3)


def test_a_spanned_variance_is_precise_beside_a_far_wider_prior():
    actions = np.random.default_rng(1).normal(size=(3, 30)) / 30**0.5
    prior = itcb.linear_bandit(actions, noise_std=1e-5)
    posterior = prior.update_from_log(np.zeros(100, int), np.zeros(100))
    assert float(posterior.action_variances()[0]) == pytest.approx(1e-12, rel=0.03, abs=0)


def test_a_store_knows_a_prior_whose_span_another_machine_rounded_differently():
    prior = itcb.linear_bandit(np.tri(3, 30))
    other = prior.replace(gaussian=prior.gaussian.replace(span=-prior.gaussian.span))
    assert describe(other) == describe(prior) != describe(itcb.linear_bandit(np.tri(3, 30, 1)))
