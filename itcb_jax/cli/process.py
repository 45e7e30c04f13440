"""What surrounds every command: plain errors and warnings, and the compilation cache."""

import contextlib
import errno
import io
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import platformdirs

_CACHE_BYTES = 2**30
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


def use_compilation_cache() -> None:
    """Keep compiled code between runs, where no other user can put code of theirs."""
    import jax

    from itcb_jax.cli.cache_repair import keep_sound

    if not (folder_in_use := jax.config.jax_compilation_cache_dir):
        folder = platformdirs.user_cache_path("itcb_jax", appauthor=False)
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if hasattr(os, "getuid") and folder.stat().st_uid != os.getuid():
                return
            folder.chmod(0o700)
        except OSError:
            return  # A read-only home only costs compiling again.
        folder_in_use = str(folder / "compiled")
        jax.config.update("jax_compilation_cache_dir", folder_in_use)
        jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.02)
    keep_sound(Path(folder_in_use), is_bounded=jax.config.jax_compilation_cache_max_size != -1)
