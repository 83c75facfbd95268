"""Listing runs, at a cost that does not grow with their number."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from django.db import connection
from django.db.models import QuerySet

from apps.automations.models import Automation
from apps.common.db.chunking import chunks
from apps.common.paging import next_cursor, page_of
from apps.runs.models import Run, Status

# How many runs are read at once to match a column that has no index.
SEARCH_WINDOW = 20_000
# Sorts after every run's id.
LATEST = "run_g"


@dataclass(frozen=True)
class RunQuery:
    """Which of an account's runs to list."""

    account_id: str
    # One of that account's.
    automation: Automation | None = None
    status: str = ""
    before: str = ""
    waiting_reason: str = ""

    def runs(self) -> QuerySet[Run]:
        if self.waiting_reason:
            return self.runs_with_status([Status.WAITING])
        runs = self.automation.runs.all() if self.automation else Run.objects.of(self.account_id)
        return self._narrowed(runs.filter(status=self.status) if self.status else runs)

    def runs_with_status(self, statuses: Sequence[str]) -> QuerySet[Run]:
        """Those of `runs()` that have one of the statuses, asked for so that the index by status answers."""
        wanted = [status for status in statuses if self.status in ("", status)]
        return self._narrowed(Run.unscoped.filter(status__in=wanted, automation__in=self.automation_ids()))

    def runs_among(self, run_ids: Iterable[str]) -> QuerySet[Run]:
        """Those of `runs()` that have one of the ids. Given a range of ids as well, SQLite would read all of that."""
        in_range = [run_id for run_id in run_ids if run_id < (self.before or LATEST)]
        return replace(self, before="").runs().filter(pk__in=in_range)

    def _narrowed(self, runs: QuerySet[Run]) -> QuerySet[Run]:
        if self.before:
            runs = runs.filter(pk__lt=self.before)
        return runs.filter(waiting_reason=self.waiting_reason) if self.waiting_reason else runs

    def automation_ids(self) -> list[str]:
        if self.automation:
            return [self.automation.pk]
        return list(Automation.objects.of(self.account_id).values_list("pk", flat=True))


class RunPage(NamedTuple):
    runs: list[Run]
    # The `before` of the next page. After a search that ran out of time, this page may be short.
    next: str | None


def find_runs(query: RunQuery, limit: int) -> RunPage:
    """One page of the query's runs, newest first."""
    if query.status and not query.waiting_reason:
        return _of_status(query, limit)
    return RunPage(*page_of(query.runs(), limit))


def _of_status(query: RunQuery, limit: int) -> RunPage:
    ids = newest_ids(query.status, query.automation_ids(), limit + 1, query.before or LATEST)
    runs = Run.unscoped.filter(pk__in=ids[:limit]).order_by("-pk")
    # A worker may have moved one on since its id was read.
    return RunPage([run for run in runs if run.status == query.status], next_cursor(ids, limit))


def search_window(runs: QuerySet[Run]) -> tuple[QuerySet[Run], str | None]:
    """The newest of `runs` and, if that may leave some out, the id of the oldest that it holds."""
    edge = runs.order_by("-pk").values_list("pk", flat=True)[SEARCH_WINDOW - 1 : SEARCH_WINDOW].first()
    return (runs.filter(pk__gte=edge) if edge else runs), edge


def newest_id(query: RunQuery) -> str | None:
    """The id of the query's newest run, if it has any."""
    if query.status and not query.waiting_reason:
        return max(newest_of_each(query.status, query.automation_ids(), query.before or LATEST).values(), default=None)
    return query.runs().order_by("-pk").values_list("pk", flat=True).first()


# The one index with the status in it is (status, automation, id). The queries below step into it at a given place and
# read on, at a cost that does not depend on how rare the status is. Asked with `=`, PostgreSQL may prefer to read every
# run in id order, hoping for an early match.

_FROM_A_PLACE_IN_THE_INDEX = """
    FROM runs_run run WHERE (run.status, run.automation_id, run.id) < (%s, {automation}, %s)
    ORDER BY run.status DESC, run.automation_id DESC, run.id DESC
"""
# Given a bare column there, SQLite steps in by the status alone. An expression has no affinity to get in its way.
_NEWEST_OF_EACH = f"""
    SELECT automation.id, (
        SELECT CASE WHEN run.status = %s AND run.automation_id = automation.id THEN run.id END
        {_FROM_A_PLACE_IN_THE_INDEX.format(automation="automation.id || ''")} LIMIT 1
    ) FROM automations_automation automation WHERE automation.id IN ({{ids}})
"""
_NEWEST_OF_ONE = f"""
    SELECT id FROM (
        SELECT run.id, run.status, run.automation_id {_FROM_A_PLACE_IN_THE_INDEX.format(automation="%s")} LIMIT %s
    ) nearest WHERE status = %s AND automation_id = %s
"""


def newest_of_each(status: str, automation_ids: Sequence[str], before: str = LATEST) -> dict[str, str]:
    """For each automation that has a run of this status, the id of its newest."""
    found: dict[str, str] = {}
    with connection.cursor() as cursor:
        for ids in chunks(automation_ids):
            cursor.execute(_NEWEST_OF_EACH.format(ids=", ".join(["%s"] * len(ids))), [status, status, before, *ids])
            found |= {automation_id: run_id for automation_id, run_id in cursor.fetchall() if run_id}
    return found


def newest_ids(status: str, automation_ids: Sequence[str], count: int, before: str = LATEST) -> list[str]:
    """Newest first. With several automations, `count` stays within SQLite's 500 terms for a UNION."""
    if len(automation_ids) > 1:
        newest = newest_of_each(status, automation_ids, before)
        automation_ids = sorted(newest, key=newest.__getitem__, reverse=True)[:count]
    if not automation_ids:
        return []
    # Each automation that ranks higher takes at least one of the places.
    values = [(status, id, before, count - rank, status, id) for rank, id in enumerate(automation_ids)]
    union = " UNION ALL ".join([_NEWEST_OF_ONE] * len(values))
    with connection.cursor() as cursor:
        cursor.execute(f"{union} ORDER BY id DESC LIMIT %s", [*(each for row in values for each in row), count])
        return [run_id for (run_id,) in cursor.fetchall()]
