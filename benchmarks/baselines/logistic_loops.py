"""Thompson sampling on the logistic bandit, by the same algorithm as the package's default.

Unlike the package it reads only the actions that were played, fits only the seed that is due, and
finds the loss and its gradient in one pass. It returns regret, [seeds, periods].
"""

import numpy as np

from benchmarks.baselines.loop_parts import combine, compiled

TRAJECTORIES = 3


@compiled
def _times(matrix, vector, out):
    for i in range(len(out)):
        total = 0.0
        for j in range(len(vector)):
            total += matrix[i, j] * vector[j]
        out[i] = total


@compiled
def _loss(rows, counts, used, theta, gradient, is_wanted):
    """Minus the log posterior if it is wanted, and its gradient. Counts are (trials, successes)."""
    loss = 0.0
    for j in range(len(theta)):
        gradient[j] = theta[j]
        loss += theta[j] ** 2 / 2
    for i in range(used):
        logit = 0.0
        for j in range(len(theta)):
            logit += rows[i, j] * theta[j]
        odds = np.exp(-abs(logit))
        slope = counts[i, 0] * (1.0 if logit > 0 else odds) / (1 + odds) - counts[i, 1]
        for j in range(len(theta)):
            gradient[j] += slope * rows[i, j]
        if is_wanted:
            loss += counts[i, 0] * (max(logit, 0) + np.log(1 + odds)) - counts[i, 1] * logit
    return loss


@compiled
def _curvature(logit):
    odds = np.exp(-abs(logit))
    return odds / (1 + odds) ** 2


@compiled
def _wall(logit, variance, trials):
    nearest = max(abs(logit) - 3 * np.sqrt(variance), 0)
    return variance * min(trials * (_curvature(nearest) - _curvature(logit)), 1)


@compiled
def _inverse_root(hessian, root):
    """An upper triangular root of the inverse, by Cholesky. It overwrites the lower triangle."""
    root[:] = 0
    for i in range(len(root)):
        for j in range(i + 1):
            total = hessian[i, j]
            for k in range(j):
                total -= hessian[i, k] * hessian[j, k]
            hessian[i, j] = np.sqrt(total) if i == j else total / hessian[j, j]
        root[i, i] = 1 / hessian[i, i]
        for j in range(i):
            total = 0.0
            for k in range(j, i):
                total += hessian[i, k] * root[j, k]
            root[j, i] = -total * root[i, i]


@compiled
def _fit(rows, counts, used, centre, root, hessian, work):
    """Newton's method, with halved strides. It returns the stiffness."""
    gradient, slope, step, trial = work[0], work[1], work[2], work[3]
    dim, loss = len(centre), _loss(rows, counts, used, centre, gradient, True)
    while True:
        hessian[:] = 0
        walls = 0.0
        for j in range(dim):
            hessian[j, j] = 1
        for i in range(used):
            combine(rows[i], root, slope)
            logit = variance = 0.0
            for j in range(dim):
                logit += rows[i, j] * centre[j]
                variance += slope[j] ** 2
            walls += _wall(logit, variance, counts[i, 0]) ** 4
            curvature = counts[i, 0] * _curvature(logit)
            for j in range(dim):
                weight = curvature * rows[i, j]
                for k in range(dim):
                    hessian[j, k] += weight * rows[i, k]
        _inverse_root(hessian, root)
        combine(gradient, root, slope)
        _times(root, slope, step)
        descent, stride, stiffness = 0.0, 1.0, np.sqrt(np.sqrt(walls))
        for j in range(dim):
            descent += slope[j] ** 2
        is_near = descent * (1 + 16 * stiffness) <= 0.1
        while True:
            for j in range(dim):
                trial[j] = centre[j] - stride * step[j]
            lower = loss if is_near else _loss(rows, counts, used, trial, gradient, True)
            if is_near or lower < loss - stride * descent / 10:
                break
            stride /= 2
        centre[:], loss = trial, lower
        if is_near:
            return stiffness


@compiled
def _evaluate(rows, counts, used, centre, root, position, force, work, is_wanted):
    """The energy at a position, and the force that the posterior adds to the Gaussian's."""
    theta, gradient = work[0], work[1]
    _times(root, position, theta)
    for j in range(len(theta)):
        theta[j] += centre[j]
    energy = _loss(rows, counts, used, theta, gradient, is_wanted)
    combine(gradient, root, force)
    for j in range(len(theta)):
        force[j] = position[j] - force[j]
    return energy


