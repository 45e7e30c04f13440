"""How many seeds to run at once, from what one of them needs."""

import jax

from itcb_jax.engine.footprint import Footprint

# LLVM often unrolls a loop over fewer lanes than this instead of vectorising it.
_NARROWEST = 16
_WIDEST = 128
_FIRST_LEVEL_CACHE = 2**17
_SECOND_LEVEL_CACHE = 2**20
_LAST_LEVEL_CACHE = 2**23
_CPU_MEMORY = 2**30
_MOST_DEVICE_LANES = 2**16


def lane_count(footprint: Footprint, seeds: int, device: jax.Device | None = None) -> int:
    """The number of lanes in a tile, for ``seeds`` seeds on each device like ``device``."""
    device = device or jax.local_devices()[0]
    if device.platform == "cpu":
        return _cpu_lanes(footprint, seeds)
    memory = tile_memory(device)
    return max(
        1, min(_MOST_DEVICE_LANES, memory // footprint.memory, 1 << (seeds - 1).bit_length())
    )


def tile_memory(device: jax.Device) -> int:
    """The most bytes that one tile should take."""
    if device.platform == "cpu":
        return _CPU_MEMORY
    return int((device.memory_stats() or {}).get("bytes_limit", _CPU_MEMORY)) // 2


def _cpu_lanes(footprint: Footprint, seeds: int) -> int:
    fitting = _CPU_MEMORY // footprint.memory
    is_narrow = 2 * footprint.narrow > footprint.traffic
    # The narrowest tile costs about as much as this many seeds, one at a time.
    if seeds < (5 if is_narrow else 9) or not _gains_from_lanes(footprint, fitting):
        return 1
    is_tiny = footprint.largest * 2 * _WIDEST <= _FIRST_LEVEL_CACHE
    lanes = _WIDEST if is_tiny else _WIDEST // 2
    # Halve a tile that would leave a second core idle, or outgrow the cache.
    while lanes > _NARROWEST and (lanes >= seeds or footprint.largest * lanes > _LAST_LEVEL_CACHE):
        lanes //= 2
    return max(1, min(lanes, fitting))


def _gains_from_lanes(footprint: Footprint, fitting: int) -> bool:
    """Once a seed's own axes fill the vector units, it does better alone, with the cache to itself."""
    if 8 * footprint.gathered > footprint.traffic:
        return False
    # Reading shared matrices once a tile must repay what the seeds' own arrays lose in the cache.
    spills = footprint.largest * _NARROWEST > _LAST_LEVEL_CACHE
    is_shared = footprint.shared > footprint.traffic * (3 if spills else 1 / 4)
    is_cached = footprint.largest * 2 * _NARROWEST <= _SECOND_LEVEL_CACHE
    is_partly_narrow = 5 * footprint.narrow > footprint.traffic
    return is_shared or (fitting >= _NARROWEST and (is_partly_narrow or is_cached))
