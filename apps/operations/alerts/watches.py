"""The kinds of trouble that owners are alerted to: when each begins, and when it is over."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple, Protocol

from django.db.models import Exists, Max, OuterRef, Q, QuerySet, Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from apps.automation_services.health import ProblemKind, health_by_id, silent_pollers
from apps.automations.models import Automation, Drop
from apps.credentials.models import Connection
from apps.operations.models import Incident
from apps.polling.models import Poller, SourceProblem
from apps.polling.problems import current_problems
from apps.runs.models import HeldReason, Run, Status

# Shorter outages are not worth a message.
POLLS_GRACE = timedelta(minutes=5)
RUNS_GRACE = timedelta(minutes=2)
WEBHOOKS_GRACE = timedelta(minutes=5)
FAILED_POLLS = 2
# How far back a failed run is still news.
LOOKBACK = timedelta(days=1)


class Observation(NamedTuple):
    """That an automation or a connection is in trouble, and when that last showed."""

    account_id: str
    subject_id: str
    seen_at: datetime


class Watch(Protocol):
    """The rules and the wording for one kind of incident."""

    failing: str
    # Empty if the trouble ends when a person deals with it, who then needs no message.
    recovered: str
    page: str

    def subjects(self) -> QuerySet:
        """All that can be in this trouble. The incident of one that is no longer among them ends without a message."""

    def observe(self, now: datetime) -> Iterable[Observation]: ...

    def is_well(self) -> Exists | Q | Value:
        """The condition on an Incident that its subject has recovered."""

    def reason(self, subject_id: str) -> str: ...


def _observed(subjects: QuerySet, now: datetime) -> Iterable[Observation]:
    return (Observation(account_id, id, now) for account_id, id in subjects.values_list("account_id", "pk"))


def _problems_in_words(automation_id: str, *kinds: str) -> str:
    problems = health_by_id([automation_id])[automation_id].problems
    return " ".join(str(problem) for problem in problems if problem.kind in kinds)


class Stalls:
    failing = "is switched on, but cannot start"
    recovered = "can start again"
    page = "automations/{id}"

    def subjects(self) -> QuerySet:
        return Automation.unscoped.filter(status=Automation.Status.ACTIVE)

    def observe(self, now: datetime) -> Iterable[Observation]:
        stalled = Automation.unscoped.filter(stalled_since__isnull=False)
        return _observed(stalled, now)

    def is_well(self) -> Exists:
        return Exists(Automation.unscoped.filter(pk=OuterRef("subject_id"), stalled_since=None))

    def reason(self, subject_id: str) -> str:
        return _problems_in_words(subject_id, ProblemKind.STALLED)


class Polls:
    failing = "keeps failing to poll"
    recovered = "is polling again"
    page = "automations/{id}"

    def subjects(self) -> QuerySet:
        return Automation.unscoped.filter(status=Automation.Status.ACTIVE, poller__due_at__isnull=False)

    def observe(self, now: datetime) -> Iterable[Observation]:
        lasting = Q(failures__gte=FAILED_POLLS, failing_since__lte=now - POLLS_GRACE)
        # Once the owners know, any failure puts the recovery off.
        known = Incident.unscoped.filter(kind=Incident.Kind.POLLS, state=Incident.State.OPEN).values("subject_id")
        pollers = Poller.unscoped.filter(lasting | Q(pk__in=known), failures__gt=0, due_at__isnull=False)
        return _observed(pollers, now)

    def is_well(self) -> Exists:
        return Exists(Poller.unscoped.filter(pk=OuterRef("subject_id"), failures=0))

    def reason(self, subject_id: str) -> str:
        return _problems_in_words(subject_id, ProblemKind.POLLS)


class Webhooks:
    failing = "is refusing webhooks"
    recovered = "has stopped refusing webhooks"
    page = "automations/{id}"

    def subjects(self) -> QuerySet:
        return Automation.unscoped.filter(status=Automation.Status.ACTIVE)

    def observe(self, now: datetime) -> Iterable[Observation]:
        refusing = self.subjects().filter(dropped_as=Drop.REFUSED, first_dropped_at__lte=now - WEBHOOKS_GRACE)
        return _observed(refusing, now)

    def is_well(self) -> Exists:
        return Exists(Automation.unscoped.filter(pk=OuterRef("subject_id")).exclude(dropped_as=Drop.REFUSED))

    def reason(self, subject_id: str) -> str:
        problem = _problems_in_words(subject_id, ProblemKind.REFUSED)
        return f"{problem} A refused webhook is not kept, so its sender must send it again.".strip()


class Runs:
    failing = "has runs that failed"
    recovered = "has runs that succeed again"
    page = "automations/{id}"

    def subjects(self) -> QuerySet:
        return Automation.unscoped.all()

    def observe(self, now: datetime) -> Iterable[Observation]:
        failing = Run.unscoped.filter(failing_since__isnull=False, is_test=False)
        is_lasting = Q(failing_since__lte=now - RUNS_GRACE)
        is_final = Q(status=Status.FAILED, auto_retry_at=None)
        is_recent = Q(finished_at=None) | Q(finished_at__gte=now - LOOKBACK)
        # A run that is retrying has not finished, and is in trouble now.
        groups = failing.filter(is_lasting | is_final, is_recent).values_list("account", "automation")
        return map(Observation._make, groups.annotate(seen_at=Max(Coalesce("finished_at", Value(now)))))

    def is_well(self) -> Exists:
        return Exists(
            Run.unscoped.filter(
                automation=OuterRef("subject_id"),
                status__in=[Status.SUCCEEDED, Status.STOPPED],
                is_test=False,
                finished_at__gt=OuterRef("seen_at"),
            )
        )

    def reason(self, subject_id: str) -> str:
        return _problems_in_words(subject_id, ProblemKind.RETRYING, ProblemKind.FAILED)


class Floods:
    failing = "has runs that are held as a flood"
    recovered = ""
    page = "automations/{id}"

    def _held(self) -> QuerySet[Run]:
        return Run.unscoped.filter(status=Status.HELD, held_reason=HeldReason.FLOOD)

    def subjects(self) -> QuerySet:
        return Automation.unscoped.filter(Exists(self._held().filter(automation=OuterRef("pk"))))

    def observe(self, now: datetime) -> Iterable[Observation]:
        groups = self._held().values_list("account", "automation")
        return map(Observation._make, groups.annotate(seen_at=Max("created_at")))

    def is_well(self) -> Value:
        return Value(False)

    def reason(self, subject_id: str) -> str:
        return f"{_problems_in_words(subject_id, ProblemKind.FLOOD)} Held runs wait until you release or discard them."


class Silences:
    failing = "has found nothing new"
    recovered = "is finding new records again"
    page = "automations/{id}"

    def subjects(self) -> QuerySet:
        return Automation.unscoped.filter(status=Automation.Status.ACTIVE, published__alert_after_silence__isnull=False)

    def observe(self, now: datetime) -> Iterable[Observation]:
        return _observed(silent_pollers(Value(now)), now)

    def is_well(self) -> Exists:
        return Exists(Poller.unscoped.filter(pk=OuterRef("subject_id"), last_event_at__gt=OuterRef("seen_at")))

    def reason(self, subject_id: str) -> str:
        return _problems_in_words(subject_id, ProblemKind.SILENCE)


class SourceProblems:
    """Each kind has incidents of its own, so that one that lasts for a week hides no other."""

    failing = "has a problem with its source"
    page = "automations/{id}"

    def __init__(self, kind: SourceProblem.Kind) -> None:
        self._kind = kind
        self.recovered = f"no longer shows the problem “{kind.label}”"

    def _problems(self, automation_field: str) -> QuerySet[SourceProblem]:
        return current_problems(timezone.now()).filter(kind=self._kind, automation=OuterRef(automation_field))

    def subjects(self) -> QuerySet:
        problems = self._problems("pk")
        is_dismissed = Exists(problems) & ~Exists(problems.filter(is_dismissed=False))
        return Automation.unscoped.filter(status=Automation.Status.ACTIVE).exclude(is_dismissed)

    def observe(self, now: datetime) -> Iterable[Observation]:
        lasting = current_problems(now).filter(kind=self._kind, is_dismissed=False, since__lte=now - POLLS_GRACE)
        return _observed(self.subjects().filter(pk__in=lasting.values("automation")), now)

    def is_well(self) -> Q:
        return ~Q(Exists(self._problems("subject_id")))

    def reason(self, subject_id: str) -> str:
        return _problems_in_words(subject_id, self._kind)


class Connections:
    failing = "cannot get a token"
    recovered = "works again"
    page = "connections"

    def subjects(self) -> QuerySet:
        return Connection.unscoped.all()

    def observe(self, now: datetime) -> Iterable[Observation]:
        broken = Connection.unscoped.exclude(error="")
        return _observed(broken, now)

    def is_well(self) -> Exists:
        return Exists(Connection.unscoped.filter(pk=OuterRef("subject_id"), error=""))

    def reason(self, subject_id: str) -> str:
        return Connection.unscoped.filter(pk=subject_id).values_list("error", flat=True).first() or ""


WATCHES: dict[str, Watch] = {
    Incident.Kind.STALLED: Stalls(),
    Incident.Kind.POLLS: Polls(),
    Incident.Kind.WEBHOOKS: Webhooks(),
    Incident.Kind.RUNS: Runs(),
    Incident.Kind.FLOOD: Floods(),
    Incident.Kind.SILENCE: Silences(),
    Incident.Kind.CONNECTION: Connections(),
    **{kind: SourceProblems(kind) for kind in SourceProblem.Kind},
}
