import gymnasium
import jax
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import itcb_jax as itcb
from itcb_jax.worlds import from_arrays, from_gymnasium
from support import errors_between, errors_from, keys


def planned(transitions, rewards, start):
    """Backward induction over [step, state, action, next state] arrays."""
    values = np.zeros(len(start))
    for moves, paid in zip(transitions[::-1], rewards[::-1], strict=True):
        values = (moves * (paid + values)).sum(-1).max(-1)
    return start @ values


def planned_on_table(task, horizon):
    """Backward induction over Gymnasium's own lists, where a terminated step has no future."""
    values = np.zeros(len(task.P))
    for _ in range(horizon):
        values = [
            max(
                sum(p * (r + (0 if ends else values[s])) for p, s, r, ends in branches)
                for branches in task.P[state].values()
            )
            for state in range(len(task.P))
        ]
    return task.initial_state_distrib @ values


@jax.jit
def episodes(world, keys, policy):
    return jax.vmap(world.step, (0, None))(keys, policy)


def always(world, action):
    return np.full((world.layout.horizon, world.layout.states), action)


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.booleans(), st.booleans(), st.booleans(), st.booleans())
def test_arrays_have_the_values_of_brute_force(seed, by_step, by_successor, bounded, ends):
    rng, full = np.random.default_rng(seed), (3, 3, 2, 3)
    transitions = rng.dirichlet(np.ones(3), full[1 - by_step : 3])
    rewards = rng.uniform(*((0, 1) if bounded else (-50, 20)), full[1 - by_step : 3 + by_successor])
    start = rng.dirichlet(np.ones(3))
    world = from_arrays(transitions, rewards, 3, start, terminal=[1] * ends)

    moves = np.broadcast_to(transitions, full).copy()
    paid = np.broadcast_to(rewards if by_successor else rewards[..., None], full).copy()
    if ends:
        moves[:, 1], paid[:, 1] = (0, 1, 0), 0
    assert itcb.optimal_value(world) == pytest.approx(planned(moves, paid, start), abs=1e-4)
    assert world.reward_table.success == (1 if bounded else None)


def test_observed_rewards_depend_on_the_next_state_and_the_step():
    rng = np.random.default_rng(0)
    rewards = rng.integers(-99, 99, (4, 3, 2, 3))
    world = from_arrays(rng.dirichlet(np.ones(3), (3, 2)), rewards, 4)
    policy = rng.integers(0, 2, (4, 3))
    states, actions, paid = episodes(world, keys(2000), policy)
    np.testing.assert_array_equal(
        paid, rewards[np.arange(4), states[:, :-1], actions, states[:, 1:]]
    )
    assert errors_from(paid.sum(1), world.value(policy)) < 4


def test_rewards_are_chances_or_exact_or_noisy_as_asked():
    def paid(**settings):
        world = from_arrays(np.ones((1, 2, 1)), [[0.3, 0.9]], 1, **settings)
        return np.asarray(episodes(world, keys(4000), always(world, 0)).rewards[:, 0])

    assert set(paid()) == {0, 1} and errors_from(paid(), 0.3) < 4
    assert set(paid(noise_std=0)) == {np.float32(0.3)}
    assert errors_from((paid(noise_std=[[2, 5]]) - 0.3) ** 2, 4) < 4


