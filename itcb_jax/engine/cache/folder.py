"""A private, bounded folder of byte strings. A fault in it is a miss, and never an error.

An entry is renamed into place whole and is never changed, so processes share it without a lock.
"""

import contextlib
import hashlib
import os
import stat
import tempfile
from pathlib import Path

import platformdirs

MOST_BYTES = 2**30
_BLOCK = 4096
"""The least that a file takes of the disk."""
_SUFFIX = ".kept"

_room = dict[Path, int]()
"""How much more this process may write in a folder before it measures that again."""


def folder_in_use() -> Path | None:
    """None if the cache is off, or could not be shown to be this user's alone."""
    if os.environ.get("ITCB_NO_CACHE", "") not in ("", "0") or not hasattr(os, "geteuid"):
        return None
    try:
        if chosen := os.environ.get("ITCB_CACHE_DIR"):
            root = Path(chosen).expanduser().absolute()
        else:
            root = platformdirs.user_cache_path("itcb_jax", appauthor=False)
        if not root.is_absolute():  # There is no home for "~" to stand for.
            return None
        folder = root / "programs"
        for level in root, folder:
            level.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder if _is_private(folder.stat()) else None
    except (OSError, RuntimeError):
        return None


def read(folder: Path, key: str) -> bytes | None:
    path = folder / f"{key}{_SUFFIX}"
    try:
        with path.open("rb") as file:
            # The open file is checked, since its path may lead elsewhere by now.
            if not _is_private(os.fstat(file.fileno())):
                return None
            checksum, content = file.read(hashlib.sha256().digest_size), file.read()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # The entries that have gone longest unused are the first to go.
    return content if checksum == _checksum(key, content) else None


def write(folder: Path, key: str, content: bytes) -> None:
    if len(content) > MOST_BYTES // 8:
        return
    # A draft that a kill leaves has the suffix too, so it is dropped in its turn.
    with (
        contextlib.suppress(OSError),
        tempfile.NamedTemporaryFile(dir=folder, suffix=_SUFFIX, delete_on_close=False) as draft,
    ):
        _make_room(folder, len(content) + _BLOCK)
        draft.write(_checksum(key, content) + content)
        draft.close()
        Path(draft.name).replace(folder / f"{key}{_SUFFIX}")


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def _make_room(folder: Path, needed: int) -> None:
    if _room.get(folder, 0) < needed:
        _room[folder] = needed + MOST_BYTES // 32
        _trim(folder, MOST_BYTES - _room[folder])
    _room[folder] -= needed


def _trim(folder: Path, allowed: int) -> None:
    entries = []
    for path in folder.glob(f"*{_SUFFIX}"):
        with contextlib.suppress(FileNotFoundError):  # Another process may be trimming too.
            status = path.stat()
            entries.append((status.st_mtime_ns, status.st_size + _BLOCK, path))
    for _, size, path in sorted(entries, reverse=True):
        allowed -= size
        if allowed < 0:
            path.unlink(missing_ok=True)
