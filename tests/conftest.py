import jax
import matplotlib
import pytest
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


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(params=["float32", "float64"])
def precision(request):
    with jax.enable_x64(request.param == "float64"):
        yield request.param
