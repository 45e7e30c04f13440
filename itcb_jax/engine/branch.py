"""One of several programs that were compiled as the branches of a switch."""

from typing import Any

import jax
import numpy as np
from jax.stages import Compiled


class Branch:
    """It is called as its own executable would be.

    ``whole`` takes a branch's number, and then a list of arrays for each branch.
    """

    def __init__(self, whole: Compiled, number: int, device: jax.Device) -> None:
        self.whole, self.number = whole, number
        blanks = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), whole.args_info[0][1:])
        before, after = (np.int32(number), *blanks[:number]), blanks[number + 1 :]
        self._before, self._after = jax.device_put((before, after), device)

    def __call__(self, *inputs: Any) -> Any:
        return self.whole(*self._before, list(inputs), *self._after)
