"""A store's saved states: NumPy archives, whose names give their run, seeds, period and software."""

import json
import re
import zipfile
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from itcb_jax.engine.source import source_digest
from itcb_jax.sweeps.chunk_files import StoreError
from itcb_jax.sweeps.files import opened_atomically
from itcb_jax.sweeps.manifest import Values, digest, versions

FOLDER = "states"
ARRAY_BYTES = 400
"""What an archive adds to each array, at most."""
_NAME = re.compile(r"job(\d+)_seeds(\d+)-(\d+)_period(\d+)_([0-9a-f]{8})\.npz")


def software_tag(engine: str) -> str:
    """A state's arrays are private, so only the very code that saved them may go on from them."""
    libraries = [versions()[name] for name in ("jax", "jaxlib")]
    return digest(json.dumps([source_digest(), libraries, engine]))[:8]


class StateFile(NamedTuple):
    path: Path
    run: int
    seeds: range
    period: int
    software: str

    @classmethod
    def all_in(cls, store: Path) -> list[Self]:
        matches = ((path, _NAME.fullmatch(path.name)) for path in (store / FOLDER).glob("*.npz"))
        return [
            cls(path, int(x[1]), range(int(x[2]), int(x[3]) + 1), int(x[4]), x[5])
            for path, x in matches
            if x
        ]

    @classmethod
    def write(
        cls, store: Path, run: int, seeds: range, period: int, software: str, **groups: Values
    ) -> Self:
        """Each array has a row for each seed."""
        name = f"job{run}_seeds{seeds[0]}-{seeds[-1]}_period{period}_{software}.npz"
        arrays: dict[str, Any] = {
            f"{group}/{key}": x for group, members in groups.items() for key, x in members.items()
        }
        (store / FOLDER).mkdir(exist_ok=True)
        with opened_atomically(path := store / FOLDER / name, "wb") as file:
            np.savez(file, allow_pickle=False, **arrays)
        return cls(path, run, seeds, period, software)

    def read(self, group: str, seeds: range) -> Values:
        rows = slice(seeds.start - self.seeds.start, seeds.stop - self.seeds.start)
        with np.load(self.path, allow_pickle=False) as archive:
            names = [name for name in archive if name.startswith(f"{group}/")]
            return {name.partition("/")[2]: archive[name][rows] for name in names}

    def check(self) -> None:
        try:
            with zipfile.ZipFile(self.path) as archive:
                is_sound = archive.testzip() is None
        except Exception:  # A damaged directory raises errors of many kinds.
            is_sound = False
        if not is_sound:
            raise StoreError(f"{self.path} is damaged")