def test_values_are_differentiable_in_the_arrays():
    def value(rewards):
        return from_arrays([[[0, 1]], [[0, 1]]], rewards, 3, 0).optimal_value()

    np.testing.assert_allclose(jax.jit(jax.grad(value))(np.ones((2, 1))), [[1], [2]])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"transitions": np.ones((2, 1, 2))}, "transitions needs rows that sum to 1"),
        ({"transitions": np.ones((2, 1, 3)) / 3}, r"transitions must be \[state, action, next"),
        ({"transitions": np.ones((4, 2, 1, 2)) / 2}, "transitions must broadcast"),
        ({"transitions": [[[-1, 2]], [[0, 1]]]}, "transitions must not be negative"),
        ({"rewards": [[np.nan], [0]]}, "rewards must be finite"),
        ({"rewards": np.ones((3, 2, 1))}, "pass by_step=True"),
        ({"rewards": [1, 2]}, r"rewards must be \[2, 1\]"),
        ({"horizon": 0}, "horizon must be a whole number"),
        ({"start": 2}, "start must hold whole numbers"),
        ({"terminal": [2]}, "terminal must hold whole numbers"),
        ({"noise_std": -1}, "noise_std must not be negative"),
    ],
)
def test_bad_arrays_are_refused(changes, message):
    good = {"transitions": np.ones((2, 1, 2)) / 2, "rewards": np.ones((2, 1)), "horizon": 3}
    with pytest.raises(ValueError, match=message):
        from_arrays(**good | changes)


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.coo_array, sparse.lil_array])
@pytest.mark.parametrize("holder", [list, tuple, lambda x: np.fromiter(x, object)])
def test_sparse_matrices_are_one_for_each_action(kind, holder):
    rng = np.random.default_rng(0)
    moves, paid = rng.dirichlet(np.ones(3), (2, 3)), rng.normal(size=(2, 3, 3))
    transitions, rewards = (holder(map(kind, x)) for x in (moves, paid))
    world = from_arrays(transitions, rewards, 3)
    np.testing.assert_allclose(world.transitions, moves.swapaxes(0, 1), rtol=1e-6)
    means = (moves * paid).sum(2).T
    np.testing.assert_allclose(world.rewards, means, rtol=1e-6)
    np.testing.assert_allclose(from_arrays(transitions, kind(means), 3).rewards, means, rtol=1e-6)


@pytest.mark.parametrize(
    ("transitions", "message"),
    [
        ([sparse.eye_array(2)] * 2, r"each action or for each state.*np\.stack"),
        ([sparse.eye_array(2, 3)] * 3, r"one \[state, next state\] matrix for each action"),
        ([sparse.eye_array(3), sparse.eye_array(4)], "all of one size"),
        ([[sparse.eye_array(3)] * 2] * 3, "matrix for each action"),
        (sparse.eye_array(3), "matrix for each action"),
    ],
)
def test_unclear_sparse_forms_are_refused(transitions, message):
    with pytest.raises(ValueError, match=message):
        from_arrays(transitions, np.zeros((3, 2)), 3)


def test_frozen_lake_has_its_known_value(precision):
    world = from_gymnasium("FrozenLake-v1")
    assert (world.layout.states, world.layout.horizon) == (16, 100)
    tolerance = 1e-10 if precision == "float64" else 1e-5
    assert itcb.optimal_value(world) == pytest.approx(0.7441902878, abs=tolerance)


TAXI = max(name for name in gymnasium.registry if name.startswith("Taxi"))


@pytest.mark.parametrize("name", ["CliffWalking-v1", "CliffWalkingSlippery-v1", TAXI])
def test_tasks_have_the_values_of_their_own_tables(name):
    env = gymnasium.make(name)
    world = from_gymnasium(env, 30)
    assert world.layout.states == env.observation_space.n
    assert itcb.optimal_value(world) == pytest.approx(planned_on_table(env.unwrapped, 30), rel=1e-5)


def test_terminal_states_absorb_and_pay_nothing_more():
    # Gymnasium's table goes on charging 1 a step at CliffWalking's goal.
    world = from_gymnasium("CliffWalking-v1", 30)
    states, _, rewards = episodes(world, keys(2000), world.best_action(keys(1)[0]))
    assert (states[:, 13:] == 47).all() and (rewards == np.repeat([-1, 0], [13, 17])).all()


def test_episodes_pay_as_gymnasiums_own_do():
    # Going up from the start may hit the wall or the cliff: one next state, with two rewards.
    env = gymnasium.make("CliffWalkingSlippery-v1")
    world = from_gymnasium(env, 30)
    states, _, rewards = episodes(world, keys(2000), always(world, 0))
    assert set(np.asarray(rewards[states[:, 1] == 36, 0])) == {-1, -100}

    def total(seed):
        env.reset(seed=seed)
        return sum(env.step(0)[1] for _ in range(30))

    assert errors_between(rewards.sum(1), [total(seed) for seed in range(500)]) < 4


