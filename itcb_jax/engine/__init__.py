"""Runs code that was written for one seed on many: by ``jax.vmap``, or in lanes."""
