"""Whatever a user writes for one seed, lanes must give what ``jax.vmap`` gives."""

import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from compilation import lightly
from jax import lax

from itcb_jax.engine.batching import call_on
from itcb_jax.engine.compiler import compiler_options
from itcb_jax.engine.lanes import rules
from itcb_jax.engine.program import Program
from itcb_jax.numerics.fold import fold
from itcb_jax.numerics.target import Target

SHARED = np.random.default_rng(0).normal(size=(20, 6)).astype(np.float32)


def shapes(key, x, i):
    y = jnp.concatenate([x[::2, ::-1].T, jnp.ones((6, 1))], 1).reshape(3, -1)
    return (
        y,
        jnp.stack([x, 2 * x], -1),
        jnp.split(x, [3]),
        jnp.pad(x, 1),
        jnp.tile(x[0], 2),
        jnp.unstack(x, axis=1),
        x[0].view(jnp.uint8)[4:].view(jnp.float32),
    )


def reductions(key, x, i):
    return (
        x.sum(),
        x.max(0),
        x.min(1),
        (x > 0).any(1),
        x.prod(1),
        x.argmax(0),
        x.argmin(),
        x.var(),
        x.cumsum(1),
    )


def products(key, x, i):
    cube = x.reshape(4, 5, 6)
    return (
        SHARED @ x[0],
        x @ SHARED.T,
        x.T @ x,
        x[0] @ x[1],
        jnp.outer(x[0], x[1]),
        jnp.einsum("ij,j->i", x > 0, x[0] > 0, preferred_element_type=jnp.float32),
        x.reshape(3, 40) @ x.ravel()[:40],
        jnp.einsum("abc,abd->acd", cube, cube),
        jnp.einsum("abc,bac->c", cube, SHARED.reshape(5, 4, 6)),
    )


def indexing(key, x, i):
    rows = jnp.stack([i, 3, i])
    return (
        x[i],
        x[rows, 1:3],
        jnp.asarray(SHARED)[rows],
        x[i + 100],
        x.at[i + 100].get(mode="fill", fill_value=7),
        lax.dynamic_slice(x, (i, 2), (4, 3)),
        lax.dynamic_update_slice(x, jnp.ones((2, 2)), (i, 1)),
        x.at[rows].add(1),
        x.at[i, 2].set(5),
        x.at[-1 - i].max(0),
        jnp.zeros(20).at[i].add(x[0, 0]),
        jnp.take_along_axis(x, jnp.argsort(x, 0), 0),
    )


def control_flow(key, x, i):
    scanned = lax.scan(
        lambda c, row: ((c[0] + 1, c[1] * 0.5 + row), c[0] * row),
        (0, jnp.zeros(6)),
        x,
        reverse=True,
    )
    looped = lax.while_loop(
        lambda c: c[0] < i, lambda c: (c[0] + 1, c[1] + x[c[0]]), (0, jnp.zeros(6))
    )
    branched = lax.cond(i > 9, lambda: x[0], lambda: jnp.ones(6))
    switched = lax.switch(i % 3, [jnp.sin, jnp.cos, jnp.zeros_like], x)
    seldom = lax.scan(
        lambda y, k: (lax.cond(k % 3 == 1, lambda y: (y[1] + x[k], y[0]), lambda y: y, y), None),
        (x[0], jnp.ones(6)),
        jnp.arange(5),
    )[0]
    return (
        scanned,
        looped,
        seldom,
        branched,
        switched,
        lax.fori_loop(0, 3, lambda k, y: y + x[k], x[0]),
    )


def libraries(key, x, i):
    gram = x.T @ x + jnp.eye(6)
    draws = (
        jax.random.normal(key, (3,)),
        jax.random.categorical(key, x[0]),
        jax.random.randint(key, (2,), 0, 9),
    )
    folded = jax.random.bits(jax.random.fold_in(jax.random.split(key, 3)[2], i), (2, 3))
    slope = jax.grad(lambda y: jax.nn.logsumexp(jax.nn.relu(y)))(x[0])
    return (
        jnp.linalg.solve(gram, x[0]),
        jnp.linalg.cholesky(gram),
        draws,
        folded,
        slope,
        lax.top_k(x[0], 2),
        [jnp.polyval(c, y) for c, y in [(x[0], x[1]), (SHARED[0], x[1]), (x[0], SHARED[0])]],
        jax.scipy.special.ndtri(jax.nn.sigmoid(x[0])),
    )


