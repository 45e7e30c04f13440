"""The cache, on programs small enough to compile at once. Each test has a folder of its own."""

import concurrent.futures
import dataclasses
import functools
import importlib
import os
import pkgutil
import threading
from unittest import mock

import jax
import numpy as np
import pytest
from jax.extend.core import Primitive
from jax.interpreters import mlir

import itcb_jax as itcb
from itcb_jax.agents.thompson import Thompson
from itcb_jax.engine import batching, patches, tracing
from itcb_jax.engine.cache import folder, keys
from itcb_jax.engine.kernel import Kernel
from itcb_jax.models.arms import Arms
from itcb_jax.numerics import checks, choice, elementary, random
from itcb_jax.numerics.naming import stable_name
from itcb_jax.numerics.struct import Struct, has_users_code
from itcb_jax.simulation.loop import Setup

pytestmark = pytest.mark.optimised

HALF = np.float32(0.5)


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch):
    monkeypatch.setenv("ITCB_NO_CACHE", "")
    monkeypatch.setenv("ITCB_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(patches, "_seen", threading.Event())
    return tmp_path / "cache" / "programs"


def forget():
    """What a new process would not know."""
    for memory in tracing._built_in, tracing._earlier, batching._executable, batching._compiled:
        memory.cache_clear()


def compiles(call=lambda: batching.call_on("vmap", elementary.sine, HALF)):
    forget()
    lower = jax.stages.Lowered.compile
    with mock.patch.object(jax.stages.Lowered, "compile", autospec=True, side_effect=lower) as spy:
        assert call() == pytest.approx(np.sin(0.5))
    return spy.called


def test_a_kept_program_is_neither_traced_nor_compiled():
    def run(lanes):
        forget()
        program = tracing.program_of(random.threefry, (np.uint32(0),) * 3, "cpu", None)
        facts = program.outputs, program.reads, program.digest
        kernel = Kernel(program, "lanes")
        call = kernel.executable(lanes, jax.devices()[0])
        words = call(np.uint32(1), np.uint32(2), np.array([0, 1], np.uint32))
        return facts, kernel.footprint, np.array(words).tolist()

    first = run(2)
    with mock.patch("jax.make_jaxpr", side_effect=AssertionError("traced")):
        assert run(2) == first
        with pytest.raises(AssertionError, match="traced"):
            run(3)


def test_a_batch_is_kept_and_equals_the_callers_own_vmap():
    angles = np.full((2, 3), HALF)

    def batch():
        return batching.call_on_each("lanes", elementary.sine, angles.shape, (True,), angles)

    assert compiles(batch) and not compiles(batch)
    mapped = jax.vmap(jax.vmap(functools.partial(batching.call_on, "lanes", elementary.sine)))
    np.testing.assert_array_equal(batch(), mapped(angles))


@pytest.mark.parametrize(
    "change",
    [
        lambda: jax.enable_x64(True),
        lambda: jax.threefry_partitionable(False),
        lambda: mock.patch.dict(os.environ, XLA_FLAGS="--xla_cpu_enable_fast_math=true"),
        lambda: mock.patch.dict(os.environ, ITCB_NO_CACHE="1"),
        lambda: mock.patch("jaxlib.__version__", "0.0"),
        lambda: mock.patch.object(keys, "_PROCESSOR", ["another"]),
    ],
)
def test_other_surroundings_compile_again(change):
    assert compiles() and not compiles()
    with change():
        assert compiles()


def test_a_late_trace_has_the_settings_of_the_thread_that_asked_for_it():
    with jax.enable_x64(True):
        for _ in range(2):
            forget()
            program = tracing.program_of(checks.floats, (HALF,), "cpu", None)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        assert pool.submit(lambda: program.jaxpr.out_avals[0].dtype).result() == np.float64


def test_a_replaced_function_is_neither_served_nor_kept(programs):
    assert compiles()
    before = set(programs.iterdir())
    forget()
    with mock.patch.object(elementary, "polynomial", lambda coefficients, x: 4.0):
        assert batching.call_on("vmap", elementary.sine, HALF) == 2
    # The trace outlives the patch.
    assert batching.call_on("lanes", elementary.sine, HALF) == 2
    assert set(programs.iterdir()) == before
    forget()


def test_only_a_patch_is_taken_for_one():
    for module in pkgutil.walk_packages(itcb.__path__, "itcb_jax."):
        if patches.TRACED.match(module.name):
            importlib.import_module(module.name)
    assert not patches.was_patched()
    for owner, name, patch in [
        (Thompson, "act", functools.wraps(Thompson.act)(lambda *_: 0)),
        (Thompson, "act", type(itcb.greedy()).act),
        (Thompson, "update", lambda *_: 0),  # It was inherited.
        (Thompson, "__call__", lambda *_: 0),
        (choice, "random_argmax", jax.numpy.argmax),
        (choice, "TIE_ULPS", choice.TIE_ULPS + 1),
    ]:
        with mock.patch.object(owner, name, patch, create=True):
            assert patches.was_patched()
        patches._seen.clear()
        assert not patches.was_patched()


class Holder(Struct):
    function: object = itcb.static()


def applied(holder):
    return holder.function(HALF)


def test_users_code_is_known_by_its_trace():
    def call(function):
        return lambda: batching.call_on("vmap", applied, Holder(function))

    assert compiles(call(jax.numpy.sin)) and not compiles(call(lambda x: jax.numpy.sin(x)))
    assert compiles(call(elementary.sine))


def test_users_primitives_are_not_kept():
    for factor in 2, 3:
        primitive = Primitive("scaled")
        primitive.def_abstract_eval(lambda x: x)
        scaled = functools.partial(jax.numpy.multiply, factor)
        mlir.register_lowering(primitive, mlir.lower_fun(scaled, multiple_results=False))
        forget()
        assert batching.call_on("vmap", applied, Holder(primitive.bind)) == factor / 2


@dataclasses.dataclass(frozen=True)
class Size:
    count: int


def test_names_cover_static_values_and_leave_out_users_code():
    def name(count):
        return stable_name(jax.tree.structure(Arms(count, "never")))

    assert None not in (names := {name(x) for x in (2, 3, (2,), "2", elementary.sine)})
    assert len(names) == 5
    for unnamed in lambda: 2, Size(2), object(), functools.partial(elementary.sine, Size(2)):
        assert has_users_code(jax.tree.structure(Arms(unnamed, "never")))
    replays = {stable_name(functools.partial(Setup.trace, periods=x)) for x in (1, 2)}
    assert len(replays - {None}) == 2
    assert stable_name(itcb.thompson().act) is None


@pytest.mark.parametrize(
    "damage", [lambda x: b"", lambda x: x[:-1], lambda x: x[:-9] + bytes([x[-9] ^ 1]) + x[-8:]]
)
def test_a_damaged_entry_is_replaced(programs, damage):
    assert compiles()
    for entry in programs.iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    assert compiles() and not compiles()


def test_nothing_is_loaded_that_another_user_could_have_written(programs):
    assert compiles()
    assert not any(path.stat().st_mode & 0o077 for path in (programs, *programs.iterdir()))
    for entry in programs.iterdir():
        entry.chmod(0o620)
    assert compiles() and not compiles()
    with mock.patch("os.geteuid", return_value=os.geteuid() + 1):
        assert folder.folder_in_use() is None
        assert not any(folder.read(programs, entry.stem) for entry in programs.iterdir())
    programs.chmod(0o707)
    assert compiles()


def test_nowhere_to_write_is_no_error(tmp_path, programs, monkeypatch):
    with mock.patch("os.replace", side_effect=OSError("No space left on device")):
        assert compiles()
    assert not list(programs.iterdir())
    (tmp_path / "file").touch()
    monkeypatch.setenv("ITCB_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert compiles()
    monkeypatch.delenv("ITCB_CACHE_DIR")
    monkeypatch.chdir(programs)
    with mock.patch("platformdirs.user_cache_path", return_value=type(tmp_path)("~/.cache")):
        assert compiles()
    assert not list(programs.iterdir())


def test_the_longest_unused_entries_go_first(monkeypatch):
    monkeypatch.setattr(folder, "MOST_BYTES", 2**20)
    place, content = folder.folder_in_use(), bytes(2**16)
    (place / "notes.txt").touch()
    for number in range(40):
        folder.write(place, str(number), content)
        os.utime(place / f"{number}.kept", (number, number))
        assert folder.read(place, "0") == content
        assert sum(path.stat().st_size for path in place.iterdir()) <= 2**20
    assert folder.read(place, "38") and not folder.read(place, "1")
    assert (place / "notes.txt").exists()


def test_a_reader_sees_whole_entries_while_others_write():
    place, contents = folder.folder_in_use(), [bytes([x]) * 2**18 for x in range(4)]

    def work(content):
        folder.write(place, "shared", content)
        return folder.read(place, "shared")

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, contents * 25)) <= set(contents)
    assert len(list(place.iterdir())) == 1
