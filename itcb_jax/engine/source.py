"""Tells one copy of this package from another, since two checkouts may share a version."""

import functools
import hashlib
from pathlib import Path


@functools.cache
def source_digest() -> str:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    text = "".join(file.read_text("utf-8") for file in files)
    return hashlib.sha256(text.encode()).hexdigest()[:32]
