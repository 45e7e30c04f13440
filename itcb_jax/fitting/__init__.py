"""Empirical Bayes: the prior that makes the logs of earlier tasks most likely."""

from itcb_jax.fitting import linear, tables  # noqa: F401  (each registers its priors)
from itcb_jax.fitting.fit import ConvergenceWarning, Fit, fit_prior, log_evidence
from itcb_jax.fitting.simulated import random_logs

__all__ = ["ConvergenceWarning", "Fit", "fit_prior", "log_evidence", "random_logs"]
