"""Options for XLA. They apply only to an outermost ``jit``, and only to the CPU."""

from typing import Any

from itcb_jax.numerics.barrier import DROPS_BARRIERS


def compiler_options(platform: str) -> dict[str, Any]:
    if platform != "cpu":
        return {}
    # Sweeps keep each core busy with its own seeds, so threads inside a kernel only contend.
    disabled = ["cpu-parallel-task-assigner"]
    if DROPS_BARRIERS:
        # The first pass drops barriers before fusion. The second cannot compile those that remain.
        disabled += ["cse_barrier_expander", "small-while-loop-hoisting"]
    return {
        "xla_cpu_prefer_vector_width": 512,
        "xla_disable_hlo_passes": ",".join(disabled),
        # The default, 3, compiles a tenth more slowly and runs no faster.
        "xla_backend_optimization_level": 2,
    }
