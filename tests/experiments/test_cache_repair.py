"""What a kill leaves in the compilation cache, met by JAX itself in a new process."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import sys
import jax
from itcb_jax.cli import process

with process.plain_messages():
    process.use_compilation_cache()
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    for size in range(1, int(sys.argv[1]) + 1):
        jax.jit(lambda: jax.numpy.arange(size))()
"""


@pytest.mark.slow
@pytest.mark.parametrize("bound", ["-1", "1000000"])
def test_a_damaged_entry_is_replaced_in_silence_and_caching_goes_on(bound, tmp_path):
    settings = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path), "JAX_COMPILATION_CACHE_MAX_SIZE": bound}

    def run(programs):
        command = [sys.executable, "-c", PROGRAM, str(programs)]
        done = subprocess.run(command, env=os.environ | settings, capture_output=True, check=True)
        assert b"warning" not in done.stderr
        return sorted(tmp_path.glob("*-cache"))

    def time_of(entry):
        return entry.with_name(entry.name.replace("-cache", "-atime"))

    halved, emptied, timeless, sound = run(4)
    whole, written = halved.read_bytes(), [x.stat().st_mtime_ns for x in (timeless, sound)]
    sizes = {x: x.stat().st_size for x in (halved, emptied)}
    halved.write_bytes(whole[: len(whole) // 2])
    emptied.write_bytes(b"")
    for entry in emptied, timeless:
        time_of(entry).unlink(missing_ok=True)
    time_of(sound).write_bytes(b"")
    never_read = tmp_path / "jit_other-0-cache"
    never_read.write_bytes(whole[:10])

    assert len(set(run(5)) - {never_read}) == 5
    assert all(x.stat().st_size > 0.9 * size for x, size in sizes.items())
    assert [x.stat().st_mtime_ns for x in (timeless, sound)] == written
    assert never_read.exists() == (bound == "-1")