class Listed(gymnasium.Env):
    """State 1 is entered by a step that ends the episode, and by one that does not."""

    observation_space, action_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(1)

    def __init__(self, first=((0.5, 1, 7.0, True), (0.5, 1, 0.0, False))):
        self.initial_state_distrib = [1, 0]
        self.P = {0: {0: first}, 1: {0: [(1.0, 1, 2.0, False)]}}


def test_a_state_that_only_sometimes_ends_the_episode_is_split():
    world = from_gymnasium(Listed(), 3)
    assert world.layout.states == 3
    assert itcb.optimal_value(world) == pytest.approx(0.5 * 7 + 0.5 * (2 + 2))


def lake(**options):
    return gymnasium.make("FrozenLake-v1", **options)


class Taxed(gymnasium.Wrapper):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward - 0.1, *rest


class TaxedLimit(wrappers.TimeLimit):
    step = Taxed.step


class Windy(FrozenLakeEnv):
    def step(self, action):
        return super().step(0)


class Dropped(FrozenLakeEnv):
    def reset(self, **settings):
        self.s = 14
        return self.s, {}


class SmallLake(FrozenLakeEnv):
    def __init__(self):
        super().__init__(desc=["SG"], is_slippery=False)


def patched(env):
    env.unwrapped.step = lambda action: (0, 1.0, True, False, {})
    return env


@pytest.mark.parametrize(
    ("make", "horizon"),
    [
        (lambda: wrappers.TimeLimit(lake(), 1000), 100),
        (lambda: wrappers.TimeLimit(lake(), 7), 7),
        (lambda: wrappers.RecordEpisodeStatistics(lake(render_mode="ansi_list")), 100),
        (lambda: wrappers.TimeLimit(wrappers.TimeLimit(SmallLake(), 5), 9), 5),
    ],
)
def test_the_horizon_is_the_step_at_which_gymnasium_truncates(make, horizon):
    env = make()
    assert from_gymnasium(env).layout.horizon == horizon
    env.reset(seed=0)
    assert [env.step(3)[3] for _ in range(horizon)].index(True) == horizon - 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "CliffWalking-v1", "pass horizon="),
        (lambda: "FrozenLaek-v1", "Gymnasium cannot make"),
        (lambda: "CartPole-v1", "publish P"),
        (lambda: 3, "env must be a Gymnasium environment"),
        (lambda: gymnasium.make(TAXI, fickle_passenger=True), "fickle_passenger=False"),
        (lambda: gymnasium.wrappers.ClipReward(gymnasium.make(TAXI), 0, 1), "wrapper ClipReward"),
        (lambda: wrappers.TimeLimit(Taxed(lake()), 5), "wrapper Taxed"),
        (lambda: TaxedLimit(lake(), 5), "wrapper TaxedLimit"),
        (lambda: wrappers.RepeatAction(lake(), 2), "wrapper RepeatAction"),
        (lambda: wrappers.Autoreset(lake()), "wrapper Autoreset"),
        (Windy, r"Windy's own step\(\)"),
        (Dropped, r"Dropped's own reset\(\)"),
        (lambda: patched(lake()), r"own step\(\)"),
    ],
)
def test_tasks_whose_table_is_missing_or_misleading_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        from_gymnasium(make())


@pytest.mark.parametrize(
    ("branches", "message"),
    [
        ([(0.5, 1, 0, False)], "rows that sum to 1"),
        ([(1, 2, 0, False)], "each next state"),
        ([(1, 1, np.inf, False)], "each reward"),
        ([(1, 1)], r"must list \(probability"),
    ],
)
def test_bad_tables_are_refused(branches, message):
    with pytest.raises(ValueError, match=message):
        from_gymnasium(Listed(branches), 3)
