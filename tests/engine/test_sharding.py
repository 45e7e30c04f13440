import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_sharded_batches_give_the_unsharded_results():
    """JAX fixes its number of devices when it starts, so this needs a process of its own."""
    script = Path(__file__).with_name("sharded_runs.py")
    settings = {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    settings["PYTHONPATH"] = os.pathsep.join(sys.path)
    subprocess.run([sys.executable, script], env=os.environ | settings, check=True)
