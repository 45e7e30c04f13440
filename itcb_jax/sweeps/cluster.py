"""Runs chunks on a Dask cluster, whose workers must run the very code that the client planned."""

import contextlib
import functools
import pickle
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from itcb_jax.engine.source import source_digest
from itcb_jax.extras import optional_module
from itcb_jax.numerics.struct import Struct, is_built_in
from itcb_jax.numerics.target import usable_devices
from itcb_jax.sweeps import computing
from itcb_jax.sweeps.chunk import Chunk, Outcome
from itcb_jax.sweeps.computing import Stretch
from itcb_jax.sweeps.job import Job
from itcb_jax.sweeps.manifest import versions
from itcb_jax.sweeps.workers import RESUME, Workers, origin


class Cluster(Workers):
    """Results return through the client, so workers need no shared disk."""

    stretch_seconds = 5.0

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
        stack.enter_context(self._plain_errors())
        # Dask frees a task's result once nothing refers to it.
        stack.callback(self._jobs.clear)
        for address, theirs in cluster.run(_software, on_error="return").items():
            if isinstance(theirs, Exception):
                raise ImportError(
                    f"the Dask worker {address} cannot import this itcb_jax: {theirs}"
                )
            _require_same(f"the Dask worker {address}", theirs, _software())

    @contextlib.contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except self._dask.KilledWorker as error:
            raise ConnectionError(
                "a chunk killed every Dask worker that tried it, perhaps for lack of memory: lower "
                f"the chunk size, or give the workers more. {RESUME}"
            ) from error
        except Exception as error:
            is_lost = self._dask.CancelledError, self._dask.comm.CommClosedError
            if not isinstance(error, is_lost) and self._client.status == "running":
                raise
            raise ConnectionError(f"the Dask scheduler was lost. {RESUME}") from error

    @property
    def count(self) -> int:  # type: ignore[override]
        """Asked afresh each time, since a batch system's workers come and go."""
        return max(1, sum(self._client.nthreads().values()))

    def submit(self, group: list[Chunk]) -> Any:
        (chunk,) = group
        if chunk.job not in self._jobs:
            # A task, unlike scattered data, is computed again if the worker that holds it dies.
            self._jobs[chunk.job] = self._client.submit(bytes, _packed(chunk.job), pure=False)
        # Bound here, since Dask would search a tuple or a dict among the arguments for its own keys.
        task = functools.partial(
            _run_remotely, chunk.seeds, chunk.lanes, chunk.stretch(), chunk.record.code, _software()
        )
        return self._client.submit(task, self._jobs[chunk.job], pure=False)

    def first_finished(self, futures: Iterable[Any]) -> Iterable[Any]:
        with self._client.as_current():
            return self._dask.wait(futures, return_when="FIRST_COMPLETED").done


@functools.cache
def _software() -> dict[str, str]:
    python = versions()["python"].rpartition(".")[0]
    return versions() | {"python": python, "itcb_jax source": source_digest()[:8]}


def _require_same(worker: str, theirs: dict[str, str], ours: dict[str, str]) -> None:
    if others := [f"{x} {theirs.get(x)}, not {ours[x]}" for x in ours if theirs.get(x) != ours[x]]:
        raise ValueError(f"{worker} has {'; '.join(others)}: install the same versions on both")


def _packed(job: Job) -> bytes:
    """The job with users' classes pickled by value, so that workers need none of their files."""
    cloudpickle, kinds = optional_module("cloudpickle", "cluster"), [Struct]
    for kind in kinds:
        kinds += kind.__subclasses__()
    names = {kind.__module__ for kind in kinds if not is_built_in(kind)}
    with contextlib.ExitStack() as stack:
        for name in names.intersection(sys.modules) - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[name])
            stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        return bytes(cloudpickle.dumps(job))


_unpacked = functools.lru_cache(maxsize=8)(pickle.loads)


def _run_remotely(
    seeds: range,
    lanes: int,
    stretch: Stretch | None,
    code: str | None,
    software: dict[str, str],
    packed: bytes,
) -> list[Outcome]:
    _require_same("a Dask worker that joined", _software(), software)
    job, devices = _unpacked(packed), usable_devices()
    if job.code != code:
        raise ValueError(
            f"a Dask worker traces other code for {job.label}: a module that your code imports, or a "
            "setting of JAX, differs there. Install the same files on it, and restart it"
        )
    device = devices[hash((seeds.start,)) % len(devices)]
    return [Outcome(computing.compute(job, seeds, lanes, device, None, stretch), origin(device))]
