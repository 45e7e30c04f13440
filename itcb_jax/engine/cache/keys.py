"""Everything besides a program itself that its trace and its compiled code depend on."""

import hashlib
import os
import platform
import re
import sys
from pathlib import Path

import jax
import jaxlib
import numpy as np
from jax.extend.backend import get_compile_options

from itcb_jax.engine.settings import current_settings
from itcb_jax.engine.source import source_digest

_PROCESSOR_LINES = re.compile(r"(vendor_id|cpu family|model|flags|Features|CPU (impl|arch|part)).*")


def key_of(*parts: object) -> str:
    """``parts`` must have a ``repr`` that is the same in every process, and leaves nothing out."""
    software = source_digest(), sys.version, jax.__version__, jaxlib.__version__, np.__version__
    return hashlib.sha256(repr((software, parts)).encode()).hexdigest()


def compilation_for(device: jax.Device) -> tuple[object, ...]:
    # XLA reads its flags once, so only its options show which it took, whatever the variable says.
    options = get_compile_options(num_replicas=1, num_partitions=1).SerializeAsString()
    hardware = device.platform, device.client.platform_version, device.device_kind, device.id
    return hardware, _PROCESSOR, options, os.environ.get("XLA_FLAGS"), current_settings()


def _processor() -> list[str]:
    """Its model and instruction sets. Where the system does not list them, the host stands in."""
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    except OSError:
        lines = []
    found = sorted(set(filter(_PROCESSOR_LINES.fullmatch, lines)))
    return [platform.machine(), *(found or [platform.node()])]


_PROCESSOR = _processor()
