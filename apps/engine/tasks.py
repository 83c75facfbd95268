"""The tasks that django-q2 runs: a worker, and a round of the periodic tasks."""

import asyncio
import gc
import logging
import signal
from datetime import datetime, timedelta

import uvloop
from asgiref.sync import async_to_sync
from django.conf import settings
from django.utils import timezone
from django.utils.module_loading import autodiscover_modules
from django_q.models import OrmQ, Schedule, Task

from apps.accounts import rates
from apps.automations.compiled import resize_cache
from apps.common import periodic
from apps.common.db.outages import reconnect_if_broken
from apps.common.durations import HOUR
from apps.engine.leases import LeaseOwner, free_abandoned_work, heartbeat
from apps.engine.worker import Worker
from apps.engine.worker_slots import WorkerSlot, periodic_slot, worker_slots

logger = logging.getLogger(__name__)


def run_worker(slot_number: int) -> None:
    """Runs a worker in this process until it is stopped or replaced."""
    slot = worker_slots[slot_number]
    if slot.is_stopping:
        return
    # A service manager signals every process, and work in flight deserves its few seconds then too.
    signal.signal(signal.SIGTERM, lambda *_: slot.ask_to_stop())
    asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
    # Work makes few cycles. The threshold is above the objects that a thousand polls hold while they are in flight.
    gc.set_threshold(200_000, 5, 20)
    resize_cache(settings.VERSION_CACHE_MB)
    try:
        with heartbeat(is_worker=True) as owner:
            slot.take(owner.id)
            slot.start_reporting()
            logger.info("A worker has started.")
            # The event loop gets a new thread, and this one becomes the worker's one ORM thread.
            async_to_sync(_work)(owner, slot)
        free_abandoned_work()
    except Exception:
        logger.exception("A worker ended early.")
    finally:
        slot.leave()


async def _work(owner: LeaseOwner, slot: WorkerSlot) -> None:
    await Worker(owner, slot).run()


def run_periodic_tasks() -> None:
    """Runs the periodic tasks that are due. Every machine calls this each minute, and the first to get there wins."""
    # Rounds that piled up behind a slow one would take the processes that workers need.
    if periodic_slot.is_occupied:
        return
    periodic_slot.take()
    try:
        autodiscover_modules("tasks")
        for task in periodic.registry:
            _run_if_due(task)
    finally:
        periodic_slot.leave()


def _run_if_due(task: periodic.PeriodicTask) -> None:
    try:
        rates.spend(task.name, 1, task.seconds, "")
        task.function(timezone.now())
    except rates.RateLimited:
        return
    except Exception:
        logger.exception("The periodic task %s failed.", task.name)
        reconnect_if_broken()


@periodic.periodic_task(every=HOUR)
def clear_dead_workers_queues(now: datetime) -> None:
    long_ago = now - timedelta(hours=6)
    Schedule.objects.filter(next_run__lt=long_ago).delete()
    OrmQ.objects.filter(lock__lt=long_ago).delete()
    Task.objects.filter(stopped__lt=now - timedelta(days=7)).delete()
