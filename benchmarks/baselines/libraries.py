"""Other libraries, each by its fastest public route. Each is imported in its own environment only."""

import sys
from functools import cache, partial

import numpy as np

_NUMERICS = "numpy==2.4.6", "scipy==1.17.1", "scikit-learn==1.9.1"
REQUIREMENTS = {
    "bayesianbandits": ("bayesianbandits==1.2.0", *_NUMERICS),
    "contextualbandits": ("contextualbandits==0.3.30", *_NUMERICS),
    "rlberry": ("rlberry-scool==0.7.3", "rlberry==0.7.3", "numba==0.68.1", *_NUMERICS),
    "smpybandits": ("SMPyBandits==0.9.7", "numba==0.68.1", *_NUMERICS),
}
SMPYBANDITS = {
    "ucb1": "UCB",
    "ucb_tuned": "UCBVtuned",
    "moss": "MOSSH",
    "kl_ucb": "klUCB",
    "gittins": "ApproximatedFHGittins",
}


def _play(rng, actions, model, scores, periods):
    means, chosen = actions @ rng.standard_normal(actions.shape[1]), []
    for noise in rng.standard_normal((periods, 1)):
        a = scores(actions).argmax()
        model.partial_fit(actions[a : a + 1], means[a] + noise)
        chosen.append(a)
    return means.max() - means[chosen]


def _thompson(rng, problem, periods):
    from bayesianbandits import NormalRegressor

    model = NormalRegressor(alpha=1.0, beta=1.0, random_state=rng)
    return _play(rng, problem.features(), model, model.sample, periods)


def _lin_ucb(rng, problem, periods):
    """Its bonus has a fixed multiplier, so its regret is not OFUL's, and is not reported."""
    from contextualbandits.linreg import LinearRegression

    model = LinearRegression(lambda_=1.0, fit_intercept=False, method="sm", use_float=True)
    _play(rng, problem.features().astype(np.float32), model, model.predict_ucb, periods)
    return np.full(periods, np.nan)


def _ucbvi(rng, problem, periods):
    """It computes no regret."""
    from rlberry.envs import FiniteMDP
    from rlberry_scool.agents import UCBVIAgent

    states, pairs = problem.states, (problem.states, problem.actions)
    transitions = rng.dirichlet(np.full(states, 2 / states), pairs)
    world = FiniteMDP(rng.random(pairs), transitions, np.full(states, 1 / states))
    agent = UCBVIAgent(world, horizon=problem.horizon)
    agent.set_writer(None)
    agent.fit(periods)
    return np.full(periods, np.nan)


@cache
def _policies():
    """SciPy and Numba have renamed what it imports. Without Numba its KL-UCB is plain Python."""
    import numba
    import scipy.special

    scipy.special.btdtri, sys.modules["numba.decorators"] = scipy.special.betaincinv, numba
    from SMPyBandits import Policies

    return Policies


def _index(agent, rng, problem, periods):
    """Its UCB-Tuned has no cap, and its Gittins index is a rougher one: those report no regret."""
    settings = {"horizon": periods} if agent in ("moss", "gittins") else {}
    policy = getattr(_policies(), SMPYBANDITS[agent])(problem.arms, **settings)
    policy.startGame()
    means, chosen = rng.random(problem.arms), []
    with np.errstate(all="ignore"):
        for uniform in rng.random(periods):
            chosen.append(arm := policy.choice())
            policy.getReward(arm, float(uniform < means[arm]))
    is_ours = agent not in ("ucb_tuned", "gittins")
    return means.max() - means[chosen] if is_ours else np.full(periods, np.nan)


def loop(problem, agent, scale):
    """A function of (periods, seeds) that gives each period's regret."""
    rng = np.random.default_rng(0)
    one = {"thompson": _thompson, "lin_ucb": _lin_ucb, "ucbvi": _ucbvi}.get(agent)
    one = one or partial(_index, agent)
    return lambda periods, seeds: np.array([one(rng, problem, periods) for _ in range(seeds)])
