"""Run code written for one seed on many, with the seeds on the last axis of every array.

``jax.vmap`` moves the batch axis to the front at every loop, reshape and broadcast, so on small
problems the CPU's vector lanes run along axes too short to fill them. :func:`across_lanes` is a
``vmap`` that keeps the batch axis last. It interprets the function's jaxpr: the primitives that
matter have a rule here, and any other goes through ``jax.vmap``.
"""

from itcb_jax.numerics.lanes.footprint import WHILE_TRIPS
from itcb_jax.numerics.lanes.program import Program, across_lanes
from itcb_jax.numerics.lanes.width import lane_count

__all__ = ["WHILE_TRIPS", "Program", "across_lanes", "lane_count"]
