"""Committing polls: a poll's identities, runs, validators, history and cost go in together, if it still has its lease.

The first half turns a poll's result into rows. `commit_polls` then writes the rows of many polls in one transaction.
"""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec
from django.db import transaction
from django.db.models.functions import Length
from django.utils import timezone

from apps.automations.compiled import CompiledVersion
from apps.billing.metering import open_ledger
from apps.billing.storage import ROW_BYTES, count_stored
from apps.common import jsontext, packing
from apps.common.db.bulk import BulkWriter
from apps.common.db.chunking import chunks
from apps.common.db.prepared import IDS, PreparedQuery
from apps.common.offload import RECORD_SIZE, offload
from apps.common.work import current_work
from apps.polling import history, pacing, staging
from apps.polling.auto_retry import AutoRetries
from apps.polling.claim import ClaimedPoll, PollerRow
from apps.polling.context import PollContext, PollResult, SourceResult
from apps.polling.history import PollRow
from apps.polling.models import KEPT_POLLS, Poll, PollBody, Poller, Seen, Source, StagedEvent
from apps.polling.problems import ProblemChange, save_problems
from apps.polling.staging import StagedRow
from apps.polling.state import DedupState
from apps.polling.trigger import CompiledTrigger
from apps.runs.create import Event, NewRun, default_hold, insert_runs, new_runs
from apps.runs.models import HeldReason, Page, Run, Status
from apps.runs.services import released
from apps.runs.state import LeaseLost

# Forgetting waits until the memory is this much too large, so that it is seldom done.
MEMORY_SLACK = 1.1


class _SourceRow(NamedTuple):
    id: str
    automation_id: str
    state: bytes
    listing: bytes
    parent_source_id: str | None
    parent_key: str


class _SeenRow(NamedTuple):
    source_id: str
    key: str
    how: str
    reason: str
    seen_at: datetime
    left_at: datetime | None
    record: bytes | None


class _UnlistedRow(NamedTuple):
    source_id: str
    key: str
    left_at: datetime


class _PageRow(NamedTuple):
    id: str
    automation_id: str
    body: bytes


class _BodyRow(NamedTuple):
    automation_id: str
    slot: int
    body: bytes


class _LockedPoller(NamedTuple):
    automation_id: str
    lease: str
    due_at: datetime | None


class _SourceSize(NamedTuple):
    id: str
    size: int


class PollCommit(msgspec.Struct):
    """The rows that one poll writes in one transaction."""

    claimed: ClaimedPoll
    # Only a poll's last commit has these. The others keep the lease.
    poller: PollerRow | None = None
    history: PollRow | None = None
    bodies: list[_BodyRow] = []
    sources: list[_SourceRow] = []
    seen: list[_SeenRow] = []
    unlisted: list[_UnlistedRow] = []
    # By source: the keys to forget, and the size to cut an overgrown memory down to.
    forgotten: dict[str, list[str]] = {}
    memory_sizes: dict[str, int] = {}
    problems: list[ProblemChange] = []
    retired_source_ids: Sequence[str] = ()
    pages: list[_PageRow] = []
    runs: list[NewRun] = []
    # Events that get their runs later, and the ids of those that now have.
    staged: list[StagedRow] = []
    unstaged_ids: Sequence[str] = ()
    auto_retries: AutoRetries | None = None


async def last_commit(
    claimed: ClaimedPoll, result: PollResult, auto_retries: AutoRetries | None
) -> tuple[PollCommit, PollRow]:
    """The commit that stores a poll's result and releases its lease, and its row in the history. Raises LeaseLost.

    Staged events get their runs first, in commits of their own.
    """
    builder = _CommitBuilder(claimed, result)
    await builder.add_result()
    if claimed.has_staged_events:
        await builder.submit()
        await builder.start_staged_events()
    row = builder.add_history(auto_retries)
    return builder.commit, row


async def commit_progress(claimed: ClaimedPoll, so_far: PollResult) -> None:
    """Commits the pages that a long poll has read so far, and keeps the lease. Raises LeaseLost."""
    builder = _CommitBuilder(claimed, so_far)
    await builder.add_result()
    await builder.submit()


async def commit_fault(claimed: ClaimedPoll, context: PollContext) -> PollRow:
    """Records a poll that met a fault of Pollwright's own, and releases its lease. Raises LeaseLost."""
    poller, now = claimed.poller, timezone.now()
    error = "Pollwright met a fault of its own. The next poll reads the source again."
    row = PollRow(
        automation_id=poller.automation_id,
        slot=poller.polls % KEPT_POLLS,
        id=context.id,
        started_at=now,
        milliseconds=0,
        result=Poll.Result.ERROR.value,
        diagnostics=jsontext.dumps({"error": error}),
    )
    poller = poller._replace(
        due_at=pacing.next_due(claimed, now),
        lease="",
        polls=poller.polls + 1,
        failures=poller.failures + 1,
        failing_since=poller.failing_since or now,
        has_backlog=True,
    )
    await submit_commit(PollCommit(claimed, poller, row), context)
    return row


