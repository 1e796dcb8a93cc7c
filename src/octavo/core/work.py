"""Spreading work over the processor's cores, and reporting how far it has come."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

type Progress = Callable[[str, float], None]
"""Called with the name of a stage and the share of it that is done."""

MAX_THREADS = 8  # Past this, the parts that hold the interpreter lock set the pace.
_ALONE = ContextVar("alone", default=False)


def silent(stage: str, share: float) -> None:
    """The progress callback that shows nothing."""


def cores() -> int:
    """Those that a job scheduler has granted."""
    return os.process_cpu_count() or 1


def threads() -> int:
    """How many threads to use."""
    return 1 if _ALONE.get() else min(cores(), MAX_THREADS)


@contextmanager
def on_one_core() -> Iterator[None]:
    """For a cluster's worker, which already has a task for each of its cores."""
    before = _ALONE.set(True)
    try:
        yield
    finally:
        _ALONE.reset(before)


def in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Map in order, with few items in flight, so that memory stays flat and Ctrl-C is prompt."""
    count = threads()
    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(count)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
