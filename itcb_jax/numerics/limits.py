"""Refuses an array that is too large, before anything allocates it."""

from itcb_jax.numerics.checks import LARGEST_TABLE


def require_fits(subject: str, part: str, entries: int) -> None:
    """``entries`` is the size of one ``part`` of the ``subject``."""
    if entries > LARGEST_TABLE:
        raise ValueError(
            f"{subject} is too large: its {part} needs {entries:.3g} numbers "
            f"({entries * 4 / 2**30:.3g} GiB) for each seed, and the limit is {LARGEST_TABLE:.3g}"
        )
