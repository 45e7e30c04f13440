"""Runs every Python example in the README and the manual, today's and that of release 0.1."""

import json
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
RELEASED = json.loads((ROOT / "tests/reference/examples_0.1.json").read_text(encoding="utf-8"))
# A page that still shows all of its old examples has run them already.
EXAMPLES |= {
    f"{page} of 0.1": blocks
    for page, blocks in RELEASED.items()
    if not set(blocks) <= set(EXAMPLES.get(page, []))
}


@pytest.mark.slow
@pytest.mark.parametrize("page", EXAMPLES)
def test_a_pages_examples_run_and_show_no_nan(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "example", module := types.ModuleType("example"))
    for block in EXAMPLES[page]:
        exec(compile(block, page, "exec"), vars(module))
    assert not re.search(r"\bnan\b", capsys.readouterr().out)
