"""An automation's health: what is failing, and what waits for a person.

The site, the API, the assistant and the metrics all read it here. It is worked out from the rows that polls and runs
write anyway, in the same few queries for any number of automations.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Generic, NamedTuple, TypeVar

from django.db import models
from django.db.models import Count, Exists, Expression, F, Max, Min, OuterRef, Q, QuerySet, Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from apps.automation_services import dropped_webhooks
from apps.automations.models import Automation, Drop, Version
from apps.billing.metering import STORAGE_CURE, quotas_for
from apps.billing.models import Subscription
from apps.common.db.chunking import chunks
from apps.common.db.prepared import IDS, NOW, PreparedQuery, PrimaryKey
from apps.common.durations import in_words
from apps.common.jsontext import storable
from apps.common.wording import counted
from apps.polling import history
from apps.polling.models import Poller, SourceProblem
from apps.polling.problems import current_problems
from apps.runs.models import UNDER_WAY, HeldReason, LaneKind, LaneQueue, Run, Status, WaitingReason
from apps.runs.queues import LaneDelay, lane_delays

Row = TypeVar("Row")
# The ids of some automations, or None for those of all accounts.
_Scope = Collection[str] | None


class HealthState(models.TextChoices):
    OK = "ok"
    FAILING = "failing"
    NEEDS_ATTENTION = "needs_attention", "Needs attention"


class ProblemKind(models.TextChoices):
    """The kinds of problem other than those of `SourceProblem`."""

    STALLED = "stalled"
    POLLS = "polls"
    REFUSED = "refused"
    RATE_LIMITED = "rate_limited"
    RETRYING = "retrying"
    FAILED = "failed"
    STORAGE_FULL = "storage_full"
    STORAGE = "storage"
    SUSPENDED = "suspended"
    FLOOD = "flood"
    ALLOWANCE = "allowance"
    APPROVAL = "approval"
    LIMIT = "limit"
    FILTERED = "filtered"
    SILENCE = "silence"


_FAILURES = (
    ProblemKind.STALLED,
    ProblemKind.POLLS,
    ProblemKind.REFUSED,
    ProblemKind.RATE_LIMITED,
    ProblemKind.RETRYING,
    ProblemKind.FAILED,
)
# Runs with these problems keep their turn, so later ones wait behind them.
_BLOCKING = (ProblemKind.RETRYING, *HeldReason)
# The most pressing first.
PROBLEM_KINDS = (
    *_FAILURES,
    ProblemKind.STORAGE_FULL,
    ProblemKind.STORAGE,
    ProblemKind.SUSPENDED,
    ProblemKind.FLOOD,
    ProblemKind.ALLOWANCE,
    *SourceProblem.Kind,
    ProblemKind.APPROVAL,
    ProblemKind.LIMIT,
    ProblemKind.FILTERED,
    ProblemKind.SILENCE,
)
# Polls that take turns under a rate limit are held back for a moment all the time.
_NOTABLE_DELAY = timedelta(minutes=1)
# A filter is there to reject webhooks. It is suspect only if it has rejected this many and the automation has no run.
_NOTABLE_REJECTIONS = 10
# What is said of one run, and of several.
_OF_RUNS = {
    ProblemKind.RETRYING: ("is failing and will be retried", "are failing and will be retried"),
    ProblemKind.FAILED: ("has failed", "have failed"),
    ProblemKind.STORAGE: ("is held until there is storage for it", "are held until there is storage for them"),
    ProblemKind.SUSPENDED: ("is held while the account is suspended", "are held while the account is suspended"),
    ProblemKind.FLOOD: ("is held as a flood", "are held as a flood"),
    ProblemKind.ALLOWANCE: ("is held until there are actions for it", "are held until there are actions for them"),
    ProblemKind.APPROVAL: ("is waiting for an approval or a callback", "are waiting for an approval or a callback"),
    ProblemKind.LIMIT: ("is held by the trigger's limit", "are held by the trigger's limit"),
}


@dataclass
class Problem:
    """One thing that is wrong with one automation."""

    automation_id: str
    kind: ProblemKind | SourceProblem.Kind
    message: str
    since: datetime | None
    # The error in full, where there is one.
    cause: str = ""
    # How many runs it concerns, and the newest of them.
    runs: int = 0
    run_id: str | None = None
    next_try_at: datetime | None = None
    # The runs behind these, which have no problem of their own and wait for a worker or for an earlier run.
    queued_runs: int = 0

    @property
    def state(self) -> HealthState:
        return HealthState.FAILING if self.kind in _FAILURES else HealthState.NEEDS_ATTENTION

    @property
    def can_be_dismissed(self) -> bool:
        return isinstance(self.kind, SourceProblem.Kind)

    def __str__(self) -> str:
        return f"{self.message}. {self.cause}".strip()


@dataclass
class Health:
    """An automation's problems, the most pressing first."""

    problems: list[Problem] = field(default_factory=list)

    @property
    def state(self) -> HealthState:
        return self.problems[0].state if self.problems else HealthState.OK

    @property
    def reason(self) -> str | None:
        return str(self.problems[0]) if self.problems else None

    @property
    def since(self) -> datetime | None:
        return self.problems[0].since if self.problems else None

    @property
    def waiting_runs(self) -> int:
        """How many runs the problems hold up. A batch is one run, however many records it has."""
        return sum(problem.runs + problem.queued_runs for problem in self.problems)

    @property
    def can_retry(self) -> bool:
        return any(problem.kind in (ProblemKind.RETRYING, ProblemKind.FAILED) for problem in self.problems)


