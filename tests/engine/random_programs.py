"""Random functions of one seed, whose results JAX defines and rounding cannot disturb.

Every array that an operation may read holds small whole numbers, NaN or infinities, so sums in any
order are exact, and so are the sorts and branches that follow them. An operation that must round
gives only a final result, with its own tolerance.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_batching import custom_vmap
from jax.experimental import sparse

KEY = jax.random.key(0).dtype
OPERATIONS = []


def operation(function):
    OPERATIONS.append(function)
    return function


def is_float(dtype):
    return jnp.issubdtype(dtype, jnp.floating)


def finite(x):
    return jnp.where(jnp.isfinite(x), x, 1) if is_float(x.dtype) else x


def small(x):
    if x.dtype in (bool, KEY):
        return x
    remainder = lax.rem(x, jnp.asarray(7, x.dtype))
    return jnp.where(jnp.isinf(x), x, remainder) if is_float(x.dtype) else remainder


class Scope:
    """The arrays at hand in one function's body. ``seed`` fixes all that is built in it."""

    def __init__(self, seed, arrays, operations=OPERATIONS, depth=0):
        self.rng, self.arrays = np.random.default_rng(seed), list(arrays)
        self.operations, self.depth = operations, depth
        self.results = []
        """Triples of an operation's name, an array, and its tolerance in units of rounding."""

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def chance(self, probability):
        return bool(self.rng.random() < probability)

    def number(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def order(self, count):
        return [int(x) for x in self.rng.permutation(count)]

    def some(self, items):
        return tuple(item for item in items if self.chance(0.5))

    def length(self):
        return 0 if self.chance(0.02) else self.pick(1, 2, 3, 3, 4, 5)

    def shape(self, least=0, most=3):
        return tuple(self.length() for _ in range(self.number(least, most)))

    def numeric(self):
        return np.dtype(self.pick(*[jnp.result_type(float)] * 4, "f4", "i4", "i4", "u4", "i1"))

    def any_type(self):
        return self.pick(np.dtype(bool), KEY, *[self.numeric()] * 5)

    def take(self, shape=(), dtype=float):
        """An array of any shape and type, made from one at hand, and most often from a late one."""
        dtype = KEY if dtype is KEY or dtype == KEY else jnp.result_type(dtype)
        sources = [x for x in self.arrays if x.size and (x.dtype == KEY) == (dtype == KEY)]
        alike = [x for x in sources if x.dtype == dtype]
        x = self.pick(*sources, *alike, *sources[-2:] * 2)
        if x.shape != shape:
            size = math.prod(shape)
            x = x.ravel()
            if size > x.size:
                x = jnp.broadcast_to(x, (-(-size // x.size), x.size)).ravel()
            start = self.number(0, x.size - size)
            x = x[start : start + size].reshape(shape)
        if x.dtype == dtype:
            return x
        if dtype == np.bool_:
            return x > 0
        if x.dtype == np.bool_:
            # Times NaN, a converted False is NaN in eager JAX, and either NaN or 0 once compiled.
            x = jnp.where(x, 2, 0)
        return (x if is_float(dtype) else finite(x).astype("i4")).astype(dtype)

    def like(self, arrays):
        return [self.take(x.shape, x.dtype) for x in arrays]

    def indices(self, shape, dtype):
        """Some are out of range at either end, and some would be in range if cut to fewer bits."""
        index, limits = self.take(shape, "i4"), np.iinfo(dtype)
        far = self.pick(limits.max, limits.min, limits.max // 2 + 2, min(2**32 + 1, limits.max), 9)
        return jnp.where(index == 3, np.array(far, dtype), index.astype(dtype))

    def index_type(self):
        return np.dtype(self.pick(*["i4"] * 5, "u4", "i1", "u1", jnp.result_type(int)))

    def run(self, chosen):
        for result in jax.tree.leaves(chosen(self)):
            self.results.append((chosen.__name__, result, 0))
            self.arrays.append(small(result))

    def grow(self, steps):
        usable = [x for x in self.operations if self.depth < 2 or x not in NESTING]
        # Only at the top is a rounded result compared.
        usable = [x for x in usable if not self.depth or x not in FINAL]
        for _ in range(steps):
            self.run(self.pick(*usable))

    def rounded(self, name, results, units):
        self.results += [(name, x, units) for x in jax.tree.leaves(results)]

    def body(self, like, operations=None):
        """A function that gives arrays shaped like ``like``, and the same each time it is traced."""
        seed, outer = self.number(0, 2**31), list(self.arrays)

        def function(*arguments):
            arrays = [*outer, *map(small, arguments)]
            inner = Scope(seed, arrays, operations or self.operations, self.depth + 1)
            inner.grow(inner.number(0, 1))
            return inner.like(like)

        return function

    def state(self):
        return [self.take(self.shape(0, 2), self.any_type()) for _ in range(self.number(1, 3))]


@operation
def arithmetic(s):
    shape, dtype = s.shape(), s.numeric()
    x, y = s.take(shape, dtype), s.take(s.pick(shape, (), (1,) * len(shape), shape[1:]), dtype)
    binary = [jnp.add, jnp.subtract, jnp.multiply, jnp.maximum, jnp.minimum, jnp.less, jnp.equal]
    if not is_float(dtype):
        binary += [jnp.bitwise_xor, jnp.bitwise_and, jnp.left_shift, jnp.right_shift]
    return s.pick(
        lambda: s.pick(*binary)(x, y),
        lambda: s.pick(*binary)(y, x),
        lambda: s.pick(jnp.abs, jnp.sign, jnp.square, lambda z: z**3, lambda z: 2 * z + 1)(x),
        lambda: jnp.clip(x, y, 4),
        lambda: jnp.polyval(finite(s.take((3,))), finite(s.take(shape))),
        lambda: lax.select_n(s.take(s.pick(shape, ()), "i4") % 3, x, *s.like([x, x])),
    )()


@operation
def rearrangement(s):
    x = s.take(s.shape(1), s.any_type())
    axis, other = s.number(0, x.ndim - 1), s.take(x.shape, x.dtype)
    return s.pick(
        lambda: x.transpose(s.order(x.ndim)),
        # JAX cannot compile this for keys.
        lambda: lax.reshape(x, (x.size,), s.order(x.ndim)) if x.dtype != KEY else x.ravel(),
        lambda: lax.rev(x, [axis]) if x.dtype != KEY else x[..., :1],
        lambda: x[..., 1::2],
        lambda: jnp.concatenate([x, other], axis),
        lambda: jnp.stack([other, x], s.pick(axis, -1)),
        lambda: lax.split(x, [x.shape[axis] // 2, -(-x.shape[axis] // 2)], axis),
        lambda: jnp.unstack(x, axis=axis) if x.size else x,
        lambda: jnp.broadcast_to(x[:, None], (len(x), 2, *x.shape[1:])),
        lambda: lax.select(s.take(s.pick(x.shape, ()), bool), x, other),
        lambda: lax.optimization_barrier((x, s.take())),
        lambda: lax.pad(s.take((3, 2)), s.take(), [(s.number(-1, 2), 1, s.number(0, 1))] * 2),
        lambda: jnp.pad(s.take(s.shape(1, 2)), (1, 2), constant_values=3),
        lambda: lax.bitcast_convert_type(s.take(x.shape, "i4"), s.pick("u1", "u4")),
        lambda: lax.bitcast_convert_type(s.take((*x.shape, 4), "i1"), "i4"),
    )()


def sometimes_long(s):
    shape = [*s.shape(0, 2), s.pick(s.length(), 4, 17, 37)]
    return tuple(shape[axis] for axis in s.order(len(shape)))


@operation
def reduction(s):
    x = s.take(sometimes_long(s), s.numeric())
    axes = s.some(range(x.ndim))
    filled = tuple(axis for axis in axes if x.shape[axis])
    return s.pick(
        lambda: lax.reduce_sum(x, axes),
        lambda: s.pick(jnp.max, jnp.min)(x, filled),
        lambda: jnp.prod(jnp.sign(x), axes),
        lambda: s.pick(jnp.any, jnp.all, jnp.sum)(x > 0, axes),
        lambda: s.pick(lax.reduce_and, lax.reduce_or, lax.reduce_xor)(s.take(x.shape, "i4"), axes),
        lambda: lax.cumsum(x, s.number(0, x.ndim - 1), reverse=s.chance(0.5)),
    )()


@operation
def best_index(s):
    shape = tuple(max(length, 1) for length in sometimes_long(s))
    x = s.take(shape, s.pick(float, float, float, s.numeric(), bool, jnp.bfloat16))
    return s.pick(lax.argmax, lax.argmin)(x, s.number(0, x.ndim - 1), s.pick("i4", "i4", "i1"))


def contraction(s):
    """Two shapes, and dimension numbers that fit them."""
    summed = [s.pick(s.length(), 3, 17, 40), *s.shape(0, 1)][: s.pick(0, 1, 1, 1, 2)]
    paired = s.shape(0, 1) if s.chance(0.4) else ()
    shapes, sums, pairs = [], [], []
    for _ in range(2):
        lengths = [*summed, *paired, *s.shape(0, s.pick(1, 2))]
        order = s.order(len(lengths))
        places = [order.index(axis) for axis in range(len(summed) + len(paired))]
        shapes.append(tuple(lengths[axis] for axis in order))
        sums.append(places[: len(summed)])
        pairs.append(places[len(summed) :])
    return shapes, (sums, pairs)


@operation
def product(s):
    shapes, numbers = contraction(s)
    same, wide = s.numeric(), jnp.result_type(float)
    *types, preferred = s.pick(
        *[(same, same, None)] * 5,
        (bool, bool, s.pick(None, "i4", wide)),
        (s.pick(bool, "i4"), wide, wide),
        ("i1", "i1", "i4"),
        (jnp.bfloat16, jnp.bfloat16, "f4"),
    )
    precision = s.pick(None, "highest", "default", "F32_F32_F32" if types == ["f4"] * 2 else None)
    left, right = map(s.take, shapes, types)
    right = finite(right) if left.dtype == bool else right  # As in `take`.
    return lax.dot_general(left, right, numbers, precision, preferred_element_type=preferred)


class Windows:
    """Where a gather reads, or a scatter writes: any form that ``lax`` allows."""

    def __init__(self, s, dtype, apart=False):
        shape = tuple(max(length, 1) for length in s.shape(1))
        self.array, axes = s.take(shape, dtype), s.order(len(shape))
        batched = (axes.pop(),) if len(axes) > 1 and s.chance(0.25) else ()
        indexed = tuple(axes[: s.number(1, len(axes))])
        collapsed = tuple(sorted(s.some(axes)))
        flat = (*batched, *collapsed)
        self.sizes = [1 if axis in flat else s.number(1, n) for axis, n in enumerate(shape)]
        window = [size for axis, size in enumerate(self.sizes) if axis not in flat]

        self.mode = s.pick("clip", "fill", "fill", "promise_in_bounds")
        counts = s.shape(0, 1 if self.mode == "fill" or not apart else 0)
        if not apart and s.chance(0.3):
            counts = 2, 3
        outer = [*(shape[axis] for axis in batched), *counts]
        index_type = np.dtype("i4") if apart and counts else s.index_type()
        self.indices = s.indices((*outer, len(indexed)), index_type)
        if self.mode == "promise_in_bounds":
            self.indices %= np.array([shape[i] - self.sizes[i] + 1 for i in indexed], index_type)
        if apart and counts:
            steps = np.arange(counts[0], dtype="i4")[:, None] * self.sizes[indexed[0]]
            self.indices = self.indices[..., :1, :] % 3 - 1 + steps
        is_single = not counts and not batched
        self.flags = {
            "unique_indices": (apart or not counts) and s.chance(0.5),
            "indices_are_sorted": is_single and s.chance(0.5),
            "mode": self.mode,
        }

        rank = len(outer) + len(window)
        offsets = tuple(sorted(s.order(rank)[: len(window)]))
        self.shape = tuple((window if axis in offsets else outer).pop(0) for axis in range(rank))
        self.numbers = offsets, collapsed, indexed, batched, (0,) * len(batched)


@operation
def gather(s):
    w = Windows(s, s.any_type())
    if w.array.dtype == KEY and w.mode == "fill":
        w.flags["mode"] = "clip"
    fill = s.pick(None, 1) if w.flags["mode"] == "fill" else None
    numbers = lax.GatherDimensionNumbers(*w.numbers)
    return lax.gather(w.array, w.indices, numbers, w.sizes, fill_value=fill, **w.flags)


@operation
def overwrite(s):
    """Where windows may overlap, they all hold the same value."""
    apart = s.chance(0.7)
    w = Windows(s, s.any_type(), apart)
    updates = jnp.broadcast_to(s.take(w.shape if apart else (), w.array.dtype), w.shape)
    numbers = lax.ScatterDimensionNumbers(*w.numbers)
    return lax.scatter(w.array, w.indices, updates, numbers, **w.flags)


@operation
def accumulate(s):
    w = Windows(s, s.numeric())
    kinds = [lax.scatter_sub, lax.scatter_mul, lax.scatter_min, lax.scatter_max]
    scatter, updates = s.pick(*kinds, *[lax.scatter_add] * 4), s.take(w.shape, w.array.dtype)
    return scatter(w.array, w.indices, updates, lax.ScatterDimensionNumbers(*w.numbers), **w.flags)


@operation
def apply_at(s):
    w, function = Windows(s, s.numeric()), s.pick(lambda x: x + 1, lambda x: 2 * x, jnp.sign)
    numbers = lax.ScatterDimensionNumbers(*w.numbers)
    return lax.scatter_apply(w.array, w.indices, function, numbers, update_shape=w.shape, **w.flags)


@operation
def numpy_indexing(s):
    x = s.take((s.number(1, 5), s.pick(2, 3, 40)), s.pick(s.numeric(), bool))
    rows, mode = s.take(s.shape(0, 1), "i4"), s.pick("clip", "fill")
    place = s.pick(rows, (slice(None), rows), (rows, s.take((), "i4")), (rows, slice(1, 3)))
    at, value = x.at[place], s.take((), x.dtype)
    writes = [at.set, at.max] if x.dtype == bool else [at.set, at.max, at.add]
    return s.pick(at.get, *(partial(write, value) for write in writes))(mode=mode)


@operation
def dynamic_window(s):
    x, dtype = s.take(s.shape(), s.any_type()), s.index_type()
    sizes = tuple(s.number(min(length, 1), length) for length in x.shape)
    shared = [np.array(s.number(-8, 6)).astype(dtype) for _ in sizes]
    starts = shared if s.chance(0.4) else [s.pick(s.indices((), dtype), i) for i in shared]
    wraps = {"allow_negative_indices": s.chance(0.5)}
    if s.chance(0.7):
        return lax.dynamic_slice(x, starts, sizes, **wraps)
    return lax.dynamic_update_slice(x, s.take(sizes, x.dtype), starts, **wraps)


@operation
def sorting(s):
    x = s.take(s.shape(1, 2), s.numeric())
    axis = s.number(0, x.ndim - 1)
    return s.pick(
        lambda: jnp.sort(x, axis, descending=s.chance(0.5)),
        lambda: jnp.argsort(x, axis),
        lambda: lax.sort((x, *s.like([x])), axis, num_keys=s.number(1, 2)),
        lambda: lax.top_k(s.take((2, 5), "i4"), 2),
        lambda: jnp.searchsorted(jnp.sort(s.take((5,))), s.take((2,))),
    )()


@operation
def randomness(s):
    key = s.take((), KEY)
    return s.pick(
        lambda: jax.random.split(key, 3),
        lambda: jax.random.fold_in(key, s.take((), "u4")),
        lambda: jax.random.bits(key, s.shape(0, 2), "u4"),
        lambda: jax.random.key_data(s.take(s.shape(), KEY)),
        lambda: jax.random.wrap_key_data(s.take((*s.shape(0, 2), 2), "u4")),
        lambda: jax.random.key_data(jax.random.wrap_key_data(s.take((3, 4), "u4"), impl="rbg")),
    )()


@operation
def branch(s):
    state = s.state()
    if s.chance(0.5):
        return lax.cond(s.take((), bool), s.body(state), s.body(state), *state)
    return lax.switch(s.take((), "i4"), [s.body(state) for _ in range(3)], *state)


@operation
def seldom(s):
    """One branch only hands back its operands."""
    state = s.state()
    is_taken = s.take((), bool) if s.chance(0.3) else jnp.asarray(s.chance(0.7))
    if s.chance(0.5):
        return lax.cond(is_taken, s.body(state), lambda *x: list(x), *state)
    amount, constants = s.take(), s.pick((1.0, 2.0), (s.take(), 2.0))
    return lax.cond(is_taken, lambda a, b: (a + amount, a * 2), lambda a, b: (a, b), *constants)


@operation
def while_loop(s):
    state, trips = s.state(), s.pick(s.take((), "i4"), s.take((), "i4"), 2)
    step, test = s.body(state), s.body([jnp.bool_(True)])
    stops_early = s.chance(0.3)

    def is_running(carry):
        return (carry[0] < trips) & (test(*carry[1])[0] if stops_early else True)

    return lax.while_loop(is_running, lambda carry: (carry[0] + 1, step(*carry[1])), (0, state))


@operation
def scan(s):
    state, length = s.state()[: s.pick(0, 1, 2, 3)], s.length()
    inputs = [s.take((length, *s.shape(0, 1)), s.any_type()) for _ in range(s.number(0, 2))]
    body = s.body(state + s.state()[:1])

    def step(carry, slices):
        *carry, output = body(*slices, *carry)
        return carry, output

    options = {"reverse": s.chance(0.5), "unroll": s.pick(1, 1, 2, True)}
    return lax.scan(step, state, inputs, length, **options)


@operation
def inner_vmap(s):
    rows = [s.take((3, *s.shape(0, 1)), s.numeric()) for _ in range(2)]
    if s.chance(0.5):
        return jax.vmap(s.body(s.state()))(*rows)

    def add_until(limit, row):
        return lax.while_loop(lambda c: c[0] < limit, lambda c: (c[0] + 1, c[1] + row), (0, row))

    return jax.vmap(add_until)(s.pick(s.take((3,), "i4"), jnp.arange(3)), rows[0])


@jax.custom_jvp
def doubled(x):
    return 2 * x


doubled.defjvps(lambda tangent, *_: 3 * tangent)


@jax.custom_vjp
def negated(x):
    return -x


negated.defvjp(lambda x: (-x, x), lambda x, cotangent: (x * cotangent,))


@custom_vmap
def flipped(x):
    return x[::-1]


flipped.def_vmap(lambda size, batched, x: (x[:, ::-1], True))


@operation
def call(s):
    state = s.state()
    return s.pick(
        lambda: jax.jit(s.body(state))(*state),
        lambda: jax.checkpoint(s.body(state))(*state),
        lambda: lax.platform_dependent(
            *state, **{s.pick("cpu", "tpu"): s.body(state)}, default=s.body(state)
        ),
        lambda: s.pick(doubled, negated, flipped)(s.take((3, 2))),
    )()


@operation
def gradient(s):
    x, weights = finite(s.take(s.shape(0, 2))), finite(s.take((3,)))
    smooth = [arithmetic, product, gather, numpy_indexing, dynamic_window, sorting, branch, scan]
    clean = Scope(s.number(0, 2**31), map(finite, s.arrays), smooth, depth=1)
    inner, outer = clean.body([weights]), s.pick(doubled, negated, jax.nn.relu, jnp.cumsum)
    slope = jax.grad(lambda y: (outer(inner(y, y * y)[0]) * weights).sum())(x)
    # Ties share a slope by halves, which is exact too.
    s.rounded("gradient", slope, 0)


@operation
def elementary(s):
    names = """cos digamma erf erf_inv erfc exp exp2 expm1 expm1 expm1 lgamma log log1p log1p log1p
        logistic rsqrt sin sqrt tanh round ceil floor atan""".split()
    name, x = s.pick(*names), s.take(s.shape(0, 2), s.pick(float, float, "f4"))
    # Scaling by a power of two is exact. The sign of a zero that came from a sum is not defined.
    x = jnp.where(x == 0, 0.75, x) * 2.0 ** s.pick(-40, -10, -4, -2, -1, 0, 3)
    result = getattr(lax, name)(x)
    if name in ("lgamma", "digamma"):
        # Near their roots, XLA's series cancel terms of about this size.
        result = jnp.abs(result) + 4
    # In JAX 0.10, XLA's own float64 log1p is off by over 8 units at -0.375.
    s.rounded(name, [result, s.take(x.shape, x.dtype) / x], 12)


@operation
def other_types(s):
    shapes, numbers = contraction(s)
    if s.chance(0.5):
        left, right = (lax.complex(finite(s.take(x)), finite(s.take(x))) for x in shapes)
        s.rounded("complex", [lax.dot_general(left, right, numbers), left.sum(), left * 2], 0)
    else:
        x = s.take((s.pick(3, 40),), s.pick(jnp.bfloat16, jnp.float16))
        s.rounded("half", [lax.reduce_sum(jnp.sign(x), [0]), x.max(), jnp.sign(x) @ x, x.sum()], 1)


@operation
def linear_algebra(s):
    size = s.number(1, 4)
    root, vector = (finite(s.take(shape)) for shape in ((size, size), (size,)))
    matrix = root @ root.T + 64 * jnp.eye(size)
    functions = {
        "solve": lambda: jnp.linalg.solve(matrix, vector),
        "cholesky": lambda: jnp.linalg.cholesky(matrix),
        "inverse": lambda: jnp.linalg.inv(matrix),
        "determinant": lambda: jnp.linalg.slogdet(matrix)[1],
        "eigenvalues": lambda: jnp.linalg.eigvalsh(matrix),
        "triangular": lambda: jax.scipy.linalg.solve_triangular(matrix, vector),
        "trace": lambda: jnp.diag(matrix) + jnp.trace(matrix),
        "sparse": lambda: sparse.BCOO.fromdense(s.pick(root, jnp.tri(size)), nse=size**2) @ vector,
    }
    name = s.pick(*functions)
    result = functions[name]()
    # These are accurate beside their largest entry, and not entry by entry.
    s.rounded(name, result + 2 * jnp.abs(result).max(), 16)


NESTING = branch, seldom, while_loop, scan, inner_vmap, call
FINAL = gradient, elementary, other_types, linear_algebra


def random_inputs(rng, lanes):
    """Arrays, and which of them have a leading axis of seeds."""
    varies = [bool(rng.random() < share) for share in (0.5, 0.5, 0.1, 0.7, 0.7)]
    varies.append(True)
    shapes = (3,), (7,), (5, 3), (4,), (2, 3), (11,)
    types = "u4", "i4", float, "i4", float, float
    inputs = []
    for shape, dtype, own in zip(shapes, types, varies, strict=True):
        x = rng.integers(-3 if dtype == "i4" else -6, 7, (lanes,) * own + shape)
        x = x.astype(jnp.result_type(dtype))
        if dtype is float and rng.random() < 0.5:
            special = rng.choice([np.nan, np.nan, np.inf, -np.inf], x.shape)
            x = np.where(rng.random(x.shape) < 0.2, special, x).astype(x.dtype)
        inputs.append(x)
    words = rng.integers(2**32, size=(*inputs[0].shape, 2), dtype="u4")
    return [jax.random.wrap_key_data(words), *inputs[1:]], varies


def random_function(seed, first, notes):
    """It opens with the operation ``first``. Tracing adds each result's name and tolerance to ``notes``."""

    def function(*inputs):
        scope = Scope(seed, [jnp.asarray(np.arange(-2.0, 4.0)), *inputs])
        scope.run(first)
        scope.grow(scope.number(1, 2))
        notes[:] = [(name, units) for name, _, units in scope.results]
        return [jax.random.key_data(x) if x.dtype == KEY else x for _, x, _ in scope.results]

    return function
