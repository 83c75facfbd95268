"""`sort` and `hold_above`, which need all of a poll's events. Those of a long poll wait in the database meanwhile.

They are stored with their identities, so whichever poll finds them there, after a crash too, gives them their runs.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

from django.db.models.functions import Length

from apps.common import jsontext
from apps.common.db.chunking import CHUNK
from apps.common.offload import RECORD_SIZE, offload
from apps.common.work import MEGABYTE
from apps.expressions.coercion import as_number, as_time
from apps.expressions.paths import MISSING, Path
from apps.expressions.templates import as_text
from apps.polling.context import PollContext
from apps.polling.models import StagedEvent
from apps.runs.create import Event, NewRun
from apps.runs.models import HeldReason, Run, Status

SORTED_CHARACTERS = 200
BYTES_A_COMMIT = 4 * MEGABYTE


class StagedRow(NamedTuple):
    """A `StagedEvent` row."""

    id: str
    automation_id: str
    event_type: str
    key: str
    origin: str
    payload: bytes
    page_id: str
    sort_value: bytes
    is_listed_in_reverse: bool


class Staged(NamedTuple):
    """What is kept in memory of a staged event."""

    id: str
    size: int
    sort_value: Any
    is_listed_in_reverse: bool


Item = TypeVar("Item", Event, Staged)


def in_order(events: list[Event], sort: str | None) -> list[Event]:
    return _sorted(events, _sort_values(events, sort), sort) if sort else events


def is_listed_in_reverse(records: Sequence[Any], sort: str) -> bool:
    """Whether `sort` names a time, and the records are in exactly the opposite order of it."""
    path = Path.parse(sort.removeprefix("-"))
    values = (_sort_value(path.get(record)) for record in records)
    times = (as_time(value) for value in values if value is not None)
    is_reversed = False
    for above, below in pairwise(times):
        if above is None or below is None:
            return False
        if above != below:
            is_reversed = (above < below) == sort.startswith("-")
            if not is_reversed:
                return False
    return is_reversed


def staged_rows(events: list[Event], runs: list[NewRun], context: PollContext) -> list[StagedRow]:
    """Rows for the events, in place of these runs."""
    values = _sort_values(events, context.compiled_trigger.trigger.sort)
    return [
        StagedRow(
            id=run.id,
            automation_id=run.automation_id,
            event_type=run.event_type,
            key=run.key,
            origin=run.origin,
            payload=run.payload,
            page_id=run.page_id,
            sort_value=jsontext.dumps(context.masker.data(value)),
            is_listed_in_reverse=event.is_listed_in_reverse,
        )
        for event, run, value in zip(events, runs, values, strict=True)
    ]


async def list_staged(context: PollContext) -> list[Staged]:
    """The automation's staged events, in the order in which their runs start."""
    staged: list[Staged] = []
    while found := await context.batcher.submit(
        _list_after, (context.compiled.automation_id, staged[-1].id if staged else ""), CHUNK
    ):
        staged += found
    sort = context.compiled_trigger.trigger.sort
    if not sort:
        return staged
    return await offload(RECORD_SIZE * len(staged), _sorted, staged, [each.sort_value for each in staged], sort)


def in_commits(staged: list[Staged]) -> Iterator[list[str]]:
    """The ids, as many at a time as one commit should take."""
    ids: list[str] = []
    size = 0
    for each in staged:
        ids.append(each.id)
        size += each.size
        if len(ids) >= CHUNK or size >= BYTES_A_COMMIT:
            yield ids
            ids, size = [], 0
    if ids:
        yield ids


def load_staged(requests: list[list[str]]) -> list[list[StagedRow]]:
    """For each list of ids, their rows in that order."""
    found = StagedEvent.unscoped.filter(pk__in=[id for ids in requests for id in ids]).values_list(*StagedRow._fields)
    rows = {row.id: row for row in map(StagedRow._make, found)}
    return [[rows[id] for id in ids if id in rows] for ids in requests]


def have_floods(automation_ids: list[str]) -> list[bool]:
    floods = Run.unscoped.filter(status=Status.HELD, held_reason=HeldReason.FLOOD)
    return [floods.filter(automation=id).exists() for id in automation_ids]


def _list_after(requests: list[tuple[str, str]]) -> list[list[Staged]]:
    rows = StagedEvent.unscoped.order_by("pk").values_list(
        "pk", Length("payload"), "sort_value", "is_listed_in_reverse"
    )
    return [
        [
            Staged(id, size, jsontext.loads(bytes(value)), is_reversed)
            for id, size, value, is_reversed in rows.filter(automation=automation_id, pk__gt=last_id)[:CHUNK]
        ]
        for automation_id, last_id in requests
    ]


def _sort_values(events: Sequence[Event], sort: str | None) -> list[Any]:
    if not sort:
        return [None] * len(events)
    path = Path.parse(sort.removeprefix("-"))
    return [_sort_value(path.get(event.record)) for event in events]


def _sort_value(value: Any) -> Any:
    if value is MISSING or value in (None, ""):
        return None
    return value if isinstance(value, int | float) else as_text(value)[:SORTED_CHARACTERS]


def _sorted(items: list[Item], values: list[Any], sort: str) -> list[Item]:
    """By their values: as numbers if all are, else as times if all are, else as text. Those with none go last."""
    # Times are often good only to a second or a day, so the source's order has to settle those that are equal.
    in_reverse = [index for index, item in enumerate(items) if item.is_listed_in_reverse]
    in_turn = [index for index, item in enumerate(items) if not item.is_listed_in_reverse]
    present = [index for index in in_reverse[::-1] + in_turn if values[index] is not None]
    keys: dict[int, Any] = {}
    for read in (as_number, as_time, as_text):
        keys = {index: read(values[index]) for index in present}
        if None not in keys.values():
            break
    order = sorted(present, key=keys.__getitem__, reverse=sort.startswith("-"))
    return [items[index] for index in order] + [
        item for item, value in zip(items, values, strict=True) if value is None
    ]
