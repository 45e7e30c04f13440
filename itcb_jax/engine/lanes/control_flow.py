"""Rules for calls, loops and branches: each is rebuilt around its interpreted body."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, JaxprEqn
from jax.sharding import Sharding

from itcb_jax.engine.equations import equations_in
from itcb_jax.engine.footprint import WHILE_TRIPS
from itcb_jax.engine.lanes.calls import evaluate_once
from itcb_jax.engine.lanes.interpreter import applied, evaluate, pruned, varying
from itcb_jax.engine.lanes.one_kernel import as_one_kernel
from itcb_jax.engine.lanes.rules import Visitor, anything, rule, rule_for, unset
from itcb_jax.engine.lanes.value import Value, dtype_of, shape_of
from itcb_jax.numerics.barrier import materialise_on_cpu
from itcb_jax.numerics.target import is_for_cpu

_RARELY = 1 / 256
# An accelerator launches a loop's counter and slices apart, so it does better without a short loop.
_UNROLLED_TRIPS = 24
_UNROLLED_EQUATIONS = 10_000
# Kernels over larger arrays hide the launches, and unrolling would only slow their compiling.
_UNROLLED_ENTRIES = 2**12
# Up to this many entries a seed, it computes a branch for nothing rather than wait for the host.
_SPECULATED_ENTRIES = 2**14
# And a larger one, if its steps take at most this many times the work of what is done anyway.
_SPECULATED_RATIO = 16
# A matrix product does about this many multiplications in the time that it takes to write an entry.
_PRODUCTS_PER_ENTRY = 16
_FACTORISATIONS = "cholesky", "eig", "eigh", "lu", "qr", "svd", "triangular_solve"


def _repeated(visit: Visitor | None, times: float) -> Visitor | None:
    return visit and (lambda equation, flags, repeats: visit(equation, flags, repeats * times))


def _flags(values: Sequence[Value]) -> list[bool]:
    return [value.varies for value in values]


def _values(arrays: Sequence[Any], flags: Sequence[bool]) -> list[Value]:
    return [Value(array, varies) for array, varies in zip(arrays, flags, strict=True)]


def _arrays(values: Sequence[Value], flags: Sequence[bool], lanes: int) -> list[Array]:
    """The arrays, given a lane axis wherever ``flags`` asks for one."""
    pairs = zip(values, flags, strict=True)
    return [value.spread(lanes) if varies else value.array for value, varies in pairs]


def _either(left: Sequence[bool], right: Sequence[bool]) -> list[bool]:
    return [a or b for a, b in zip(left, right, strict=True)]


def _fixed_point(step: Callable[[list[bool]], list[bool]], carry: list[bool]) -> list[bool]:
    while (wider := _either(carry, step(carry))) != carry:
        carry = wider
    return carry


def _settle(values: Sequence[Value]) -> Sequence[Value]:
    """Settle values before an inner trace sees them, or it would leak its own arrays into them."""
    for value in values:
        value.settled()
    return values


def _called(equation: JaxprEqn) -> Any:
    return equation.params.get("jaxpr") or equation.params["call_jaxpr"]


def _call_flow(equation: JaxprEqn, flags: list[bool], visit: Visitor | None) -> list[bool]:
    return varying(_called(equation), flags, visit)


def _places_nothing(shardings: Sequence[Any]) -> bool:
    return not any(isinstance(sharding, Sharding) for sharding in shardings)


@rule(
    "jit",
    flow=_call_flow,
    compiler_options_kvs=unset,
    ctx_mesh=anything,
    donated_invars=anything,
    in_layouts=lambda layouts: all(map(unset, layouts)),
    in_shardings=_places_nothing,
    inline=anything,
    jaxpr=anything,
    keep_unused=anything,
    name=anything,
    out_layouts=lambda layouts: all(map(unset, layouts)),
    out_shardings=_places_nothing,
)
@rule(
    "custom_jvp_call",
    flow=_call_flow,
    call_jaxpr=anything,
    jvp_jaxpr_fun=anything,
    num_consts=anything,
    symbolic_zeros=anything,
)
def _call(equation: JaxprEqn, values: Sequence[Value], lanes: int) -> list[Value]:
    interpret = evaluate_once if equation.primitive.name == "jit" else evaluate
    return interpret(_called(equation), values, lanes)


def _scan_operands(equation: JaxprEqn, operands: Sequence[Any]) -> tuple[list[Any], ...]:
    """Constants, carry and scanned inputs: told by rank, as JAX's parameters for them change."""
    body = equation.params["jaxpr"].jaxpr

    def unsliced(outer: Sequence[Any], inner: Sequence[Any]) -> int:
        return sum(shape_of(a) == shape_of(b) for a, b in zip(outer, inner, strict=True))

    end = unsliced(equation.invars, body.invars)
    start = end - unsliced(equation.outvars, body.outvars)
    return list(operands[:start]), list(operands[start:end]), list(operands[end:])


