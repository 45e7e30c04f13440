"""How many seeds to run at once, from what one of them needs."""

import jax

from itcb_jax.engine.footprint import Footprint
from itcb_jax.numerics.target import default_device

# LLVM often unrolls a loop over fewer lanes than this instead of vectorising it.
_NARROWEST = 16
_WIDEST = 128
_FIRST_LEVEL_CACHE = 2**17
_SECOND_LEVEL_CACHE = 2**20
_LAST_LEVEL_CACHE = 2**23
_CPU_MEMORY = 2**30
_MOST_DEVICE_LANES = 2**16
_SMALL_CARD = 2**32
_WARP = 32
# An allowance for what a job derives from its inputs.
_COPIES = 12


def lane_count(footprint: Footprint, seeds: int, device: jax.Device | None = None) -> int:
    """The number of lanes in a tile, for ``seeds`` seeds on each device like ``device``."""
    device = device or default_device()
    if device.platform == "cpu":
        return _cpu_lanes(footprint, seeds)
    return _balanced(seeds, min(_MOST_DEVICE_LANES, tile_memory(device) // footprint.memory))


def sharer_count(footprint: Footprint, lanes: int, shared: int, device: jax.Device) -> int:
    """How many jobs fit in one tile, if each has ``lanes`` seeds, which share ``shared`` bytes."""
    each = lanes * footprint.memory + _COPIES * shared
    return max(1, min(_MOST_DEVICE_LANES // lanes, tile_memory(device) // each))


def device_memory(device: jax.Device) -> int | None:
    """The bytes that JAX may take on an accelerator, if it tells."""
    # Only JAX's own allocator keeps statistics.
    limit = (device.memory_stats() or {}).get("bytes_limit")
    return limit or getattr(device, "device_memory_bytes_limit", None) or None


def tile_memory(device: jax.Device) -> int:
    """The most bytes that one tile should take."""
    if device.platform == "cpu":
        return _CPU_MEMORY
    # Two tiles are in flight, and they leave a third to their results and the caller's arrays.
    return (device_memory(device) or _SMALL_CARD) // 3


def _balanced(seeds: int, widest: int) -> int:
    """The fewest tiles, with about as many seeds in each."""
    widest = max(widest, 1)
    share = -(-seeds // -(-seeds // widest))
    # Each width is a program to compile, so there are only eight to an octave, in whole warps.
    power = 1 << (share - 1).bit_length()
    step = max(power // 16, min(power, _WARP))
    return min(-(-share // step) * step, widest)


def _cpu_lanes(footprint: Footprint, seeds: int) -> int:
    fitting = _CPU_MEMORY // footprint.memory
    is_narrow = 2 * footprint.narrow > footprint.traffic
    # The narrowest tile costs about as much as this many seeds, one at a time.
    if seeds < (5 if is_narrow else 9) or not _gains_from_lanes(footprint, fitting):
        return 1
    if is_narrow and seeds <= _NARROWEST // 2:  # Idle lanes would cost more than scalar loops do.
        return max(1, min(_NARROWEST // 2, fitting))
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
    is_shared = footprint.shared > footprint.traffic * (3 if spills else 1 / 8)
    is_cached = footprint.largest * 2 * _NARROWEST <= _SECOND_LEVEL_CACHE
    is_partly_narrow = 5 * footprint.narrow > footprint.traffic
    return is_shared or (fitting >= _NARROWEST and (is_partly_narrow or is_cached))
