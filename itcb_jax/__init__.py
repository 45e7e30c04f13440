"""Bayesian regret experiments in JAX, after Lu and Van Roy (2019).

Names load on first use, from the list in ``__init__.pyi``, since importing JAX takes a second.
"""

import lazy_loader

from itcb_jax.engine import source  # noqa: F401  It must see the files before they are run.

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
