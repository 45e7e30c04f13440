"""What surrounds every command: plain errors and warnings, and a quick start and end."""

import atexit
import contextlib
import errno
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from typing import Any

_RESUME = "A store keeps its finished chunks: run the same command again to resume"


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _warn(message: Any, *_: Any, **__: Any) -> None:
    _say(f"warning: {message}")


def _explained(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"no space to write {error.filename}: {error.strerror}. Free some. {_RESUME}"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)


def _interrupted(*_: Any) -> None:
    """Exits at once, which a store survives. An exception could be lost in a library's destructor,
    and would then wait for compiled code, which cannot be stopped."""
    os.write(2, f"\nInterrupted. {_RESUME}.\n".encode())
    os._exit(130)


@contextlib.contextmanager
def plain_messages() -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = signal.signal(signal.SIGINT, _interrupted)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _warn
            yield
    except BrokenPipeError:
        raise
    except (ValueError, OSError, MemoryError, ImportError) as error:
        if os.environ.get("ITCB_TRACEBACK"):
            raise
        _say(f"error: {_explained(error)}")
        raise SystemExit(1) from None
    finally:
        signal.signal(signal.SIGINT, handler)


def collect_garbage_seldom() -> None:
    """Imports and traces make many objects that last, which Python would scan again and again."""
    gc.set_threshold(50_000)
    # Every file has been closed by then.
    atexit.register(gc.freeze)
