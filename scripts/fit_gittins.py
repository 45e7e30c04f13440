"""Computes finite-horizon Gittins indices by backward induction, and fits ``numerics/gittins_weights.py``.

    python scripts/fit_gittins.py        # about six minutes

An index is the wage at which it is just worth pulling an arm once, with the right to go on.
"""

import itertools
import math
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.flatten_util import ravel_pytree

from itcb_jax.numerics import gittins_index

OUT = Path(gittins_index.__file__).with_name("gittins_weights.py")
GROWTH, REACH, MOST_STAGES = 0.008, 80, 6500
BETA_WIDTHS, NORMAL_WIDTHS, DECAY = (16, 12), (6, 4), 1e-5


def schedule(periods, first):
    """The pulls so far at each stage: every whole number at first, and then a growing step."""
    pulls = [0, first]
    while (last := pulls[-1]) < periods:
        if last * GROWTH < 1 and first < 1:  # A normal outcome is built from many small steps.
            rest = math.floor(last) + 1 - last
            parts = math.ceil(rest / (last * GROWTH))
            pulls.append(math.floor(last) + 1 if parts == 1 else last + rest / parts)
        else:
            pulls.append(min(last + max(math.floor(last * GROWTH), 1), periods))
    return np.pad(np.array(pulls, float), (0, MOST_STAGES - len(pulls)), "edge"), len(pulls) - 1


@partial(jax.jit, static_argnums=0)
def improved(is_beta, wage, total, mass, pulls, stages):
    """The mean reward a pull of the best stopping rule at this wage: Newton's step to the index.

    The state is the sum of the outcomes, on a grid around what an arm that paid the wage would
    give. It moves to three neighbours, with the true mean and variance. That is exact for a Beta
    arm's first 250 pulls.
    """

    def grid(stage):
        noise = wage * (1 - wage) if is_beta else 1
        spacing = jnp.sqrt(1.5 * GROWTH * noise * pulls[jnp.maximum(stage, 1)])
        spacing = jnp.where(pulls[stage] * GROWTH < 2, 1, jnp.ceil(spacing)) if is_beta else spacing
        return jnp.round(wage * pulls[stage]) if is_beta else wage * pulls[stage], spacing

    def earlier(back, later):
        stage = stages - 1 - back
        now, after = pulls[stage], pulls[stage + 1]
        (centre, spacing), (next_centre, next_spacing) = grid(stage), grid(stage + 1)
        sums = centre + spacing * jnp.arange(-REACH, REACH + 1)
        mean, step = (total + sums) / (mass + now), after - now
        noise = jnp.maximum(mean * (1 - mean), 0) if is_beta else 1
        variance = step * noise * (mass + after) / (mass + now + is_beta)
        place = (sums + step * mean - next_centre) / next_spacing
        nearest = jnp.round(place)
        if is_beta:  # No neighbour may have fewer than no successes, or no failures.
            reached = next_centre + nearest
            nearest += (next_spacing == 1) * ((reached == 0) * 1.0 - (reached == after))
        offset = place - nearest
        square = jnp.minimum(variance / next_spacing**2 + offset**2, 1)
        worth = step * jnp.stack([mean - wage, jnp.ones_like(mean)])
        for move, chance in (
            (-1, (square - offset) / 2),
            (0, 1 - square),
            (1, (square + offset) / 2),
        ):
            node = nearest + move
            # Beyond the grid there is nothing left to learn.
            gain = (total + next_centre + next_spacing * node) / (mass + after) - wage
            left = jnp.where(gain > 0, pulls[-1], jnp.ceil(after)) - after
            settled = left * jnp.stack([gain, jnp.ones_like(gain)])
            known = later[:, jnp.clip(node + REACH, 0, 2 * REACH).astype(int)]
            worth += chance * jnp.where(jnp.abs(node) > REACH, settled, known)
        may_stop = (now > 0) & (now == jnp.round(now))
        return jnp.where(may_stop & (worth[0] < 0), 0, worth)

    profit, count = lax.fori_loop(0, stages, earlier, jnp.zeros((2, 2 * REACH + 1)))[:, REACH]
    return wage + profit / count


def index(is_beta, total, mass, periods):
    """For a Beta(total, mass - total) arm, or a N(0, 1 / mass) arm with unit noise."""
    stages = schedule(periods, 1 if is_beta else min(mass, 1) / 3000)
    wage = mean = total / mass
    for _ in range(80):
        wage, before = float(improved(is_beta, wage, total, mass, *stages)), wage
        if abs(wage - before) <= 2e-4 * min(wage - mean, 1 - wage if is_beta else np.inf):
            return wage
    return np.nan


def spread(rng, count, usual, extreme, share):
    """Log-uniform numbers: ``share`` of them over the extreme range, and the rest over the usual."""
    low, high = np.log(np.where(rng.random((count, 1)) < share, extreme, usual)).T
    return np.exp(rng.uniform(low, high))


