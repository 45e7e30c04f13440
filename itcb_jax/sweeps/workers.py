"""Where chunks run: on this machine's devices, from threads, or on a Dask cluster."""

import concurrent.futures
import contextlib
import functools
import itertools
import pickle
import queue
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax

from itcb_jax.extras import optional_module
from itcb_jax.numerics.struct import Struct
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


def _packed(job: Job) -> bytes:
    """The job with users' classes pickled by value, so that workers need none of their files."""
    cloudpickle, kinds = optional_module("cloudpickle", "cluster"), [Struct]
    for kind in kinds:
        kinds += kind.__subclasses__()
    names = {kind.__module__ for kind in kinds if not kind.__module__.startswith("itcb_jax.")}
    with contextlib.ExitStack() as stack:
        for name in names.intersection(sys.modules) - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[name])
            stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        return bytes(cloudpickle.dumps(job))


_unpacked = functools.lru_cache(maxsize=8)(pickle.loads)


def _run_remotely(packed: bytes, seeds: range, lanes: int) -> Outcome:
    devices = jax.local_devices()
    device = devices[hash((seeds.start,)) % len(devices)]
    return _unpacked(packed).run(seeds, lanes, device), _origin(device)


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
            self._jobs[chunk.job] = self._client.submit(bytes, _packed(chunk.job), pure=False)
        return self._client.submit(
            _run_remotely, self._jobs[chunk.job], chunk.seeds, chunk.lanes, pure=False
        )

    def first_finished(self, futures: Iterable[Any]) -> Iterable[Any]:
        with self._client.as_current():
            return self._dask.wait(futures, return_when="FIRST_COMPLETED").done