async def commit_held_back(claimed: ClaimedPoll, context: PollContext) -> None:
    """Releases the lease of a poll that sent nothing, and leaves no history and no cost. Raises LeaseLost."""
    due_at = pacing.next_due(claimed, context.started_at + pacing.WAIT_FOR_A_LANE)
    await submit_commit(PollCommit(claimed, claimed.poller._replace(due_at=due_at, lease="")), context)


async def commit_interrupted(claimed: ClaimedPoll, context: PollContext) -> None:
    """Releases the lease and leaves the poll due. Pages that it had not committed are read again. Raises LeaseLost."""
    await submit_commit(PollCommit(claimed, claimed.poller._replace(lease="", has_backlog=True)), context)


async def submit_commit(commit: PollCommit, context: PollContext) -> None:
    """Raises LeaseLost."""
    rows = len(commit.seen) + len(commit.runs) + len(commit.staged)
    if not await context.batcher.submit(commit_polls, commit, rows or 1):
        raise LeaseLost


class _CommitBuilder:
    """Turns a result into a commit, or into several if events have been staged."""

    def __init__(self, claimed: ClaimedPoll, result: PollResult) -> None:
        self.claimed = claimed
        self.result = result
        self.context = result.context
        self.masker = result.context.masker
        self.automation_id = claimed.compiled.automation_id
        self.held = self._held_reason(result.fired)
        self.commit = PollCommit(claimed)

    def _held_reason(self, events: int) -> str:
        trigger = self.context.compiled_trigger.trigger
        if trigger.hold_above is not None and events > trigger.hold_above:
            return HeldReason.FLOOD
        return HeldReason.LIMIT if trigger.limit else default_hold(self.claimed.compiled)

    async def submit(self) -> None:
        commit, self.commit = self.commit, PollCommit(self.claimed)
        await submit_commit(commit, self.context)

    async def add_result(self) -> None:
        sources = [*self.result.replaced, *self.result.sources]
        work = current_work()
        size = work.reserved if work else 0
        changed = [source.dedup for source in sources if source.dedup.has_changes]
        changed += [child for source in sources for child in source.children]
        for dedup in changed:
            size += dedup.listing_size + RECORD_SIZE * len(dedup.written)
        await offload(size, self._add_result, sources, changed)

    def _add_result(self, sources: list[SourceResult], changed: list[DedupState]) -> None:
        result = self.result
        for source in sources:
            for page_id, body in source.pages.items():
                self.commit.pages.append(_PageRow(page_id, self.automation_id, self.masker.pack(body)))
        # An earlier version's events are the older ones, so their runs go first.
        for source in result.replaced:
            events = staging.in_order(source.events, source.compiled.derived(CompiledTrigger).trigger.sort)
            self.commit.runs += self._new_runs(events, source.compiled, HeldReason.FLOOD if source.is_held else "")
        runs = self._new_runs(result.events, self.claimed.compiled)
        if self.claimed.has_staged_events:
            self.commit.staged = staging.staged_rows(result.events, runs, self.context)
        else:
            self.commit.runs += runs
        self.commit.retired_source_ids = result.retired_ids
        for dedup in changed:
            if dedup.source_id not in result.retired_ids:
                self._add_source(dedup)

    async def start_staged_events(self) -> None:
        """Gives all the automation's staged events their runs, a commit at a time."""
        batcher, result = self.context.batcher, self.result
        staged = await staging.list_staged(self.context)
        result.left_by_earlier_polls = len(staged) - (result.fired - sum(len(each.events) for each in result.replaced))
        self.held = self._held_reason(result.fired)
        # An earlier poll may have got as far as holding a part of its flood.
        if result.left_by_earlier_polls and await batcher.submit(staging.have_floods, self.automation_id):
            self.held = HeldReason.FLOOD
        for ids in staging.in_commits(staged):
            rows = await batcher.submit(staging.load_staged, ids, len(ids))
            self.commit.runs = [self._run_for(row) for row in rows]
            self.commit.unstaged_ids = ids
            await self.submit()

    def _run_for(self, row: StagedRow) -> NewRun:
        [run] = self._new_runs([Event(row.event_type, None, row.key, origin=row.origin)], self.claimed.compiled)
        return run._replace(payload=bytes(row.payload), page_id=row.page_id)

    def _new_runs(self, events: list[Event], compiled: CompiledVersion, held: str = "") -> list[NewRun]:
        if not events:
            return []
        context = self.context
        return new_runs(compiled, events, self.masker, context.started_at, held=held or self.held, poll_id=context.id)

    def _add_source(self, dedup: DedupState) -> None:
        for key, seen in dedup.written.items():
            record = None if seen.record is None else self.masker.pack(seen.record)
            row = _SeenRow(dedup.source_id, key, seen.how, seen.reason, seen.seen_at, seen.left_at, record)
            self.commit.seen.append(row)
        self.commit.unlisted += [_UnlistedRow(dedup.source_id, key, self.context.started_at) for key in dedup.unlisted]
        if dedup.forgotten:
            self.commit.forgotten[dedup.source_id] = list(dedup.forgotten)
        for kind, cause in dedup.changed_problems.items():
            self.commit.problems.append(ProblemChange(self.automation_id, dedup.source_id, kind, cause))
        dedup.written, dedup.unlisted, dedup.forgotten, dedup.changed_problems = {}, set(), set(), {}
        memory_size = dedup.state.memory_size(self.claimed.quota.memory_size)
        if dedup.state.unlisted > memory_size * MEMORY_SLACK:
            self.commit.memory_sizes[dedup.source_id] = dedup.state.unlisted = memory_size
        listing = dedup.pack_listing(self.masker)
        state = self.masker.pack(dedup.state)
        self.commit.sources.append(
            _SourceRow(dedup.source_id, self.automation_id, state, listing, dedup.parent_source_id, dedup.parent_key)
        )
        dedup.note_committed(listing)

    def add_history(self, auto_retries: AutoRetries | None) -> PollRow:
        """Makes this the poll's last commit."""
        poller, shown = self.claimed.poller, self.result.shown
        bodies, digest, body_slot = poller.bodies, poller.body_digest, None
        if shown.response and shown.response.body:
            if shown.digest != digest:
                bodies, digest = bodies + 1, shown.digest
                body = packing.pack(history.body_excerpt(self.result))
                self.commit.bodies.append(_BodyRow(self.automation_id, bodies % KEPT_POLLS, body))
            body_slot = bodies % KEPT_POLLS
        retried = len(auto_retries.retried) if auto_retries else 0
        self.commit.history = row = history.row_for(self.result, poller.polls % KEPT_POLLS, body_slot, retried)
        self.commit.poller = self._poller_row(row, bodies, digest)
        self.commit.auto_retries = auto_retries
        return row

    def _poller_row(self, row: PollRow, bodies: int, body_digest: str) -> PollerRow:
        poller, result, shown = self.claimed.poller, self.result, self.result.shown
        # Where the event is a status or a change of status, a failing status is an answer like any other.
        mode = self.context.compiled_trigger.trigger.mode
        expects_errors = mode == "status_changed" or (mode == "response" and shown.response is not None)
        failures, failing_since, not_before = 0, None, None
        if shown.error and not expects_errors:
            failures, failing_since = poller.failures + 1, poller.failing_since or row.started_at
        if shown.error:
            not_before = pacing.rest_until(result, failures, failing_since)
        due_at = pacing.next_due(self.claimed, row.started_at, not_before)
        if due_at and (sooner := pacing.carry_on_at(result, failures, not_before)):
            due_at = min(due_at, sooner)
        return PollerRow(
            automation_id=poller.automation_id,
            account_id=poller.account_id,
            due_at=due_at,
            lease="",
            not_before=not_before,
            polls=poller.polls + 1,
            bodies=bodies,
            body_digest=body_digest,
            failures=failures,
            failing_since=failing_since,
            has_backlog=poller.has_backlog or (self.held == HeldReason.LIMIT and row.fired > 0),
            has_succeeded=poller.has_succeeded or not all(source.has_failed for source in result.sources),
            is_taking_baseline=any(map(pacing.is_taking_baseline, result.sources)),
            last_event_at=row.started_at if row.fired else poller.last_event_at,
        )


