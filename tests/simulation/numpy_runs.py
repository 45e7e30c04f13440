"""Whole runs in NumPy, from the formulas in the agents' docstrings. Arrays have the seeds first.

A tabular agent is a function of the run, which returns ``backup(step, values)`` for one episode.
"""

import numpy as np
from planning.references import min_information, normalised
from scipy import special


def random_argmax(rng, scores):
    is_best = scores >= scores.max(-1, keepdims=True) - 1e-9
    return (is_best * (1 + rng.random(scores.shape))).argmax(-1)


def expect(chances, values):
    return np.einsum("isan,in->isa", chances, values)


class TabularRun:
    """Rewards are 0 or 1, and the start is uniform."""

    def __init__(self, transitions, rewards, horizon, periods):
        self.transitions, self.rewards = transitions, rewards
        self.horizon, self.periods, self.rng = horizon, periods, np.random.default_rng(0)
        self.seeds, self.states, self.actions = rewards.shape
        self.counts, self.sums = np.zeros(transitions.shape), np.zeros(rewards.shape)
        self.arrivals, self.episodes = np.zeros((horizon, self.seeds, self.states)), 0
        self.q = np.arange(horizon, 0, -1.0)[:, None, None, None] * np.ones(rewards.shape)

    @classmethod
    def under_the_default_prior(cls, seeds, states, actions, horizon, periods):
        rng, shape = np.random.default_rng(1), (seeds, states, actions)
        transitions = rng.dirichlet(np.full(states, 2 / states), shape)
        return cls(transitions, rng.random(shape), horizon, periods)

    def true_backup(self, step, values):
        return self.rewards + expect(self.transitions, values)

    def planned(self, backup):
        q, values = np.zeros(self.q.shape), np.zeros((self.seeds, self.states))
        for step in reversed(range(self.horizon)):
            q[step] = backup(step, values)
            values = np.maximum.reduce([q[step, ..., a] for a in range(self.actions)])
        return q

    def value(self, policy):
        values = np.zeros((self.seeds, self.states))
        for rule in policy[::-1]:
            values = np.take_along_axis(self.true_backup(None, values), rule[..., None], 2)[..., 0]
        return values.mean(1)

    def play(self, policy):
        seed, state = np.arange(self.seeds), self.rng.integers(self.states, size=self.seeds)
        for step, rule in enumerate(policy):
            pair = seed, state, rule[seed, state]
            self.sums[pair] += self.rng.random(self.seeds) < self.rewards[pair]
            state = (self.transitions[pair].cumsum(1) < self.rng.random((self.seeds, 1))).sum(1)
            self.counts[*pair, state] += 1
            self.arrivals[step, seed, state] += 1
        self.episodes += 1

    def regret(self, agent, **settings):
        """Each seed's total."""
        best, total = self.planned(self.true_backup)[0].max(2).mean(1), 0
        for _ in range(self.periods):
            self.q = self.planned(agent(self, **settings))
            policy = random_argmax(self.rng, self.q)
            total += best - self.value(policy)
            self.play(policy)
        return total

    def estimates(self):
        """Whether each pair was visited, its visits or else 1, mean reward and frequencies."""
        visits = self.counts.sum(3)
        n = np.maximum(visits, 1)
        return visits > 0, n, self.sums / n, self.counts / n[..., None]

    def posterior(self):
        """Dirichlet and Beta parameters."""
        failures = self.counts.sum(3) - self.sums
        return self.counts + 2 / self.states, 1 + np.stack([self.sums, failures], -1)


def ucbvi(run, scale):
    (seen, n, mean, p), S, A, H = run.estimates(), run.states, run.actions, run.horizon
    L = np.log(5 * S * A * H * run.periods * run.periods)

    def backup(step, values):
        variance = np.maximum(expect(p, values**2) - expect(p, values) ** 2, 0)
        error = np.minimum(100**2 * H**3 * S**2 * A * L**2 / (run.arrivals[step] + 1e-30), H**2)
        bonus = np.sqrt(8 * L * variance / n) + 14 * H * L / (3 * n)
        bonus += np.sqrt(8 * expect(p, error) / n) + np.sqrt(L / (2 * n))
        upper = np.where(seen, mean + expect(p, values) + scale * bonus, np.inf)
        return np.minimum(upper, run.q[step])

    return backup