def _scan_flow(equation: JaxprEqn, flags: list[bool], visit: Visitor | None) -> list[bool]:
    body = equation.params["jaxpr"]
    visit = _repeated(visit, equation.params["length"])
    constants, carry, inputs = _scan_operands(equation, flags)
    carry = _fixed_point(lambda c: varying(body, constants + c + inputs)[: len(c)], carry)
    return carry + varying(body, constants + carry + inputs, visit)[len(carry) :]


@rule(
    "scan",
    flow=_scan_flow,
    jaxpr=anything,
    length=anything,
    reverse=anything,
    unroll=anything,
    # These group the operands: the first two in JAX 0.10, and the others since.
    **dict.fromkeys(["num_carry", "num_consts", "ft_in", "ft_out"], anything),
)
def _scan(equation: JaxprEqn, values: Sequence[Value], lanes: int) -> list[Value]:
    constants, initial, inputs = _scan_operands(equation, _settle(values))
    flags = _scan_flow(equation, _flags(values), None)
    carried = len(initial)

    def step(carry: list[Array], slices: list[Array]) -> tuple[list[Array], list[Array]]:
        # JAX 0.10 does not vectorise a kernel that has a dynamic slice fused into it.
        slices = [
            materialise_on_cpu(x) if value.varies else x
            for x, value in zip(slices, inputs, strict=True)
        ]
        operands = constants + _values(carry, flags[:carried]) + _values(slices, _flags(inputs))
        outputs = _arrays(evaluate(equation.params["jaxpr"], operands, lanes), flags, lanes)
        return outputs[:carried], outputs[carried:]

    options = {name: equation.params[name] for name in ("length", "reverse", "unroll")}
    if not is_for_cpu() and _is_short(equation):
        options["unroll"] = True
    start = _arrays(initial, flags[:carried], lanes)
    final, stacked = as_one_kernel(
        lambda: lax.scan(step, start, [value.array for value in inputs], **options)
    )
    return _values(final + stacked, flags)


def _is_short(scan: JaxprEqn) -> bool:
    body, trips = list(equations_in(scan.params["jaxpr"].jaxpr)), scan.params["length"]
    is_brief = trips <= _UNROLLED_TRIPS and trips * len(body) <= _UNROLLED_EQUATIONS
    return is_brief and _keeps_within(body, _UNROLLED_ENTRIES, barred=("scan", "while"))


def _keeps_within(equations: Iterable[JaxprEqn], entries: int, barred: Sequence[str]) -> bool:
    """Whether they make no array of more entries a seed, and use none of the barred primitives."""
    return all(
        equation.primitive.name not in barred
        and all(math.prod(shape_of(x)) <= entries for x in equation.outvars)
        for equation in equations
    )


def _while_operands(equation: JaxprEqn, operands: Sequence[Any]) -> tuple[list[Any], ...]:
    start = equation.params["cond_nconsts"]
    end = start + equation.params["body_nconsts"]
    return list(operands[:start]), list(operands[start:end]), list(operands[end:])


def _while_flow(equation: JaxprEqn, flags: list[bool], visit: Visitor | None) -> list[bool]:
    test = equation.params["cond_jaxpr"]
    body = pruned(equation.params["body_jaxpr"])
    test_constants, constants, carry = _while_operands(equation, flags)
    carry = _fixed_point(lambda c: varying(body, constants + c), carry)
    if varying(test, test_constants + carry)[0]:
        carry = [True] * len(carry)
    varying(body, constants + carry, _repeated(visit, WHILE_TRIPS))
    return carry