_lock_pollers = PreparedQuery(Poller.unscoped.select_for_update().filter(pk__in=IDS).order_by("pk"), _LockedPoller)
_source_sizes = PreparedQuery(
    Source.unscoped.filter(pk__in=IDS).annotate(size=Length("state") + Length("listing")), _SourceSize
)
_pollers = BulkWriter(Poller, PollerRow._fields)
_history = BulkWriter(Poll, PollRow._fields)
_bodies = BulkWriter(PollBody, _BodyRow._fields)
_sources = BulkWriter(Source, _SourceRow._fields)
_seen = BulkWriter(Seen, _SeenRow._fields)
_unlisted = BulkWriter(Seen, _UnlistedRow._fields)
_pages = BulkWriter(Page, _PageRow._fields)
_staged = BulkWriter(StagedEvent, StagedRow._fields)


@transaction.atomic
def commit_polls(commits: list[PollCommit]) -> list[bool]:
    """Writes many polls' rows. For each, returns whether it still had its lease; one that did not leaves no trace."""
    rows = _lock_pollers.rows(ids=[commit.claimed.poller.automation_id for commit in commits])
    locked = {(row.automation_id, row.lease): row for row in rows}
    pollers = [locked.get((commit.claimed.poller.automation_id, commit.claimed.lease)) for commit in commits]
    leased = [commit for commit, poller in zip(commits, pollers, strict=True) if poller]

    _count_storage(leased)
    _sources.upsert([row for commit in leased for row in commit.sources])
    _seen.upsert([row for commit in leased for row in commit.seen])
    _unlisted.update([row for commit in leased for row in commit.unlisted])
    _pages.insert([row for commit in leased for row in commit.pages])
    insert_runs([run for commit in leased for run in commit.runs])
    _staged.insert([row for commit in leased for row in commit.staged])
    _bodies.upsert([row for commit in leased for row in commit.bodies])
    _history.upsert([commit.history for commit in leased if commit.history])
    for commit in leased:
        save_problems(commit.problems)
        _forget(commit)
        if commit.auto_retries:
            commit.auto_retries.save()
        if commit.runs and not commit.poller:
            # The last commit, which would say so, may never come.
            Poller.unscoped.filter(pk=commit.claimed.poller.automation_id).update(has_backlog=True)
    _pollers.update(
        [
            _on_release(commit.claimed, commit.poller, poller)
            for commit, poller in zip(commits, pollers, strict=True)
            if poller and commit.poller
        ]
    )

    finished = [commit.claimed.compiled for commit in leased if commit.history]
    with open_ledger((compiled.account_id for compiled in finished), timezone.now()) as ledger:
        for compiled in finished:
            # Without room the poll is free: stopping it would lose records.
            ledger.charge(compiled.account_id, compiled.automation_id, ledger.quota[compiled.account_id].poll_cost)
    return [poller is not None for poller in pollers]


