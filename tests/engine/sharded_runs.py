"""Runs ``simulate`` on four devices, in every way that JAX offers. A test starts this as a process."""

import contextlib
import itertools
from functools import partial
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from compilation import lightly
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import itcb_jax as itcb
from itcb_jax.engine.batching import call_on
from itcb_jax.sweeps import computing

KEYS = jax.random.split(jax.random.key(0), 8)
SCALES = np.linspace(0.1, 3, 8, dtype=np.float32)
EXPLICIT = jax.make_mesh((4,), ("x",))
AUTO = jax.make_mesh((4,), ("x",), axis_types=(AxisType.Auto,))
MIXED = jax.make_mesh((2, 2), ("x", "y"), axis_types=(AxisType.Explicit, AxisType.Auto))
COLLECTIVES = "all-gather", "all-reduce", "all-to-all", "collective-permute"


def spread(tree, mesh, axis="x"):
    return jax.device_put(tree, NamedSharding(mesh, PartitionSpec(axis)))


def mapped(function, mesh):
    spec = PartitionSpec("x")
    return jax.shard_map(function, mesh=mesh, in_specs=spec, out_specs=spec, axis_names={"x"})


def check(function, arguments, expected, is_jitted=True):
    """Each device ends with a part of the results, and none needs another's data."""
    if is_jitted:
        function = jax.jit(function).lower(*arguments).compile()
        assert not any(name in function.as_text() for name in COLLECTIVES)
    found = function(*arguments)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)
    assert found.addressable_shards[0].data.size == found.size // 4


def walk(key, scale):
    """A cheap stand-in for a run: loops and branches, which carry constants and draws alike."""

    def step(counts, period):
        place = jax.random.bits(jax.random.fold_in(key, period)) % 4
        counts = jax.lax.cond(place > 1, lambda: counts.at[place].add(scale), lambda: counts + 1)
        return counts, counts[place]

    return jax.lax.scan(step, jnp.zeros(4), jnp.arange(3))[1]


def check_every_way(engine):
    run = jax.vmap(partial(call_on, engine, walk))
    expected = jax.vmap(walk)(KEYS, SCALES)
    for mesh, is_set in itertools.product((EXPLICIT, AUTO), (False, True)):
        with jax.set_mesh(mesh) if is_set else contextlib.nullcontext():
            arguments = spread((KEYS, SCALES), mesh)
            for function in run, mapped(run, mesh):
                check(function, arguments, expected, is_jitted=is_set == (mesh is AUTO))
    check(mapped(run, MIXED), spread((KEYS, SCALES), MIXED, ("x", "y")), expected)
    folded = KEYS.reshape(4, 2), SCALES.reshape(4, 2)
    check(jax.pmap(run), folded, expected.reshape(4, 2, 3), is_jitted=False)

    def nested(function):
        return jax.vmap(jax.vmap(function, (0, None)), (None, 0))

    grid = nested(partial(call_on, engine, walk))
    check(grid, (spread(KEYS, EXPLICIT), SCALES), nested(walk)(KEYS, SCALES))


def check_simulate(engine):
    def regret(key, prior, agent):
        return itcb.simulate(key, prior, agent, 8, record="regret", engine=engine)["regret"]

    def stacked(parts):
        return jax.tree.map(lambda *leaves: np.float32(leaves), *parts)

    priors = stacked([itcb.bernoulli_bandit(3, reward_prior=(1, x)) for x in SCALES])
    agents = stacked([itcb.epsilon_greedy(x / 3) for x in SCALES[::-1]])
    run, arguments = jax.vmap(regret), (KEYS, priors, agents)
    expected = run(*arguments)
    assert len(np.unique(expected[:, -1])) > 4
    with jax.set_mesh(EXPLICIT):
        check(run, spread(arguments, EXPLICIT), expected)
    check(mapped(run, AUTO), spread(arguments, AUTO), expected, is_jitted=False)


def check_closures(engine):
    """Users' code may close over sharded tracers, and over arrays that were made on a mesh."""
    with jax.set_mesh(EXPLICIT):
        weights, own_key = jnp.arange(3.0), jax.random.key(1)

    def run(scale):
        class Closing(itcb.Agent):
            def act(self, key, state):
                return jnp.sum(weights * scale) + jax.random.bits(own_key) % 2

        return call_on(engine, lambda agent: agent.act(None, None), Closing())

    expected = 3 * SCALES + int(jax.random.bits(jax.random.key(1))) % 2
    check(jax.vmap(run), [spread(SCALES, EXPLICIT)], expected)


def check_all():
    for engine in "lanes", "vmap":
        check_every_way(engine)
        check_simulate(engine)
        check_closures(engine)
    with jax.set_mesh(EXPLICIT):
        itcb.conformance.check_world(itcb.bernoulli_bandit(3).environment([0.1, 0.2, 0.3]))
    with jax.default_device(jax.devices()[2]):
        assert call_on("lanes", walk, jax.random.key(0), 1.0).device == jax.devices()[2]
        with mock.patch.object(computing, "compute", wraps=computing.compute) as compute:
            itcb.sweep(itcb.gaussian_bandit(2), itcb.uniform_random(), 2, 512, record="regret")
        assert {call.args[3] for call in compute.call_args_list} == {jax.devices()[2]}


if __name__ == "__main__":
    with lightly():
        check_all()
