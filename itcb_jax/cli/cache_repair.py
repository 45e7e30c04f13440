"""Mends JAX's compilation cache after a process was killed while writing to it.

JAX writes an entry, ``KEY-cache``, in place, and then, if the cache's size is bounded, its time of
use, ``KEY-atime``. It never replaces an entry that was cut short, but warns whenever it reads one.
JAX 0.10 also stops caching if any entry lacks its time. An empty time is harmless, and the lock
dies with the process that held it.
"""

import contextlib
import glob
import re
import threading
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import filelock

_UNREADABLE = "Error reading persistent compilation cache entry for '(.*?)': "
_LOCK_SECONDS = 2
_ONE_THREAD = threading.Lock()


def keep_sound(folder: Path, is_bounded: bool) -> None:
    """Reading every entry would slow each start, so only those under suspicion are read."""
    if is_bounded:
        names = {path.name for path in folder.glob("*")}
        entries = (folder / name for name in names if name.endswith("-cache"))
        _mend([entry for entry in entries if _time_of(entry).name not in names], is_bounded)
    show_others = warnings.showwarning
    mended = set()

    def show(message: Any, *details: Any, **named: Any) -> None:
        # JAX warns before it compiles, so the same run then stores a sound entry. The warning
        # names the program, but not which of its entries was read.
        if found := re.match(_UNREADABLE, str(message)):
            program = found[1]
            with _ONE_THREAD:
                if _mend(folder.glob(f"{glob.escape(program)}-*-cache"), is_bounded):
                    mended.add(program)
            if program in mended:
                return
        show_others(message, *details, **named)

    warnings.filterwarnings("always", _UNREADABLE)
    warnings.showwarning = show


def _time_of(entry: Path) -> Path:
    return entry.with_name(entry.name.removesuffix("-cache") + "-atime")


def _is_whole(content: bytes) -> bool:
    try:
        from jax._src.compilation_cache import decompress_executable

        decompress_executable(content)
    except Exception:  # Each codec has its own error. A needless drop only costs compiling again.
        return False
    return True


def _mend(entries: Iterable[Path], is_bounded: bool) -> bool:
    """Drop the entries that were cut short, and say whether there were any."""
    has_dropped = False
    for entry in entries:
        # Under JAX's lock, no entry is half written by a living process. If the lock is busy or
        # the folder is read-only, a later run can try again.
        with (
            contextlib.suppress(OSError),
            filelock.FileLock(entry.parent / ".lockfile", _LOCK_SECONDS),
        ):
            if not _is_whole(entry.read_bytes()):
                entry.unlink()
                _time_of(entry).unlink(missing_ok=True)
                has_dropped = True
            elif is_bounded:
                _time_of(entry).touch()
    return has_dropped