def beta_cases(rng, count):
    """The network's inputs, and what it should give."""
    later = np.floor(spread(rng, count, (1, 3e4), (1, 4e9), 0.35))
    a, b = (spread(rng, count, (0.3, 1e4), (1e-3, 1e8), 0.4) for _ in range(2))
    a, b = (
        np.where(rng.random(count) < 0.08, spread(rng, count, (1e-3, 1), (1e-8, 1), 0.5), x)
        for x in (a, b)
    )
    b = np.clip(b, a * 1e-9, a * 1e9)
    indices = np.array([index(True, x, x + y, n + 1) for x, y, n in zip(a, b, later, strict=True)])
    odds_gain = (indices - a / (a + b)) / (a / (a + b) * (1 - indices))
    return np.stack([a, b, later]), np.log(odds_gain / later)


def normal_cases(rng, count):
    later = np.floor(spread(rng, count, (1, 3e4), (1, 4e9), 0.5))
    mass = spread(rng, count, (0.03, 1e4), (1e-5, 1e10), 0.5)
    indices = np.array([index(False, 0.0, m, n + 1) for m, n in zip(mass, later, strict=True)])
    return np.stack([mass, later]), np.log(indices * np.sqrt(mass))


def fitted(inputs, targets, cares, widths, rounds=600):
    """Levenberg and Marquardt's method. Later rounds weigh the worst cases more."""
    rng, inputs = np.random.default_rng(0), np.stack(inputs, 1)
    sizes = [inputs.shape[1], *widths]
    layers = [rng.normal(0, 0.3, (after, 1 + size)) for size, after in itertools.pairwise(sizes)]
    layers[0][:, 0] -= (layers[0][:, 1:] * rng.permutation(inputs)[: widths[0]]).sum(1)
    weights, unravel = ravel_pytree([*layers, np.zeros((1, 1 + sum(sizes)))])

    def predicted(weights, case):
        return gittins_index.network(unravel(weights), list(case))

    predict = jax.jit(jax.vmap(predicted, (None, 0)))
    slopes = jax.jit(jax.vmap(jax.grad(predicted), (None, 0)))
    weights, damping, stress = np.asarray(weights), 100.0, np.ones(len(targets))

    def errors(weights):
        return cares * (np.asarray(predict(weights, inputs)) - targets)

    def loss(weights):
        return np.sum((stress * errors(weights)) ** 2) + DECAY * weights @ weights

    for count in range(rounds):
        error = errors(weights)
        if count >= rounds / 2 and count % 20 == 0:
            stress = (stress + np.sqrt(1 + (error / error.std()) ** 2 / 4)) / 2
        jacobian = (stress * cares)[:, None] * np.asarray(slopes(weights, inputs))
        curvature, slope = jacobian.T @ jacobian, jacobian.T @ (stress * error) + DECAY * weights
        before = loss(weights)
        for _ in range(20):
            trial = weights - np.linalg.solve(
                curvature + (damping + DECAY) * np.eye(len(slope)), slope
            )
            if loss(trial) < before:
                weights, damping = trial, damping / 3
                break
            damping = max(2 * damping, DECAY)
    return unravel(weights), predict


def fit(name, inputs, targets, effects, widths):
    """Its line of the weights' file. A tenth of the cases are held out, to measure the error.

    ``effects`` are the shares by which the bonus moves with the target. An index near 1 hardly
    moves, but its shortfall from 1 still ranks it, so the fit weighs by their roots.
    """
    is_found = np.isfinite(targets)
    inputs, targets, effects = np.stack(inputs)[:, is_found], targets[is_found], effects[is_found]
    is_held = np.arange(len(targets)) % 10 == 0
    layers, predict = fitted(
        inputs[:, ~is_held], targets[~is_held], effects[~is_held] ** 0.5, widths
    )
    errors = effects * np.abs(predict(ravel_pytree(layers)[0], inputs.T) - targets)
    for label, part in ("fitted", errors[~is_held]), ("held out", errors[is_held]):
        print(
            f"{name}, {len(part)} {label}: median, 99% and worst", np.quantile(part, [0.5, 0.99, 1])
        )
    rows = [
        "".join(f"        {tuple(float(f'{x:.7g}') for x in unit)},\n" for unit in layer)
        for layer in layers
    ]
    return f"{name} = (\n" + "".join(f"    (\n{row}    ),\n" for row in rows) + ")\n"


def write(beta, normal):
    a, b, later = beta[0]
    gains = a / (a + b) * later * np.exp(beta[1])
    effects = 1 / (1 + gains)
    is_resolved = b / (a + b) * gains * effects > 1e-12 * a / (a + b)  # The bonus, in float64.
    beta = beta[0], np.where(is_resolved, beta[1], np.nan)
    lines = [
        '"""Written by scripts/fit_gittins.py: do not edit."""\n\n# ruff: noqa: E501\n# fmt: off\n',
        fit(
            "BETA", gittins_index.beta_inputs(*jnp.asarray(beta[0])), beta[1], effects, BETA_WIDTHS
        ),
        fit(
            "NORMAL",
            gittins_index.normal_inputs(*jnp.asarray(normal[0])),
            normal[1],
            np.ones_like(normal[1]),
            NORMAL_WIDTHS,
        ),
    ]
    OUT.write_text("".join(lines), "utf-8")


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    write(beta_cases(np.random.default_rng(0), 8000), normal_cases(np.random.default_rng(0), 800))
