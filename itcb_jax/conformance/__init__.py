"""Checks to run on your own agent, model, world or recorder, before trusting its numbers.

Each returns nothing, or raises a :class:`ConformanceError` that names the fault. With
``run=False`` it only traces the code, and compiles nothing.
"""

from itcb_jax.conformance.agents import check_agent
from itcb_jax.conformance.models import check_model, check_world
from itcb_jax.conformance.probing import ConformanceError
from itcb_jax.conformance.recorders import check_recorder

__all__ = ["ConformanceError", "check_agent", "check_model", "check_recorder", "check_world"]
