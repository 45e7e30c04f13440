"""Most tests' programs take longer to build than to run, so XLA is told not to optimise them."""

import contextlib
import gc
import sys
from unittest import mock

import jax
from jax._src import compiler

from itcb_jax.engine.cache import folder

LIGHT = {"xla_backend_optimization_level": 0, "xla_cpu_parallel_codegen_split_count": 1}
if jax.__version_info__ < (0, 11):
    # The older code generator starts in half the time. Later versions have dropped it.
    LIGHT["xla_cpu_use_fusion_emitters"] = False


@contextlib.contextmanager
def lightly():
    """XLA_FLAGS would not do: it is read only once, and a sweep's own options override it."""
    usual = compiler.get_compile_options

    def light(*arguments, env_options_overrides=None, **named):
        options = dict(env_options_overrides or {}) | LIGHT
        return usual(*arguments, env_options_overrides=options, **named)

    # The cache's keys cannot show this, so it is off, even where a test's own processes use one.
    with (
        mock.patch.object(compiler, "get_compile_options", light),
        mock.patch.object(folder, "folder_in_use", lambda: None),
    ):
        yield


def forget_programs():
    """Empty JAX's caches and the engine's, which would reuse a program however it was compiled."""
    jax.clear_caches()
    for name, module in list(sys.modules.items()):
        if name.startswith("itcb_jax.engine."):
            for value in vars(module).values():
                if hasattr(value, "cache_clear"):
                    value.cache_clear()
    gc.collect()