def _count_storage(commits: list[PollCommit]) -> None:
    """Runs count themselves. Measuring settles the rest: history, and identities that are rewritten or forgotten."""
    source_ids = [row.id for commit in commits for row in commit.sources]
    if not source_ids and not any(commit.pages or commit.staged or commit.unstaged_ids for commit in commits):
        return
    sizes_before = dict(_source_sizes.rows(ids=source_ids))
    sizes: Counter[str] = Counter()
    for commit in commits:
        size = sum(len(row.state) + len(row.listing) - sizes_before.get(row.id, -ROW_BYTES) for row in commit.sources)
        size += sum(ROW_BYTES + len(row.reason) + len(row.record or b"") for row in commit.seen)
        size += sum(ROW_BYTES + len(row.body) for row in commit.pages)
        size += sum(ROW_BYTES + len(row.payload) for row in commit.staged)
        if commit.unstaged_ids:
            size -= sum(ROW_BYTES + len(run.payload) for run in commit.runs)
        sizes[commit.claimed.compiled.account_id] += size
    count_stored(sizes)


def _on_release(claimed: ClaimedPoll, row: PollerRow, locked: _LockedPoller) -> PollerRow:
    if locked.due_at != claimed.poller.due_at:
        # Someone paused, published or rescheduled during the poll, and their time stands.
        row = row._replace(due_at=locked.due_at)
    if row.has_backlog and row.polls > claimed.poller.polls:
        row = row._replace(has_backlog=_start_backlog(claimed))
    return row


def _start_backlog(claimed: ClaimedPoll) -> bool:
    """Starts as many held runs as `limit` allows, oldest first, and says whether any are left."""
    compiled = claimed.compiled
    assert compiled.poll_trigger is not None
    held = Run.unscoped.filter(automation=compiled.automation_id, status=Status.HELD, held_reason=HeldReason.LIMIT)
    held.filter(pk__in=held.order_by("pk").values("pk")[: compiled.poll_trigger.limit]).update(**released(compiled))
    return held.exists()


def _forget(commit: PollCommit) -> None:
    for source_id, keys in commit.forgotten.items():
        for chunk in chunks(keys):
            Seen.unscoped.filter(source=source_id, key__in=chunk).delete()
    for source_id, size in commit.memory_sizes.items():
        unlisted = Seen.unscoped.filter(source=source_id, left_at__isnull=False)
        for oldest_kept in unlisted.order_by("-left_at").values_list("left_at", flat=True)[size - 1 : size]:
            forgotten = unlisted.filter(left_at__lt=oldest_kept)
            Source.unscoped.filter(parent_source=source_id, parent_key__in=forgotten.values("key")).only("pk").delete()
            forgotten.delete()
    if commit.unstaged_ids:
        StagedEvent.unscoped.filter(pk__in=commit.unstaged_ids).delete()
    if commit.retired_source_ids:
        Source.unscoped.filter(pk__in=commit.retired_source_ids).delete()
