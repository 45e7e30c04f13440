"""Compiles several agents' programs as one, when there are more of them than cores.

Agents on one model share most of their kernels, and within a module XLA compiles equal kernels once.
Each branch of a switch is optimised apart from the others, so it gets the code that it would alone.
"""

import collections
import functools
import math
import threading
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
from jax import Array, lax
from jax.extend.core import jaxpr_as_fun

from itcb_jax.engine.branch import Branch
from itcb_jax.engine.cache import jit_to_keep
from itcb_jax.engine.compiler import compiler_options, lowering, placement_on
from itcb_jax.engine.kernel import Kernel
from itcb_jax.numerics import checks

# No result comes until all of a bundle is compiled.
_MOST_MEMBERS = 4
# Each member keeps blanks for the others' inputs.
_MOST_INPUT_BYTES = 2**20


def bundle(wanted: Iterable[tuple[Kernel, int]], device: jax.Device, workers: int) -> None:
    """Arranges for kernels, each with a width, to be compiled together when first asked for.

    Neighbours go to different bundles, so workers that take them in order compile side by side.
    """
    alike = collections.defaultdict[Any, list[Kernel]](list)
    for kernel, lanes in dict.fromkeys(wanted):
        if device.platform == "cpu" and _can_join(kernel, lanes):
            leaves, structure = jax.tree.flatten(kernel.program.outputs)
            alike[lanes, structure, *((x.shape, x.dtype) for x in leaves)].append(kernel)
    for (lanes, *_), kernels in alike.items():
        if len(kernels) > workers:
            _deal([x for x in kernels if not x.is_compiled(lanes, device)], lanes, device, workers)


def _can_join(kernel: Kernel, lanes: int) -> bool:
    inputs = kernel.inputs(lanes)
    is_small = sum(x.size * x.dtype.itemsize for x in inputs) <= _MOST_INPUT_BYTES
    # A program with a name calls nothing outside itself.
    return is_small and not any(map(checks.is_key, inputs)) and kernel.program.name is not None


def _deal(kernels: list[Kernel], lanes: int, device: jax.Device, workers: int) -> None:
    count = workers * math.ceil(len(kernels) / (workers * _MOST_MEMBERS))
    for members in (kernels[first::count] for first in range(count)):
        if len(members) > 1:
            shared = _Bundle(members, lanes, device)
            for number, member in enumerate(members):
                member.makers[lanes, device] = functools.partial(shared.branch, number)


class _Bundle:
    def __init__(self, members: list[Kernel], lanes: int, device: jax.Device) -> None:
        self._members, self._lanes, self._device = members, lanes, device
        self._compiling = threading.Lock()

    def branch(self, number: int) -> Branch:
        with self._compiling:
            return Branch(self._whole, number, self._device)

    @functools.cached_property
    def _whole(self) -> jax.stages.Compiled:
        platform, placement = self._device.platform, placement_on(self._device)

        def tiles(number: Array, *inputs: list[Array]) -> Any:
            branches = [
                functools.partial(jaxpr_as_fun(member.traced(self._lanes, platform).jaxpr), *own)
                for member, own in zip(self._members, inputs, strict=True)
            ]
            structure = jax.tree.structure(self._members[0].program.outputs)
            return jax.tree.unflatten(structure, lax.switch(number, branches))

        number = jax.ShapeDtypeStruct((), np.int32, sharding=placement)
        inputs = [member.inputs(self._lanes, placement) for member in self._members]
        with lowering:
            whole = jit_to_keep(tiles, compiler_options(platform))
            lowered = whole.lower(number, *inputs)
        return lowered.compile()