@rule(
    "while",
    flow=_while_flow,
    body_jaxpr=anything,
    body_nconsts=anything,
    # Under a ``vmap`` inside one seed's code, the test gives an array.
    cond_jaxpr=lambda test: not shape_of(test.jaxpr.outvars[0]),
    cond_nconsts=anything,
)
def _while(equation: JaxprEqn, values: Sequence[Value], lanes: int) -> list[Value]:
    test_constants, constants, initial = _while_operands(equation, _settle(values))
    flags = _while_flow(equation, _flags(values), None)

    def running(carry: list[Array]) -> Value:
        operands = test_constants + _values(carry, flags)
        return evaluate(equation.params["cond_jaxpr"], operands, lanes)[0]

    def step(carry: list[Array]) -> list[Array]:
        body, operands = pruned(equation.params["body_jaxpr"]), constants + _values(carry, flags)
        unfinished = running(carry)
        if not unfinished.varies or lanes == 1:
            return _arrays(evaluate(body, operands, lanes), flags, lanes)
        return _in_some_lanes(unfinished.settled(), body, operands, lanes)

    start = _arrays(initial, flags, lanes)
    return _values(
        as_one_kernel(lambda: lax.while_loop(lambda c: jnp.any(running(c).array), step, start)),
        flags,
    )


def _in_some_lanes(is_on: Array, body: Any, operands: list[Value], lanes: int) -> list[Array]:
    """A loop's next carry, in which the other lanes stay as they were.

    Where the body only scatters into an array, those lanes' writes are dropped: to choose between
    the old array and the new would copy it whole.
    """
    jaxpr = body.jaxpr
    count = len(jaxpr.outvars)
    makers = {id(x): equation for equation in jaxpr.eqns for x in equation.outvars}
    pairs = zip(jaxpr.invars[len(operands) - count :], jaxpr.outvars, strict=True)
    scatters = {
        position: maker
        for position, (old, new) in enumerate(pairs)
        if (maker := makers.get(id(new))) and _can_drop_writes(maker) and maker.invars[0] is old
    }
    if scatters:
        wanted = [
            scatters[i].invars[1] if i in scatters else jaxpr.outvars[i] for i in range(count)
        ]
        wanted += [scatter.invars[2] for scatter in scatters.values()]
        opened = jaxpr.replace(outvars=wanted, debug_info=jaxpr.debug_info.with_unknown_names())
        body = pruned(ClosedJaxpr(opened, body.consts))
    results = evaluate(body, operands, lanes)
    updates = dict(zip(scatters, results[count:], strict=True))

    def merged(position: int, old: Value) -> Array:
        new = results[position].spread(lanes)
        if position not in scatters:
            return _by_lane(is_on, old.array, new)
        indices = Value(materialise_on_cpu(_by_lane(is_on, jnp.full_like(new, -1), new)), True)
        return applied(scatters[position], [old, indices, updates[position]], lanes)[0].array

    return list(itertools.starmap(merged, enumerate(operands[len(operands) - count :])))


def _can_drop_writes(equation: JaxprEqn) -> bool:
    return (
        equation.primitive.name in ("scatter", "scatter-add")
        and equation.params["mode"] == lax.GatherScatterMode.FILL_OR_DROP
        and dtype_of(equation.invars[1]) in (np.int32, np.int64)
        and shape_of(equation.invars[1])[-1] > 0
        and rule_for(equation) is not None
    )


def _by_lane(which: Array, *cases: Array) -> Array:
    return lax.select_n(jnp.broadcast_to(which, cases[0].shape), *cases)


def _cond_flow(equation: JaxprEqn, flags: list[bool], visit: Visitor | None) -> list[bool]:
    outputs = [flags[0]] * len(equation.outvars)
    for number, branch in enumerate(equation.params["branches"]):
        outputs = _either(
            outputs, varying(branch, flags[1:], _repeated(visit, _RARELY if number else 1))
        )
    return outputs


