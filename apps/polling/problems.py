"""Storing what polls find amiss with a source although they succeed, for health and alerts."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Expression, Q, QuerySet
from django.utils import timezone

from apps.accounts.actors import Actor
from apps.accounts.models import Role
from apps.automations.models import Automation
from apps.common.jsontext import storable
from apps.polling.models import SourceProblem

# No later poll can show that nothing was missed, so these end with time.
LOSSES = (SourceProblem.Kind.OVERFLOW, SourceProblem.Kind.SHARED_KEY)
LOSS_LASTS = timedelta(days=7)


class ProblemChange(NamedTuple):
    """A problem that a poll has found or, with no cause, found to be over."""

    automation_id: str
    source_id: str
    kind: str
    cause: str


def save_problems(changes: Iterable[ProblemChange]) -> None:
    for automation_id, source_id, kind, cause in changes:
        now, stored = timezone.now(), SourceProblem.unscoped.filter(source=source_id, kind=kind)
        until = now + LOSS_LASTS if kind in LOSSES else None
        # One that goes on stays dismissed, since some sources do replace their whole listing.
        if until and stored.filter(until__gt=now).update(until=until):
            continue
        stored.delete()
        if cause:
            SourceProblem.unscoped.create(
                automation_id=automation_id,
                source_id=source_id,
                kind=kind,
                cause=storable(cause),
                since=now,
                until=until,
            )


def current_problems(now: datetime | Expression) -> QuerySet[SourceProblem]:
    """The problems that have not ended, dismissed or not, of all accounts."""
    return SourceProblem.unscoped.filter(Q(until=None) | Q(until__gt=now), source__replaced_version_id="")


def dismiss_problems(actor: Actor, automation: Automation, kind: str) -> None:
    """Takes the automation's problems of one kind out of its health, until they end and begin again."""
    actor.require(Role.EDITOR)
    problems = SourceProblem.objects.of(actor.account).filter(automation=automation, kind=kind)
    if kind in SourceProblem.Kind.values and problems.update(is_dismissed=True):
        actor.audit("dismissed a problem of", automation)
