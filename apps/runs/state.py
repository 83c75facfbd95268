"""The state of a run while it executes. Only the holder of its lease can commit it."""

import asyncio
import time
from collections.abc import Container, Iterable
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from apps.billing.storage import ROW_BYTES
from apps.common import jsontext
from apps.common.db.batcher import DbBatcher
from apps.common.errors import ExecutionError
from apps.common.jsontext import storable
from apps.common.work import Work
from apps.credentials.masking import Masker
from apps.runs.answers import AnswerQuery, find_answers
from apps.runs.checkpoints import Checkpoint, Receipt, StepRow, save_checkpoints
from apps.runs.claim import ClaimedRun
from apps.runs.in_flight import limit_to
from apps.runs.models import Answer, HeldReason, Status
from apps.runs.step_paths import StepPath
from apps.runs.step_state import StepState, Wait
from apps.runs.store import RESULT, StoreChange, StoreCommit, StoreKey, commit_changes
from apps.runs.stored_steps import read_stored_step, read_stored_steps
from apps.runs.tokens import RunTokens

MAX_STEP_STATES = 20_000
MAX_RUN_OUTPUT_BYTES = 100 * 2**20
SAVE_EVERY = 200
SAVE_EVERY_BYTES = 2**20
# Seconds. A request is not sent on an older word that its account may send.
PERMISSION_LASTS = 2
# On a plan with an allowance, for a step that asks until an answer will do.
REQUESTS_FOR_AN_ACTION = 100
SECONDS_BETWEEN_ASKING = 1
# Seconds. A lease lapses later than this after it was last seen to be held.
LEASE_IS_SURE_FOR = 5


class LeaseLost(Exception):
    """The poll or run was cancelled, reset, deleted, or given to another worker."""


