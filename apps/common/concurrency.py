"""Sharing a limited capacity fairly among accounts."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable
from typing import Generic, TypeVar

Item = TypeVar("Item")


class AccountSlots:
    """A count of the work that each account has in flight.

    An account may never hold more slots than are still free, so however much work it has, others find room.
    """

    def __init__(self, capacity: int, held: Counter[str] | None = None) -> None:
        self.capacity = capacity
        self.held: Counter[str] = Counter(held)
        self.taken = self.held.total()

    def has_room(self, account_id: str) -> bool:
        return self.held[account_id] < self.capacity - self.taken

    def take(self, account_id: str) -> None:
        self.held[account_id] += 1
        self.taken += 1

    def release(self, account_id: str) -> None:
        self.held[account_id] -= 1
        self.taken -= 1
        if not self.held[account_id]:
            del self.held[account_id]

    def full_accounts(self) -> list[str]:
        return [account_id for account_id in self.held if not self.has_room(account_id)]

    def copy(self) -> "AccountSlots":
        return AccountSlots(self.capacity, self.held)


class RoundRobinQueue(Generic[Item]):
    """A queue in which accounts take turns, and each account's items keep their order."""

    def __init__(self) -> None:
        self._by_account: dict[str, deque[Item]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_account)

    def put(self, account_id: str, item: Item) -> None:
        self._by_account.setdefault(account_id, deque()).append(item)

    def take(self) -> Item:
        account_id = next(iter(self._by_account))
        items = self._by_account.pop(account_id)
        item = items.popleft()
        if items:
            self._by_account[account_id] = items
        return item


class LoopThrottle:
    """Spreads costly callbacks over the event loop's iterations, so that everything else gets its turn in between."""

    def __init__(self, per_iteration: int) -> None:
        self._per_iteration = per_iteration
        self._callbacks: RoundRobinQueue[Callable[[], object]] = RoundRobinQueue()

    def call_in_turn(self, account_id: str, callback: Callable[[], object]) -> None:
        if not self._callbacks:
            asyncio.get_running_loop().call_soon(self._call_some)
        self._callbacks.put(account_id, callback)

    async def wait_for_turn(self, account_id: str) -> None:
        has_come = asyncio.Event()
        self.call_in_turn(account_id, has_come.set)
        await has_come.wait()

    def _call_some(self) -> None:
        loop = asyncio.get_running_loop()
        for _ in range(self._per_iteration):
            loop.call_soon(self._callbacks.take())
            if not self._callbacks:
                return
        loop.call_soon(self._call_some)
