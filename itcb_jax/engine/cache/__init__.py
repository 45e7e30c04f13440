"""Keeps compiled programs, and what planning reads of them, between processes.

JAX's own cache is keyed on a lowered program, so it saves neither tracing nor lowering.
"""

from itcb_jax.engine.cache.entries import kept
from itcb_jax.engine.cache.executables import holds_executable, jit_to_keep, kept_executable

__all__ = ["holds_executable", "jit_to_keep", "kept", "kept_executable"]
