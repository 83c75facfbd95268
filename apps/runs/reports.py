"""Runs as people and programs are shown them, with secrets masked."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec

from apps.automations.compiled import compiled_versions
from apps.automations.steps import Step
from apps.billing.metering import STORAGE_CURE
from apps.common import jsontext
from apps.runs.create import read_events
from apps.runs.files import as_value, files_of
from apps.runs.hook_urls import without_resume_tokens
from apps.runs.models import FINISHED, HeldReason, Lane, Run, Status, WaitingReason
from apps.runs.step_paths import StepPath
from apps.runs.step_state import StepState, read_states
from apps.runs.titles import event_title


def summaries(runs: Sequence[Run]) -> list[dict[str, Any]]:
    lane_turns = _next_turns(runs)
    return [
        {
            "id": run.pk,
            "automation": run.automation_id,
            "status": run.status,
            "held_reason": run.held_reason or None,
            "waiting_reason": run.waiting_reason,
            "test": run.is_test,
            "poll": run.poll_id or None,
            "title": event_title(event.type, event.record) or None,
            "trigger": event.record,
            "parent": event.parent,
            "event": event.summary(),
            "error": run.error or None,
            "failing_since": run.failing_since,
            "replay_of": run.replay_of or None,
            "superseded_by": run.superseded_by or None,
            "actions": run.actions,
            "created_at": run.created_at,
            "due_at": run.due_at or lane_turns.get(run.blocked_by),
            "finished_at": run.finished_at,
        }
        for run, event in zip(runs, read_events(runs, masked=True), strict=True)
    ]


def _next_turns(runs: Sequence[Run]) -> dict[str | None, datetime | None]:
    """For each lane that holds one of the runs back, when it next lets a run through."""
    lanes = Lane.unscoped.filter(pk__in={run.blocked_by for run in runs if run.blocked_by})
    return {lane.pk: _moment(max(lane.next_turn_at, time.time())) for lane in lanes}


def detail(run: Run) -> dict[str, Any]:
    files = [as_value(file) for file in files_of(run.pk)]
    return summaries([run])[0] | {"replays": replay_ids(run), "steps": steps(run), "files": files}


def replay_ids(run: Run) -> list[str]:
    # The second condition is that of the index.
    replays = Run.unscoped.filter(replay_of=run.pk, replay_of__gt="")
    return sorted(replays.values_list("pk", flat=True))


def steps(run: Run) -> list[dict[str, Any]]:
    """In the document's order, each loop followed by its elements' steps as `loop/0/step`."""
    states = read_states(run.step_records.values_list("path", "state"), masked=True)
    compiled = compiled_versions([run.version_id]).get(run.version_id)
    if compiled and b"RESUME_URL" in compiled.source:
        shown = without_resume_tokens(jsontext.dumps(states).decode(), run.pk, run.automation.keys)
        states = jsontext.loads_as(shown.encode(), dict[str, StepState])
    declared = compiled.document.all_steps if compiled else []
    by_id = {step.id: step for step in reversed(declared)}
    rank = {step.id: index for index, step in reversed(list(enumerate(declared)))}
    paths = states.keys() | {step.id for step in (compiled.document.steps if compiled else ())}

    def position(path: StepPath) -> list[tuple[int, int]]:
        return list(zip([rank.get(id, len(declared)) for id in path.ids], [*path.numbers, -1], strict=True))

    return [
        _step(str(path), by_id.get(path.id), states.get(str(path)) or StepState(), run)
        for path in sorted(map(StepPath.parse, paths), key=position)
    ]


def _step(path: str, step: Step | None, state: StepState, run: Run) -> dict[str, Any]:
    abandoned = run.status in FINISHED and state.state in ("running", "waiting", "held")
    step_type = step.type if step else None
    return {
        "id": path,
        "name": step.name if step else None,
        "type": step_type,
        "state": "pending" if abandoned else state.state,
        "attempts": state.attempts,
        "output": state.output,
        "error": state.error,
        "timed_out": _has_timed_out(step_type, state),
        "status": state.status,
        "started_at": _moment(state.started_at),
        "finished_at": _moment(state.finished_at),
        "due_at": None if abandoned else _moment(state.due_at),
        "log": [msgspec.structs.asdict(each) | {"started_at": _moment(each.started_at)} for each in state.log],
    }


def _has_timed_out(step_type: str | None, state: StepState) -> bool:
    """Whether a `poll` or `wait` step ended because its time was over. The run goes on, and may well succeed."""
    return step_type in ("poll", "wait") and isinstance(state.output, dict) and state.output.get("done") is False


def _moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


_HOLDS: dict[str, str] = {
    HeldReason.ALLOWANCE: "The run is held: this month's actions are used up. It starts when there is room.",
    HeldReason.LIMIT: "The run is held by the trigger's limit on runs for each poll. A later poll starts it.",
    HeldReason.FLOOD: (
        "The run is held: its poll found more new records than expected, or records that an earlier version had "
        "missed. Release or discard it."
    ),
    HeldReason.BATCH: "The record is held until the next batch is sent.",
    HeldReason.SUSPENDED: "The run is held because the account is suspended. It goes on when that is lifted.",
    HeldReason.STORAGE: f"The run is held because the account's storage is full. {STORAGE_CURE}",
}
_WAITS: dict[str, str] = {
    WaitingReason.RETRY: "The run is waiting to retry.",
    WaitingReason.TIMER: "The run is waiting for a delay to end.",
    WaitingReason.JOB: "The run is waiting for a job to finish.",
    WaitingReason.VALUE: "The run is waiting for an approval or a callback.",
    WaitingReason.TURN: "The run is waiting for an earlier run, so that the two arrive in order.",
    WaitingReason.RATE: "The run is waiting for its turn under a rate limit.",
}
_STATUSES: dict[str, str] = {
    Status.QUEUED: "The run is queued, and starts when a worker has room for it.",
    Status.RUNNING: "The run is under way.",
    Status.WAITING: "The run is waiting.",
    Status.SUCCEEDED: "The run succeeded.",
    Status.STOPPED: "A condition in its steps stopped the run.",
    Status.FAILED: "The run failed.",
    Status.CANCELLED: "The run was cancelled.",
}


def describe_status(run: Run) -> str:
    """Where a run stands, in words."""
    if run.status == Status.HELD:
        return _HOLDS[run.held_reason]
    sentence = _WAITS[run.waiting_reason] if run.waiting_reason else _STATUSES[run.status]
    if run.error and run.status != Status.FAILED:
        # A run that is held back has the error of the request that another run sent.
        return f"{sentence} The latest failure: {run.error}"
    return f"{sentence} {run.error}".strip()
