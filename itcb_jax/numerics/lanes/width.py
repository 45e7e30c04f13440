"""How many seeds to run at once, from what one of them needs."""

import jax

from itcb_jax.numerics.lanes.footprint import Footprint

# LLVM unrolls a loop over fewer lanes than this instead of vectorising it.
_NARROWEST = 32
_USUAL = 64
_FIRST_LEVEL_CACHE = 2**17
_SECOND_LEVEL_CACHE = 2**20
_LAST_LEVEL_CACHE = 2**24
_CPU_MEMORY = 2**30
_MOST_DEVICE_LANES = 2**16


def lane_count(footprint: Footprint, seeds: int, device: jax.Device | None = None) -> int:
    """The number of lanes in a tile, for ``seeds`` seeds on each device like ``device``."""
    device = device or jax.local_devices()[0]
    if device.platform == "cpu":
        return _cpu_lanes(footprint, seeds)
    memory = (device.memory_stats() or {}).get("bytes_limit", _CPU_MEMORY) // 2
    return max(
        1, min(_MOST_DEVICE_LANES, memory // footprint.memory, 1 << (seeds - 1).bit_length())
    )


def _cpu_lanes(footprint: Footprint, seeds: int) -> int:
    fitting = _CPU_MEMORY // footprint.memory
    is_narrow = 2 * footprint.narrow > footprint.traffic
    is_shared = 4 * footprint.shared > footprint.traffic
    is_cached = footprint.largest * _NARROWEST <= _SECOND_LEVEL_CACHE
    # Once a seed's own axes fill the vector units, it does better alone, with the cache to itself.
    gains_from_lanes = is_shared or (fitting >= _NARROWEST and (is_narrow or is_cached))
    # The narrowest tile costs about as much as this many seeds, one at a time.
    if not gains_from_lanes or seeds < (7 if is_narrow else 14):
        return 1
    if seeds <= _NARROWEST or fitting < _USUAL or footprint.largest * _USUAL > _LAST_LEVEL_CACHE:
        return max(1, min(_NARROWEST, fitting))
    is_tiny = footprint.largest * 4 * _USUAL <= _FIRST_LEVEL_CACHE
    return 2 * _USUAL if is_tiny and seeds > _USUAL else _USUAL
