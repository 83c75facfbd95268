"""The store: values that outlast a run. A change is committed in one transaction with the step that makes it."""

import hashlib
import math
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec
from django.db import transaction
from django.utils import timezone

from apps.billing.storage import ROW_BYTES, count_stored
from apps.common.db.bulk import BulkWriter
from apps.common.db.prepared import IDS, ListParam, PreparedQuery
from apps.common.errors import ExecutionError
from apps.common.ids import new_id
from apps.credentials.masking import Masker, unpack
from apps.runs.checkpoints import Checkpoint, Receipt, StepRow, save_checkpoints
from apps.runs.models import Run, StepRecord, StoreEntry
from apps.runs.step_state import StepState

# In a step's memo: the value that its change gave. A step that has this is not applied again.
RESULT = "stored"


class StoreKey(NamedTuple):
    """A key, in the store of an automation or of an account."""

    owner_id: str
    key: str

    @property
    def digest(self) -> str:
        return hashlib.blake2b(f"{self.owner_id}/{self.key}".encode(), digest_size=16).hexdigest()


@dataclass(frozen=True, slots=True)
class StoreChange:
    """Setting a key, or adding to it. To set it to None is to delete it."""

    key: StoreKey
    value: Any
    adds: bool = False
    ttl: float | None = None

    def applied_to(self, current: Any) -> Any:
        """The key's new value. Raises ExecutionError."""
        if not self.adds or current is None:
            return self.value
        if type(current) not in (int, float):
            raise ExecutionError("Nothing can be added to this key, because its value is not a number.")
        if type(current) is int and type(self.value) is int:
            return current + self.value
        # As decimals, so that sums of money do not drift.
        return as_json_number(Decimal(repr(current)) + Decimal(repr(self.value)))


def as_json_number(number: int | Decimal) -> int | float:
    """Raises ExecutionError for one that is too large."""
    if isinstance(number, int):
        return number
    if not math.isfinite(number):
        raise ExecutionError("The number is too large to store.")
    return int(number) if number == int(number) else float(number)


class StoreCommit(NamedTuple):
    """A change, the step that makes it, and the checkpoint of all that came before that step."""

    change: StoreChange
    path: str
    state: StepState
    masker: Masker
    checkpoint: Checkpoint


class StoreReceipt(NamedTuple):
    """The answer to a `StoreCommit`. The step's row was written unless the result is an ExecutionError."""

    receipt: Receipt
    result: Any
    step_row: StepRow | None


class _Entry(NamedTuple):
    digest: str
    account_id: str
    id: str
    owner_id: str
    key: str
    value: bytes | None
    updated_at: datetime | None
    expires_at: datetime | None

    @property
    def size(self) -> int:
        return 0 if self.value is None else ROW_BYTES + len(self.key) + len(self.value)

    def live_value(self, now: datetime) -> bytes | None:
        return None if self.expires_at and self.expires_at <= now else self.value


class _Lease(NamedTuple):
    id: str
    lease: str


_lock_runs = PreparedQuery(Run.unscoped.select_for_update().filter(pk__in=IDS).order_by("pk"), _Lease)
_step_rows = PreparedQuery(StepRecord.unscoped.filter(run__in=IDS, path__in=ListParam("paths")), StepRow)
_entries = PreparedQuery(StoreEntry.unscoped.filter(pk__in=IDS), _Entry)
_entry_locks = BulkWriter(StoreEntry, ("digest", "account_id"))
_entry_rows = BulkWriter(StoreEntry, _Entry._fields)


def read_values(keys: list[StoreKey]) -> list[bytes | None]:
    """The packed value of each key that has one."""
    now, digests = timezone.now(), [key.digest for key in keys]
    values = {entry.digest: entry.live_value(now) for entry in _entries.rows(ids=digests)}
    return [values.get(digest) for digest in digests]


