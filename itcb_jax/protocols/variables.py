"""The type variables of the protocols. Each defaults to Any, so a subclass need not name them."""

from typing import Any

from typing_extensions import TypeVar

Action = TypeVar("Action", default=Any)
Outcome = TypeVar("Outcome", default=Any)
State = TypeVar("State", default=Any)
"""What an agent carries from period to period."""