@compiled
def _draw(rng, rows, counts, used, centre, root, stiffness, work):
    """It leaves the draw in work[0]."""
    kept, kept_force, position, force, speed = work[2], work[3], work[4], work[5], work[6]
    dim, stretch = len(centre), 1 + stiffness / (stiffness + 2)
    steps = int(np.ceil(np.pi / 2 * stretch * np.sqrt(0.25 + stiffness / 8)))
    floor = least = _loss(rows, counts, used, centre, force, True)
    for j in range(dim):
        kept[j] = rng.standard_normal()
        least += kept[j] ** 2 / 2
    energy = _evaluate(rows, counts, used, centre, root, kept, kept_force, work, True)
    if energy > least + 3:
        kept[:], energy = 0, floor
        _evaluate(rows, counts, used, centre, root, kept, kept_force, work, False)
    for _ in range(int(TRAJECTORIES * stretch**2) if used else 0):
        angle = np.pi * (0.35 + (0.6 * stretch - 0.35) * rng.random()) / steps
        cos, sin, gained, proposed = np.cos(angle), np.sin(angle), -energy, 0.0
        for j in range(dim):
            position[j], force[j], speed[j] = kept[j], kept_force[j], rng.standard_normal()
            gained -= speed[j] ** 2 / 2
        for left in range(steps - 1, -1, -1):
            for j in range(dim):
                x, v = position[j], speed[j] + angle / 2 * force[j]
                position[j], speed[j] = cos * x + sin * v, cos * v - sin * x
            proposed = _evaluate(rows, counts, used, centre, root, position, force, work, not left)
            for j in range(dim):
                speed[j] += angle / 2 * force[j]
        for j in range(dim):
            gained += speed[j] ** 2 / 2
        if rng.standard_exponential() > gained + proposed:
            energy = proposed
            for j in range(dim):
                kept[j], kept_force[j] = position[j], force[j]
    _times(root, kept, work[0])
    for j in range(dim):
        work[0, j] += centre[j]


@compiled
def _nudge(features, paid, centre, root, stiffness, work):
    """One step of Newton's for the last outcome alone. It returns the stiffness and the surprise."""
    projected, gain, logit, variance = work[0], work[1], 0.0, 0.0
    combine(features, root, projected)
    _times(root, projected, gain)
    for j in range(len(centre)):
        logit += features[j] * centre[j]
        variance += projected[j] ** 2
    curvature, slope = _curvature(logit), 1 / (1 + np.exp(-logit)) - paid
    total = 1 + curvature * variance
    shrink = curvature / (total + np.sqrt(total))
    for j in range(len(centre)):
        centre[j] -= gain[j] * slope / total
        weight = shrink * gain[j]
        for k in range(len(centre)):
            root[j, k] -= weight * projected[k]
    stiffness = np.sqrt(np.sqrt(stiffness**4 + _wall(logit, variance / total, 1.0) ** 4))
    return stiffness, slope**2 * variance * (1 + stiffness)


@compiled
def logistic_thompson(rng, actions, columns, periods, seeds):
    """A N(0, I) prior. `columns` is `actions` transposed."""
    count, dim = actions.shape
    regret, means, scores = np.zeros((seeds, periods)), np.zeros(count), np.zeros(count)
    rows, counts, places = np.zeros((count, dim)), np.zeros((count, 2)), np.zeros(count, np.int64)
    centre, work = np.zeros(dim), np.zeros((7, dim))
    root, hessian = np.zeros((dim, dim)), np.zeros((dim, dim))
    for seed in range(seeds):
        root[:], counts[:], places[:], used, stiffness = 0, 0, -1, 0, 0.0
        for j in range(dim):
            work[0, j], centre[j], root[j, j] = rng.standard_normal(), 0.0, 1.0
        combine(work[0], columns, scores)
        for a in range(count):
            means[a] = 1 / (1 + np.exp(-scores[a]))
        best = means.max()
        for period in range(1, periods + 1):
            _draw(rng, rows, counts, used, centre, root, stiffness, work)
            combine(work[0], columns, scores)
            chosen, highest = 0, scores[0]
            for a in range(1, count):
                if scores[a] > highest:
                    chosen, highest = a, scores[a]
            regret[seed, period - 1] = best - means[chosen]
            if places[chosen] < 0:
                places[chosen], rows[used], used = used, actions[chosen], used + 1
            paid = 1.0 if rng.random() < means[chosen] else 0.0
            counts[places[chosen], 0] += 1
            counts[places[chosen], 1] += paid
            stiffness, surprise = _nudge(actions[chosen], paid, centre, root, stiffness, work)
            if (period & -period) > (period >> 4) or surprise > 1:
                stiffness = _fit(rows, counts, used, centre, root, hessian, work)
    return regret