class RunState:
    """The states of one executing run's steps, what it has paid, and which of them are not committed yet."""

    def __init__(self, claimed: ClaimedRun, batcher: DbBatcher) -> None:
        self.claimed = claimed
        self.batcher = batcher
        self.request_slot = limit_to(None if claimed.quota.in_flight is None else claimed.request_slots)
        self._steps: dict[str, StepState] = {}
        self._changed: set[str] = set()
        self._tokens = RunTokens(claimed.credentials, {})
        self._answers_given = claimed.answers_given
        # The numbers of the values that are taken and not yet removed, by the path of the step that took each.
        self._taken_answers: dict[str, int] = {}
        self._paid = claimed.actions
        self._spent = self._output_bytes = self._steps_not_loaded = 0
        self._unsaved_bytes = 0
        # Set by the last commit, if it found the account suspended or out of storage.
        self._held_reason = ""
        self._saving = asyncio.Lock()
        self._lease_confirmed_at = claimed.claimed_at

    async def load_steps(self, work: Work) -> None:
        """Takes up the steps of the run's earlier claims. Raises LeaseLost."""
        claimed = self.claimed
        stored = await read_stored_steps(claimed.id, sum(claimed.state_sizes.values()), self.batcher, work)
        if stored.states.keys() != claimed.state_sizes.keys():
            # The run has been deleted or taken over meanwhile.
            raise LeaseLost
        self._steps, self._tokens = stored.states, RunTokens(claimed.credentials, stored.secrets)
        for path, state in list(self._steps.items()):
            self._spent += state.actions
            self._output_bytes += state.output_bytes + state.settled_bytes
            self._steps_not_loaded += state.settled_steps
            if state.state == "failed" and not self._is_tolerated(path):
                # A failed run is only ever queued again to retry it.
                state.reset_for_retry()
                self._changed.add(path)

    def _is_tolerated(self, path: str) -> bool:
        """Whether the step, or a loop around it, has `on_error: continue`."""
        return any(self.step(each).tolerated for each in StepPath.parse(path).from_the_top)

    @property
    def masker(self) -> Masker:
        return self._tokens.masker

    def hide(self, tokens: list[str], earlier_paths: Iterable[str] = ()) -> None:
        """Masks tokens from now on, and stores again those of the earlier steps whose states hold one."""
        new = self._tokens.add(tokens)
        if not new:
            return
        masker = Masker(new)
        for path in earlier_paths:
            if path in self._steps and masker.finds_any(jsontext.dumps(self._steps[path])):
                self.step_changed(path)

    @property
    def is_metered(self) -> bool:
        return self.claimed.quota.allowance is not None

    def pause_before_asking_again(self, wanted: float) -> float:
        return max(wanted, SECONDS_BETWEEN_ASKING) if self.is_metered else wanted

    @property
    def steps_left(self) -> int:
        return MAX_STEP_STATES - len(self._steps) - self._steps_not_loaded

    @property
    def may_have_answer(self) -> bool:
        """Whether a value for a `wait` step had come by the last commit."""
        return self._answers_given > 0

    async def take_answer(self, path: str) -> Answer | None:
        """The value that the run keeps for this `wait` step."""
        if not self.may_have_answer:
            return None
        # Under the lock, so that waits side by side do not take the same one.
        async with self._saving:
            query = AnswerQuery(self.claimed.id, self.claimed.compiled, path, frozenset(self._taken_answers.values()))
            answer = await self.batcher.submit(find_answers, query)
            if answer:
                self._taken_answers[path] = answer.number
            return answer

    def step(self, path: str) -> StepState:
        if path not in self._steps:
            self._steps[path] = StepState()
        return self._steps[path]

    async def earlier_step(self, path: str) -> StepState | None:
        """The state of a step that the run has come to, even if it is settled. It is only to be read."""
        if path in self._steps:
            return self._steps[path]
        return await read_stored_step(self.claimed.id, path, self.batcher)

    def step_changed(self, path: str) -> None:
        """Includes the step in the next checkpoint."""
        self._changed.add(path)
        self._tokens.note_change(path)

    def discard_changes(self) -> None:
        self._changed.clear()

    def settle(self, loop_path: str, elements: Container[int]) -> None:
        """Sums these elements of a loop up in its own state, so that the run can wake without loading their steps."""
        loop, prefix = self._steps[loop_path], loop_path + "/"
        depth = len(StepPath.parse(loop_path).numbers)
        for path, state in self._steps.items():
            if state.settled or not path.startswith(prefix):
                continue
            if StepPath.parse(path).numbers[depth] in elements:
                state.settled = True
                loop.settled_steps += 1 + state.settled_steps
                loop.settled_actions += state.actions
                loop.settled_bytes += state.output_bytes + state.settled_bytes
                self._changed.update((path, loop_path))

    def count_output(self, state: StepState, size: int) -> None:
        """Counts a step's output against the run's limit, since all its outputs are in memory while it executes."""
        total = self._output_bytes - state.output_bytes + size
        if total > MAX_RUN_OUTPUT_BYTES:
            limit = MAX_RUN_OUTPUT_BYTES // 2**20
            raise ExecutionError(f"The run's outputs are larger than the limit of {limit} MB in all.")
        self._output_bytes, state.output_bytes = total, size

    async def save_and_pay(self, state: StepState, *, asks_again: bool) -> bool:
        """Commits all that went before and pays what the step's next request costs. False if it is held."""
        owes_first = not state.paid and not self.claimed.is_test
        # Tests pay for these too, or one test could ask for nothing for months.
        owes_more = (
            asks_again and self.is_metered and state.attempts - state.attempts_when_paid >= REQUESTS_FOR_AN_ACTION
        )
        owes = owes_first or owes_more
        async with self._saving:
            wanted = self._spent + owes
            is_stale = time.monotonic() - self._lease_confirmed_at > PERMISSION_LASTS
            if self._changed or wanted > self._paid or is_stale:
                await self._commit(self._checkpoint(wanted))
            if self._held_reason or (owes and wanted > self._paid):
                return False
            self._spent = wanted
            if owes_first:
                state.paid = True
            elif owes_more:
                state.extra_actions += 1
                state.attempts_when_paid = state.attempts
            return True

    async def has_room_for(self, size: int) -> bool:
        """Whether a step may keep a value that it has worked out. Only a commit can tell, so large ones cause one."""
        if self.claimed.quota.storage_limit is None:
            return True
        async with self._saving:
            if self._unsaved_bytes + size > SAVE_EVERY_BYTES:
                await self._commit(self._checkpoint(self._paid))
            self._unsaved_bytes += size
            return not self._held_reason

    @cached_property
    def test_values(self) -> dict[StoreKey, Any]:
        """What a test would have stored, for its own later steps to read."""
        return {}

    async def change_store(self, path: str, change: StoreChange) -> Any:
        """Commits the change with its step and all that went before, and returns the key's new value."""
        state = self._steps[path]
        async with self._saving:
            self._changed.discard(path)
            self._tokens.note_change(path)
            checkpoint = self._checkpoint(self._paid)
            began_at = time.monotonic()
            commit = StoreCommit(change, path, state, self._tokens.masker_of(path), checkpoint)
            answer = await self.batcher.submit(commit_changes, commit)
            if answer is None:
                raise LeaseLost
            self._note_commit(checkpoint, answer.receipt, began_at)
            if answer.step_row is None:
                raise answer.result
            self.claimed.state_sizes[path] = len(answer.step_row.state)
            state.memo = {RESULT: answer.result}
            return answer.result

    async def save(self) -> None:
        async with self._saving:
            await self._commit(self._checkpoint(self._paid))

    async def confirm_lease(self) -> None:
        """Raises LeaseLost if the run has been taken over during a stall, since what it sends now may be stale."""
        if time.monotonic() - self._lease_confirmed_at > LEASE_IS_SURE_FOR:
            await self.save()

    async def yield_to_others(self) -> None:
        """A pause in a long loop of free steps, which would otherwise block the event loop and commit nothing."""
        if self.steps_left < 0:
            raise ExecutionError(f"The run has taken more than the limit of {MAX_STEP_STATES:,} steps.")
        if len(self._changed) > SAVE_EVERY:
            await self.save()
        else:
            await asyncio.sleep(0)

    async def release(self, status: str, due_at: float | None, error: str, wait: Wait | None = None) -> None:
        """Commits the last checkpoint, which gives the lease up."""
        moment = None if due_at is None else datetime.fromtimestamp(due_at, UTC)
        await self._commit(self._checkpoint(self._paid, status, moment, storable(error), wait))

    async def _commit(self, checkpoint: Checkpoint) -> None:
        began_at = time.monotonic()
        receipt = await self.batcher.submit(save_checkpoints, checkpoint)
        if receipt is None:
            raise LeaseLost
        self._note_commit(checkpoint, receipt, began_at)

    def _checkpoint(
        self,
        actions: int,
        status: str = Status.RUNNING.value,
        due_at: datetime | None = None,
        error: str = "",
        wait: Wait | None = None,
    ) -> Checkpoint:
        """A checkpoint of the steps that have changed, which then count as saved."""
        steps = [self._row(path) for path in self._changed]
        # A value is removed in the commit that has the end of its step.
        taken = tuple(
            number
            for path, number in self._taken_answers.items()
            if path in self._changed and self._steps[path].state != "running"
        )
        self._changed, self._unsaved_bytes = set(), 0
        sizes = self.claimed.state_sizes
        checkpoint = Checkpoint(self.claimed, steps, actions, taken, status, due_at, error, wait)
        checkpoint.held_reason = self._held_reason or HeldReason.ALLOWANCE.value
        checkpoint.added_bytes = sum(len(row.state) - sizes.get(row.path, -ROW_BYTES) for row in steps)
        return checkpoint

    def _note_commit(self, checkpoint: Checkpoint, receipt: Receipt, began_at: float) -> None:
        self._paid, self._lease_confirmed_at = receipt.actions, began_at
        # It stays for this claim, so that a run which has held a step is held for the right reason.
        self._held_reason = self._held_reason or receipt.held_reason
        self.claimed.state_sizes.update((row.path, len(row.state)) for row in checkpoint.steps)
        self._answers_given = receipt.answers_given
        if removed := set(checkpoint.taken_answers):
            self._taken_answers = {path: each for path, each in self._taken_answers.items() if each not in removed}

    def _row(self, path: str) -> StepRow:
        state = self._steps[path]
        return StepRow(self.claimed.id, path, state.settled, self._tokens.masker_of(path).pack(state))
