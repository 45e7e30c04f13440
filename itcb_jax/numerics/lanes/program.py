"""A one-seed function, traced once, then measured and run across any number of lanes."""

import math
from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, JaxprEqn
from jax.interpreters.partial_eval import dce_jaxpr

from itcb_jax.numerics.lanes import contractions, control_flow, indexing, shapes  # noqa: F401
from itcb_jax.numerics.lanes.interpreter import evaluate, varying
from itcb_jax.numerics.lanes.value import Value, shape_of


class Program:
    """``function``, for arguments like ``arguments``."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        with jax.default_matmul_precision("highest"):
            closed, self.outputs = jax.make_jaxpr(function, return_shape=True)(*arguments)
        # Beliefs maintain caches that most agents never read.
        used = [True] * len(closed.jaxpr.outvars)
        self._closed = ClosedJaxpr(dce_jaxpr(closed.jaxpr, used, instantiate=True)[0], closed.consts)

    def run(self, arguments: Any, varies: list[bool], lanes: int) -> Any:
        """The outputs, lanes last. ``varies`` marks the leaves of ``arguments`` that have lanes."""
        inputs = [Value(*pair) for pair in zip(jax.tree.leaves(arguments), varies, strict=True)]
        outputs = [value.spread(lanes) for value in evaluate(self._closed, inputs, lanes)]
        return jax.tree.unflatten(jax.tree.structure(self.outputs), outputs)
