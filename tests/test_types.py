"""mypy checks users' classes against the generic protocols."""

import re
from pathlib import Path

import pytest

api = pytest.importorskip("mypy.api")

SAMPLE = """
import jax
from jax import Array
from jax.typing import ArrayLike

import itcb_jax as itcb


class Counts(itcb.Agent[itcb.BanditBelief, list[int], Array, Array]):
    def init(self, key: Array, prior: itcb.BanditBelief, periods: ArrayLike) -> list[int]:
        return [0] * prior.arms

    def act(self, key: Array, state: list[int]) -> Array:
        return itcb.random_argmax(key, jax.numpy.array(state))


class Careless(Counts):
    def act(self, key: Array, state: dict[str, int]) -> Array:  # wrong
        return key

    def recommend(self, key: Array, state: list[int]) -> str:  # wrong
        return ""


class Words(itcb.Environment[str, int]):
    def step(self, key: Array, action: str) -> int:
        return len(action)


key = jax.random.key(0)
Words().step(key, Words().best_action(key))
Words().value(3)  # wrong
itcb.bernoulli_bandit(3).sample(key).means
itcb.bernoulli_bandit(3).sample(key).dynamics  # wrong
itcb.tabular_mdp(2, 2, 2).information(key, 1.0)  # wrong
"""


@pytest.mark.slow
def test_exactly_the_wrong_lines_are_reported(tmp_path, monkeypatch):
    (sample := tmp_path / "sample.py").write_text(SAMPLE)
    monkeypatch.chdir(Path(__file__).parents[1])  # The package's own run may have filled the cache.
    report = api.run([str(sample)])[0]
    found = {int(line) for line in re.findall(r"sample\.py:(\d+): error", report)}
    wrong = {number for number, line in enumerate(SAMPLE.split("\n"), 1) if "# wrong" in line}
    assert found == wrong, report
