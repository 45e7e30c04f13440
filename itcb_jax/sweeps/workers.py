"""Where chunks run: any pool of workers, and this machine's threads."""

import concurrent.futures
import contextlib
import queue
import re
import threading
from collections.abc import Iterable, Iterator
from typing import Any

import jax

from itcb_jax.sweeps import computing
from itcb_jax.sweeps.chunk import Chunk, Outcome
from itcb_jax.sweeps.computing import Stretch
from itcb_jax.sweeps.manifest import versions

RESUME = "A store keeps its finished chunks, so the same run will resume"


def origin(device: jax.Device) -> dict[str, str]:
    return {"device": f"{device.platform}: {device.device_kind}", **versions()}


class Workers:
    count: int
    stretch_seconds = 1.0
    """How often a long chunk reports back."""

    def submit(self, chunk: Chunk) -> Any:
        raise NotImplementedError

    def first_finished(self, futures: Iterable[Any]) -> Iterable[Any]:
        raise NotImplementedError

    def advancing(self, chunks: Iterable[Chunk]) -> Iterator[tuple[Chunk, int]]:
        """A chunk after each of its stretches, with the periods gained.

        Few are in flight at once, so memory is flat in their number.
        """
        waiting, running = iter(chunks), dict[Any, Chunk]()
        while True:
            while len(running) < 2 * self.count and (chunk := next(waiting, None)):
                if chunk.is_done:
                    yield chunk, 0
                else:
                    running[self.submit(chunk)] = chunk
            if not running:
                return
            for future in self.first_finished(list(running)):
                chunk = running.pop(future)
                before = chunk.period
                with _naming_memory(chunk):
                    chunk.take(future.result(), self.stretch_seconds)
                if not chunk.is_done:
                    running[self.submit(chunk)] = chunk
                yield chunk, chunk.period - before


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

    def _run(self, chunk: Chunk, stretch: Stretch | None) -> Outcome:
        device = self._idle.get()
        try:
            outputs = computing.compute(
                chunk.job, chunk.seeds, chunk.lanes, device, self._cancelled, stretch
            )
            return Outcome(outputs, self._origins[device])
        finally:
            self._idle.put(device)

    def submit(self, chunk: Chunk) -> Any:
        return self._pool.submit(self._run, chunk, chunk.stretch())

    def first_finished(self, futures: Iterable[Any]) -> Iterable[Any]:
        return concurrent.futures.wait(futures, return_when="FIRST_COMPLETED").done
