"""A store's list of the experiments that it holds, each of which is one *stage* of its growth."""

import dataclasses
import json
from pathlib import Path

import pydantic

from itcb_jax.sweeps.chunk_files import StoreError
from itcb_jax.sweeps.files import write_atomically
from itcb_jax.sweeps.manifest import Manifest
from itcb_jax.sweeps.migration import LaterFormatError, migrated

MANIFEST = "itcb-store.json"
STATE_BYTES = 2**28


@dataclasses.dataclass
class Stages:
    all: list[Manifest]
    shown: int = 0
    """The one that ``load`` gives."""
    pending: int | None = None
    """The one that it will give, once that has finished."""
    state_bytes: int = STATE_BYTES
    """The most that finished runs' states may take."""

    @classmethod
    def read(cls, store: Path) -> "Stages | None":
        path = store / MANIFEST
        if not path.is_file():
            return None
        try:
            content = json.loads(path.read_bytes())
            stages = [migrated(other) for other in content.get("other_stages", [])]
            stages.insert(shown := content.get("stage", 0), migrated(content))
        except LaterFormatError as error:
            raise StoreError(f"{store} has {error}") from None
        except (
            json.JSONDecodeError,
            UnicodeDecodeError,
            pydantic.ValidationError,
            KeyError,
            TypeError,
            AttributeError,
        ) as error:
            raise StoreError(f"{path} is damaged: restore it, or use another directory") from error
        return cls(stages, shown, content.get("pending"), content.get("state_bytes", STATE_BYTES))

    def write(self, store: Path) -> None:
        others = [stage.model_dump() for stage in self.all]
        content = others.pop(self.shown) | {
            "stage": self.shown,
            "other_stages": others,
            "pending": self.pending,
            "state_bytes": self.state_bytes,
        }
        write_atomically(store / MANIFEST, json.dumps(content, separators=(",", ":")).encode())

    def checked(self, number: int | None) -> int:
        if number is None:
            return self.shown
        if isinstance(number, bool) or number not in range(len(self.all)):
            held = "; ".join(f"{i} has {stage.summary()}" for i, stage in enumerate(self.all))
            raise StoreError(f"stage must be one of the store's, not {number!r}: {held}")
        return int(number)

    def by_preference(self) -> list[int]:
        """The shown stage, and then the others from the newest."""
        return sorted(range(len(self.all)), key=lambda number: (number != self.shown, -number))
