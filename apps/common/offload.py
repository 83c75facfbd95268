"""Running large computations outside the event loop, with accounts taking turns.

Threads share the GIL, and C parsers keep it for a whole call. So there are only two threads, they hand the GIL over
quickly, and they pause between jobs. The limits on a response keep any one call short.
"""

import asyncio
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from apps.common.activity import noting
from apps.common.concurrency import RoundRobinQueue
from apps.common.work import MEGABYTE, current_account_id

Result = TypeVar("Result")

# Sizes are in bytes of input. A record costs about as much as this many, however short it is.
RECORD_SIZE = 256
LARGE = 128 * 1024
# Jobs of this size have a thread of their own, so that no job of milliseconds waits behind one of seconds.
HUGE = MEGABYTE
LONGEST_PAUSE = 0.05
# Every query and socket call gives the GIL up, and by default would wait 5 ms to get it back.
SWITCH_INTERVAL = 0.0001
_USUAL_SWITCH_INTERVAL = sys.getswitchinterval()

_lock = threading.Lock()
_busy_threads: set[int] = set()


async def offload(size: int, function: Callable[..., Result], *arguments: Any) -> Result:
    """The function's result. It is simply called if `size` is small. It must not use the database."""
    if size <= LARGE:
        return function(*arguments)
    queue = _huge_jobs if size > HUGE else _large_jobs
    return await asyncio.wrap_future(queue.submit(current_account_id(), partial(function, *arguments)))


class _JobQueue:
    """One thread, and the jobs that wait for it."""

    def __init__(self, number: int) -> None:
        self._number = number
        self._executor = ThreadPoolExecutor(1, "offload")
        self._jobs: RoundRobinQueue[tuple[Callable[[], Any], Future]] = RoundRobinQueue()

    def submit(self, account_id: str, job: Callable[[], Result]) -> Future[Result]:
        future: Future[Result] = Future()
        noted = partial(copy_context().run, noting, self._number, job)
        with _lock:
            self._jobs.put(account_id, (noted, future))
        self._executor.submit(self._run_and_pause)
        return future

    def _run_and_pause(self) -> None:
        started = time.thread_time()
        with _quick_switching(self._number):
            self._run_next()
        time.sleep(min((time.thread_time() - started) / 2, LONGEST_PAUSE))

    def _run_next(self) -> None:
        with _lock:
            job, future = self._jobs.take()
        if not future.set_running_or_notify_cancel():
            return
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)
            # Otherwise the error's traceback forms a cycle, which keeps the job's data until the next collection.
            del future


@contextmanager
def _quick_switching(thread: int) -> Iterator[None]:
    with _lock:
        _busy_threads.add(thread)
        sys.setswitchinterval(SWITCH_INTERVAL)
    try:
        yield
    finally:
        with _lock:
            _busy_threads.remove(thread)
            if not _busy_threads:
                sys.setswitchinterval(_USUAL_SWITCH_INTERVAL)


_large_jobs, _huge_jobs = _JobQueue(1), _JobQueue(2)
