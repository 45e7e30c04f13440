import itertools

import jax
import numpy as np
import pytest

import itcb_jax as itcb
from itcb_jax.worlds import chain, deep_sea, grid_world, random_mdp, river_swim, sysadmin
from support import errors_from, keys


def test_river_swim_has_its_known_value(float64):
    assert itcb.optimal_value(river_swim()) == pytest.approx(3.3972639592, abs=1e-10)


def test_the_chain_is_lost_by_one_slip_and_is_noisy_only_at_its_ends():
    world = chain(5, noise_std=2)
    assert itcb.optimal_value(world) == pytest.approx(0.8**4)
    play = jax.jit(jax.vmap(world.step, (0, None)))
    left, right = (play(keys(2000), np.full((5, 5), action)).rewards for action in (0, 1))
    assert errors_from(left**2, 4) < 4
    assert not right[:, :4].any() and errors_from(right[:, 4], 0.8**4) < 4


def test_deep_seas_action_map_is_random_for_each_seed_and_cell():
    def goes_right(key):
        sea = deep_sea(4).sample(key)
        return sea.rewards[..., 1] != 0, sea.optimal_value()

    maps, values = jax.jit(jax.vmap(goes_right))(keys(1000))
    np.testing.assert_allclose(values, 0.99, rtol=1e-6)
    signs = 2 * np.asarray(maps, float).reshape(1000, 16) - 1
    first, second = np.triu_indices(16, 1)
    assert errors_from(signs, 0) < 4 and errors_from(signs[:, first] * signs[:, second], 0) < 4.5


class FirstPolicy(itcb.Agent):
    def act(self, key, state):
        return jax.numpy.zeros((3, 3), int)


def test_deep_seas_action_map_is_fixed_across_episodes():
    world = deep_sea(3)
    prior, record = itcb.worlds.default_prior(world), ("reward", "regret")
    results = itcb.sweep(prior, FirstPolicy(), 5, 800, world=world, record=record).squeeze()
    paid = np.diff(results["reward"], prepend=0)
    assert np.ptp(paid, axis=1).max() < 1e-5
    assert errors_from(paid[:, 0] > 0.5, 1 / 8) < 4
    np.testing.assert_allclose(np.diff(results["regret"], prepend=0), 0.99 - paid, atol=1e-5)


@pytest.mark.parametrize(("topology", "neighbours"), [("ring", (2, 0, 1)), ("star", (None, 0, 0))])
def test_sysadmin_is_the_network_it_describes(topology, neighbours):
    states = list(itertools.product((0, 1), repeat=3))

    def chance(state, action, machine):
        if action == machine:
            return 1
        watched = neighbours[machine]
        return (0.95 if watched is None or state[watched] else 0.7) if state[machine] else 0.2

    def joint(state, action, successor):
        running = np.array([chance(state, action, machine) for machine in range(3)])
        return np.where(successor, running, 1 - running).prod()

    flat = itcb.flatten(sysadmin(3, topology, recovery=0.2))
    expected = [
        [[joint(s, a, successor) for successor in states] for a in range(4)] for s in states
    ]
    np.testing.assert_allclose(flat.transitions, expected, atol=1e-6)
    np.testing.assert_array_equal(flat.rewards, [[sum(state)] * 4 for state in states])
    assert flat.start[-1] == 1


@pytest.mark.parametrize(
    ("make", "setting"),
    [
        *((river_swim, {name: 3}) for name in ("states", "horizon", "noise_std")),
        *((chain, {name: 3}) for name in ("states", "horizon", "noise_std")),
        *((deep_sea, {name: 3}) for name in ("size", "move_cost")),
        *((sysadmin, {name: 3}) for name in ("machines", "horizon", "noise_std")),
        (sysadmin, {"recovery": 0.5}),
        *((grid_world, {name: 3}) for name in ("rows", "columns", "noise_std")),
        *((grid_world, setting) for setting in ({"horizon": 19}, {"slip": 0.5})),
        *((random_mdp, {name: 5}) for name in ("states", "actions", "horizon", "successors")),
        (random_mdp, {"noise_std": 5}),
    ],
)
def test_no_setting_is_ignored_and_none_takes_nonsense(make, setting):
    def contents(world):
        return jax.tree.structure(world), [x.tobytes() for x in jax.tree.leaves(world)]

    assert contents(make(**setting)) != contents(make())
    (name,) = setting
    for nonsense in -1, np.nan, "many":
        with pytest.raises(ValueError, match=name):
            make(**{name: nonsense})


@pytest.mark.parametrize("make", [river_swim, chain, deep_sea, lambda _: sysadmin(29)])
def test_worlds_too_large_for_memory_are_refused(make):
    with pytest.raises(ValueError, match="too large"):
        make(10**6)