@transaction.atomic
def commit_changes(commits: list[StoreCommit]) -> list[StoreReceipt | None]:
    """Applies changes in order, and saves their checkpoints. For each, returns its receipt, or None without a lease."""
    leases = set(_lock_runs.rows(ids=[each.checkpoint.claimed.id for each in commits]))
    leased = {
        index: each
        for index, each in enumerate(commits)
        if (each.checkpoint.claimed.id, each.checkpoint.claimed.lease) in leases
    }
    results = _apply(list(leased.values()))
    rows = [_step_row(commit, result) for commit, result in zip(leased.values(), results, strict=True)]
    receipts = save_checkpoints(
        [_including(row, each.checkpoint) for each, row in zip(leased.values(), rows, strict=True)]
    )
    answers: list[StoreReceipt | None] = [None] * len(commits)
    for index, receipt, result, row in zip(leased, receipts, results, rows, strict=True):
        assert receipt is not None
        answers[index] = StoreReceipt(receipt, result, row)
    return answers


def _apply(commits: list[StoreCommit]) -> list[Any]:
    """Writes the entries, and returns each change's result or its ExecutionError."""
    now = timezone.now()
    earlier = _earlier_results(commits)
    before = _lock_entries(commits)
    entries, results = dict(before), []
    for commit in commits:
        place, digest = (commit.checkpoint.claimed.id, commit.path), commit.change.key.digest
        if place in earlier:
            results.append(earlier[place])
            continue
        try:
            entries[digest], result = _changed(entries[digest], commit, now)
        except ExecutionError as error:
            result = error
        results.append(result)

    _entry_rows.update([entry for entry in entries.values() if entry.value is not None])
    if emptied := [entry.digest for entry in entries.values() if entry.value is None]:
        StoreEntry.unscoped.filter(pk__in=emptied).delete()
    sizes: Counter[str] = Counter()
    for digest, entry in entries.items():
        sizes[entry.account_id] += entry.size - before[digest].size
    count_stored(sizes)
    return results


def _earlier_results(commits: list[StoreCommit]) -> dict[tuple[str, str], Any]:
    """Of changes that are committed already. One is sent again if the database went away before it had answered."""
    rows = _step_rows.rows(ids={each.checkpoint.claimed.id for each in commits}, paths={each.path for each in commits})
    memos = {(row.run_id, row.path): unpack(row.state).get("memo", {}) for row in rows}
    return {place: memo[RESULT] for place, memo in memos.items() if RESULT in memo}


def _lock_entries(commits: list[StoreCommit]) -> dict[str, _Entry]:
    """The entries by digest. A row that does not exist cannot be locked, so those are inserted without a value."""
    accounts = {each.change.key.digest: each.checkpoint.claimed.compiled.account_id for each in commits}
    _entry_locks.upsert(sorted(accounts.items()))
    return {entry.digest: entry for entry in _entries.rows(ids=accounts)}


def _changed(entry: _Entry, commit: StoreCommit, now: datetime) -> tuple[_Entry, Any]:
    change, packed = commit.change, entry.live_value(now)
    current = expires_at = None
    if change.adds and packed is not None:
        current, expires_at = unpack(packed), entry.expires_at
    result = change.applied_to(current)
    if change.ttl and not expires_at:
        expires_at = now + timedelta(seconds=change.ttl)
    changed = entry._replace(
        id=entry.id or new_id("val"),
        owner_id=change.key.owner_id,
        key=change.key.key,
        value=None if result is None else commit.masker.pack(result),
        updated_at=now,
        expires_at=expires_at,
    )
    return changed, result


def _step_row(commit: StoreCommit, result: Any) -> StepRow | None:
    if isinstance(result, ExecutionError):
        return None
    state = msgspec.structs.replace(commit.state, memo={RESULT: result})
    return StepRow(commit.checkpoint.claimed.id, commit.path, False, commit.masker.pack(state))


def _including(row: StepRow | None, checkpoint: Checkpoint) -> Checkpoint:
    if row is None:
        return checkpoint
    added = len(row.state) - checkpoint.claimed.state_sizes.get(row.path, -ROW_BYTES)
    return msgspec.structs.replace(
        checkpoint, steps=[*checkpoint.steps, row], added_bytes=checkpoint.added_bytes + added
    )
