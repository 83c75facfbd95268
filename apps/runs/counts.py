"""Counting runs for people: how many came to what in a period, and what the waiting ones wait for."""

from datetime import datetime

from django.db.models import Count, Max, QuerySet

from apps.automations.models import Automation
from apps.common.ids import first_id_at
from apps.runs.models import Run, Status


def _runs_of(automations: QuerySet[Automation]) -> QuerySet[Run]:
    return Run.unscoped.filter(automation__in=automations.values("pk"), is_test=False)


def count_in_period(automations: QuerySet[Automation], status: str, start: datetime, end: datetime) -> dict[str, int]:
    """By automation, the most first. A failed run counts when it failed, and any other when it began."""
    runs = _runs_of(automations).filter(status=status) if status else _runs_of(automations)
    if status == Status.FAILED:
        runs = runs.filter(finished_at__range=(start, end))
    else:
        runs = runs.filter(pk__gte=first_id_at("run", start), created_at__lte=end)
    return dict(runs.values_list("automation").annotate(count=Count("*")).order_by("-count"))


def waiting_groups(automations: QuerySet[Automation], limit: int) -> list[tuple[int, Run]]:
    """For each automation and reason to wait, how many runs do and the newest of them. The largest groups go first."""
    runs = _runs_of(automations).filter(status__in=[Status.QUEUED, Status.WAITING, Status.HELD])
    kinds = runs.values("automation", "status", "held_reason", "waiting_reason")
    groups = list(kinds.annotate(count=Count("*"), newest=Max("pk")).order_by("-count")[:limit])
    newest = Run.unscoped.select_related("automation").in_bulk([group["newest"] for group in groups])
    return [(group["count"], newest[group["newest"]]) for group in groups if group["newest"] in newest]
