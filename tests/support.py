"""Helpers that several test modules share."""

import jax
import numpy as np


def keys(count, seed=0):
    return jax.random.split(jax.random.key(seed), count)


def mean_and_error(samples):
    """The mean over the leading axis, and its standard error."""
    samples = np.asarray(samples, np.float64)
    return samples.mean(0), samples.std(0, ddof=1) / np.sqrt(len(samples))


def errors_from(samples, expected, expected_error=0.0):
    """How many standard errors lie between the samples' mean and a reference, at worst."""
    mean, error = mean_and_error(samples)
    return float(np.max(np.abs(mean - expected) / np.hypot(error, expected_error)))


def errors_between(left, right):
    """The same for two independent samples."""
    return errors_from(left, *mean_and_error(right))


def final(results, quantity="regret", **where):
    """One value for each seed, at the last period."""
    return results[quantity].sel(where).isel(period=-1).squeeze().values


def snapshot(folder):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns)
        for path in folder.rglob("*")
        if path.is_file()
    }
