"""The problems that are timed. Each gives itcb_jax a prior, and the baselines the same as arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np


class Problem:
    def prior(self, itcb: Any) -> Any:
        raise NotImplementedError

    def world(self, itcb: Any) -> Any:
        return None

    def wrapped(self, itcb: Any, agent: Any) -> Any:
        """The agent as it is run on this problem."""
        return agent


@dataclass(frozen=True)
class Bernoulli(Problem):
    arms: int

    def __str__(self) -> str:
        return f"Bernoulli, {self.arms} arms"

    def prior(self, itcb: Any) -> Any:
        return itcb.bernoulli_bandit(self.arms)

    def table(self) -> str:
        """The prior in an experiment file."""
        return f'kind = "bernoulli_bandit", arms = {self.arms}'


@dataclass(frozen=True)
class Gaussian(Problem):
    """Independent N(0, 1) arms with unit noise, which may be written as a linear bandit."""

    arms: int
    as_linear: bool = False

    def __str__(self) -> str:
        return f"Gaussian, {self.arms} arms" + (", as a linear bandit" if self.as_linear else "")

    def prior(self, itcb: Any) -> Any:
        if self.as_linear:
            return itcb.linear_bandit(np.eye(self.arms))
        return itcb.gaussian_bandit(self.arms)


@dataclass(frozen=True)
class Linear(Problem):
    """Fixed actions of norm 1, a N(0, I) prior and unit noise."""

    dim: int
    actions: int

    def __str__(self) -> str:
        return f"linear d={self.dim} K={self.actions}"

    def features(self) -> np.ndarray:
        directions = np.random.default_rng(0).standard_normal((self.actions, self.dim))
        return directions / np.linalg.norm(directions, axis=1, keepdims=True)

    def prior(self, itcb: Any) -> Any:
        return itcb.linear_bandit(self.features())


@dataclass(frozen=True)
class Logistic(Linear):
    """The same actions and prior, with outcomes of 0 or 1."""

    def __str__(self) -> str:
        return f"logistic d={self.dim} K={self.actions}"

    def prior(self, itcb: Any) -> Any:
        return itcb.logistic_bandit(self.features())


@dataclass(frozen=True)
class Contextual(Problem):
    dim: int
    actions: int

    def __str__(self) -> str:
        return f"contextual d={self.dim} K={self.actions}"

    def prior(self, itcb: Any) -> Any:
        return itcb.contextual_linear_bandit(itcb.sphere_actions(self.actions, self.dim))


@dataclass(frozen=True)
class GaussianProcess(Problem):
    """Points spread over [0, 1]. The smooth kernel has a low numerical rank; the rough one, full."""

    points: int
    smooth: bool = True
    length_scale: float = 0.1

    def __str__(self) -> str:
        return f"GP, {'RBF' if self.smooth else 'Matern 1/2'} kernel, {self.points} points"

    def features(self) -> np.ndarray:
        """The linear bandit with this prior. Like ours, it drops what float32 cannot resolve."""
        points = np.linspace(0, 1, self.points) / self.length_scale
        distance = np.abs(points[:, None] - points)
        values, vectors = np.linalg.eigh(np.exp(-(distance**2) / 2 if self.smooth else -distance))
        kept = np.cumsum(values) > self.points * np.finfo(np.float32).eps
        return np.ascontiguousarray(vectors[:, kept] * np.sqrt(values[kept]))

    def prior(self, itcb: Any) -> Any:
        kernel, points = "rbf" if self.smooth else "matern12", np.linspace(0, 1, self.points)
        return itcb.gaussian_process_bandit(kernel, points, length_scale=self.length_scale)


@dataclass(frozen=True)
class Tabular(Problem):
    states: int
    actions: int
    horizon: int
    gaussian: bool = False
    by_step: bool = False

    def __str__(self) -> str:
        kind = ", Gaussian rewards" * self.gaussian + ", by step" * self.by_step
        return f"tabular S={self.states} A={self.actions} H={self.horizon}{kind}"

    def prior(self, itcb: Any) -> Any:
        rewards = itcb.gaussian_rewards() if self.gaussian else None
        sizes = self.states, self.actions, self.horizon
        return itcb.tabular_mdp(*sizes, reward_prior=rewards, by_step=self.by_step)

    def table(self) -> str:
        assert not (self.gaussian or self.by_step)
        sizes = f"states = {self.states}, actions = {self.actions}, horizon = {self.horizon}"
        return f'kind = "tabular_mdp", {sizes}'


@dataclass(frozen=True)
class Taxi(Problem):
    """Gymnasium's task, under its default prior."""

    def __str__(self) -> str:
        return "Taxi"

    def world(self, itcb: Any) -> Any:
        import gymnasium

        newest = max(name for name in gymnasium.registry if name.startswith("Taxi"))
        return itcb.worlds.from_gymnasium(newest)

    def prior(self, itcb: Any) -> Any:
        return itcb.worlds.default_prior(self.world(itcb))


