"""What the stages of a poll are given, and the results that they return."""

import math
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from apps.automations.compiled import CompiledVersion
from apps.common.db.batcher import DbBatcher
from apps.common.errors import ExecutionError
from apps.credentials.loading import LoadedCredentials
from apps.credentials.masking import Masker
from apps.outbound.client import HttpClient
from apps.outbound.response import OutboundResponse
from apps.polling.models import Poll
from apps.polling.state import DedupState, Diagnostics
from apps.polling.trigger import CompiledTrigger, Endpoint
from apps.runs.create import Event
from apps.runs.lanes import HeldBack, LaneGuard
from apps.schedules.timetable import Timetable

MAX_MESSAGE_LENGTH = 500
PAGES_OF_AN_UNCHARGED_POLL = 100
PARENTS_OF_AN_UNCHARGED_POLL = 20


class Parent(NamedTuple):
    """A record that `each` has listed."""

    key: str
    record: dict[str, Any]


class PollContext(msgspec.Struct):
    """What is the same for all the sources that one poll reads with one version. No stage changes it."""

    id: str
    started_at: datetime
    compiled: CompiledVersion
    compiled_trigger: CompiledTrigger
    credentials: LoadedCredentials
    http_client: HttpClient
    batcher: DbBatcher
    # None for a dry run, which no lane holds back.
    lane_guard: LaneGuard | None = None
    is_scheduled: bool = False
    # A dry run (a test, or `try`) remembers nothing and fires every record. It stops at `enough` of them.
    is_dry_run: bool = False
    enough: int | None = None
    # No further page is read after this time, by the monotonic clock. The next poll carries on.
    deadline: float = math.inf
    # Held during each request, for the plan's limit on those in flight.
    request_slot: AbstractAsyncContextManager[Any] = msgspec.field(default_factory=nullcontext)
    # Awaited before each request. It raises if the poll may not go on.
    check_for_interruption: Callable[[], Awaitable[None]] | None = None
    # The account has no actions left.
    is_uncharged: bool = False
    # For `each`: the schedule, the keys of the failed runs that may be retried, and the parent that is being read.
    timetable: Timetable | None = None
    retried_keys: frozenset[str] = frozenset()
    parent: Parent | None = None

    @property
    def max_pages(self) -> int:
        """How many pages this poll may read of each source."""
        compiled_trigger = self.compiled_trigger
        if self.is_uncharged:
            sources = PARENTS_OF_AN_UNCHARGED_POLL if self.parent else len(compiled_trigger.endpoints)
            return min(compiled_trigger.max_pages, PAGES_OF_AN_UNCHARGED_POLL // sources)
        return compiled_trigger.max_pages

    @property
    def masker(self) -> Masker:
        return self.credentials.masker

    def masked(self, message: str) -> str:
        """A message as it may be stored and shown."""
        return self.masker.text(message)[:MAX_MESSAGE_LENGTH]


class SourceResult(msgspec.Struct):
    """What reading one source gave."""

    compiled: CompiledVersion
    endpoint: Endpoint
    dedup: DedupState
    # The events that are not committed yet, the number that were on the way, and the keys of the new records there.
    events: list[Event] = []
    committed: int = 0
    committed_keys: Sequence[str] = ()
    # The bodies that `include_body` adds to events, by their `page_id`.
    pages: dict[str, Any] = {}
    result: str = Poll.Result.SUCCESS.value
    error: ExecutionError | None = None
    # The response to show, which is the first or the one that failed, and a digest of its body.
    response: OutboundResponse | None = None
    digest: str = ""
    diagnostics: Diagnostics = msgspec.field(default_factory=Diagnostics)
    is_baseline: bool = False
    # Whether the events' runs wait until someone releases them.
    is_held: bool = False
    # The keys that this poll saw listed; None if the listing is unchanged.
    listed: Collection[str] | None = ()
    # Under `each`: the changed memories of the parents' sources, whether `error` is only that of some parents, and
    # whether there are parents that the next poll should read at once.
    children: Sequence[DedupState] = ()
    is_partial_error: bool = False
    has_parents_left: bool = False

    @property
    def has_failed(self) -> bool:
        return self.error is not None and not self.is_partial_error

    @property
    def keys(self) -> Collection[str]:
        """The keys that the source lists."""
        if self.listed is not None:
            return self.listed
        return self.dedup.listing.keys.keys() - self.dedup.listing.missing

    @property
    def rank(self) -> tuple[bool, bool]:
        """Of several, the lowest is the one to show: one that failed, or else one with a body."""
        return self.error is None, self.result == Poll.Result.NOT_MODIFIED


class PollResult(msgspec.Struct):
    """What reading all of a trigger's sources gave."""

    context: PollContext
    milliseconds: int
    sources: list[SourceResult]
    # The events of `sources`, in the order in which their runs start.
    events: list[Event]
    # Earlier versions' sources, and the ids of those that are now finished with.
    replaced: Sequence[SourceResult] = ()
    retired_ids: Sequence[str] = ()
    # Warnings that concern no single source.
    warnings: Sequence[str] = ()
    # How many staged events of polls that never ended got their runs with this one.
    left_by_earlier_polls: int = 0

    @property
    def shown(self) -> SourceResult:
        """The source whose response stands for the poll: the first that failed, else the first with a body."""
        if len(self.sources) == 1:
            return self.sources[0]
        return min(self.sources, key=lambda source: source.rank)

    @property
    def was_held_back(self) -> bool:
        """Whether lanes kept the poll from sending any request."""
        lane_guard = self.context.lane_guard
        return bool(lane_guard and not lane_guard.has_passed) and all(
            isinstance(each.error, HeldBack) for each in self.sources
        )

    @property
    def fired(self) -> int:
        fired = self.left_by_earlier_polls + len(self.events)
        for source in self.sources:
            fired += source.committed
        for source in self.replaced:
            fired += len(source.events)
        return fired
