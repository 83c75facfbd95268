"""Finding the poll or run that has killed or hung a worker, so that it does not take every successor too.

Work is suspected only if it was executing, not waiting, when the worker hung or died of its own doing. It is set aside
the second time, because the first may have been chance.
"""

import logging
import re
import time
from contextlib import suppress
from pathlib import Path

from cachetools import TTLCache

from apps.common.durations import DAY
from apps.engine import faults
from apps.engine.worker_slots import WorkerSlot

logger = logging.getLogger(__name__)

STRIKES = 2
# Work that a hung worker began to execute this recently did not hang it.
BRIEF_SECONDS = 1
# A process that the kernel has killed for want of memory is gone within this time.
DYING_SECONDS = 5
# The kernel takes long over its counters, and an idle server does little else.
COUNT_EVERY_SECONDS = 2


class Suspects:
    """A supervisor's memory of the work that its workers were executing when they ended."""

    def __init__(self) -> None:
        self._strikes: TTLCache[str, int] = TTLCache(10_000, DAY)
        self._to_set_aside: list[str] = []
        self._memory_kills = _count_memory_kills()
        self._counted_at = time.monotonic()
        self._memory_killed_at = -float("inf")

    def note_hang(self, slot: WorkerSlot) -> None:
        """Call this before killing the worker."""
        executing = slot.take_activities()
        if executing and not _is_stopped(slot.shared.pid):
            # The others may only have been waiting for the GIL.
            work_id = min(executing, key=executing.__getitem__)
            if time.monotonic() - executing[work_id] > BRIEF_SECONDS:
                self._strike(work_id)

    def note_death(self, slot: WorkerSlot) -> None:
        """Call this for an empty slot, before its work is freed."""
        executing, report = slot.take_activities(), slot.take_crash_report()
        if report:
            logger.error("A worker has crashed.\n%s", report)
        if len(executing) == 1 and (report or self._was_out_of_memory()):
            self._strike(*executing)

    def watch_memory(self) -> None:
        """Call this at every check. The kernel kills with the same signal as a person does, but it keeps a count."""
        if time.monotonic() - self._counted_at > COUNT_EVERY_SECONDS:
            self._note_memory_kills()

    def set_aside(self) -> None:
        """Raises the database's errors, and can be called again."""
        while self._to_set_aside:
            faults.set_aside(self._to_set_aside[-1])
            logger.error("%s has stopped a worker more than once, and is set aside.", self._to_set_aside.pop())

    def _note_memory_kills(self) -> None:
        count, self._counted_at = _count_memory_kills(), time.monotonic()
        if count != self._memory_kills:
            self._memory_kills, self._memory_killed_at = count, self._counted_at

    def _was_out_of_memory(self) -> bool:
        self._note_memory_kills()
        return time.monotonic() - self._memory_killed_at < DYING_SECONDS

    def _strike(self, work_id: str) -> None:
        logger.error("A worker stopped while it was executing %s.", work_id)
        self._strikes[work_id] = self._strikes.get(work_id, 0) + 1
        if self._strikes[work_id] >= STRIKES:
            self._to_set_aside.append(work_id)


def _count_memory_kills() -> int:
    found = re.search(r"^oom_kill (\d+)", _read("/proc/vmstat"), re.MULTILINE)
    return int(found[1]) if found else 0


def _is_stopped(pid: int) -> bool:
    """Whether a signal or a debugger has frozen the process."""
    return _read(f"/proc/{pid}/stat").rpartition(") ")[2].startswith(("T", "t"))


def _read(path: str) -> str:
    """Nothing where the system is not Linux."""
    with suppress(OSError):
        return Path(path).read_text()
    return ""
