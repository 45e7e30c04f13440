"""Writing a file so that it is either whole or absent, whenever the process dies."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

PARTIAL = ".partial"


@contextlib.contextmanager
def opened_atomically(path: Path, mode: str, **options: Any) -> Iterator[IO[Any]]:
    partial = path.with_name(path.name + PARTIAL)
    try:
        with partial.open(mode, **options) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    with opened_atomically(path, "wb") as file:
        file.write(content)
