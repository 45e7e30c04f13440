"""The belief about an MDP: a Dirichlet for each transition row, and a table of rewards."""

import math
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from itcb_jax.conjugate.dirichlet import DirichletTable
from itcb_jax.conjugate.reward_beliefs import NormalTable, RewardBelief
from itcb_jax.models.assumptions import concentration_faults, reward_faults
from itcb_jax.models.mdp.confidence import MDPConfidenceSet, confidence_set
from itcb_jax.models.mdp.environment import MDPEnvironment, Trajectory
from itcb_jax.numerics import checks, random
from itcb_jax.numerics.recipe import remembered
from itcb_jax.numerics.resolution import ValueScale
from itcb_jax.numerics.struct import static
from itcb_jax.planning.layout import Layout
from itcb_jax.protocols import Belief, Construction, Environment


class Visits(NamedTuple):
    """What trajectories say about each table, as [..., step, factor] arrays."""

    transition_rows: Array
    successors: Array
    reward_rows: Array
    rewards: Array


class Steps(NamedTuple):
    """Observed steps, as equally shaped arrays. Rewards have a further axis of factors."""

    steps: Any
    states: Any
    actions: Any
    successors: Any
    rewards: Any

    def visits(self, layout: Layout) -> Visits:
        pairs = self.steps, self.states, self.actions
        return Visits(
            layout.rows(layout.transition_scopes, *pairs),
            layout.state_digits(self.successors),
            layout.rows(layout.reward_scopes, *pairs),
            checks.floats(self.rewards),
        )


