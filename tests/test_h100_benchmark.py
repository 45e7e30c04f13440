"""The counts that the H100 benchmark takes from XLA's text, and its page."""

import json

import pytest

from benchmarks import h100
from benchmarks.hlo import Cost, Module

TEXT = """
%write (a: f32[64,8], b: f32[1,8], i: s32[]) -> (f32[64,8], pred[8]) {
  %a = f32[64,8]{1,0} parameter(0)
  %b = f32[1,8]{1,0} parameter(1)
  %i = s32[] parameter(2)
  %new = f32[64,8]{1,0} dynamic-update-slice(%a, %b, %i, %i)
  %flags = pred[8]{0} broadcast(%i), dimensions={}
  ROOT %both = (f32[64,8]{1,0}, pred[8]{0}) tuple(%new, %flags)
}
%test (c: s32[]) -> pred[] {
  %c = s32[] parameter(0)
  ROOT %less = pred[] custom-call(%c), custom_call_target="less"
}
%idle (d: f64[8]) -> f64[8] {
  ROOT %d = f64[8]{0} parameter(0)
}
%busy (e: f64[8]) -> f64[8] {
  %e = f64[8]{0} parameter(0)
  ROOT %again = f64[8]{0} copy(%e)
}
%period (f: s32[]) -> s32[] {
  %f = s32[] parameter(0)
  %one = (f32[64,8]{1,0}, pred[8]{0}) fusion(%f, %f, %f), kind=kLoop, calls=%write
  ROOT %either = f64[8]{0} conditional(%f, %f, %f), branch_computations={%idle, %busy}
}
ENTRY %main (g: s32[]) -> s32[] {
  %g = s32[] parameter(0)
  %block = (s32[]) while(%g), condition=%test, body=%period, backend_config={"known_trip_count":{"n":"10"}}
  ROOT %rest = (s32[]) while(%block), condition=%test, body=%period
}
"""


def test_launches_reads_and_bytes_are_counted_through_loops_and_branches():
    module = Module(TEXT)
    # A row written in place, eight flags and eight doubles.
    assert module.trip(module.main_loop("main")) == Cost(2, 1, 32 + 8 + 64)
    assert module.cost(module.entry) == Cost(11 * 2 + 1, 11 + 1, 11 * 104 + 1)


def test_the_page_shows_the_saved_results_of_every_case():
    page, rows = h100.PAGE.read_text(encoding="utf-8"), json.loads(h100.SAVED.read_text())
    assert list(rows) == list(h100.CASES)
    assert h100.rewritten(page, rows) == page
    rows["Bernoulli, 10 arms"]["launches"] = 17
    assert "17 (≤ 16, MISSED)" in h100.rewritten(page, rows)


def test_without_the_plugin_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr(h100.importlib.util, "find_spec", lambda _: None)
    with pytest.raises(SystemExit, match=r'pip install "jax\[cuda13\]'):
        h100.main([])
