"""Sharing a web process's threads among the accounts that wait in them for a source or the language model."""

import asyncio
import logging
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, TypeVar

from django.db import connection

from apps.accounts.actors import Actor
from apps.accounts.models import Account, Role
from apps.accounts.rates import RateLimited
from apps.common.concurrency import AccountSlots
from apps.common.errors import ServiceError

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

# Fewer than the web server's threads, so that pages and inbound webhooks always find one.
WAITING_THREADS = 20
# Of those, the ones that may wait for the language model.
MODEL_THREADS = 12
# Each of these has a database connection or two.
BACKGROUND_THREADS = 30
# Longer than a request's default timeout, and shorter than proxies wait for an answer.
WAIT_SECONDS = 35
RETRY_SECONDS = 5
# Expressions that take longer count as waiting.
QUICK_SECONDS = 1
TOO_SLOW = f"The source took longer than {WAIT_SECONDS} seconds. Ask it for less, or try again."
TOO_MANY_WAITING = "Too many requests are waiting for a source to answer. Try again shortly."
MODEL_IS_BUSY = "Too many messages are waiting for the language model. Try again shortly."

_web_threads = AccountSlots(WAITING_THREADS)
_background_threads = AccountSlots(BACKGROUND_THREADS)
_model_threads = AccountSlots(MODEL_THREADS)
_lock = threading.Lock()


class StillRunning(ServiceError):
    """A call that has stopped waiting for its work, which goes on."""

    code = "still_running"


def wait_briefly(actor: Actor, work: Callable[[], Result], otherwise: str, seconds: float | None = None) -> Result:
    """Does the work in a thread of its own. If it takes long, raises StillRunning with `otherwise`, and it goes on."""
    with reserve_web_thread(actor):
        if connection.in_atomic_block:
            # No other thread would see what the transaction has written.
            return work()
        reservation = ExitStack()
        reservation.enter_context(_reserve(_background_threads, actor))
        future: Future[Result] = Future()
        threading.Thread(target=_do, args=[work, future, reservation], name="on demand", daemon=True).start()
        if not wait([future], WAIT_SECONDS if seconds is None else seconds).done:
            future.add_done_callback(_log_fault)
            raise StillRunning(otherwise)
        return future.result()


async def evaluate_within_share(account_id: str, expressions: Coroutine[Any, Any, Result]) -> Result:
    """Awaits a webhook's expressions. Raises RateLimited if they are slow and the account has too much that waits."""
    task = asyncio.create_task(expressions)
    try:
        await asyncio.wait([task], timeout=QUICK_SECONDS)
        if task.done():
            return task.result()
        account = await Account.objects.select_related("subscription__plan").aget(pk=account_id)
        with reserve_web_thread(Actor(account, Role.VIEWER, "A webhook")):
            return await task
    finally:
        task.cancel()


@contextmanager
def reserve_web_thread(actor: Actor) -> Iterator[None]:
    """Counts the thread as waiting for a source. Raises RateLimited, because queueing would hold a thread too."""
    with _reserve(_web_threads, actor):
        yield


@contextmanager
def reserve_model_thread(actor: Actor) -> Iterator[None]:
    """Counts the thread as waiting for the language model, whatever the plan. Raises RateLimited."""
    with _take(_model_threads, actor.account, MODEL_IS_BUSY), reserve_web_thread(actor):
        yield


def _reserve(threads: AccountSlots, actor: Actor) -> AbstractContextManager[None]:
    # A plan with no limit on work in flight is exempt.
    if actor.account.subscription.plan.in_flight is None:
        return nullcontext()
    return _take(threads, actor.account, TOO_MANY_WAITING)


@contextmanager
def _take(threads: AccountSlots, account: Account, refusal: str) -> Iterator[None]:
    with _lock:
        if not threads.has_room(account.pk):
            raise RateLimited(refusal, RETRY_SECONDS)
        threads.take(account.pk)
    try:
        yield
    finally:
        with _lock:
            threads.release(account.pk)


def _do(work: Callable[[], Result], future: Future[Result], reservation: ExitStack) -> None:
    try:
        with reservation:
            reservation.callback(connection.close)
            result = work()
    except BaseException as error:
        future.set_exception(error)
    else:
        future.set_result(result)


def _log_fault(future: Future) -> None:
    error = future.exception()
    if error and not isinstance(error, ServiceError):
        logger.error("Work that went on after its request met a fault.", exc_info=error)
