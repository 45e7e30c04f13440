"""Thompson sampling as a JAX user would write it: one seed's scan, under vmap and jit."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, random

from benchmarks.problems import Linear


def linear_thompson(actions, periods, key):
    dim, (world_key, key) = actions.shape[1], random.split(key)
    means = actions @ random.normal(world_key, (dim,))

    def period(posterior, key):
        (mean, root), (sample_key, noise_key) = posterior, random.split(key)
        a = jnp.argmax(actions @ (mean + root @ random.normal(sample_key, (dim,))))
        surprise = means[a] + random.normal(noise_key) - actions[a] @ mean
        projected = actions[a] @ root
        gain, variance = root @ projected, 1 + projected @ projected
        root -= jnp.outer(gain, projected) / (variance + jnp.sqrt(variance))
        return (mean + gain * surprise / variance, root), means.max() - means[a]

    return lax.scan(period, (jnp.zeros(dim), jnp.eye(dim)), random.split(key, periods))[1]


def tabular_thompson(states, actions, horizon, periods, key):
    def draw(key, alpha, reward_alpha):
        key, reward_key = random.split(key)
        rewards = random.beta(reward_key, reward_alpha[..., 1], reward_alpha[..., 0])
        return random.dirichlet(key, alpha), rewards

    def plan(transitions, rewards):
        def earlier(value, _):
            q = rewards + transitions @ value
            return q.max(1), q.argmax(1)

        return lax.scan(earlier, jnp.zeros(states), length=horizon, reverse=True)

    def evaluate(value, chosen):
        pairs = jnp.arange(states), chosen
        return rewards[pairs] + transitions[pairs] @ value, None

    def move(s, now):
        a, (key, reward_key) = now[0][s], random.split(now[1])
        successor = random.choice(key, states, p=transitions[s, a])
        return successor, (s, a, random.bernoulli(reward_key, rewards[s, a]).astype(int), successor)

    def period(posterior, key):
        sample_key, start_key, key = random.split(key, 3)
        policy = plan(*draw(sample_key, *posterior))[1]
        value = lax.scan(evaluate, jnp.zeros(states), policy, reverse=True)[0]
        start = random.randint(start_key, (), 0, states)
        s, a, paid, successor = lax.scan(move, start, (policy, random.split(key, horizon)))[1]
        posterior = posterior[0].at[s, a, successor].add(1), posterior[1].at[s, a, paid].add(1)
        return posterior, best - value.mean()

    prior = jnp.full((states, actions, states), 2 / states), jnp.ones((states, actions, 2))
    world_key, key = random.split(key)
    transitions, rewards = draw(world_key, *prior)
    best = plan(transitions, rewards)[0].mean()
    return lax.scan(period, prior, random.split(key, periods))[1]


def loop(problem, agent, scale):
    """A function of (periods, seeds) that gives each period's regret."""
    if isinstance(problem, Linear):
        one = partial(linear_thompson, jnp.asarray(problem.features()))
    else:
        one = partial(tabular_thompson, problem.states, problem.actions, problem.horizon)

    @jax.jit(static_argnums=(0, 1))
    def run(periods, seeds, key):
        return jax.vmap(partial(one, periods))(random.split(key, seeds))

    return lambda periods, seeds: np.asarray(run(periods, seeds, random.key(0)))
