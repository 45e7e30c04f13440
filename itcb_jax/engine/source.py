"""Tells one copy of this package from another, since two checkouts may share a version.

The package imports this first, so it sees the files before any of them is run.
"""

import functools
import hashlib
import os
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_FILES = sorted(_PACKAGE.rglob("*.py"))


def _stamps() -> list[tuple[int, int, int]] | None:
    try:
        return [(x.st_size, x.st_mtime_ns, x.st_ctime_ns) for x in map(os.stat, _FILES)]
    except OSError:
        return None


_AT_IMPORT = _stamps()


@functools.cache
def source_digest() -> str:
    digest = hashlib.sha256()
    for file in filter(Path.exists, _FILES):
        name = os.fsencode(file.relative_to(_PACKAGE).as_posix())
        digest.update(b"%b\0%b\0" % (name, file.read_bytes()))
    return digest.hexdigest()[:32]


def is_as_imported() -> bool:
    """After an edit, a process may be running the old text of some files and the new of others."""
    return bool(_AT_IMPORT) and _stamps() == _AT_IMPORT