def health_of(automation: Automation) -> Health:
    return health_by_id([automation.pk])[automation.pk]


def health_by_id(automation_ids: Iterable[str] | QuerySet) -> defaultdict[str, Health]:
    """The health of each of these automations. Only those with a problem are among its keys to begin with."""
    if isinstance(automation_ids, QuerySet):
        automation_ids = automation_ids.values_list("pk", flat=True)
    healths = _healths(list(automation_ids))
    _add_causes([problem for health in healths.values() for problem in health.problems])
    _add_queued_runs(healths)
    return healths


def in_state(state: str, healths: dict[str, Health]) -> Q:
    """A condition on automations, given the healths of all that it will be applied to."""
    if state == HealthState.OK:
        return ~Q(pk__in=[id for id, health in healths.items() if health.state != state])
    return Q(pk__in=[id for id, health in healths.items() if health.state == state])


def count_by_state() -> Counter[str]:
    """How many automations of all accounts are failing, and how many need attention."""
    return Counter(health.state for health in _healths(None).values())


def taking_baseline(automation_ids: Iterable[str]) -> set[str]:
    """Those of the automations that have not finished their baseline. That is no problem, but people should know."""
    return {row.pk for row in _taking_baseline.rows(ids=automation_ids)}


def silent_pollers(now: Expression) -> QuerySet:
    """The pollers of active automations that have found nothing for longer than their `alert_after_silence`."""
    versions = Version.unscoped.filter(alert_after_silence__isnull=False)
    pollers = Poller.unscoped.filter(automation__published__in=versions, automation__status=Automation.Status.ACTIVE)
    return pollers.annotate(
        silent_since=Coalesce("last_event_at", "automation__published__published_at"),
        allowed_silence=F("automation__published__alert_after_silence"),
    ).filter(silent_since__lte=now - F("allowed_silence"))


class _ScopedQuery(Generic[Row]):
    """A prepared query of rows that belong to automations. Every answer of the API about one makes all of these."""

    def __init__(self, queryset: QuerySet, row_type: type[Row]) -> None:
        self._of_all = PreparedQuery(queryset, row_type)
        self._of_some = PreparedQuery(queryset.filter(automation__in=IDS), row_type)

    def rows(self, scope: _Scope, **params: Any) -> list[Row]:
        return self._of_all.rows(**params) if scope is None else self._of_some.rows(ids=scope, **params)


class _OfAutomation(NamedTuple):
    automation_id: str


class _OfAccount(NamedTuple):
    automation_id: str
    account_id: str


class _Stall(NamedTuple):
    automation_id: str
    since: datetime
    cause: str


class _FailingPoller(NamedTuple):
    automation_id: str
    failures: int
    failing_since: datetime | None
    due_at: datetime | None


class _DroppedWebhooks(NamedTuple):
    automation_id: str
    kind: str
    number: int
    since: datetime
    cause: str


class _SourceProblems(NamedTuple):
    """The problems of one kind that an automation's sources have."""

    automation_id: str
    kind: str
    first_since: datetime
    one_cause: str


class _Silence(NamedTuple):
    automation_id: str
    silent_since: datetime
    allowed_silence: timedelta


class _RunGroup(NamedTuple):
    """An automation's runs that have one kind of problem."""

    automation_id: str
    kind: str
    runs: int
    since: datetime
    newest_id: str


class _NextTry(NamedTuple):
    automation_id: str
    first_due_at: datetime | None


