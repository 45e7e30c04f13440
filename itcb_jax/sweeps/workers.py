"""Where chunks run: any pool of workers, and this machine's threads."""

import concurrent.futures
import contextlib
import itertools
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

    def submit(self, group: list[Chunk]) -> Any:
        """A future of each chunk's outcome."""
        raise NotImplementedError

    def first_finished(self, futures: Iterable[Any]) -> Iterable[Any]:
        raise NotImplementedError

    def advancing(self, groups: Iterable[list[Chunk]]) -> Iterator[tuple[Chunk, int]]:
        """A chunk after each of its stretches, with the periods gained.

        A group's chunks share a tile. Few are in flight at once, so memory is flat in their number.
        """
        waiting, running = iter(groups), dict[Any, list[Chunk]]()
        while True:
            while len(running) < 2 * self.count and (group := next(waiting, None)):
                if group[0].is_done:
                    yield from ((chunk, 0) for chunk in group)
                else:
                    running[self.submit(group)] = group
            if not running:
                return
            for future in self.first_finished(list(running)):
                group = running.pop(future)
                if len(group) > 1 and future.exception():
                    # Apart, the sound ones are kept, and the fault is reported for its own chunk.
                    waiting = itertools.chain([[chunk] for chunk in group], waiting)
                    continue
                first, before = group[0], group[0].period
                with _naming_memory(first):
                    # They took the same seconds, so they stay in step.
                    for chunk, outcome in zip(group, future.result(), strict=True):
                        chunk.take(outcome, self.stretch_seconds)
                if not first.is_done:
                    running[self.submit(group)] = group
                yield from ((chunk, chunk.period - before) for chunk in group)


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

    def _run(self, group: list[Chunk], stretches: list[Stretch | None]) -> list[Outcome]:
        device, first = self._idle.get(), group[0]
        place = first.seeds, first.lanes, device, self._cancelled
        try:
            if len(group) == 1:
                found = [computing.compute(first.job, *place, stretches[0])]
            else:
                found = computing.compute_together([x.job for x in group], *place, stretches)
            return [Outcome(outputs, self._origins[device]) for outputs in found]
        finally:
            self._idle.put(device)

    def submit(self, group: list[Chunk]) -> Any:
        return self._pool.submit(self._run, group, [chunk.stretch() for chunk in group])

    def first_finished(self, futures: Iterable[Any]) -> Iterable[Any]:
        return concurrent.futures.wait(futures, return_when="FIRST_COMPLETED").done
