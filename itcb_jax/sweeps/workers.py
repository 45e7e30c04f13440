"""Where chunks run: any pool of workers, and this machine's threads."""

import concurrent.futures
import contextlib
import itertools
import queue
import re
import threading
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax

from itcb_jax.sweeps.job import Job
from itcb_jax.sweeps.manifest import JobRecord, Values, versions

RESUME = "A store keeps its finished chunks, so the same run will resume"

Outcome = tuple[Values, dict[str, str]]
"""A chunk's values, and the device and software that computed them."""


class Chunk(NamedTuple):
    job: Job
    record: JobRecord
    seeds: range
    lanes: int


def origin(device: jax.Device) -> dict[str, str]:
    return {"device": f"{device.platform}: {device.device_kind}", **versions()}


class Workers:
    count: int

    def submit(self, chunk: Chunk) -> Any:
        raise NotImplementedError

    def first_finished(self, futures: Iterable[Any]) -> Iterable[Any]:
        raise NotImplementedError

    def finished(self, chunks: Iterable[Chunk]) -> Iterator[tuple[Chunk, Outcome]]:
        """Chunks as they finish. Few are in flight at once, so memory is flat in their number."""
        waiting, running = iter(chunks), dict[Any, Chunk]()
        while True:
            for chunk in itertools.islice(waiting, max(0, 2 * self.count - len(running))):
                running[self.submit(chunk)] = chunk
            if not running:
                return
            for future in self.first_finished(list(running)):
                chunk = running.pop(future)
                with _naming_memory(chunk):
                    outcome = future.result()
                yield chunk, outcome


@contextlib.contextmanager
def _naming_memory(chunk: Chunk) -> Iterator[None]:
    try:
        yield
    except jax.errors.JaxRuntimeError as error:
        if not re.search("RESOURCE_EXHAUSTED|out of memory", str(error), re.IGNORECASE):
            raise
        raise MemoryError(
            f"the device ran out of memory for {chunk.job.label}, with {chunk.lanes} seeds at once: "
            f"lower the chunk size. {RESUME}"
        ) from error


class Threads(Workers):
    """XLA does not spread this work over cores, so each thread runs chunks of its own."""

    def __init__(self, devices: list[jax.Device], stack: contextlib.ExitStack) -> None:
        self.count, self._cancelled = len(devices), threading.Event()
        self._origins = {device: origin(device) for device in set(devices)}
        self._idle = queue.SimpleQueue[jax.Device]()
        for device in devices:
            self._idle.put(device)
        self._pool = concurrent.futures.ThreadPoolExecutor(self.count)
        stack.callback(self._pool.shutdown, wait=False, cancel_futures=True)
        stack.callback(self._cancelled.set)

    def _run(self, chunk: Chunk) -> Outcome:
        device = self._idle.get()
        try:
            return chunk.job.run(chunk.seeds, chunk.lanes, device, self._cancelled), self._origins[
                device
            ]
        finally:
            self._idle.put(device)

    def submit(self, chunk: Chunk) -> Any:
        return self._pool.submit(self._run, chunk)

    def first_finished(self, futures: Iterable[Any]) -> Iterable[Any]:
        return concurrent.futures.wait(futures, return_when="FIRST_COMPLETED").done