def _groups_of(runs: QuerySet[Run], kind: ProblemKind | F, since: str) -> _ScopedQuery[_RunGroup]:
    groups = runs.values("automation_id", kind=kind if isinstance(kind, F) else Value(kind.value))
    return _ScopedQuery(groups.annotate(runs=Count("*"), since=Min(since), newest_id=Max("pk")), _RunGroup)


_pollers = Poller.unscoped.all()
_taking_baseline = PreparedQuery(_pollers.filter(pk__in=IDS, is_taking_baseline=True), PrimaryKey)
_in_lane_queues = _ScopedQuery(LaneQueue.unscoped.all(), _OfAutomation)
# Every automation has a poller.
_stalled = _ScopedQuery(
    _pollers.filter(automation__stalled_since__isnull=False).annotate(
        since=F("automation__stalled_since"), cause=F("automation__stall_reason")
    ),
    _Stall,
)
_failing_pollers = _ScopedQuery(_pollers.filter(failures__gt=0), _FailingPoller)
_with_limited_storage = _ScopedQuery(
    _pollers.filter(Exists(Subscription.unscoped.filter(pk=OuterRef("account_id"), plan__storage_mb__isnull=False))),
    _OfAccount,
)
_silent = _ScopedQuery(silent_pollers(NOW), _Silence)
_source_problems = _ScopedQuery(
    current_problems(NOW)
    .filter(is_dismissed=False)
    .values("automation_id", "kind")
    .annotate(first_since=Min("since"), one_cause=Min("cause")),
    _SourceProblems,
)
# A test run is watched by whoever started it.
_runs = Run.unscoped.filter(is_test=False)
_dropping_webhooks = _ScopedQuery(
    _pollers.filter(
        Q(automation__dropped_as=Drop.REFUSED)
        | Q(~Exists(_runs.filter(automation=OuterRef("pk"))), automation__dropped_count__gte=_NOTABLE_REJECTIONS),
        automation__first_dropped_at__isnull=False,
        automation__status=Automation.Status.ACTIVE,
    ).annotate(
        kind=F("automation__dropped_as"),
        number=F("automation__dropped_count"),
        since=F("automation__first_dropped_at"),
        cause=F("automation__drop_reason"),
    ),
    _DroppedWebhooks,
)
_failing = _runs.filter(failing_since__isnull=False)
_retrying = _failing.filter(status__in=UNDER_WAY)
_next_tries = PreparedQuery(
    _retrying.filter(automation__in=IDS).values("automation_id").annotate(first_due_at=Min("due_at")), _NextTry
)
_RUN_GROUPS = (
    _groups_of(_failing.filter(status=Status.FAILED), ProblemKind.FAILED, "failing_since"),
    _groups_of(_retrying, ProblemKind.RETRYING, "failing_since"),
    # Collecting records is what a batch is for.
    _groups_of(_runs.filter(status=Status.HELD).exclude(held_reason=HeldReason.BATCH), F("held_reason"), "created_at"),
    _groups_of(_runs.filter(waiting_reason=WaitingReason.VALUE), ProblemKind.APPROVAL, "created_at"),
)


def _healths(scope: _Scope) -> defaultdict[str, Health]:
    now = timezone.now()
    in_queues = {row.automation_id for row in _in_lane_queues.rows(scope)}
    held_back = {id: delays for ids in chunks(in_queues) for id, delays in lane_delays(ids, now).items()}
    problems = [
        *_stalls(scope),
        *_failing_polls(scope),
        *_dropped_webhooks(scope),
        *_rate_limited_polls(held_back),
        *_problems_of_runs(scope, held_back),
        *_full_storage(scope, now),
        *_problems_of_sources(scope, now),
        *_silences(scope, now),
    ]
    healths: defaultdict[str, Health] = defaultdict(Health)
    for problem in sorted(problems, key=lambda problem: PROBLEM_KINDS.index(problem.kind)):
        healths[problem.automation_id].problems.append(problem)
    return healths


def _stalls(scope: _Scope) -> Iterator[Problem]:
    for automation_id, since, cause in _stalled.rows(scope):
        yield Problem(automation_id, ProblemKind.STALLED, "It is switched on, but cannot start", since, cause)


def _failing_polls(scope: _Scope) -> Iterator[Problem]:
    for automation_id, failures, since, due_at in _failing_pollers.rows(scope):
        message = "The last poll failed" if failures == 1 else f"The last {failures:,} polls failed"
        yield Problem(automation_id, ProblemKind.POLLS, message, since, next_try_at=due_at)


