"""Small MDPs as plain arrays, and what NumPy and SciPy make of them."""

import jax
import numpy as np
from scipy import optimize, special

import itcb_jax as itcb

SIZES, ACTIONS, SCOPES, REWARD_SCOPES = [2, 3], [2, 2], [[3, 0], [1, 2, 0]], [[0, 2], [3, 1], []]
S, A, H = 6, 4, 3
FORMS = ["dense", "dense by step", "factored", "factored by step"]


class Fixed(itcb.Agent):
    policy: jax.Array

    def init(self, key, prior, periods):
        return ()

    def act(self, key, state):
        return self.policy

    def update(self, state, action, outcome):
        return state


def normalised(alpha):
    return alpha / alpha.sum(-1, keepdims=True)


def on_pairs(factor, scope):
    """A factor's entry for each flat state and action."""
    pairs, factor = np.ndindex(*SIZES, *ACTIONS), np.asarray(factor)
    entries = np.array([factor[tuple(pair[v] for v in scope)] for pair in pairs], float)
    return entries.reshape(S, A, *entries.shape[1:])


def flat_arrays(transitions, rewards):
    first, second = map(on_pairs, transitions, SCOPES)
    moves = (first[..., None] * second[:, :, None]).reshape(S, A, S)
    return moves, sum(map(on_pairs, rewards, REWARD_SCOPES))


class Problem:
    """A random prior, and its mean as flat ``transitions`` and ``rewards`` with an axis of steps."""

    def __init__(self, form, seed):
        rng, self.by_step = np.random.default_rng(seed), "by step" in form
        self.start = rng.dirichlet(np.ones(S))
        is_dense, steps = "dense" in form, (H,) * self.by_step

        def drawn(scope, columns):
            rows = (S, A) if is_dense else [(SIZES + ACTIONS)[v] for v in scope]
            return 0.05 + rng.exponential(size=(*steps, *rows, columns))

        def means(alphas, step):
            return [normalised(alpha[step] if self.by_step else alpha) for alpha in alphas]

        settings = {"start": self.start, "by_step": self.by_step}
        if is_dense:
            self.moves, self.paid = [drawn(None, S)], [drawn(None, 2)]
            self.prior = itcb.tabular_mdp(
                S, A, H, transition_prior=self.moves[0], reward_prior=self.paid[0], **settings
            )
        else:
            self.moves = list(map(drawn, SCOPES, SIZES))
            self.paid = [drawn(scope, 2) for scope in REWARD_SCOPES]
            settings |= {"transition_prior": self.moves, "reward_prior": self.paid}
            self.prior = itcb.factored_mdp(SIZES, ACTIONS, SCOPES, REWARD_SCOPES, H, **settings)

        def flat(step):
            moves, paid = means(self.moves, step), [x[..., 0] for x in means(self.paid, step)]
            return (*moves, *paid) if is_dense else flat_arrays(moves, paid)

        self.transitions, self.rewards = map(np.array, zip(*map(flat, range(H)), strict=True))
        # Some actions are never taken.
        weights = rng.exponential(size=(H, S, A)) * (
            rng.permuted(np.indices((H, S, A))[2], axis=2) > 0
        )
        self.policy = normalised(weights)

    def occupancies(self, policy):
        return occupancies(self.transitions, self.start, policy)

    def value(self, policy):
        return (self.occupancies(policy) * self.rewards).sum()


def occupancies(transitions, start, policy):
    """[step, state, action], for chances of that shape."""
    found = []
    for moves, rule in zip(transitions, policy, strict=True):
        found.append(start[:, None] * rule)
        start = np.einsum("sa,san->n", found[-1], moves)
    return np.array(found)


def min_information(alpha, horizon):
    alpha = alpha + (horizon - 1) * (np.arange(alpha.shape[-1]) == alpha.argmax(-1)[..., None])
    total = alpha.sum(-1, keepdims=True)
    gaps = special.digamma(alpha + 1) - special.digamma(total + 1) - np.log(alpha / total)
    return (alpha / total * gaps).sum(-1)


def ball_maximum(values, centre, radius):
    """A linear programme over the mass added to, and taken from, each entry."""
    ones = np.ones(len(values))
    bounds = [(0, None)] * len(values) + [(0, mass) for mass in centre]
    loss = optimize.linprog(
        np.r_[-values, values], [np.r_[ones, ones]], [radius], [np.r_[ones, -ones]], [0], bounds
    )
    return centre @ values - loss.fun
