"""The quick reproduction, from end to end."""

import re

import pandas as pd
import pytest

from itcb_jax.reproduce import run
from itcb_jax.reproduce.claims import Claim, Measured
from itcb_jax.reproduce.section import Section

STATEMENTS = [
    "Equation 1",
    "Figure 1",
    *(f"Proposition {number}" for number in (2, 6, 11, 13)),
    *(f"Lemma {number}" for number in (3, 4, 5, 7, 8, 9, 10, 12, 14, 15, 16, 17, 20, 21, 22)),
    *("Conjecture 18, corrected", "Conjecture 19, corrected", "Σε, corrected"),
    *(f"{name}, new" for name in ("Horizon UCB", "Certificate", "Floor", "Adjusted regret")),
    *("The bound without δ", "Russo and Van Roy"),
]
REFUTED = ["Conjecture 18", "Conjecture 19", "Σε, as printed", "Control"]


@pytest.mark.slow
def test_the_quick_reproduction(tmp_path):
    """One test, so that no second worker repeats the run."""
    assert run.reproduce(tmp_path, quick=True)
    assert {path.name for path in tmp_path.glob("[!.]*")} == set(run.file_names(quick=True))
    claims = pd.read_csv(tmp_path / "claims.csv")
    assert (claims["holds"] == claims["should_hold"]).all()
    assert set(claims.query("holds")["source"]) >= set(STATEMENTS)
    assert set(claims.query("not holds")["source"]) >= set(REFUTED)
    assert claims.query("source == 'Proposition 11'")["vacuous"].all()
    assert not claims.query("source in ['Proposition 6', 'Lemma 3', 'Lemma 4']")["vacuous"].any()
    worst, expected = claims.query("source == 'Σε, as printed'").itertuples()
    assert (worst.value, worst.bound) == (30, 20) and expected.low < 120.4 < expected.high

    figure_1 = pd.read_csv(tmp_path / "figure_1.csv").set_index(["categories", "n"])
    assert figure_1.loc[(800, 10_000), "exact"] == pytest.approx(125.993, abs=5e-4)
    strength = pd.read_csv(tmp_path / "prior_strength.csv").groupby(["model", "quantity"])["mean"]
    assert (strength.last() < strength.first() / 2).all()
    scaling = pd.read_csv(tmp_path / "scaling.csv").groupby(["varied", "quantity"])["mean"]
    assert len(scaling) == 6 and (scaling.last() > scaling.first()).all()
    learners = (
        pd.read_csv(tmp_path / "factored_against_flat.csv").groupby(["quantity", "agent"]).last()
    )
    assert learners.loc[("regret", "factored"), "high"] < learners.loc[("regret", "flat"), "low"]

    page, figures = (tmp_path / "report.html").read_text("utf-8"), list(tmp_path.glob("*.pdf"))
    assert all(
        link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="(.*?)"', page)
    )
    assert page.count("<img") == len(figures) and page.count('style="background') == len(claims)
    assert all(x.with_suffix(".csv").exists() and x.with_suffix(".png").exists() for x in figures)


@pytest.mark.parametrize("should_hold", [True, False])
def test_only_a_claim_that_should_hold_can_fail_the_run(tmp_path, monkeypatch, capsys, should_hold):
    claim = Claim("Lemma 0", "2 <b>≤</b> 1", Measured(2), "≤", 1, should_hold=should_hold)
    monkeypatch.setattr(run, "sections", lambda sizes: [Section("Title", "Text", [claim])])
    assert run.reproduce(tmp_path / "new" / "folder") != should_hold
    assert ("Lemma 0 fails: 2 <b>" in capsys.readouterr().out) == should_hold
    page = (tmp_path / "new" / "folder" / "report.html").read_text("utf-8")
    assert ("Lemma 0 fails." in page) == should_hold and "2 &lt;b&gt;≤" in page


def test_a_users_file_is_refused_before_any_work(tmp_path, monkeypatch):
    (tmp_path / "scaling.csv").write_text("mine")
    monkeypatch.setattr(run, "sections", lambda sizes: pytest.fail("it set to work"))
    with pytest.raises(FileExistsError, match=r"scaling\.csv.*--force"):
        run.reproduce(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["scaling.csv"]

    (tmp_path / "scaling.csv").rename(tmp_path / "claims.csv")
    monkeypatch.setattr(run, "sections", lambda sizes: [])
    assert run.reproduce(tmp_path, force=True) and run.reproduce(tmp_path)
    assert (tmp_path / "claims.csv").read_text() != "mine"
