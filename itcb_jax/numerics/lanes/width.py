"""How many seeds to run at once, from the bytes that one of them needs."""

from typing import NamedTuple

import jax


class Footprint(NamedTuple):
    """Bytes, for one seed."""

    largest: int
    """Its largest array."""
    shared: int
    """The largest matrix that all seeds multiply by, which wider tiles read less often."""
    traffic: int
    """All its intermediate arrays together: a rough measure of one period's work."""

    @property
    def memory(self) -> int:
        """An allowance for the arrays that are alive at once."""
        return 12 * self.largest


# LLVM unrolls a loop over fewer lanes than this instead of vectorising it.
_NARROWEST = 64
_FIRST_LEVEL_CACHE = 2**17
_SECOND_LEVEL_CACHE = 2**20
_CPU_MEMORY = 2**30
_MOST_DEVICE_LANES = 2**16


def lane_count(footprint: Footprint, seeds: int, device: jax.Device | None = None) -> int:
    """The number of lanes in a tile, for ``seeds`` seeds on each device like ``device``."""
    device = device or jax.local_devices()[0]
    if device.platform != "cpu":
        memory = (device.memory_stats() or {}).get("bytes_limit", _CPU_MEMORY) // 2
        return max(
            1, min(_MOST_DEVICE_LANES, memory // footprint.memory, 1 << (seeds - 1).bit_length())
        )
    if footprint.shared > 4 * footprint.largest:
        return max(1, min(_NARROWEST, seeds, _CPU_MEMORY // footprint.memory))
    # One seed's own axes fill the vector units once it is large, and it alone stays in cache.
    if footprint.largest * _NARROWEST > _SECOND_LEVEL_CACHE or seeds < 4 + footprint.largest // 256:
        return 1
    is_tiny = footprint.largest * 4 * _NARROWEST <= _FIRST_LEVEL_CACHE
    return 2 * _NARROWEST if is_tiny and seeds > _NARROWEST else _NARROWEST