def across_lanes(function):
    return partial(call_on, "lanes", function)


def arguments(count):
    rng = np.random.default_rng(count)
    x, i = (
        rng.normal(size=(count, 20, 6)).astype(np.float32),
        rng.integers(20, size=count).astype(np.int32),
    )
    return jax.random.split(jax.random.key(0), count), x, i


def assert_same(found, expected):
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, rtol=2e-4, atol=2e-5, strict=True),
        found,
        expected,
    )


@pytest.mark.parametrize(
    "function", [shapes, reductions, products, indexing, control_flow, libraries]
)
def test_lanes_agree_with_vmap(function):
    batch = arguments(5)
    program = Program(function, *(x[0] for x in batch))
    found = jax.jit(
        lambda *leaves: program.run("lanes", leaves, [True] * 3, 5, Target(jax.default_backend()))
    )(*batch)
    assert_same(found, jax.jit(jax.vmap(function))(*batch))


def writes(key, x, i):
    rows = jnp.stack([i, 3, i])
    return (
        x.at[rows].add(x[:3]),
        x.at[rows, jnp.arange(3)].add(x[0, :3]),
        x.T.at[:, rows[:2] + jnp.array([20, 0])].set(x[:2].T),
        x.at[jnp.stack([rows, rows - 40]), 1:4].add(1),
        x.at[i + 100].set(0, mode="clip"),
        x.at[rows[:0]].add(1),
        jnp.zeros(20, int).at[rows].add(1),
        x + jnp.asarray(SHARED).max(0),
    )


def elementwise(key, x, i):
    y = jnp.abs(x[0]) / 9 + 0.1
    unary = "ceil cos digamma erf erf_inv erfc exp exp2 expm1 floor lgamma log log1p logistic round"
    unary += " rsqrt sign sin sqrt square tanh is_finite"
    binary = lax.pow(y, x[1]), lax.rem(x[1], y), lax.clamp(0.0, x[1], y), i % 3, i // 3, i << 2
    return [getattr(lax, name)(y) for name in unary.split()], binary, jnp.pad(y, 1)


@pytest.mark.parametrize("lanes", [1, 5])
@pytest.mark.parametrize(
    "function", [writes, elementwise, shapes, products, indexing, control_flow, libraries]
)
@pytest.mark.optimised
def test_a_sweeps_loops_agree_with_vmap(function, lanes):
    """On JAX 0.10 such a loop may become one kernel, which XLA compiles in another way."""

    def looped(key, x, i):
        def step(x, shift):
            return x + 1, function(key, x, (i + shift) % 20)

        return lax.scan(step, x * 0.1 - 0.5, jnp.arange(2))

    batch, platform = arguments(lanes), jax.default_backend()
    program, target = (
        Program(looped, *(x[0] for x in batch)),
        Target(platform, has_compiler_options=True),
    )
    run = jax.jit(
        lambda *leaves: program.run("lanes", leaves, [True] * 3, lanes, target),
        compiler_options=compiler_options(platform),
    )
    if function in (writes, elementwise):
        code = run.lower(*batch).as_text()
        assert not target.is_old_cpu or ("small_call" in code and "stablehlo.scatter" not in code)
    with lightly():
        expected = jax.jit(jax.vmap(looped))(*batch)
    assert_same(run(*batch), expected)


@pytest.mark.parametrize("function", [products, reductions])
def test_one_lane_agrees_with_plain_jax(function):
    single = [jnp.asarray(x[0]) for x in arguments(1)]
    assert_same(jax.jit(across_lanes(function))(*single), jax.jit(function)(*single))


@pytest.mark.parametrize("length", [32, 47, 256, 300, 1001, 9000])
def test_one_lane_multiplies_a_matrix_by_a_vector(length):
    rng = np.random.default_rng(length)
    matrix, vector = (rng.integers(-9, 9, size=size).astype("f4") for size in ((3, length), length))
    program, target = Program(jnp.matmul, matrix, vector), Target(jax.default_backend())
    found = jax.jit(lambda *leaves: program.run("lanes", leaves, [True] * 2, 1, target))
    np.testing.assert_array_equal(found(matrix[None], vector[None])[0], matrix @ vector)


