"""Runs every Python example in the README and the manual."""

import re
import sys
import types
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
EXAMPLES = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := BLOCK.findall(page.read_text(encoding="utf-8")))
}


@pytest.mark.slow
@pytest.mark.parametrize("page", EXAMPLES)
def test_a_pages_examples_run_and_show_no_nan(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "example", module := types.ModuleType("example"))
    for block in EXAMPLES[page]:
        exec(compile(block, page, "exec"), vars(module))
    assert not re.search(r"\bnan\b", capsys.readouterr().out)
