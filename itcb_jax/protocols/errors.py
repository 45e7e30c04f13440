"""What happens when a model lacks a method, or breaks an assumption."""

import inspect
from collections.abc import Callable
from typing import Any, NoReturn


class UnsupportedError(ValueError):
    """An agent or recorder needs something that this model does not offer."""


class AssumptionWarning(UserWarning):
    """A prior breaks an assumption that an agent's guarantee needs."""


def lacks(model: object, method: str) -> NoReturn:
    raise UnsupportedError(f"{type(model).__name__} does not define {method}(), which this needs")


def optional[Method: Callable[..., Any]](method: Method) -> Method:
    """Mark a protocol's method that only a subclass can define."""
    vars(method)["is_placeholder"] = True
    return method


def defines(part: object, name: str) -> bool:
    """Whether ``part`` has a field, property or method of this name that is no placeholder."""
    found = inspect.getattr_static(part, name, None)
    return found is not None and not hasattr(getattr(found, "fget", found), "is_placeholder")
