"""Every value in golden.json, which mpmath computed, in both precisions."""

import json
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

import itcb_jax as itcb
from itcb_jax.models.linear.confidence import linear_rate
from itcb_jax.models.rates import factored_rates, tabular_rates
from itcb_jax.numerics.special import digamma_gap

GOLDEN = json.loads((Path(__file__).parent / "reference" / "golden.json").read_text())


def rates(found):
    return {"gamma_r": found.reward, "gamma_p": found.transition, "gamma": found.regret}


FORMULAS = {
    "g": lambda x: {"g": digamma_gap(jnp.asarray(x))},
    "dirichlet_mi": lambda alpha, repeat: {
        "mi": itcb.dirichlet_information(np.repeat(alpha, repeat))
    },
    "dirichlet_i_min": lambda alpha, tau: {"i_min": itcb.min_dirichlet_information(alpha, tau)},
    "dirichlet_mi_n": lambda alpha, repeat, n: {
        "mi": itcb.dirichlet_information_after(np.repeat(alpha, repeat), n)
    },
    "gaussian_mi": lambda cov, actions, noise_var: {
        "mi": itcb.gaussian_information_after(cov, actions, noise_var**0.5)
    },
    "gamma_linear": lambda max_var, noise_var, num_actions, delta: {
        "gamma": linear_rate(max_var, noise_var**0.5, num_actions, delta)
    },
    "gamma_tabular": lambda S, A, tau, delta: rates(tabular_rates(S, A, tau, delta)),
    "gamma_factored": lambda m, n, K, D, tau, delta: rates(factored_rates(m, n, K, D, tau, delta)),
}


@pytest.mark.parametrize("kind", [kind for kind in GOLDEN if kind != "about"])
@pytest.mark.optimised
def test_golden_values(kind, precision):
    tolerance = 1e-5 if precision == "float32" else 1e-9
    for case in GOLDEN[kind]:
        found = {name: float(value) for name, value in FORMULAS[kind](**case["inputs"]).items()}
        assert found == pytest.approx(case["outputs"], rel=tolerance, abs=0), case


@pytest.mark.optimised
def test_one_gaussian_observation(precision):
    cases = [case for case in GOLDEN["gaussian_mi"] if len(case["inputs"]["actions"]) == 1]
    assert cases
    for case in cases:
        cov, (action,), noise = (case["inputs"][name] for name in ("cov", "actions", "noise_var"))
        found = itcb.gaussian_information(cov, action, noise**0.5)
        assert found.dtype == precision
        assert float(found) == pytest.approx(
            case["outputs"]["mi"], rel=1e-5 if precision == "float32" else 1e-9
        )
