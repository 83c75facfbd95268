"""The poll or run that the running code belongs to, and the memory that such work may reserve in one process."""

import asyncio
import threading
from collections import Counter
from concurrent.futures import Future
from contextvars import ContextVar
from typing import NamedTuple, Self

from apps.common.errors import ExecutionError

MEGABYTE = 2**20
BUDGET = 512 * MEGABYTE
ACCOUNT_SHARE = BUDGET // 4
# An account gets this much however busy the others are.
GUARANTEED = 16 * MEGABYTE
LONGEST_WAIT_SECONDS = 300

_current: ContextVar["Work"] = ContextVar("work")


class Work:
    """One account's poll or run, as a context manager. What it has reserved is released when it ends."""

    __slots__ = ("_token", "account_id", "reserved")

    def __init__(self, account_id: str) -> None:
        self.account_id = account_id
        self.reserved = 0

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _current.reset(self._token)
        self.keep_only(0)

    def try_to_reserve(self, size: int) -> bool:
        """Reserves that many more bytes, unless it would have to wait."""
        request = budget.request(self, size)
        return not budget.withdraw(request)

    async def reserve(self, size: int, *, is_patient: bool = False) -> None:
        """Waits until that many more bytes are reserved. Unless it is patient, a long wait raises ExecutionError."""
        request = budget.request(self, size)
        try:
            async with asyncio.timeout(None if is_patient else LONGEST_WAIT_SECONDS):
                await asyncio.wrap_future(request.granted)
        except TimeoutError:
            message = "The response had to wait too long behind other large ones, which were still in use."
            raise ExecutionError(message, retryable=True) from None
        finally:
            budget.withdraw(request)

    def keep_only(self, size: int) -> None:
        """Says how many bytes it still holds."""
        if size != self.reserved:
            budget.resize(self, size)


def current_work() -> Work | None:
    return _current.get(None)


def current_account_id() -> str:
    """Empty outside a poll or run."""
    work = _current.get(None)
    return work.account_id if work else ""


class _Request(NamedTuple):
    work: Work
    size: int
    granted: Future[None]


class MemoryBudget:
    """The bytes that work has reserved, shared by a process's threads and event loops.

    An account's oldest holder may pass the account's share, and the oldest of all never waits, so there is always one
    that can finish. No account counts as more than its share, so one that hangs on to more takes nobody else's.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()  # Collecting an abandoned coroutine can end its work at any moment.
        # The oldest first.
        self._holders: dict[Work, None] = {}
        self._held: Counter[str] = Counter()
        # By account, in the order of their turns.
        self._waiting: dict[str, list[_Request]] = {}

    def request(self, work: Work, size: int) -> _Request:
        request = _Request(work, size, Future())
        with self._lock:
            self._waiting.setdefault(work.account_id, []).append(request)
            self._grant()
        return request

    def withdraw(self, request: _Request) -> bool:
        """Returns whether the request was still waiting."""
        with self._lock:
            if request not in self._waiting.get(request.work.account_id, ()):
                return False
            self._dequeue(request)
            self._grant()
            return True

    def resize(self, work: Work, size: int) -> None:
        with self._lock:
            self._set(work, size)
            self._grant()

    def _set(self, work: Work, size: int) -> None:
        self._held += Counter()  # Drops the accounts that hold nothing.
        self._held[work.account_id] += size - work.reserved
        work.reserved = size
        if size:
            self._holders[work] = None
        else:
            self._holders.pop(work, None)

    def _grant(self) -> None:
        while request := self._next_that_fits():
            self._dequeue(request)
            if request.granted.set_running_or_notify_cancel():
                self._set(request.work, request.work.reserved + request.size)
                request.granted.set_result(None)

    def _dequeue(self, request: _Request) -> None:
        queue = self._waiting.pop(request.work.account_id)
        queue.remove(request)
        if queue:
            self._waiting[request.work.account_id] = queue

    def _next_that_fits(self) -> _Request | None:
        oldest = {work.account_id: work for work in reversed(self._holders)}
        free = BUDGET - sum(min(held, ACCOUNT_SHARE) for held in self._held.values())
        for account_id, queue in self._waiting.items():
            held = self._held[account_id]
            for request in queue:
                # Only work that holds memory may overtake, because those ahead of it may be waiting for that.
                if request is not queue[0] and not request.work.reserved:
                    continue
                wanted = held + request.size
                if wanted <= GUARANTEED or request.work is next(iter(self._holders), None):
                    return request
                is_oldest = request.work is oldest.get(account_id, request.work)
                growth = min(wanted, ACCOUNT_SHARE) - min(held, ACCOUNT_SHARE)
                if (wanted <= ACCOUNT_SHARE or is_oldest) and growth <= max(free, 0):
                    return request
        return None


budget = MemoryBudget()
