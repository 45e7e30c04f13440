"""The loop that runs a program on many seeds, a tile at a time."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from itcb_jax.engine.program import Program
from itcb_jax.engine.selection import Engine
from itcb_jax.numerics.target import Target

_HOISTED_BYTES = 2**20

Source = Array | Callable[[Array], Array]
"""An argument that seeds share, or a function from a tile's first row to each of its seeds' own."""


# Users' rules of promotion were applied when their code was traced. They do not bind the engines.
@jax.numpy_rank_promotion("allow")
@jax.numpy_dtype_promotion("standard")
def run_tiles(
    program: Program,
    engine: Engine,
    target: Target,
    sources: Sequence[Source],
    *,
    width: int,
    count: ArrayLike,
    capacity: int,
) -> Any:
    """The outputs of ``count`` tiles, a row for each seed, in arrays that could hold ``capacity``."""
    varies = [callable(source) for source in sources]

    def tile(number: Array, outputs: Any) -> Any:
        row = number * width
        inputs = [x(row) if callable(x) else _tied(x, number) for x in sources]
        values = program.run(engine, inputs, varies, width, target)
        write = functools.partial(lax.dynamic_update_slice_in_dim, start_index=row, axis=0)
        return jax.tree.map(write, outputs, values)

    blank = jax.tree.map(
        lambda x: jnp.zeros((capacity * width, *x.shape), x.dtype), program.outputs
    )
    return lax.fori_loop(jnp.uint32(0), jnp.asarray(count, jnp.uint32), tile, blank)


def _tied(shared: Array, number: Array) -> Array:
    """Ties a small input to the tile.

    XLA would otherwise move its set-up out of the loop, as kernels that take longer to compile than
    they ever save.
    """
    is_large = shared.size * shared.dtype.itemsize > _HOISTED_BYTES
    return shared if is_large else lax.optimization_barrier((shared, number))[0]
