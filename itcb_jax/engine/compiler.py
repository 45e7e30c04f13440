"""What XLA compiles for, and with which options."""

import threading
from typing import Any

import jax

lowering = threading.Lock()
"""Python runs one thread at a time. If they take turns, the first program is compiled sooner."""


def placement_on(device: jax.Device) -> jax.sharding.Sharding:
    """Versions of JAX differ in how this is constructed."""
    return jax.device_put(0, device).sharding


def compiler_options(platform: str) -> dict[str, Any]:
    """They apply only to an outermost ``jit``, and only to the CPU."""
    if platform != "cpu":
        return {}
    return {
        "xla_cpu_prefer_vector_width": 512,
        # Sweeps keep each core busy with its own seeds, so threads inside a kernel only contend.
        "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
        # The default, 3, compiles a tenth more slowly and runs no faster.
        "xla_backend_optimization_level": 2,
    }


def brief_run_options(platform: str) -> dict[str, Any]:
    """Further options for a run so short that optimising its code would take longer than it saves."""
    return {"xla_backend_optimization_level": 0} if platform == "cpu" else {}
