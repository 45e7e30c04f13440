"""Random words from JAX's Threefry keys, with the rounds unrolled.

On the CPU, JAX runs Threefry as a loop that cannot fuse with its consumers. These functions
return the same bits as ``jax.random``, several times faster.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from itcb_jax.numerics.barrier import materialise, materialise_on_cpu
from itcb_jax.numerics.elementary import logarithm, sine
from itcb_jax.numerics.quantiles import normal_quantile
from itcb_jax.numerics.target import is_for_cpu

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_PARITY = np.uint32(0x1BD11BDA)


@jax.jit
def threefry(key0: Array, key1: Array, counter: Array) -> tuple[Array, Array]:
    """Both words of Threefry-2x32-20 (Salmon et al., 2011) for the block ``(0, counter)``."""
    # At one shape, the key schedule needs no kernel of its own.
    key0, key1, counter = jnp.broadcast_arrays(key0, key1, counter)
    schedule = key0, key1, key0 ^ key1 ^ _PARITY
    left, right = key0, counter + key1
    for group in range(5):
        for bits in _ROTATIONS[group % 2]:
            left = left + right
            right = ((right << np.uint32(bits)) | (right >> np.uint32(32 - bits))) ^ left
        left = left + schedule[(group + 1) % 3]
        right = right + schedule[(group + 2) % 3] + np.uint32(group + 1)
    return left, right


def _key_words(key: Array) -> tuple[Array, Array]:
    data = jax.random.key_data(key)
    if data.ndim != 1:
        raise ValueError(f"key must be one key, not a batch of shape {key.shape}: use jax.vmap")
    if data.shape != (2,):
        data = jax.random.bits(key, (2,), jnp.uint32)
    return data[0], data[1]


def _as_key(left: Array, right: Array) -> Array:
    return jax.random.wrap_key_data(jnp.stack([left, right]), impl="threefry2x32")


def words(key: Array, shape: tuple[int, ...] = ()) -> tuple[Array, Array]:
    """Two independent arrays of uniform 32-bit words."""
    return threefry(*_key_words(key), lax.iota(jnp.uint32, math.prod(shape)).reshape(shape))


def _stored_words(key: Array, counter: Array) -> tuple[Array, Array]:
    """Both words of each block, from one pass through the rounds.

    A CPU kernel has one output, so they leave it as the bits of a complex number. Other devices
    might not keep the bits of a NaN, and have no need to.
    """
    block: tuple[Array, Array] = threefry(*_key_words(key), counter)
    if not is_for_cpu():
        return block
    left, right = (word.view(jnp.float32) for word in block)
    pairs = materialise_on_cpu(lax.complex(left, right))
    return pairs.real.view(jnp.uint32), pairs.imag.view(jnp.uint32)


def fold_in(key: Array, index: ArrayLike) -> Array:
    """The key for one seed, period or stream."""
    return _as_key(*_stored_words(key, jnp.asarray(index, jnp.uint32)))


def split(key: Array, count: int = 2) -> list[Array]:
    """``count`` independent keys."""
    left, right = _stored_words(key, lax.iota(jnp.uint32, count))
    return [_as_key(left[index], right[index]) for index in range(count)]


def unit_interval(word: Array) -> Array:
    """Float32 midpoints of 2^23 equal cells of (0, 1), so ``1 - u`` is exact and never zero."""
    one_to_two = lax.bitcast_convert_type((word >> np.uint32(9)) | np.uint32(0x3F800000), "float32")
    return one_to_two - np.float32(1 - 2.0**-24)


def _uniform(key: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    if jnp.result_type(dtype) == jnp.float32:
        return unit_interval(words(key, shape)[0])
    # In a kernel that also held float64, the rounds would run on vectors half as wide.
    left, right = _stored_words(key, lax.iota(jnp.uint32, math.prod(shape)).reshape(shape))
    cell = (left >> np.uint32(6)).astype(dtype) * 2.0**26 + (right >> np.uint32(6)).astype(dtype)
    return (cell + 0.5) * 2.0**-52


def paired_uniforms(key: Array, shape: tuple[int, ...]) -> Array:
    """Float32 draws from both words of each block, which halves the rounds."""
    count = math.prod(shape)
    if count == 1:
        return _uniform(key, shape, jnp.float32)
    halves = _stored_words(key, lax.iota(jnp.uint32, -(-count // 2)))
    return unit_interval(materialise_on_cpu(jnp.concatenate(halves))[:count].reshape(shape))


def uniform(key: Array, shape: tuple[int, ...] = (), dtype: Any = float) -> Array:
    """Uniform draws strictly inside (0, 1)."""
    return materialise_on_cpu(_uniform(key, shape, dtype))


def normal(key: Array, shape: tuple[int, ...] = (), dtype: Any = float) -> Array:
    """Standard normal draws: by inversion in float32, and by Box and Muller's method in float64."""
    if jnp.result_type(dtype) == jnp.float32:
        return materialise_on_cpu(normal_quantile(paired_uniforms(key, shape)))
    radius, angle = (_uniform(part, shape, dtype) for part in split(key))
    return materialise_on_cpu(jnp.sqrt(-2 * logarithm(radius)) * sine(math.pi * (angle - 0.5)))


def integers(key: Array, count: int, shape: tuple[int, ...] = ()) -> Array:
    """Uniform integers in ``range(count)``, each within 2^-32 of its probability."""
    # A GPU's compiler would search a constant divisor for zeros in every lane, for minutes.
    divisor = np.uint32(count) if is_for_cpu() else materialise(jnp.uint32(count))
    return materialise_on_cpu((words(key, shape)[0] % divisor).astype(jnp.int32))
