"""The steps that a run has taken before it was claimed. They stay in the database until there is memory for them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from django.db.models.functions import Length

from apps.common.db.batcher import DbBatcher
from apps.common.db.prepared import IDS, PreparedQuery
from apps.common.offload import LARGE, offload
from apps.common.work import Work
from apps.credentials.masking import secrets_in, unpacked_size
from apps.runs.models import StepRecord
from apps.runs.step_state import StepState, read_states
from apps.runs.stored_events import EXPANSION

# Reading this many bytes weighs as much as one row does in a batch.
_BYTES_OF_A_ROW = 4096


class StoredSteps(NamedTuple):
    """By path: each step's state, and the secrets and tokens that it holds."""

    states: dict[str, StepState]
    secrets: dict[str, Sequence[str]]


class _Size(NamedTuple):
    run_id: str
    path: str
    size: int


class _Packed(NamedTuple):
    run_id: str
    path: str
    state: bytes


_unsettled = StepRecord.unscoped.filter(run__in=IDS, is_settled=False)
_sizes = PreparedQuery(_unsettled.annotate(size=Length("state")), _Size)
_packed = PreparedQuery(_unsettled, _Packed)


def state_sizes(run_ids: Collection[str]) -> dict[str, dict[str, int]]:
    """For each run, the bytes that each of its steps' states takes in the database."""
    sizes: dict[str, dict[str, int]] = defaultdict(dict)
    for run_id, path, size in _sizes.rows(ids=run_ids) if run_ids else ():
        sizes[run_id][path] = size
    return sizes


def packed_states(run_ids: list[str]) -> list[dict[str, bytes]]:
    states: dict[str, dict[str, bytes]] = defaultdict(dict)
    for run_id, path, state in _packed.rows(ids=run_ids):
        states[run_id][path] = state
    return [states[run_id] for run_id in run_ids]


async def read_stored_steps(run_id: str, packed_size: int, batcher: DbBatcher, work: Work) -> StoredSteps:
    """Waits for memory for as long as a backlog takes, since the run has not begun anything yet."""
    if packed_size > LARGE:
        await work.reserve(packed_size, is_patient=True)
    packed = await batcher.submit(packed_states, run_id, 1 + packed_size // _BYTES_OF_A_ROW)
    size = sum(map(unpacked_size, packed.values()))
    if size > LARGE:
        await work.reserve(EXPANSION * size, is_patient=True)
    return await offload(size, _unpack, packed)


async def read_stored_step(run_id: str, path: str, batcher: DbBatcher) -> StepState | None:
    packed = await batcher.submit(_packed_state_at, (run_id, path))
    if packed is None:
        return None
    states = await offload(unpacked_size(packed), read_states, [(path, packed)])
    return states[path]


def _packed_state_at(places: list[tuple[str, str]]) -> list[Any]:
    states = StepRecord.unscoped.values_list("state", flat=True)
    return [states.filter(run=run_id, path=path).first() for run_id, path in places]


def _unpack(packed: dict[str, bytes]) -> StoredSteps:
    secrets = {path: held for path, state in packed.items() if (held := secrets_in(state))}
    return StoredSteps(read_states(packed.items()), secrets)
