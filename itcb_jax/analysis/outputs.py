"""Writes files for the user without destroying any of theirs.

A CSV file has no place for a signature, so a hidden folder beside the outputs keeps the checksums
of what was written under each name. A file that matches none of them is the user's.
"""

import contextlib
import errno
import hashlib
import os
import struct
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from itcb_jax.sweeps.files import opened_atomically

RECORDS = ".itcb-written"
_FIRST_PANEL_PIXELS = 608, 464


def _record_of(path: Path) -> Path:
    return path.parent / RECORDS / f"{path.name}.sha256"


def _checksum(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode()


def _is_unrecorded_overview(path: Path) -> bool:
    """Release 0.1 kept no records, and its stores must resume. Its plot's size gives it away."""
    if (
        path.name != "overview.png"
        or b"Software\0Matplotlib" not in (png := path.read_bytes())[24:]
    ):
        return False
    pixels = struct.unpack_from(">II", png, 16)
    # Matplotlib may round a side down by a pixel.
    return all(-side % panel <= 1 for side, panel in zip(pixels, _FIRST_PANEL_PIXELS, strict=True))


def _is_ours(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    if _record_of(path).is_file():
        return _checksum(path) in _record_of(path).read_bytes()
    return _is_unrecorded_overview(path)


def check_replaceable(paths: Iterable[Path], force: bool) -> None:
    """Refuse unless each path is free, or holds just what this package wrote there."""
    taken = [path for path in paths if os.path.lexists(path)]
    for path in taken:
        if path.is_dir():
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    if not force and (theirs := [str(path) for path in taken if not _is_ours(path)]):
        raise FileExistsError(
            f"this would replace {', '.join(theirs)}, which itcb_jax has no record of writing, or "
            "which you have edited since. Write elsewhere, or give --force (in Python, force=True)"
        )


@contextlib.contextmanager
def opened_output(path: Path, mode: str, **options: Any) -> Iterator[IO[Any]]:
    """Replace ``path`` atomically, and record it. Call :func:`check_replaceable` first."""
    draft = path.parent / RECORDS / f"{path.name}.draft"
    try:
        draft.parent.mkdir(exist_ok=True)
        with opened_atomically(draft, mode, **options) as file:
            yield file
        # The record keeps its earlier lines, so it holds whichever file a kill leaves.
        with _record_of(path).open("ab") as record:
            record.write(_checksum(draft) + b"\n")
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def write_outputs(files: Mapping[Path, bytes], force: bool) -> None:
    """Write the files and their folders, or nothing if one may not be replaced."""
    check_replaceable(files, force)
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        with opened_output(path, "wb") as file:
            file.write(content)
