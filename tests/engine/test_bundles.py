"""Programs that are compiled together must give the bits that they give apart."""

import jax
import numpy as np
import pytest

import itcb_jax as itcb
from itcb_jax.engine.branch import Branch
from itcb_jax.engine.bundles import bundle
from itcb_jax.engine.kernel import Kernel
from itcb_jax.engine.program import Program
from itcb_jax.sweeps.plan import plan_sweep

pytestmark = pytest.mark.optimised

LANES = 16
ONE_TILE = np.array([0, 1], np.uint32)


def executables(programs, workers):
    """From new kernels, as in a new process."""
    kernels, device = [Kernel(x, "lanes") for x in programs], jax.devices()[0]
    bundle([(kernel, LANES) for kernel in kernels], device, workers)
    return [kernel.executable(LANES, device) for kernel in kernels]


def adding(count, dtype=np.float32):
    return Program(
        lambda x, index: x.sum() + index.astype(dtype), np.ones(count, dtype), np.uint32(0)
    )


@pytest.mark.slow
def test_agents_give_the_same_bits_together_and_apart():
    agents = {"ts": itcb.thompson(), "ucb": itcb.information_ucb()}
    jobs = plan_sweep(itcb.bernoulli_bandit(3), agents, 50, LANES).jobs.values()
    programs = [job.kernel().program for job in jobs]
    for job, *pair in zip(jobs, executables(programs, 1), executables(programs, 2), strict=True):
        assert [isinstance(x, Branch) for x in pair] == [True, False]
        inputs = *jax.tree.leaves(job.setup), np.zeros(2, np.uint32), ONE_TILE
        jax.tree.map(np.testing.assert_array_equal, *(x(*inputs) for x in pair))


def test_only_like_programs_that_the_cache_lacks_are_bundled(tmp_path, monkeypatch):
    monkeypatch.setenv("ITCB_NO_CACHE", "")
    monkeypatch.setenv("ITCB_CACHE_DIR", str(tmp_path))

    def numbers(counts, workers):
        found = executables([*map(adding, counts), adding(1, np.int32)], workers)
        for count, executable in zip(counts, found, strict=False):
            sums = executable(np.ones(count, np.float32), ONE_TILE)[:LANES]
            np.testing.assert_array_equal(sums, count + np.arange(LANES))
        return [getattr(executable, "number", None) for executable in found]

    assert numbers([1, 2, 3, 4, 5], 2) == [0, 0, 1, 1, 2, None]
    # Each is loaded as the branch that it was, whatever its neighbours are now.
    assert numbers([5, 6, 3, 7], 1) == [2, 0, 1, 1, None]
