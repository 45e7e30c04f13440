"""Shared by the tests of stores that grow."""

import contextlib
import warnings
from unittest import mock

import itcb_jax as itcb
from itcb_jax.sweeps import computing
from itcb_jax.sweeps.matching import matches_in
from itcb_jax.sweeps.stages import Stages
from itcb_jax.sweeps.sweep import planned_manifest

SETTINGS = {
    "prior": itcb.bernoulli_bandit(3),
    "agents": {"ucb": itcb.information_ucb(0.1)},
    "periods": 200,
    "seeds": 300,
}


def run(out=None, **changes):
    return itcb.sweep(**SETTINGS | changes, out=out)


@contextlib.contextmanager
def counting(fails_after=None):
    """The seed-periods of each call that computes any. A warning that was not expected is an error."""
    work, usual = [], computing.compute

    def counted(job, seeds, lanes, device, cancelled=None, stretch=None):
        if fails_after is not None and sum(work) >= fails_after:
            raise KeyboardInterrupt
        first = stretch.state["period"][0] if stretch and stretch.state else 0
        work.append(len(seeds) * int((stretch.stops if stretch else job.recorded)[-1] - first))
        return usual(job, seeds, lanes, device, cancelled, stretch)

    with mock.patch.object(computing, "compute", counted), warnings.catch_warnings():
        warnings.simplefilter("error", itcb.GrowthWarning)
        yield work


def matched(store, plan):
    """The one stored job that is the same as the plan's first. Nothing runs."""
    matches = matches_in(store, Stages.read(store), plan, planned_manifest(plan, None, True))
    (match,) = next(iter(matches.values()))
    return match
