"""The Numba loop for each problem and agent."""

from functools import partial

import numpy as np

from benchmarks.baselines import (
    bandit_loops,
    changing_loops,
    compiled_loops,
    continuing_loops,
    factored_loops,
    index_loops,
    logistic_loops,
    normal_gamma_loops,
    semi_loops,
    tabular_loops,
)
from benchmarks.baselines.factored_backup import structure
from benchmarks.problems import (
    Bernoulli,
    Continuing,
    Drifting,
    Factored,
    Gaussian,
    GaussianProcess,
    GridPaths,
    Linear,
    Logistic,
    Subsets,
    Switching,
    Tabular,
    UnknownNoise,
)
from itcb_jax.numerics import gittins_weights


def loop(problem, agent, scale):
    """A function of (periods, seeds) that gives each period's regret. Its tables are built here."""
    rng = np.random.default_rng(0)
    match problem, agent:
        case Bernoulli(arms), "thompson":
            return partial(bandit_loops.bernoulli_thompson, rng, arms)
        case Bernoulli(arms), _ if agent in index_loops.AGENTS:
            layers = tuple(map(np.array, gittins_weights.BETA))
            number = index_loops.AGENTS.index(agent)
            return partial(index_loops.bernoulli_index, rng, number, arms, scale, layers)
        case Gaussian(arms), "thompson":
            return partial(bandit_loops.gaussian_thompson, rng, arms)
        case Logistic(), "thompson":
            actions = problem.features()
            return partial(logistic_loops.logistic_thompson, rng, actions, actions.T.copy())
        case Linear() | GaussianProcess(), "thompson":
            return partial(compiled_loops.linear_thompson, rng, problem.features())
        case Linear() | GaussianProcess(), "information_ucb":
            actions = problem.features()
            return partial(bandit_loops.linear_ucb, rng, actions, actions.T.copy(), scale)
        case Tabular(states, actions, horizon), "thompson":
            return partial(compiled_loops.tabular_thompson, rng, states, actions, horizon)
        case Tabular(states, actions, horizon), "information_ucb":
            return partial(tabular_loops.tabular_ucb, rng, states, actions, horizon, scale)
        case Factored(), "thompson" | "information_ucb":
            mdp, optimistic = structure(*problem.factors()), agent != "thompson"
            return partial(factored_loops.factored, rng, mdp, problem.horizon, optimistic, scale)
        case Drifting(arms, correlation), "thompson":
            return partial(changing_loops.drifting_thompson, rng, arms, correlation)
        case Switching(arms, rate, factor), "thompson":
            return partial(changing_loops.switching_thompson, rng, arms, rate, factor)
        case UnknownNoise((arms,)), "thompson":
            return partial(normal_gamma_loops.bandit_thompson, rng, arms)
        case UnknownNoise(sizes), "thompson":
            return partial(normal_gamma_loops.tabular_thompson, rng, *sizes)
        case Subsets(items, choose, gaussian), "thompson":
            return partial(semi_loops.subset_thompson, rng, items, choose, gaussian)
        case GridPaths(_, gaussian), "thompson":
            return partial(semi_loops.path_thompson, rng, *problem.edges().T.copy(), gaussian)
        case Continuing(states, actions), "tsde":
            return partial(continuing_loops.tsde, rng, states, actions)
    raise ValueError(f"no Numba loop runs {agent} on {problem}")
