"""Options for XLA. They apply only to an outermost ``jit``, and only to the CPU."""

from typing import Any


def compiler_options(platform: str) -> dict[str, Any]:
    if platform != "cpu":
        return {}
    return {
        "xla_cpu_prefer_vector_width": 512,
        # Sweeps keep each core busy with its own seeds, so threads inside a kernel only contend.
        "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
        # The default, 3, compiles a tenth more slowly and runs no faster.
        "xla_backend_optimization_level": 2,
    }