@rule(
    "cond",
    where=lambda equation: dtype_of(equation.invars[0]) == np.int32,
    flow=_cond_flow,
    branches=anything,
    branches_platforms=anything,
)
def _cond(equation: JaxprEqn, values: Sequence[Value], lanes: int) -> list[Value]:
    index, *operands = _settle(values)
    flags = _cond_flow(equation, _flags(values), None)

    def run(branch: Any) -> list[Array]:
        return _arrays(evaluate(branch, operands, lanes), flags, lanes)

    branches = [partial(run, branch) for branch in equation.params["branches"]]
    if platforms := equation.params.get("branches_platforms"):
        pairs = zip(platforms, branches, strict=True)
        named: Any = {name: branch for names, branch in pairs for name in names or ["default"]}
        return _values(lax.platform_dependent(**named), flags)
    if not is_for_cpu() and _is_cheap(equation):
        chosen = jnp.clip(index.array, 0, len(branches) - 1)
        cases = zip(*(branch() for branch in branches), strict=True)
        return _values([_by_lane(chosen, *arrays) for arrays in cases], flags)
    if not index.varies:
        kept = _kept_operands(equation)
        # A loop would give lanes to a shared operand, and so to all that is computed from it.
        keeps_flags = kept and [operands[position].varies for position in kept] == flags
        if keeps_flags and is_for_cpu():
            return _at_most_once(equation, index, operands, kept, flags, lanes)
        return _values(lax.switch(index.array, branches), flags)

    # Unlike vmap, skip a later branch when no lane takes it: rare repairs then cost nothing.
    def merge(taken: Array, branch: Callable[[], list[Array]], others: list[Array]) -> list[Array]:
        return [_by_lane(taken, *pair) for pair in zip(others, branch(), strict=True)]

    outputs = branches[0]()
    for number, branch in enumerate(branches[1:], 1):
        taken = index.array == number
        outputs = lax.cond(taken.any(), partial(merge, taken, branch), lambda x: x, outputs)
    return _values(outputs, flags)


def _is_cheap(cond: JaxprEqn) -> bool:
    """A loop of unknown length might never end on what its branch was meant to be spared."""
    branches = [list(equations_in(branch.jaxpr)) for branch in cond.params["branches"]]
    every = list(itertools.chain(*branches))
    if _keeps_within(every, _SPECULATED_ENTRIES, barred=("while",)):
        return True
    # The results are written in any case, and the lightest branch is the least that could run.
    anyway = max(_work(cond), min(max(map(_work, x), default=0) for x in branches))
    return all(
        x.primitive.name not in ("while", *_FACTORISATIONS)
        and _work(x) <= _SPECULATED_RATIO * anyway
        for x in every
    )


def _work(equation: JaxprEqn) -> int:
    """For one seed, in entries written."""
    entries = max((math.prod(shape_of(x)) for x in equation.outvars), default=0)
    if equation.primitive.name != "dot_general":
        return entries
    (summed, _), _ = equation.params["dimension_numbers"]
    terms = math.prod(shape_of(equation.invars[0])[axis] for axis in summed)
    return entries * max(1, terms // _PRODUCTS_PER_ENTRY)


def _kept_operands(equation: JaxprEqn) -> list[int]:
    """If the first of two branches only returns some of its operands: their positions."""
    first, *others = (branch.jaxpr for branch in equation.params["branches"])
    positions = {id(variable): position for position, variable in enumerate(first.invars)}
    kept = [positions.get(id(variable), -1) for variable in first.outvars]
    return kept if len(others) == 1 and -1 not in kept and len(set(kept)) == len(kept) else []


def _at_most_once(
    equation: JaxprEqn,
    index: Value,
    operands: list[Value],
    kept: list[int],
    flags: list[bool],
    lanes: int,
) -> list[Value]:
    """The second branch as a loop: XLA would copy whatever the first one returns."""

    def step(carry: tuple[Array, list[Array]]) -> tuple[Array, list[Array]]:
        current = dict(zip(kept, _values(carry[1], flags), strict=True))
        inputs = [current.get(position, value) for position, value in enumerate(operands)]
        outputs = evaluate(equation.params["branches"][1], inputs, lanes)
        return jnp.bool_(False), _arrays(outputs, flags, lanes)

    start = _arrays([operands[position] for position in kept], flags, lanes)
    return _values(lax.while_loop(lambda carry: carry[0], step, (index.array > 0, start))[1], flags)
