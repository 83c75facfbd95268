"""Stopping a long poll between two requests, once its lease is gone or its account may no longer poll."""

import time
from typing import NamedTuple

from django.utils import timezone

from apps.billing.metering import quotas_for
from apps.common.db.batcher import DbBatcher
from apps.common.db.prepared import IDS, PreparedQuery
from apps.common.errors import ServiceError
from apps.polling.claim import ClaimedPoll
from apps.polling.models import Poller
from apps.runs.state import LeaseLost

SECONDS_BETWEEN_CHECKS = 1


class Interrupted(Exception):
    """A poll's account has been suspended, or has filled its storage, since the poll began."""

    def __init__(self, refusal: ServiceError) -> None:
        self.refusal = refusal


class InterruptionCheck:
    """What a poll awaits before each request. Most polls are over before it would ask the database."""

    def __init__(self, claimed: ClaimedPoll, batcher: DbBatcher) -> None:
        self.claimed, self.batcher = claimed, batcher
        # From the claim, because the worker may have been frozen since.
        self._checked_at = claimed.claimed_at

    async def __call__(self) -> None:
        """Raises LeaseLost or Interrupted."""
        now = time.monotonic()
        if now - self._checked_at >= SECONDS_BETWEEN_CHECKS:
            # The batcher raises a result that is an exception.
            await self.batcher.submit(_reasons_to_stop, self.claimed)
            self._checked_at = now


class _Lease(NamedTuple):
    automation_id: str
    lease: str


_leases = PreparedQuery(Poller.unscoped.filter(pk__in=IDS), _Lease)


def _reasons_to_stop(polls: list[ClaimedPoll]) -> list[Exception | None]:
    leases = dict(_leases.rows(ids=[claimed.poller.automation_id for claimed in polls]))
    quotas = quotas_for((claimed.compiled.account_id for claimed in polls), timezone.now())

    def reason(claimed: ClaimedPoll) -> Exception | None:
        if leases.get(claimed.poller.automation_id) != claimed.lease:
            return LeaseLost()
        refusal = quotas[claimed.compiled.account_id].refusal_to_read()
        return Interrupted(refusal) if refusal else None

    return [reason(claimed) for claimed in polls]
