"""A store whose float64 Gamma draws are of an earlier revision never takes in today's."""

import contextlib
import json

import pytest

import itcb_jax as itcb
from itcb_jax.sweeps.chunk_files import StoreError
from itcb_jax.sweeps.description import manifest_of
from itcb_jax.sweeps.matching import matches_in
from itcb_jax.sweeps.plan import plan_sweep
from itcb_jax.sweeps.stages import Stages

COINS = itcb.bernoulli_bandit(2)
FIXED = COINS.environment([0.25, 0.5])
DOUBLES = "float64", "float64"


@pytest.mark.parametrize(
    ("prior", "world", "names", "precisions", "is_refused"),
    [
        (COINS, None, ("ucb1", "ucb1"), DOUBLES, True),
        (COINS, None, ("ucb1", "moss"), DOUBLES, True),
        (COINS, FIXED, ("thompson", "thompson"), DOUBLES, True),
        (COINS, FIXED, ("ucb1", "ucb1"), DOUBLES, False),
        (COINS, FIXED, ("ucb1", "thompson"), DOUBLES, False),
        (COINS, None, ("thompson", "thompson"), ("float32", "float64"), False),
        (COINS, None, ("thompson", "thompson"), ("float64", "float32"), False),
        (itcb.gaussian_bandit(2), None, ("thompson", "thompson"), DOUBLES, False),
    ],
)
def test_only_runs_that_would_mix_the_draws_are_refused(
    prior, world, names, precisions, is_refused, tmp_path
):
    before, now = (
        plan_sweep(prior, {name: getattr(itcb, name)()}, 5, 2, world=world, precision=precision)
        for name, precision in zip(names, precisions, strict=True)
    )
    stages = Stages([manifest_of(before, True)])
    matches_in(tmp_path, stages, now, manifest_of(now, True))

    (known,) = stages.all[0].jobs
    earlier = json.loads(known.model_dump_json(exclude={"gamma_revision"}))
    stages.all[0].jobs = [type(known).model_validate(earlier)]
    refusal = pytest.raises(StoreError, match="draws are those of an earlier release")
    with refusal if is_refused else contextlib.nullcontext():
        matches_in(tmp_path, stages, now, manifest_of(now, True))