@dataclass(frozen=True)
class Factored(Problem):
    """A ring: each variable follows itself, its neighbour and the action, and pays a reward."""

    sizes: tuple[int, ...]
    actions: int = 4
    horizon: int = 10

    def __str__(self) -> str:
        is_binary = set(self.sizes) == {2}
        sizes = f"2^{len(self.sizes)}" if is_binary else "x".join(map(str, self.sizes))
        return f"factored S={sizes} A={self.actions} H={self.horizon}"

    def factors(self) -> tuple[Any, ...]:
        """State sizes, action sizes, transition scopes and reward scopes."""
        count = action = len(self.sizes)
        transitions = [((i - 1) % count, i, action) for i in range(count)]
        return self.sizes, (self.actions,), transitions, [(i, action) for i in range(count)]

    def prior(self, itcb: Any) -> Any:
        return itcb.factored_mdp(*self.factors(), self.horizon)


@dataclass(frozen=True)
class Drifting(Problem):
    arms: int
    correlation: float = 0.99

    def __str__(self) -> str:
        return f"drifting, {self.arms} arms"

    def prior(self, itcb: Any) -> Any:
        return itcb.drifting_bandit(self.arms, correlation=self.correlation)


@dataclass(frozen=True)
class Switching(Problem):
    """Uniform Bernoulli arms that are drawn anew at a rate, and an agent that discounts."""

    arms: int
    rate: float = 0.005
    factor: float = 0.99

    def __str__(self) -> str:
        return f"switching, {self.arms} arms, discounted"

    def prior(self, itcb: Any) -> Any:
        return itcb.bernoulli_bandit(self.arms)

    def world(self, itcb: Any) -> Any:
        return itcb.worlds.switching(self.prior(itcb), rate=self.rate)

    def wrapped(self, itcb: Any, agent: Any) -> Any:
        return itcb.discounted(agent, self.factor)


@dataclass(frozen=True)
class UnknownNoise(Problem):
    """Arms, or a tabular MDP's states, actions and horizon, under the default normal-gamma prior."""

    sizes: tuple[int, ...]

    def __str__(self) -> str:
        form = "{} arms" if len(self.sizes) == 1 else "tabular S={} A={} H={}"
        return "unknown noise, " + form.format(*self.sizes)

    def prior(self, itcb: Any) -> Any:
        if len(self.sizes) == 1:
            return itcb.normal_gamma_bandit(*self.sizes)
        return itcb.tabular_mdp(*self.sizes, reward_prior=itcb.normal_gamma_rewards())


@dataclass(frozen=True)
class Subsets(Problem):
    items: int
    choose: int
    gaussian: bool = False

    def __str__(self) -> str:
        return f"semi-bandit, {self.choose} of {self.items}" + ", Gaussian" * self.gaussian

    def prior(self, itcb: Any) -> Any:
        rewards = itcb.gaussian_rewards() if self.gaussian else None
        return itcb.semi_bandit(self.items, self.choose, reward_prior=rewards)


@dataclass(frozen=True)
class GridPaths(Problem):
    side: int
    gaussian: bool = False

    def __str__(self) -> str:
        return f"semi-bandit, {self.side} x {self.side} grid" + ", Gaussian" * self.gaussian

    def edges(self) -> np.ndarray:
        """Each node's number is above those that lead to it."""
        side, nodes = self.side, self.side**2
        across = [(node, node + 1) for node in range(nodes) if (node + 1) % side]
        return np.array(sorted(across + [(node, node + side) for node in range(nodes - side)]))

    def prior(self, itcb: Any) -> Any:
        rewards = itcb.gaussian_rewards() if self.gaussian else None
        return itcb.semi_bandit(edges=self.edges(), reward_prior=rewards)


@dataclass(frozen=True)
class Continuing(Problem):
    states: int
    actions: int

    def __str__(self) -> str:
        return f"continuing S={self.states} A={self.actions}"

    def prior(self, itcb: Any) -> Any:
        return itcb.continuing_mdp(self.states, self.actions)
