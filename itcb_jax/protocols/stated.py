"""A guarantee for any model, from the constants of its proof."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from itcb_jax.numerics import checks
from itcb_jax.protocols.guarantee import Ceiling, Form, Guarantee, Terms

Constant = ArrayLike | Callable[[Any], ArrayLike]


@dataclasses.dataclass
class StatedGuarantee(Guarantee):
    name: str
    rate: Constant
    slack: Constant
    information: Constant | None
    covers_ucb: bool

    def terms(self, delta: Array) -> Terms:
        rate = checks.floats(checks.nonnegative("rate", _at(self.rate, delta)))
        return Terms(rate, rate, checks.floats(checks.nonnegative("slack", _at(self.slack, delta))))

    def ceiling(self, periods: np.ndarray, form: Form) -> Ceiling:
        if self.information is None:
            raise ValueError(
                f"{self.name} states no ceiling on information: give it one, or pass the "
                "information that a sweep measured"
            )
        nats = checks.nonnegative("information", _at(self.information, periods), None)
        return Ceiling(
            self.name, checks.broadcast("information", nats, periods.shape, "periods"), []
        )


def _at(constant: Constant, argument: Any) -> Any:
    return constant(argument) if callable(constant) else constant


def guarantee(
    name: str,
    rate: Constant,
    *,
    slack: Constant = 0.0,
    information: Constant | None = None,
    covers_ucb: bool = False,
) -> Guarantee:
    """What a belief's ``guarantee()`` returns: a claim that Thompson sampling meets Equation 1.

    It says that from this belief on, each period's expected regret is at most
    rate sqrt(its information) + slack. The proof is yours: the recorder ``equation`` tests it.

    Args:
        name: what bounds and plots call it.
        rate: Gamma, or a function of delta that gives it.
        slack: epsilon, or a function of delta.
        information: a ceiling on I(theta; history) in nats, or a function of an array of periods.
        covers_ucb: whether the claim holds for ``information_ucb`` too.
    """
    if not (isinstance(name, str) and name.strip()):
        raise ValueError(f"name must be text, not {name!r:.60}")
    return StatedGuarantee(name, rate, slack, information, checks.flag("covers_ucb", covers_ucb))
