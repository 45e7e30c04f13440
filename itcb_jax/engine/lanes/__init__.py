"""The fast engine: it keeps the seeds on the last axis of every array.

``jax.vmap`` moves the batch axis to the front at every loop, reshape and broadcast, so on small
problems the CPU's vector lanes run along axes too short to fill them. This engine interprets the
function's jaxpr instead: the common forms of the primitives that matter have a rule here, and any
other equation goes through ``jax.vmap``.
"""

from itcb_jax.engine.lanes.tile import footprint_of, run_tile

__all__ = ["footprint_of", "run_tile"]
