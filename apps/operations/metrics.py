"""Prometheus metrics. They come from the database, so any web process answers for all machines."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import accumulate

from django.db.models import Count
from django.utils import timezone
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from apps.automation_services.health import HealthState, count_by_state
from apps.common.metrics import LATENESS_BUCKETS
from apps.engine.leases import live_workers
from apps.engine.models import MetricTotal
from apps.operations.alerts.watches import WATCHES
from apps.operations.models import Incident
from apps.polling.models import Poll, Poller
from apps.runs.models import UNFINISHED, Run, Status, WaitingReason

_RUN_OUTCOMES = (Status.SUCCEEDED, Status.STOPPED, Status.FAILED, Status.WAITING, Status.HELD)


def exposition() -> bytes:
    return generate_latest(_Database())


class _Database(Collector):
    def collect(self) -> Iterator[Metric]:
        yield from _backlog(timezone.now())
        yield _unhealthy_automations()
        yield from _totals()


def _backlog(now: datetime) -> Iterator[Metric]:
    """These read index ranges, so they cost as much as the backlog, however many automations there are."""
    due = Poller.unscoped.filter(lease="", due_at__lte=now)
    oldest = due.order_by("due_at").values_list("due_at", flat=True).first() or now
    for name, text, value in (
        ("shifts", "Workers with a live heartbeat.", live_workers().count()),
        ("polls_due", "Polls that are due and not started.", due.count()),
        ("polls_in_flight", "Polls that are under way.", Poller.unscoped.filter(lease__gt="").count()),
        ("oldest_due_poll_seconds", "How long the oldest due poll has waited.", (now - oldest).total_seconds()),
    ):
        yield GaugeMetricFamily(f"pollwright_{name}", text, value)

    runs = {status.value: Run.unscoped.filter(status=status).count() for status in UNFINISHED}
    yield _filled(GaugeMetricFamily("pollwright_runs_unfinished", "Runs that have not ended.", labels=["status"]), runs)
    waiting = Run.unscoped.filter(waiting_reason__isnull=False).values_list("waiting_reason").annotate(n=Count("*"))
    reasons = dict.fromkeys(WaitingReason.values, 0) | dict(waiting)
    yield _filled(
        GaugeMetricFamily("pollwright_runs_waiting", "Runs by what they wait for.", labels=["reason"]), reasons
    )
    found = Incident.unscoped.filter(state=Incident.State.OPEN).values_list("kind").annotate(Count("pk"))
    incidents = dict.fromkeys(WATCHES, 0) | dict(found)
    yield _filled(GaugeMetricFamily("pollwright_incidents", "Open alerts.", labels=["kind"]), incidents)


def _unhealthy_automations() -> Metric:
    counts = count_by_state()
    family = GaugeMetricFamily("pollwright_automations_unhealthy", "Automations with a problem.", labels=["state"])
    return _filled(family, {state.value: counts[state] for state in (HealthState.FAILING, HealthState.NEEDS_ATTENTION)})


def _totals() -> Iterator[Metric]:
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for kind, label, total in MetricTotal.objects.values_list("kind", "label", "total"):
        totals[kind][label] = total

    polls = {result: totals["polls"][result] for result in Poll.Result.values}
    yield _filled(CounterMetricFamily("pollwright_polls", "Polls committed.", labels=["result"]), polls)
    runs = {status.value: totals["runs"][status.value] for status in _RUN_OUTCOMES}
    yield _filled(CounterMetricFamily("pollwright_runs", "Times that a run ended or paused.", labels=["status"]), runs)
    counts = accumulate(totals["lateness"][str(bound)] for bound in LATENESS_BUCKETS)
    yield HistogramMetricFamily(
        "pollwright_poll_lateness_seconds",
        "From when a scheduled poll was due to when it began.",
        list(zip(map(floatToGoString, LATENESS_BUCKETS), counts, strict=True)),
        totals["lateness"]["milliseconds"] / 1000,
    )


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: Mapping[str, int]) -> Metric:
    for label, value in values.items():
        family.add_metric([label], value)
    return family
