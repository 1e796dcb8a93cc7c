"""Working through a cohort: on this process's threads, or on a Dask cluster."""

import importlib.util
import logging
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import octavo
from octavo.core import work
from octavo.core.errors import OctavoError
from octavo.core.extras import require

if TYPE_CHECKING:
    from distributed import Client, Future

log = logging.getLogger(__name__)


HERE = ("none", "auto", "local")
NEEDED = ("distributed", "cryptography")
LARGE = 1000  # Files; fewer don't repay the seconds that workers take to start.
MAX_CHUNK = 16  # Files in one task, since each task costs the scheduler milliseconds.
CONNECT_SECONDS = 10
LOST = "every worker that took it died; give them more memory"


def is_remote(scheduler: str) -> bool:
    """Whether workers may have another working directory than this process."""
    return scheduler.casefold() not in HERE


def spread[T, R](
    function: Callable[[T], R], items: Sequence[T], scheduler: str, lost: Callable[[T], R]
) -> Iterator[R]:
    """Map in order, with flat memory. An item that kills every worker it meets gives `lost`."""
    kind = scheduler.casefold()
    pays = work.cores() > work.MAX_THREADS and len(items) >= LARGE
    if kind == "auto" and pays and all(map(importlib.util.find_spec, NEEDED)):
        kind = "local"
    if kind in ("none", "auto") or not items:
        yield from work.in_threads(function, items)
        return
    require("cluster", *NEEDED)
    with _connected(None if kind == "local" else scheduler) as client:
        yield from _mapped(client, function, items, lost)


@contextmanager
def _connected(address: str | None) -> Iterator[Client]:
    from distributed import Client, LocalCluster

    if address is None:
        # Without keys, anybody with an account on this machine could run code on its workers.
        cluster = LocalCluster(  # type: ignore[no-untyped-call]
            n_workers=work.cores(),
            threads_per_worker=1,
            host="127.0.0.1",
            security=True,
            dashboard_address=None,
            memory_limit=None,
            silence_logs=logging.CRITICAL,
        )
        with cluster, Client(cluster, set_as_default=False) as client:  # type: ignore[no-untyped-call]
            yield client
        return
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise OctavoError(
            f"{address}: no Dask scheduler answers; start one with `dask scheduler`"
        ) from error
    with client:
        yield client


def _mapped[T, R](
    client: Any, function: Callable[[T], R], items: Sequence[T], lost: Callable[[T], R]
) -> Iterator[R]:
    import cloudpickle
    from distributed import KilledWorker
    from distributed.client import FutureCancelledError

    def threads() -> int:
        return int(sum(client.nthreads().values()))

    if not threads():
        log.info("Waiting for a worker to join the scheduler.")
        client.wait_for_workers(1)
    # The outcome of a task, unlike scattered data, is made again when its worker dies.
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of the model's size.
        shared = client.submit(cloudpickle.loads, cloudpickle.dumps(function), pure=False)
    size = min(max(len(items) // (8 * max(threads(), 1)), 1), MAX_CHUNK)

    def submit(chunk: Sequence[T]) -> tuple[Sequence[T], Future[Any]]:
        return chunk, client.submit(_run, shared, _Chunk(chunk), pure=False)

    def collect(chunk: Sequence[T], future: Future[Any]) -> Iterator[R]:
        try:
            outcomes, notes = future.result()
        except KilledWorker:
            for item in chunk:  # Alone, so that only the one at fault is lost.
                yield from collect(*submit([item])) if len(chunk) > 1 else [lost(item)]
            return
        for level, note in notes:
            log.log(level, "%s", note)
        yield from outcomes

    pending: deque[tuple[Sequence[T], Future[Any]]] = deque()
    try:
        for start in range(0, len(items), size):
            pending.append(submit(items[start : start + size]))
            while len(pending) > 4 * max(threads(), 1):
                yield from collect(*pending.popleft())
        while pending:
            yield from collect(*pending.popleft())
    except (FutureCancelledError, OSError) as error:
        raise OctavoError(
            "the Dask scheduler was lost; start it, and run the same command to go on"
        ) from error


class _Chunk:
    """Not a list, which Dask would take apart, to rebuild the dataclasses in it."""

    def __init__(self, items: Sequence[Any]) -> None:
        self.items, self.version = items, octavo.__version__


class _Notes(logging.Handler):
    """What each thread of a worker logs, to be shown where the user is."""

    def __init__(self) -> None:
        super().__init__()
        self.own = threading.local()

    def emit(self, record: logging.LogRecord) -> None:
        getattr(self.own, "notes", []).append((record.levelno, record.getMessage()))


_NOTES = _Notes()


def _run[R](function: Callable[[Any], R], chunk: _Chunk) -> tuple[list[R], list[tuple[int, str]]]:
    if chunk.version != (own := octavo.__version__):  # Its numbers could differ.
        raise OctavoError(f"a worker has Octavo {own}, not {chunk.version}; install one on all")
    notes: list[tuple[int, str]] = []
    _NOTES.own.notes = notes
    logging.getLogger("octavo").addHandler(_NOTES)
    with work.on_one_core():
        return [function(item) for item in chunk.items], notes
