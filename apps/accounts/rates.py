"""Rate limits that hold across processes and machines."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from django.db import models, transaction
from django.utils import timezone

from apps.accounts.models import RateCount
from apps.common.db.bulk import BulkWriter
from apps.common.db.prepared import ListParam, Param, PreparedQuery
from apps.common.errors import ServiceError


class _RateCountRow(NamedTuple):
    name: str
    until: datetime
    count: int  # type: ignore[assignment]  # It hides `tuple.count`.


class _Total(NamedTuple):
    name: str
    count: int  # type: ignore[assignment]


_counts = BulkWriter(RateCount, _RateCountRow._fields)
_stored_counts = PreparedQuery(
    RateCount.objects.filter(name__in=ListParam("names"), until=Param("until", models.DateTimeField())), _Total
)


class RateLimited(ServiceError):
    code = "rate_limited"

    def __init__(self, message: str, retry_after: float) -> None:
        super().__init__(message)
        self.retry_after = retry_after


def spend(name: str, limit: int, seconds: int, message: str, amount: int = 1) -> None:
    """Counts `amount` against `limit` in each fixed span of `seconds`. Raises RateLimited, which counts nothing."""
    with transaction.atomic():
        totals, seconds_left = _add({name: amount}, seconds)
        if totals[name] > limit:
            raise RateLimited(message, seconds_left)


def spend_each(names: Sequence[str], limit: int, seconds: int, message: str) -> list[RateLimited | None]:
    """Counts one for each name, and returns the refusal of each that is past the limit. Use it in a transaction."""
    amounts = Counter(names)
    totals, seconds_left = _add(amounts, seconds)
    refusals = []
    for name in names:
        amounts[name] -= 1
        is_past = totals[name] - amounts[name] > limit
        refusals.append(RateLimited(message, seconds_left) if is_past else None)
    return refusals


def _add(amounts: Mapping[str, int], seconds: int) -> tuple[dict[str, int], float]:
    """The new totals, and the time until they start again. Rows are locked in the order of their names."""
    now = timezone.now().timestamp()
    end = (now // seconds + 1) * seconds
    until = datetime.fromtimestamp(end, UTC)
    _counts.add([_RateCountRow(name, until, amount) for name, amount in sorted(amounts.items())])
    return {row.name: row.count for row in _stored_counts.rows(names=amounts, until=until)}, end - now
