"""The conformance checks of models and worlds."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from itcb_jax.conformance import probing
from itcb_jax.conformance.agreement import check_engine
from itcb_jax.conformance.probing import KEY, fail, traced
from itcb_jax.conformance.rehearsal import Rehearsal, key_of
from itcb_jax.engine.selection import EngineChoice
from itcb_jax.numerics import random
from itcb_jax.protocols import Belief, Environment, World, drawn_from
from itcb_jax.protocols.contexts import has_new_contexts
from itcb_jax.protocols.errors import defines

_SEEDS = 2048
_PERIODS = 4
_ERRORS = 5.5
"""Sound code is further than this many standard errors out in under one comparison in a million."""
_ROUNDING = 1e-4
_DELTA = 0.2

Trials = dict[str, Any]


def check_world(
    world: World | Environment, *, run: bool = True, engine: EngineChoice = "auto"
) -> None:
    """Raise a :class:`ConformanceError` unless an environment, or each one drawn, is coherent.

    Tracing shows that its methods are pure and return the right shapes. A run shows that ``value``
    is the mean reward of ``step``, that no action tried beats ``best_action``, and that the engines
    agree.

    Args:
        world: an environment, or a world to draw them from.
        run: whether to compile and run it too.
        engine: as for ``sweep``. Where that means the lanes, a run compares them with ``"vmap"``.
    """
    probing.check_fields("world", world, World | Environment, "itcb.Environment or itcb.World")
    with probing.wide_enough(world):
        with probing.afresh(world):
            environment = _trace_world(world)[0]
        if run:
            rehearsal = Rehearsal.of(_trial, world, _SEEDS)
            trials = rehearsal.run()
            _judge_world(world, environment, trials)
            check_engine(engine, world, rehearsal, trials)


def check_model(prior: Belief, *, run: bool = True, engine: EngineChoice = "auto") -> None:
    """Raise a :class:`ConformanceError` unless a prior and its environments keep their protocols.

    It makes :func:`check_world`'s checks. A run also tests Bayes' rule: given the outcomes, a draw
    from the posterior must be distributed as the true environment is (Geweke, 2004). Where they
    are defined, ``information`` must average to ``divergence``, ``update_from_log`` must equal
    repeated updates, and ``confidence_set`` must cover.

    Args:
        prior: the prior to check.
        run: whether to compile and run it too.
        engine: as for ``sweep``. Where that means the lanes, a run compares them with ``"vmap"``.
    """
    probing.check_fields("prior", prior, Belief, "itcb.Belief")
    with probing.wide_enough(prior):
        with probing.afresh(prior):
            prior = prior.as_prior()
            environment = _trace_model(prior)
        if run:
            rehearsal = Rehearsal.of(_learning_trial, prior, _SEEDS)
            trials = rehearsal.run()
            _judge_world(prior, environment, trials)
            _judge_learning(prior, trials)
            check_engine(engine, prior, rehearsal, trials)


def _trace_model(prior: Belief) -> Any:
    """The shapes of an environment."""
    environment, action, outcome = _trace_world(prior)
    belief = traced(prior, "with_context", traced(environment, "context"))
    probing.check_unchanged(prior, "update", belief, traced(belief, "update", action, outcome))
    for method, arguments in ("information", (action, outcome)), ("divergence", ()):
        if defines(prior, method):
            probing.check_number(prior, method, traced(belief, method, *arguments))
    if defines(prior, "random_action"):
        probing.check_action(prior, "random_action", traced(belief, "random_action", KEY), action)
    if defines(prior, "mean_environment"):
        _check_environment(prior, "mean_environment", traced(belief, "mean_environment"))
    return environment


def _check_environment(belief: World, method: str, result: Any) -> None:
    if not isinstance(result, Environment):
        fail(belief, method, f"must return an itcb.Environment, not {type(result).__name__}")


def _trace_world(world: World | Environment) -> tuple[Any, Any, Any]:
    """The shapes of an environment, an action and an outcome."""
    environment = world
    if isinstance(world, World):
        environment = traced(world, "sample", KEY)
        _check_environment(world, "sample", environment)
    action = traced(environment, "best_action", KEY)
    outcome = traced(environment, "step", KEY, action)
    for method, arguments in ("value", [action]), ("optimal_value", []), ("reward", [outcome]):
        probing.check_number(environment, method, traced(environment, method, *arguments))
    before = jax.eval_shape(lambda x: x, environment)
    probing.check_unchanged(
        environment, "react", before, traced(environment, "react", action, outcome)
    )
    if (changed := traced(environment, "advance", KEY)) is not None:
        probing.check_unchanged(environment, "advance", before, changed)
    return environment, action, outcome


def _trial(world: Any, index: Array, learns: bool = False) -> Trials:
    """Repeats one action in one environment, and learns from it."""
    keys = random.split(key_of(index), 6)
    environment = drawn_from(world, keys[0])
    best = environment.best_action(keys[1])
    belief = world.with_context(environment.context()) if isinstance(world, Belief) else world
    if isinstance(belief, Environment):
        action = best
    elif defines(belief, "random_action"):
        action = belief.random_action(keys[2])
    else:
        action = belief.sample(keys[2]).best_action(keys[3])
    last, values, outcomes = _repeated(keys[4], environment, action)
    numbers = map(jnp.asarray, jax.tree.leaves(environment))
    trial = {
        "numbers": sum(
            jnp.sum(x, dtype=float) for x in numbers if jnp.issubdtype(x.dtype, jnp.number)
        ),
        "admitted": environment.admits(best) & environment.admits(action),
        "value": environment.value(action),
        "best_value": environment.value(best),
        "optimal_value": environment.optimal_value(),
        "mean_value": values.mean(),
        "last_value": last.value(action),
        "reward": lax.map(environment.reward, outcomes).mean(),
    }
    return trial | _learn(keys[5], belief, last.present(), action, outcomes) if learns else trial


def _repeated(key: Array, first: Environment, action: Any) -> tuple[Environment, Array, Any]:
    """The environment after some periods, and each one's value and outcome.

    It changes as in a run, unless that would show a new context, in which the action means another.
    """
    is_held = has_new_contexts(first, key)

    def period(environment: Environment, number: Array) -> tuple[Environment, Any]:
        outcome_key, change_key = random.split(random.fold_in(key, number))
        outcome = environment.step(outcome_key, action)
        later = environment.react(action, outcome)
        later = environment if is_held else later.advance(change_key) or later
        return later, (environment.value(action), outcome)

    begun = first if is_held else first.advance(random.fold_in(key, _PERIODS)) or first
    last, (values, outcomes) = lax.scan(period, begun, jnp.arange(_PERIODS))
    return last, values, outcomes


def _learning_trial(prior: Belief, index: Array) -> Trials:
    return _trial(prior, index, learns=True)


def _learn(key: Array, prior: Any, environment: Environment, action: Any, outcomes: Any) -> Trials:
    def observe(belief: Belief, outcome: Any) -> tuple[Belief, Any]:
        gain = belief.information(action, outcome) if defines(prior, "information") else 0.0
        return belief.update(action, outcome), gain

    posterior, gains = lax.scan(observe, prior, outcomes)
    trial = {"drawn_value": posterior.sample(key).value(action)}
    if defines(prior, "information"):
        trial["information"] = gains.sum()
    if defines(prior, "divergence"):
        trial["divergence"] = posterior.divergence()
    if defines(prior, "confidence_set"):
        trial["covered"] = posterior.confidence_set(_DELTA).contains(environment)
    if defines(prior, "update_from_log"):
        actions = jax.tree.map(lambda x: jnp.stack([x] * _PERIODS), action)
        logged = prior.update_from_log(actions, outcomes)
        trial["logged_value"] = logged.sample(key).value(action)
    return trial


def _differ(left: np.ndarray, right: np.ndarray, allowance: float = 0.0) -> bool:
    """Whether paired samples have different means, by more than chance and rounding allow."""
    gaps = np.asarray(left, float) - right
    excess = abs(gaps.sum()) - allowance - _ROUNDING * (np.abs(left).sum() + np.abs(right).sum())
    # Where the gaps are symmetric about 0, Hoeffding's bound holds for this ratio at any tails.
    return bool(excess > _ERRORS * np.sqrt(np.square(gaps).sum()))


def _judge_world(world: Any, environment: Any, trials: Trials) -> None:
    value, best, reward = (trials[name].astype(float) for name in ("value", "best_value", "reward"))
    for method, numbers in ("value", value), ("value", best), ("step", reward):
        if not np.isfinite(numbers).all():
            fail(environment, method, "gave a number that is not finite")
    if isinstance(world, World) and np.ptp(trials["numbers"]) == np.ptp(value) == 0:
        fail(world, "sample", "ignores its key: a world that is known is an itcb.Environment")
    if not trials["admitted"].all():
        fail(environment, "admits", "refuses an action that the model itself chose")
    if not environment.is_continuing:
        _judge_optimum(environment, value, best, trials["optimal_value"])
    first, value = value, trials["mean_value"].astype(float)
    # A reward so rare that a few were due, and none came, is no fault.
    rare = 10 * np.abs(reward - value).max()
    for among in np.ones(len(value), bool), first > np.median(first), first < np.median(first):
        if _differ(reward[among], value[among], rare):
            means = f"{value[among].mean():.3g} where rewards average {reward[among].mean():.3g}"
            fail(environment, "value", f"is not the mean reward of step: it is {means}")


def _judge_optimum(environment: Any, value: np.ndarray, best: np.ndarray, optimal: Any) -> None:
    slack = _ROUNDING * max(np.abs(best).max(), np.abs(value).max())
    if (value > best + slack).any():
        fail(
            environment,
            "best_action",
            f"is not the best: another is worth {max(value - best):.3g} more",
        )
    if not np.allclose(optimal, best, 0, slack):
        fail(environment, "optimal_value", "is not the value of best_action")


def _judge_learning(prior: Belief, trials: Trials) -> None:
    true, drawn, reward = (
        trials[name].astype(float) for name in ("last_value", "drawn_value", "reward")
    )
    if not np.isfinite(drawn).all():
        fail(prior, "update", "leads to draws that are not finite")
    centre = (true.mean() + drawn.mean()) / 2
    for name, statistic in {
        "value": lambda x: x - centre,
        "squared deviation": lambda x: (x - centre) ** 2,
        "distance from the rewards seen": lambda x: np.abs(x - reward),
    }.items():
        if _differ(statistic(drawn), statistic(true)):
            means = (
                f"{statistic(drawn).mean():.3g}, but the truth's is {statistic(true).mean():.3g}"
            )
            fail(prior, "update", f"is not Bayes' rule: a posterior draw's mean {name} is {means}")
    if not np.allclose(
        trials.get("logged_value", drawn), drawn, 0, 10 * _ROUNDING * np.abs(drawn).max()
    ):
        fail(prior, "update_from_log", "differs from repeated updates")

    gains = {name: trials[name] for name in ("information", "divergence") if name in trials}
    for name, nats in gains.items():
        if not (np.isfinite(nats) & (nats >= -_ROUNDING)).all():
            fail(prior, name, f"must be finite and not negative, but it gave {nats.min():.3g}")
    if len(gains) == 2 and _differ(*gains.values()):
        means = "averages {:.3g} nats, but divergence {:.3g}".format(*map(np.mean, gains.values()))
        fail(prior, "information", f"{means}: both are the information gained")
    if "covered" in trials and not prior.broken_assumptions():
        rate, promised = trials["covered"].mean(), 1 - _DELTA / 2
        if rate < promised - _ERRORS * np.sqrt(promised * (1 - promised) / _SEEDS):
            fail(prior, "confidence_set", f"covers {rate:.0%} of environments, not {promised:.0%}")
