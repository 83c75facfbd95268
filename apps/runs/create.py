"""Creating runs: for the events that a poll finds, and by hand, by webhook, by the clock or as a batch."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from django.db import transaction
from django.utils import timezone

from apps.automations.compiled import CompiledVersion, compiled_versions
from apps.automations.versions import published_version_ids
from apps.billing.metering import Quota, quotas_for
from apps.billing.storage import ROW_BYTES, count_stored
from apps.common import jsontext
from apps.common.db.bulk import BulkWriter
from apps.common.db.chunking import chunks
from apps.common.ids import new_id
from apps.credentials.loading import credentials_for
from apps.credentials.masking import Masker, secrets_in, unpack, unpack_masked
from apps.runs.files import share_event_files
from apps.runs.models import HeldReason, Page, Run, Status, Timer
from apps.runs.order import BATCH_EVENT, ready_for_batch
from apps.runs.storage import delete_runs
from apps.schedules.timetable import Timetable

MAX_BATCH_RECORDS = 10_000
MAX_BATCH_BYTES = 20 * 1024 * 1024
# A fire that is later than this was missed during downtime, and is dropped if its window has closed since.
PUNCTUAL_SECONDS = 60
TIMERS_AT_ONCE = 100


class Event(msgspec.Struct):
    """Something that happened to a record, and starts a run."""

    type: str
    record: Any
    key: str = ""
    previous: Any = None
    changes: dict[str, Any] = {}
    # The `headers` and `query` of an inbound webhook.
    request: dict[str, Any] | None = None
    # What the trigger's `each` listed, and this record belongs to.
    parent: dict[str, Any] | None = None
    origin: str = ""
    page_id: str = ""
    # The secrets that the stored event echoes.
    secrets: Sequence[str] = ()
    depth: int = 1
    # Whether its source lists by the time that `sort` names, in the opposite direction.
    is_listed_in_reverse: bool = False

    def summary(self) -> dict[str, Any]:
        """The `event` of expressions."""
        summary = {"type": self.type, "key": self.key or None, "previous": self.previous, "changes": self.changes}
        return summary | self.request if self.request else summary

    def payload(self) -> list[Any]:
        """What a run stores of it: the record, and then the fields that follow `key`, in their order."""
        payload = [self.record, self.previous, self.changes]
        if self.parent is not None:
            return [*payload, self.request, self.parent]
        return [*payload, self.request] if self.request else payload

    def in_batch(self) -> Any:
        """Its record as an element of a batch, where each may have another parent."""
        return self.record if self.parent is None else self.record | {"_parent": self.parent}

    @classmethod
    def from_payload(cls, type: str, key: str, payload: list[Any], secrets: Sequence[str]) -> "Event":
        event = cls(type, payload[0], key, *payload[1:])
        event.secrets = secrets
        return event


class NewRun(NamedTuple):
    """A `Run` row that is ready to insert."""

    id: str
    account_id: str
    automation_id: str
    version_id: str
    is_test: bool
    event_type: str
    key: str
    origin: str
    poll_id: str
    payload: bytes
    page_id: str
    depth: int
    status: str
    held_reason: str
    created_at: datetime


_runs = BulkWriter(Run, NewRun._fields)


def new_runs(
    compiled: CompiledVersion,
    events: Iterable[Event],
    masker: Masker,
    now: datetime,
    *,
    held: str = "",
    poll_id: str = "",
    is_test: bool = False,
) -> list[NewRun]:
    """Rows whose ids are in the order of the events, which is the order in which they start."""
    status = Status.HELD.value if held else Status.QUEUED.value
    return [
        NewRun(
            id=new_id("run"),
            account_id=compiled.account_id,
            automation_id=compiled.automation_id,
            version_id=compiled.version_id,
            is_test=is_test,
            event_type=event.type,
            key=event.key,
            # Polls retry the failed runs of their origin, and a test must not be sent again unasked.
            origin="" if is_test else event.origin,
            poll_id=poll_id,
            payload=masker.pack(event.payload()),
            page_id=event.page_id,
            depth=event.depth,
            status=status,
            held_reason=str(held),
            created_at=now,
        )
        for event in events
    ]


def insert_runs(runs: Sequence[NewRun]) -> None:
    _runs.insert(runs)
    sizes: Counter[str] = Counter()
    for run in runs:
        sizes[run.account_id] += ROW_BYTES + len(run.payload)
    count_stored(sizes)


def default_hold(compiled: CompiledVersion) -> str:
    """The reason to hold a new run when no limit applies: it waits for its batch, if the automation has one."""
    return HeldReason.BATCH if compiled.document.batch else ""


def read_events(runs: Sequence[Any], *, masked: bool = False) -> list[Event]:
    """The events of runs, or of rows that have their `event_type`, `key`, `payload` and `page_id`."""
    read = unpack_masked if masked else unpack
    page_ids = {run.page_id for run in runs if run.page_id}
    pages = Page.unscoped.filter(pk__in=page_ids) if page_ids else ()
    bodies = {page.pk: (read(page.body), () if masked else secrets_in(page.body)) for page in pages}
    events = []
    for run in runs:
        secrets = () if masked else secrets_in(run.payload)
        event = Event.from_payload(run.event_type, run.key, read(run.payload), secrets)
        if run.page_id in bodies:
            event.record["raw__body"], in_body = bodies[run.page_id]
            event.secrets = (*secrets, *in_body)
        events.append(event)
    return events


def masker_of(compiled: CompiledVersion) -> Masker:
    return credentials_for(compiled.credential_refs).masker


def start_run(compiled: CompiledVersion, event: Event, *, is_test: bool = False, alone: bool = False) -> str:
    """Stores the event and returns its run's id. It waits for the automation's batch, if any, unless `alone`."""
    held = "" if alone or is_test else default_hold(compiled)
    masker = masker_of(compiled).including(*event.secrets)
    [run] = new_runs(compiled, [event], masker, timezone.now(), held=held, is_test=is_test)
    insert_runs([run])
    return run.id


@transaction.atomic
def send_batch(compiled: CompiledVersion) -> str | None:
    """Turns the collected events into one run, or several if they pass a batch's limits. Returns the last's id."""
    collected = ready_for_batch(compiled.automation_id)
    run_id = None
    while batch := _next_batch(collected):
        events = batch.values()
        secrets = [*{secret for event in events for secret in event.secrets}]
        records, depth = [event.in_batch() for event in events], max(event.depth for event in events)
        run_id = start_run(compiled, Event(BATCH_EVENT, records, secrets=secrets, depth=depth), alone=True)
        for chunk in chunks(batch):
            share_event_files(chunk, run_id)
            delete_runs(Run.unscoped.filter(pk__in=chunk))
    return run_id


def _next_batch(collected: Any) -> dict[str, Event]:
    oldest = collected.select_for_update().order_by("pk")[:MAX_BATCH_RECORDS]
    events, size = {}, 0
    for row in oldest.values_list("id", "event_type", "key", "payload", "page_id", "depth", named=True).iterator(200):
        [events[row.id]] = read_events([row])
        events[row.id].depth = row.depth
        size += len(jsontext.dumps(events[row.id].in_batch()))
        if size > MAX_BATCH_BYTES:
            break
    return events


def is_missed(due_at: datetime, timetable: Timetable, now: datetime) -> bool:
    return (now - due_at).total_seconds() > PUNCTUAL_SECONDS and not timetable.is_open(now)


def timer_timetable(kind: str, compiled: CompiledVersion, quota: Quota) -> Timetable | None:
    document = compiled.document
    if kind == Timer.Kind.BATCH:
        schedule = document.batch
    else:
        schedule = document.schedule if document.trigger.type == "schedule" else None
    return quota.timetable(schedule, compiled.automation_id) if schedule else None


@transaction.atomic
def fire_timers(now: datetime) -> None:
    """Starts the runs of schedule triggers and sends the batches that are due."""
    due = Timer.unscoped.select_for_update(skip_locked=True).filter(due_at__lte=now).order_by("due_at")
    timers = list(due[:TIMERS_AT_ONCE])
    published = published_version_ids(timer.automation_id for timer in timers)
    versions = compiled_versions(published.values())
    quotas = quotas_for((compiled.account_id for compiled in versions.values()), now)
    for timer in timers:
        compiled = versions.get(published.get(timer.automation_id, ""))
        next_due = _fire_timer(timer, compiled, quotas[compiled.account_id], now) if compiled else None
        if next_due:
            timer.due_at = next_due
            timer.save(update_fields=["due_at"])
        else:
            timer.delete()


def _fire_timer(timer: Timer, compiled: CompiledVersion, quota: Quota, now: datetime) -> datetime | None:
    """Returns when the timer is next due, if ever."""
    timetable = timer_timetable(timer.kind, compiled, quota)
    if timetable is None:
        return None
    if quota.may_poll(now) and not is_missed(timer.due_at, timetable, now):
        if timer.kind == Timer.Kind.BATCH:
            send_batch(compiled)
        else:
            start_run(compiled, Event("schedule", {"scheduled_at": timer.due_at.isoformat()}))
    return timetable.next_after(now)
