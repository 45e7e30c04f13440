"""New processes, on a copy of the package that the test can edit."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import itcb_jax

SCRIPT = """
import json, pathlib, sys
import jax, numpy as np, itcb_jax as itcb
from itcb_jax.engine.batching import call_on

settings, compiled, traced = jax.config.values, [], []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, _, fun_name=None, **__: (compiled if "backend" in event else traced).append(fun_name)
)
agent = itcb.greedy()
if sys.argv[1:] == ["edit"]:
    file = pathlib.Path("itcb_jax/agents/greedy.py")
    file.write_text(file.read_text() + "\\nGreedy.act = lambda *_: 0\\n")
regret = itcb.sweep(itcb.bernoulli_bandit(3), agent, 5, seeds=2, record="regret")["regret"]
found = {"regret": regret.values.tolist(), "compiled": list(compiled), "traced": list(traced)}
# LAPACK is linked as a side effect of lowering, so this would crash a process that only loads.
found["root"] = call_on("vmap", lambda x: jax.numpy.linalg.cholesky(x), 4 * np.eye(1)).item()
assert settings.items() <= jax.config.values.items()
print(json.dumps(found))
"""


@pytest.mark.slow
def test_a_second_process_loads_programs_until_the_source_changes(tmp_path):
    shutil.copytree(Path(itcb_jax.__file__).parent, tmp_path / "itcb_jax")
    cache = tmp_path / "cache"

    def run(*arguments):
        environment = os.environ | {"ITCB_NO_CACHE": "", "ITCB_CACHE_DIR": str(cache)}
        environment["JAX_COMPILATION_CACHE_DIR"] = str(tmp_path / "of_jax")
        environment["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
        line = [sys.executable, "-c", SCRIPT, *arguments]
        done = subprocess.run(line, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    # JAX's own cache then knows every program, but must not serve one that is to be kept.
    run()
    shutil.rmtree(cache)
    first, second = run(), run()
    assert first["compiled"] and first["root"] == 2
    assert second == first | {"compiled": [], "traced": []}

    # This process runs the old code, beside a file that holds the new.
    entries = set(cache.rglob("*"))
    assert run("edit")["regret"] == first["regret"]
    assert set(cache.rglob("*")) == entries
    assert run()["regret"] != first["regret"]
