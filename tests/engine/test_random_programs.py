"""The lanes give what ``jax.vmap`` gives, on random programs.

ITCB_PROGRAMS and ITCB_FIRST_PROGRAM choose how many, and from which seed.
"""

import dataclasses
import functools
import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from compilation import lightly
from engine import random_programs
from engine.random_programs import OPERATIONS, random_function, random_inputs
from jax import lax

from itcb_jax.engine.compiler import compiler_options
from itcb_jax.engine.lanes import rules
from itcb_jax.engine.lanes.value import Value
from itcb_jax.engine.program import Program
from itcb_jax.numerics.target import Target

FIRST = int(os.environ.get("ITCB_FIRST_PROGRAM", 0))
COUNT = int(os.environ.get("ITCB_PROGRAMS", 2 * len(OPERATIONS)))
PLATFORM = jax.default_backend()


class EnginesDifferError(AssertionError):
    pass


def compare_engines(seed):
    rng = np.random.default_rng([seed, 1])
    lanes = int(rng.choice([1, 1, 2, 3, 3, 5, 16]))
    is_double, is_sweep = bool(rng.random() < 0.3), bool(rng.random() < 0.6)
    with jax.enable_x64(is_double):
        inputs, varies = random_inputs(rng, lanes)
        notes = []
        function = random_function(seed, OPERATIONS[seed % len(OPERATIONS)], notes)
        single = [x[0] if own else x for x, own in zip(inputs, varies, strict=True)]
        program, target = Program(function, *single), Target(PLATFORM, is_sweep)

        def on(engine, options):
            assert program.footprint(engine, varies).memory > 0
            run = jax.jit(
                lambda *leaves: program.run(engine, leaves, varies, lanes, target),
                compiler_options=options,
            )
            return run(*inputs)

        with lightly():
            expected = on("vmap", None)
        with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
            found = on("lanes", compiler_options(PLATFORM) if is_sweep else None)

    for (name, units), ours, theirs in zip(notes, found, expected, strict=True):
        if not agree(np.asarray(ours), np.asarray(theirs), units):
            raise EnginesDifferError(
                f"program {seed}, {name}: lanes gave\n{ours!r}\nand vmap\n{theirs!r}\n{program.jaxpr}"
            )


def agree(ours, theirs, units):
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return False
    tolerance = units and units * float(jnp.finfo(ours.dtype).eps)
    kind = complex if np.iscomplexobj(ours) else np.longdouble
    return np.allclose(ours.astype(kind), theirs.astype(kind), tolerance, 0, equal_nan=True)


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
@pytest.mark.optimised
def test_the_engines_agree(seed):
    compare_engines(seed)
    # Each compiled program holds memory maps, of which a process may have only so many.
    if seed % 100 == 99:
        jax.clear_caches()


def with_parameters(**changes):
    def wrong(right, equation, values, lanes):
        return right(equation.replace(params=equation.params | changes), values, lanes)

    return wrong


def flags_nan(right, equation, values, lanes):
    has_nan = jnp.isnan(values[0].array).any(equation.params["axes"])
    return [Value(jnp.where(has_nan, -1, right(equation, values, lanes)[0].array), True)]


def wraps_starts(right, equation, values, lanes):
    starts = [
        Value(jnp.where(start.array < 0, start.array + length, start.array), start.varies)
        for start, length in zip(values[1:], equation.invars[0].aval.shape, strict=True)
    ]
    return right(equation, [values[0], *starts], lanes)


def loses_digits(right, equation, values, lanes):
    return [Value(lax.exp(values[0].array) - 1, True)]


def claims_too_much(right, equation, values, lanes):
    """Right, but for the forms that it should have declined."""
    return right(equation, values, lanes)


@pytest.mark.parametrize(
    ("primitive", "opening", "wrong"),
    [
        ("scatter", random_programs.apply_at, with_parameters(update_jaxpr=None)),
        ("argmax", random_programs.best_index, flags_nan),
        ("dynamic_slice", random_programs.dynamic_window, wraps_starts),
        ("while", random_programs.inner_vmap, claims_too_much),
        (
            "scatter-add",
            random_programs.accumulate,
            with_parameters(mode=lax.GatherScatterMode.CLIP),
        ),
        ("scan", random_programs.scan, with_parameters(reverse=False)),
        ("expm1", random_programs.elementary, loses_digits),
    ],
)
def test_a_wrong_rule_is_caught(primitive, opening, wrong, monkeypatch):
    right = rules.RULES[primitive]
    mutant = dataclasses.replace(
        right,
        apply=functools.partial(wrong, right.apply),
        parameters=dict.fromkeys(right.parameters, rules.anything),
        where=rules.has_entries,
    )
    monkeypatch.setitem(rules.RULES, primitive, mutant)
    with pytest.raises(EnginesDifferError):
        for turn in range(100):
            compare_engines(OPERATIONS.index(opening) + turn * len(OPERATIONS))
