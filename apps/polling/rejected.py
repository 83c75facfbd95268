"""Trying a version's filter on stored records, to know what publishing it would send."""

from collections.abc import Sequence
from typing import NamedTuple

from asgiref.sync import async_to_sync
from django.db.models import QuerySet

from apps.automations.compiled import CompiledVersion
from apps.common import jsontext
from apps.common.errors import ExecutionError
from apps.credentials.masking import unpack
from apps.expressions.scope import Scope
from apps.polling.models import Seen
from apps.polling.trigger import CompiledTrigger, record_sources
from apps.runs.create import Event

# Someone is waiting for the answer, so only this much is tried.
MAX_TRIED_RECORDS = 20_000
MAX_TRIED_BYTES = 8 * 2**20


class Estimate(NamedTuple):
    """A number of records, which is an upper limit unless it is exact."""

    records: int
    is_exact: bool = True


def filter_rejections(compiled: CompiledVersion, events: Sequence[Event]) -> list[str | None]:
    """For each event, why the version's filter rejects it, or None. Raises ExecutionError."""
    filter = compiled.derived(CompiledTrigger).filter
    if filter is None or not events:
        return [None] * len(events)
    scopes = [
        Scope(compiled.account_id, compiled.variables(each.record) | {"event": each.summary()}) for each in events
    ]
    return async_to_sync(filter.rejections)(scopes, [each.record for each in events])


def count_newly_passing(compiled: CompiledVersion) -> Estimate:
    """How many rejected records would fire as new under this version. Do not call it inside a transaction."""
    trigger = compiled.poll_trigger
    if trigger is None or {"created", "starts_matching"}.isdisjoint(trigger.fires_on):
        return Estimate(0)
    hows = [Seen.How.REJECTED, Seen.How.UNMATCHED] if trigger.has_threshold else [Seen.How.REJECTED]
    rejected = Seen.objects.of(compiled.account_id).filter(source__in=record_sources(compiled), how__in=hows)
    # `until_known` reads on past a page where a record fires, so it may come to any that it has ever rejected.
    reads_until_known = compiled.derived(CompiledTrigger).reads_until_known
    if not reads_until_known:
        rejected = rejected.filter(left_at=None)
    total = rejected.count()
    if not total or not trigger.filter:
        return Estimate(total, is_exact=not reads_until_known)
    if compiled.derived(CompiledTrigger).filter_reads_parent:
        return Estimate(total, is_exact=False)

    tried = _stored_events(rejected)
    try:
        still_rejected = sum(reason is not None for reason in filter_rejections(compiled, tried))
    except ExecutionError:
        return Estimate(total, is_exact=False)
    return Estimate(max(total - still_rejected, 0), is_exact=len(tried) == total and not reads_until_known)


def _stored_events(rejected: QuerySet[Seen]) -> list[Event]:
    """The first of the records, as far as the limits go. Release 0.1.0 did not store a rejected record."""
    events, size = [], 0
    stored = rejected.filter(record__isnull=False).values_list("key", "record")
    for key, packed in stored[:MAX_TRIED_RECORDS].iterator(chunk_size=200):
        assert packed is not None
        record = unpack(packed)
        events.append(Event("created", record, key))
        size += len(jsontext.dumps(record))
        if size > MAX_TRIED_BYTES:
            break
    return events
