"""The Bayesian bootstrap: many Dirichlet draws for each row, over only the categories it has seen."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from itcb_jax.numerics import gamma, random
from itcb_jax.numerics.axes import Key, RowCounts, Setting
from itcb_jax.numerics.barrier import computed_once, materialise, materialise_on_cpu
from itcb_jax.numerics.choice import running_total
from itcb_jax.numerics.fold import fold
from itcb_jax.numerics.quantiles import gamma_log_ratio

# Each width is a program of its own, so they are few.
_WIDTHS = 4, 20, 100
# Below this many categories, seeds share the vector lanes, and would each need their own width.
_FEWEST_PACKED = 24


class Seen(NamedTuple):
    """What each row has seen, as [slot, row] arrays. A slot that is not needed counts 0."""

    counts: Array
    categories: Array | None
    """None if each category has its own slot."""

    @computed_once
    def chances(self, key: Key, samples: int, prior_count: Setting, scale: Setting) -> Array:
        """[slot, sample, row]. The rest of each draw's mass is that of one further category.

        That one counts ``prior_count``. ``scale`` multiplies the distance from the frequencies.
        """
        seen_key, further_key = random.split(key)
        counts = self.counts.astype(float)[:, None]
        weights = _weights(seen_key, counts, samples)
        further = gamma.log_gamma(further_key, jnp.full(weights.shape[1:], prior_count, float))
        total = jnp.maximum(weights.sum(0) + jnp.exp(further), jnp.finfo(weights.dtype).tiny ** 0.5)
        kept = (1 - scale) * counts / jnp.maximum(counts.sum(0, keepdims=True), 1)
        return materialise(kept) + weights * materialise(scale / total)[None]


@computed_once
def _weights(key: Key, counts: Array, samples: int) -> Array:
    """Gamma draws. Whole counts need only one uniform draw each, where others need two."""
    shape = len(counts), samples, counts.shape[2]
    if counts.dtype != jnp.float32:
        return jnp.exp(gamma.log_gamma(key, jnp.broadcast_to(counts, shape)))
    uniforms = random.paired_uniforms(key, shape)
    # In one kernel, the chain of dependent operations would be too long for vectors to overlap.
    log_ratios = materialise_on_cpu(gamma_log_ratio(uniforms, jnp.maximum(counts, 1)))
    return counts * jnp.exp(log_ratios)


def with_seen[Tree](use: Callable[[Seen], Tree], counts: RowCounts) -> Tree:
    """``use(seen)``, with few slots if no row has seen many categories."""
    widths = [x for x in _WIDTHS if len(counts) >= max(2 * x, _FEWEST_PACKED)]
    if not widths:
        return use(Seen(counts, None))
    places = running_total((counts > 0).astype(jnp.int32))

    def packed(width: int) -> Tree:
        slots = jnp.arange(width, dtype=jnp.int32)[None, :, None]
        categories = fold(jnp.add, places[:, None], lambda x: (x <= slots).astype(jnp.int32))
        found = jnp.take_along_axis(counts, categories, 0, mode="fill", fill_value=0)
        return use(materialise(Seen(found, categories)))

    too_narrow = jnp.sum(places[-1].max() > jnp.array(widths, jnp.int32), dtype=jnp.int32)
    branches = [partial(packed, width) for width in widths]
    return lax.switch(too_narrow, [*branches, lambda: use(Seen(counts, None))])
