import contextlib
import gc
import os

import jax
import matplotlib
import psutil
import pytest
from compilation import forget_programs, lightly
from hypothesis import HealthCheck, settings

collect_ignore = ["engine/sharded_runs.py"]  # A script, which needs four devices.

matplotlib.use("agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Tracing makes millions of objects that live on, which the collector would scan again and again.
gc.set_threshold(100_000, 20, 100)
# Without bytecode, each process that a test starts takes seconds more to import its libraries.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# Tests patch the package and the compiler, so their programs must reach nobody else. A test of the
# cache, or a process that compiles as users do, may turn it on in a folder of its own.
os.environ["ITCB_NO_CACHE"] = "1"

MOST_MEMORY = 3 * 2**30


def is_optimised(item):
    return item.get_closest_marker("optimised") is not None


def pytest_collection_modifyitems(items):
    """Optimised tests run together, and long ones early, so that no worker is left with one."""
    items.sort(key=lambda item: (not is_optimised(item), not item.get_closest_marker("slow")))


def pytest_collection_finish():
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item, nextitem):
    with contextlib.nullcontext() if is_optimised(item) else lightly():
        result = yield
    if nextitem and (
        is_optimised(nextitem) != is_optimised(item)
        or (nextitem.path != item.path and psutil.Process().memory_info().rss > MOST_MEMORY)
    ):
        forget_programs()
    return result


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(params=["float32", "float64"])
def precision(request):
    with jax.enable_x64(request.param == "float64"):
        yield request.param