def test_nested_vmaps_and_shared_arguments():
    def function(key, x, i):
        return x[i].sum() + jax.random.uniform(key)

    def nested(f):
        return jax.jit(jax.vmap(jax.vmap(f, (0, None, 0)), (None, 0, None)))

    key, x, i = arguments(70)
    assert_same(nested(across_lanes(function))(key, x[:3], i), nested(function)(key, x[:3], i))


def test_a_batch_of_no_seeds_gives_empty_results():
    found = jax.vmap(across_lanes(lambda key, x, i: x[i]))(*arguments(0))
    assert found.shape == (0, 6)


def test_a_large_constant_in_a_loop_does_not_abort_xla():
    """JAX 0.10 aborts on an unread argument of a loop's kernel, which a constant can leave behind."""
    code = """
import jax, numpy as np, itcb_jax as itcb
prior = itcb.linear_bandit(np.random.default_rng(0).normal(size=(750, 4)))
def regret(key): return itcb.simulate(key, prior, itcb.thompson(), 8)["regret"]
assert jax.jit(regret)(jax.random.key(0))[-1] > 0
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def run_on(engine, function, *batch):
    program, target = Program(function, *(x[0] for x in batch)), Target(jax.default_backend())
    varies = [True] * len(batch)
    assert program.footprint(engine, varies).memory > 0
    return jax.jit(lambda *leaves: program.run(engine, leaves, varies, len(batch[0]), target))(
        *batch
    )


def test_a_rule_declines_a_parameter_that_it_does_not_know():
    (equation,) = jax.make_jaxpr(lax.exp)(1.0).eqns
    assert rules.rule_for(equation)
    for news in {"base": 2}, {"accuracy": lax.AccuracyMode.HIGHEST}:
        assert not rules.rule_for(equation.replace(params=equation.params | news))


@pytest.mark.parametrize("name", ["log1p", "expm1"])
@pytest.mark.optimised
def test_vectorised_functions_keep_their_edges(name, precision):
    limits = np.finfo(precision)
    edges = [-0.0, 0.0, limits.tiny, -limits.tiny, limits.eps, -1 + limits.eps, -1, -2, limits.max]
    x = np.array([*edges, np.inf, -np.inf, np.nan], precision)
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x)
    found = np.asarray(run_on("lanes", getattr(lax, name), x))
    np.testing.assert_allclose(found, expected, rtol=4 * limits.eps)
    np.testing.assert_array_equal(np.signbit(found[:4]), np.signbit(x[:4]))


def test_a_sum_of_half_precision_floats_is_jaxs_own():
    x = jnp.asarray(np.random.default_rng(0).normal(size=(3, 300)), jnp.bfloat16)
    found, expected = (run_on(on, partial(lax.reduce_sum, axes=[0]), x) for on in ("lanes", "vmap"))
    np.testing.assert_array_equal(found, expected)


def test_effects_happen_as_under_vmap():
    """That is, in every branch, and for every seed."""
    seen = []

    def function(x):
        lax.cond(x > 5, lambda: jax.debug.callback(lambda y: seen.append(int(y)), x), lambda: None)
        lax.after_all(lax.create_token())
        return x

    run_on("lanes", function, np.arange(3, dtype="i4")).block_until_ready()
    jax.effects_barrier()
    assert sorted(seen) == [0, 1, 2]


def test_derivatives_are_those_of_the_function():
    """The lanes' log1p works on bits, and relu has a rule of its own for its slope at 0."""

    def total(x):
        return run_on("lanes", lambda y: jnp.log1p(y) + jax.nn.relu(y), x).sum()

    np.testing.assert_allclose(jax.grad(total)(jnp.array([0.0, 1.0, 3.0])), [1, 1.5, 1.25])


@pytest.mark.parametrize("length", [1, 16, 17, 101, 1000])
def test_fold_takes_every_term_once(length):
    terms = np.random.default_rng(length).integers(1000, size=(length, 2))
    np.testing.assert_array_equal(jax.jit(lambda x: fold(jnp.add, x))(terms), terms.sum(0))