class MDP(Belief, kind="tabular_mdp"):
    """Made by :func:`tabular_mdp` or :func:`factored_mdp`."""

    transitions: DirichletTable
    rewards: RewardBelief
    start: Array
    layout: Layout = static()
    factored: bool = static(default=False)
    """Whether the confidence sets are those of section 5.3, even with one factor."""

    @property
    def transition_alpha(self) -> Array | list[Array]:
        """The posterior's Dirichlet parameters, shaped as ``transition_prior`` is."""
        return self.layout.transition_arrays(self.transitions.alpha)

    def specification(self) -> dict[str, Any]:
        layout, rewards = self.layout, self.rewards.as_prior()
        if isinstance(rewards, NormalTable):
            moments = {"mean": rewards.prior_mean, "variance": rewards.prior_variance}
            paid = {name: layout.reward_arrays(x) for name, x in moments.items()}
            paid = {"reward_prior": paid | {"noise_std": rewards.noise_std}}
        else:
            alpha = layout.reward_arrays(rewards.table.alpha)
            paid = {"reward_prior": alpha, "reward_scale": rewards.scale}
        kind = "factored_mdp" if self.factored else "tabular_mdp"
        moves = {"transition_prior": self.transition_alpha, "start": self.start}
        return {"kind": kind} | layout.specification() | moves | paid

    def sample(self, key: Array) -> MDPEnvironment:
        transition_key, reward_key = random.split(key)
        drawn = self.transitions.sample(transition_key), self.rewards.sample(reward_key)
        return MDPEnvironment.create(self.layout, *drawn, self.start)

    def mean_environment(self) -> MDPEnvironment:
        rewards = self.rewards.with_means(self.rewards.mean())
        return MDPEnvironment.create(self.layout, self.transitions.mean(), rewards, self.start)

    def random_action(self, key: Array) -> Array:
        return random.integers(key, self.layout.actions, (self.layout.horizon, self.layout.states))

    def steps(self, trajectory: Trajectory) -> Steps:
        """Trajectories, checked. They may have leading axes, and may end before the horizon."""
        layout, factors = self.layout, len(self.layout.reward_scopes)
        if not isinstance(trajectory, tuple | list) or len(trajectory) != 3:
            raise ValueError(
                f"an MDP's outcome must be a Trajectory(states, actions, rewards), not {trajectory!r:.60}"
            )
        actions = checks.indices("actions", trajectory[1], layout.actions)
        if not actions.ndim or (layout.by_step and actions.shape[-1] > layout.horizon):
            raise ValueError(
                f"actions must be [..., steps <= {layout.horizon}], not {actions.shape}"
            )
        *episodes, length = actions.shape
        states = checks.indices("states", trajectory[0], layout.states, (*episodes, length + 1))
        rewards = checks.finite("rewards", trajectory[2])
        shape = (*actions.shape, factors)
        if rewards.shape not in (shape, actions.shape if factors == 1 else shape):
            raise ValueError(f"rewards must be [..., step, factor] = {shape}, not {rewards.shape}")
        self.rewards.check_observed("rewards", rewards)
        if not checks.is_traced(states, actions):
            # Slicing on the device would compile once for each length of log.
            states = np.asarray(states)  # type: ignore[assignment]
        steps = np.broadcast_to(np.arange(length, dtype=np.int32), actions.shape)
        return Steps(steps, states[..., :-1], actions, states[..., 1:], rewards.reshape(shape))

    def visits(self, trajectory: Trajectory) -> Visits:
        """The rows that trajectories visited."""
        return self.steps(trajectory).visits(self.layout)

    def update(self, action: Any, outcome: Trajectory) -> Self:
        """The posterior after a trajectory. The policy adds nothing to it, and may be None."""
        visits = self.visits(outcome)
        return self.replace(
            transitions=self.transitions.update(visits.transition_rows, visits.successors),
            rewards=self.rewards.update(visits.reward_rows, visits.rewards),
        )

    @remembered
    def update_from_log(self, actions: Any, outcomes: Trajectory) -> Self:
        return self.update(actions, outcomes)

    def information(self, action: Any, outcome: Trajectory) -> Array:
        visits = self.visits(outcome)
        transitions = self.transitions.path_information(visits.transition_rows, visits.successors)
        return transitions + self.rewards.path_information(visits.reward_rows, visits.rewards)

    def divergence(self) -> Array:
        return self.transitions.divergence() + self.rewards.divergence()

    def as_prior(self) -> Self:
        return self.replace(
            transitions=self.transitions.as_prior(), rewards=self.rewards.as_prior()
        )

    def confidence_set(
        self, delta: ArrayLike, construction: Construction = "information", scale: ArrayLike = 1.0
    ) -> MDPConfidenceSet:
        return confidence_set(self, *self.checked_confidence(delta, construction, scale))

    def broken_assumptions(self) -> list[str]:
        layout, faults = self.layout, reward_faults(self.rewards)
        arrays = layout.arrays(layout.transition_scopes, self.transitions.prior)
        for factor, (prior, size) in enumerate(zip(arrays, layout.state_sizes, strict=True)):
            name = f"transition_prior[{factor}]" if self.factored else "transition_prior"
            faults += concentration_faults(name, prior[..., :size])
        return faults

    def check_world(self, environment: Environment) -> None:
        if not isinstance(environment, MDPEnvironment):
            raise ValueError(
                f"world must be an MDP, as the prior is, not {type(environment).__name__}"
            )
        ours, theirs = self.layout, environment.layout
        # A prior with one variable may learn a world of several, which it numbers in the same way.
        split = [
            x
            for x in ("state_sizes", "action_sizes")
            if min(len(getattr(y, x)) for y in (ours, theirs)) > 1
        ]
        for name in "states", "actions", "horizon", *split:
            if getattr(ours, name) != getattr(theirs, name):
                sizes = (
                    f"{getattr(theirs, name)} in the world, but {getattr(ours, name)} in the prior"
                )
                raise ValueError(f"world and prior must agree: {name} is {sizes}")
        if len(ours.reward_scopes) != len(theirs.reward_scopes):
            raise ValueError(
                f"world has {len(theirs.reward_scopes)} reward factors, but the prior has "
                f"{len(ours.reward_scopes)}: for a tabular prior, pass world=itcb.flatten(world)"
            )
        self.rewards.check_world(environment.reward_table)

    def check_periods(self, periods: int) -> None:
        checks.count("periods times the horizon", periods * self.layout.horizon)

    def explains(self, outcome: Trajectory) -> Array:
        return jnp.all(self.rewards.explains(jnp.asarray(outcome.rewards, float)))

    def value_scale(self) -> ValueScale:
        layout, step = self.layout, self.rewards.value_scale()
        factors = len(layout.reward_scopes)
        # Drawn transitions spread an episode's steps over a reward's states.
        states = min(
            math.prod(layout.grid(x)[len(layout.action_sizes) :]) for x in layout.reward_scopes
        )
        visits = layout.horizon / layout.blocks / states
        return step._replace(value=step.reward * factors * layout.horizon, visits=visits)