def ucrl2(run, scale):
    (seen, n, mean, p), S, A = run.estimates(), run.states, run.actions
    time = 1 + run.episodes * run.horizon
    width = np.sqrt(7 * np.log(2 * S * A * time * run.periods) / (2 * n))
    radius = np.sqrt(14 * S * np.log(2 * A * time * run.periods) / n)
    upper = np.where(seen, np.minimum(mean + scale * width, 1), 1)

    def backup(step, values):
        # Half the radius leaves the worst states, and all that has left goes to the best.
        order, best = values.argsort(1), values.max(1)[:, None, None]
        below = np.take_along_axis(p, order[:, None, None], 3).cumsum(3)
        left = np.diff(np.maximum(below - scale * radius[..., None] / 2, 0), prepend=0)
        return upper + expect(left, np.sort(values, 1)) + (1 - left.sum(3)) * best

    return backup


def rlsvi(run, noise_std, prior_mean, prior_count):
    mass = run.counts.sum(3) + prior_count

    def backup(step, values):
        total = run.sums + expect(run.counts, values) + prior_count * prior_mean
        return run.rng.normal(total / mass, noise_std / np.sqrt(mass))

    return backup


def information_ucb(run, scale):
    H, (moves, paid) = run.horizon, run.posterior()
    rate = scale * np.sqrt(24 * np.log(8 * run.states * run.actions * H * run.periods))

    def width(alpha):
        is_cold = alpha.sum(3) < H - 1 - 1e-9
        return np.where(is_cold, np.inf, rate * np.sqrt(min_information(alpha, H)))

    upper = np.minimum(normalised(paid)[..., 0] + width(paid), 1)
    p, bonus = normalised(moves), H * width(moves)
    return lambda _, v: upper + np.minimum(expect(p, v) + bonus, v.max(1)[:, None, None])


def tight_ucb(run):
    moves, paid = run.posterior()
    L = np.log(2 * run.states * run.actions * (run.horizon + 1) * run.periods)
    distinct, places = np.unique(paid[..., 0] + 1j * paid[..., 1], return_inverse=True)
    upper = special.betainccinv(distinct.real, distinct.imag, np.exp(-L))[places]
    p, mass = normalised(moves), moves.sum(3)

    def backup(step, values):
        mean, best = expect(p, values), values.max(1)[:, None, None]
        gap, variance = (best - mean) * L / mass, np.abs(expect(p, values**2) - mean**2)
        bernstein = gap + np.sqrt(gap**2 + 2 * variance * L / mass)
        hoeffding = np.ptp(values, 1)[:, None, None] * np.sqrt(L / (2 * (mass + 1)))
        return upper + np.minimum(mean + np.minimum(bernstein, hoeffding), best)

    return backup


def lin_ucb_regret(actions, means, noise_std, seeds, periods, scale):
    """With the default regulariser and norm bound, under a standard normal prior."""
    rng, dim, total = np.random.default_rng(0), actions.shape[1], 0
    ridge, bound = noise_std**2, np.sqrt(dim) + np.sqrt(2 * np.log(periods))
    gram, target = np.tile(ridge * np.eye(dim), (seeds, 1, 1)), np.zeros((seeds, dim, 1))
    for _ in range(periods):
        growth = np.linalg.slogdet(gram)[1] - dim * np.log(ridge)
        radius = noise_std * np.sqrt(growth + 2 * np.log(periods)) + np.sqrt(ridge) * bound
        solved = actions @ np.linalg.inv(gram)
        bonus = radius[:, None] * np.sqrt((solved * actions).sum(2))
        chosen = random_argmax(rng, (solved @ target)[..., 0] + scale * bonus)
        total += means.max() - means[chosen]
        gram += actions[chosen, :, None] * actions[chosen, None]
        target += (actions[chosen] * rng.normal(means[chosen], noise_std)[:, None])[..., None]
    return total
