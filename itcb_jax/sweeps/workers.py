"""Where chunks run: on this machine's devices, from threads, or on a Dask cluster."""

import concurrent.futures
import contextlib
import itertools
import queue
import threading
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax

from itcb_jax.extras import optional_module
from itcb_jax.sweeps.job import Job, Values
from itcb_jax.sweeps.manifest import JobRecord, versions

Outcome = tuple[Values, dict[str, str]]
"""A chunk's values, and the device and software that computed them."""


class Chunk(NamedTuple):
    job: Job
    record: JobRecord
    seeds: range
    lanes: int


def _origin(device: jax.Device) -> dict[str, str]:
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
                yield running.pop(future), future.result()


class Threads(Workers):
    """XLA does not spread this work over cores, so each thread runs chunks of its own."""

    def __init__(self, devices: list[jax.Device], stack: contextlib.ExitStack) -> None:
        self.count, self._cancelled = len(devices), threading.Event()
        self._origins = {device: _origin(device) for device in set(devices)}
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


def _run_remotely(job: Job, seeds: range, lanes: int) -> Outcome:
    devices = jax.local_devices()
    device = devices[hash((seeds.start,)) % len(devices)]
    return job.run(seeds, lanes, device), _origin(device)


def _held(job: Job) -> Job:
    return job


class Cluster(Workers):
    """Results return through the client, so workers need no shared disk."""

    def __init__(self, cluster: Any, stack: contextlib.ExitStack) -> None:
        self._dask = optional_module("distributed", "cluster")
        if isinstance(cluster, str):
            try:
                cluster = stack.enter_context(self._dask.Client(cluster, set_as_default=False))
            except OSError as error:
                raise ConnectionError(
                    f"no Dask scheduler answers at {cluster}: check the address"
                ) from error
        if not isinstance(cluster, self._dask.Client):
            raise ValueError(
                f"cluster must be a scheduler's address or a Dask Client, not {cluster!r:.60}"
            )
        self._client, self._jobs = cluster, dict[Job, Any]()
        stack.callback(lambda: self._client.cancel(list(self._jobs.values())))

    @property
    def count(self) -> int:  # type: ignore[override]
        """Asked afresh each time, since a batch system's workers come and go."""
        return max(1, sum(self._client.nthreads().values()))

    def submit(self, chunk: Chunk) -> Any:
        if chunk.job not in self._jobs:
            # A task, unlike scattered data, is computed again if the worker that holds it dies.
            self._jobs[chunk.job] = self._client.submit(_held, chunk.job, pure=False)
        return self._client.submit(
            _run_remotely, self._jobs[chunk.job], chunk.seeds, chunk.lanes, pure=False
        )

    def first_finished(self, futures: Iterable[Any]) -> Iterable[Any]:
        with self._client.as_current():
            return self._dask.wait(futures, return_when="FIRST_COMPLETED").done
