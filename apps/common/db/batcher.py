"""Group commit: the database work of many coroutines, gathered so that they share queries and transactions."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from asgiref.sync import sync_to_async

from apps.common.db.outages import is_outage, retry_on_db_outage

Item = TypeVar("Item")
Result = TypeVar("Result")
Handler = Callable[[list[Item]], Sequence[Result]]

MAX_WEIGHT = 2000


class _Submission(NamedTuple):
    item: Any
    weight: int
    result: asyncio.Future


class DbBatcher:
    """Calls `handler(items) -> results` in the ORM's thread, with all the items submitted since its last call.

    It waits up to `linger` seconds for more items, unless all `active()` coroutines are already waiting for it.
    """

    def __init__(self, linger: float = 0, active: Callable[[], int] = lambda: 0) -> None:
        self.linger, self.active = linger, active
        self._queues: dict[Handler, list[_Submission]] = defaultdict(list)
        self._waiting = 0
        self._flush_now = asyncio.Event()
        self._flushing: asyncio.Task | None = None

    async def submit(self, handler: Handler[Item, Result], item: Item, weight: int = 1) -> Result:
        """The handler's result for this item. `weight` is about its number of rows, and bounds a transaction."""
        return await retry_on_db_outage(lambda: self.submit_once(handler, item, weight))

    def submit_once(self, handler: Handler[Item, Result], item: Item, weight: int = 1) -> "asyncio.Future[Result]":
        """Like `submit`, but an outage is raised and not waited out."""
        future = asyncio.get_running_loop().create_future()
        self._queues[handler].append(_Submission(item, weight, future))
        self._waiting += 1
        if self._waiting >= self.active() or weight >= MAX_WEIGHT // 2:
            self._flush_now.set()
        if self._flushing is None:
            self._flushing = asyncio.create_task(self._flush_until_empty())
        return future

    async def _flush_until_empty(self) -> None:
        try:
            while self._waiting:
                if self._waiting < self.active():
                    timer = asyncio.get_running_loop().call_later(self.linger, self._flush_now.set)
                    await self._flush_now.wait()
                    timer.cancel()
                self._flush_now.clear()
                # The shortest queue goes first, so that its coroutines can still join the longer ones' transactions.
                for handler in sorted(self._queues, key=lambda handler: len(self._queues[handler])):
                    await self._flush(handler)
                    # Lets the coroutines that got their results finish, or submit their next item.
                    await asyncio.sleep(0)
        finally:
            self._flush_now.clear()
            self._flushing = None

    async def _flush(self, handler: Handler) -> None:
        batch, rest = _split_by_weight(self._queues.pop(handler))
        if rest:
            self._queues[handler] = rest
            self._flush_now.set()
        self._waiting -= len(batch)
        results = await sync_to_async(_handle)(handler, [each.item for each in batch])
        for submission, result in zip(batch, results, strict=True):
            if submission.result.done():
                continue
            if isinstance(result, Exception):
                submission.result.set_exception(result)
            else:
                submission.result.set_result(result)


def _split_by_weight(queue: list[_Submission]) -> tuple[list[_Submission], list[_Submission]]:
    """The next batch, and the rest. An item of one row never waits behind heavy ones."""
    batch: list[_Submission] = []
    rest: list[_Submission] = []
    total = 0
    for submission in queue:
        if not batch or submission.weight == 1 or total + submission.weight <= MAX_WEIGHT:
            batch.append(submission)
            total += submission.weight
        else:
            rest.append(submission)
    return batch, rest


def _handle(handler: Handler, items: list[Any]) -> Sequence[Any]:
    """A result or an exception for each item."""
    try:
        return handler(items)
    except Exception as error:
        if len(items) == 1 or is_outage(error):
            return [error] * len(items)
    # A row that cannot be saved must fail alone.
    return [result for item in items for result in _handle(handler, [item])]