def _dropped_webhooks(scope: _Scope) -> Iterator[Problem]:
    for automation_id, kind, number, since, cause in _dropping_webhooks.rows(scope):
        yield Problem(automation_id, ProblemKind(kind), dropped_webhooks.in_words(kind, number), since, cause)


def _rate_limited_polls(held_back: dict[str, list[LaneDelay]]) -> Iterator[Problem]:
    message = "Polls are held back by the source's rate limit"
    for automation_id, its_delays in held_back.items():
        limits = [each for each in its_delays if each.holds_poll and each.reason == LaneKind.LIMITED]
        limit = max(limits, key=lambda each: each.until, default=None)
        if limit and limit.until - limit.since > _NOTABLE_DELAY:
            yield Problem(
                automation_id, ProblemKind.RATE_LIMITED, message, limit.since, limit.error, next_try_at=limit.until
            )


def _problems_of_runs(scope: _Scope, held_back: dict[str, list[LaneDelay]]) -> list[Problem]:
    problems = [_problem_of_runs(group) for query in _RUN_GROUPS for group in query.rows(scope)]
    retrying = {problem.automation_id: problem for problem in problems if problem.kind == ProblemKind.RETRYING}
    for automation_id, first_due_at in _next_tries.rows(ids=retrying) if retrying else ():
        # Runs that a lane holds back have no due time of their own.
        turns = [each.until for each in held_back.get(automation_id, ()) if not each.holds_poll]
        retrying[automation_id].next_try_at = min(turns, default=first_due_at)
    return problems


def _problem_of_runs(group: _RunGroup) -> Problem:
    kind = ProblemKind(group.kind)
    of_one, of_several = _OF_RUNS[kind]
    message = f"{counted(group.runs, 'run')} {of_one if group.runs == 1 else of_several}"
    return Problem(group.automation_id, kind, message, group.since, runs=group.runs, run_id=group.newest_id)


def _full_storage(scope: _Scope, now: datetime) -> Iterator[Problem]:
    limited = _with_limited_storage.rows(scope)
    quotas = quotas_for((row.account_id for row in limited), now)
    message = "The account's storage is full, so polls wait and webhooks are refused"
    for automation_id, account_id in limited:
        if quotas[account_id].is_full:
            yield Problem(automation_id, ProblemKind.STORAGE_FULL, message, None, STORAGE_CURE)


def _problems_of_sources(scope: _Scope, now: datetime) -> Iterator[Problem]:
    for row in _source_problems.rows(scope, now=now):
        kind = SourceProblem.Kind(row.kind)
        yield Problem(row.automation_id, kind, kind.label, row.first_since, row.one_cause)


def _silences(scope: _Scope, now: datetime) -> Iterator[Problem]:
    for automation_id, since, allowed in _silent.rows(scope, now=now):
        message = f"The source has given nothing new for over {in_words(allowed.total_seconds())}"
        yield Problem(automation_id, ProblemKind.SILENCE, message, since)


def _add_causes(problems: list[Problem]) -> None:
    of_polls = {problem.automation_id: problem for problem in problems if problem.kind == ProblemKind.POLLS}
    for automation_ids in chunks(of_polls):
        for automation_id, error in history.last_errors(automation_ids).items():
            of_polls[automation_id].cause = storable(error)
    of_runs = {
        problem.run_id: problem for problem in problems if problem.run_id and problem.state == HealthState.FAILING
    }
    for run_ids in chunks(of_runs):
        for run_id, error in Run.unscoped.filter(pk__in=run_ids).values_list("pk", "error"):
            of_runs[run_id].cause = error


def _add_queued_runs(healths: dict[str, Health]) -> None:
    """Counts the runs that pile up behind those that are retrying or held, under the most pressing such problem."""
    behind = Q(status=Status.QUEUED) | Q(waiting_reason__in=[WaitingReason.TURN, WaitingReason.RATE])
    runs = Run.unscoped.filter(behind, status__in=[Status.QUEUED, Status.WAITING], is_test=False, failing_since=None)
    blocking = {
        id: problem
        for id, health in healths.items()
        if (problem := next((each for each in health.problems if each.kind in _BLOCKING), None))
    }
    for automation_ids in chunks(blocking):
        counts = runs.filter(automation__in=automation_ids).values_list("automation").annotate(count=Count("*"))
        for automation_id, count in counts:
            blocking[automation_id].queued_runs = count
