"""The stored state of one step of one run."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import msgspec

from apps.credentials.masking import unpack, unpack_masked

KEPT_ATTEMPTS = 20


class Attempt(msgspec.Struct, omit_defaults=True):
    """One try at a step, for people to read. It is masked and cut short when it is made."""

    started_at: float
    number: int
    seconds: float = 0
    request: dict[str, Any] | None = None
    response: dict[str, Any] | None = None
    error: str | None = None


class Wait(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a step waits for."""

    # A `WaitingReason`.
    reason: str
    # The failure that it will retry.
    error: str = ""
    # Later runs of the record go ahead meanwhile.
    sleeps: bool = False
    # The `LaneKey` of a lane that may wake it. If that lane held it back, only a new claim tries it again.
    lane: tuple[str, str, str] | None = None
    is_held_back: bool = False


class StepState(msgspec.Struct, omit_defaults=True):
    """Where a step stands, and its result. Its field names are a stored format."""

    state: Literal["pending", "running", "waiting", "held", "succeeded", "stopped", "failed", "skipped"] = "pending"
    output: Any = None
    output_bytes: int = 0
    error: str | None = None
    status: int | None = None
    headers: dict[str, str] = {}
    # Times are seconds since the epoch.
    started_at: float | None = None
    finished_at: float | None = None
    due_at: float | None = None
    wait: Wait | None = None
    attempts: int = 0
    # Attempts since the run was last retried; the retry policy counts these.
    tries: int = 0
    # Answers that `until` was not content with. Each repeat is a new request, with a new idempotency key.
    repeats: int = 0
    paid: bool = False
    # What a step that keeps asking has paid since, and its number of attempts when it last paid.
    extra_actions: int = 0
    attempts_when_paid: int = 0
    # Failed, but `on_error: continue` lets the run go on.
    tolerated: bool = False
    # Skipped because a `continue_to` went another way, which also skips what depends on it alone.
    bypassed: bool = False
    # The target that its `continue_to` chose; empty if none matched, None if it made no choice.
    chosen: str | None = None
    # Part of a loop element that is over. It is kept for people to read, and not loaded again.
    settled: bool = False
    # For a loop, the sums over its settled steps.
    settled_steps: int = 0
    settled_actions: int = 0
    settled_bytes: int = 0
    # Belongs to the step's type.
    memo: dict[str, Any] = {}
    log: list[Attempt] = []

    @property
    def finished(self) -> bool:
        return self.state in ("succeeded", "stopped", "skipped") or self.tolerated

    @property
    def actions(self) -> int:
        return self.paid + self.extra_actions + self.settled_actions

    @property
    def has_succeeded(self) -> bool:
        return self.state in ("succeeded", "stopped")

    @property
    def element_numbers(self) -> Sequence[int]:
        """For a loop, the numbers that its elements have in their steps' paths, in the order of its list."""
        return self.memo.get("numbers") or range(len(self.memo.get("items") or self.output or ()))

    def summary(self, state: str) -> dict[str, Any]:
        """The `steps.<id>` of expressions."""
        return {"state": state, "status": self.status, "headers": self.headers}

    def reset_for_retry(self) -> None:
        self.state, self.tries = "pending", 0
        self.error = self.finished_at = None

    def retract_attempt(self) -> None:
        self.attempts -= 1
        self.tries -= 1
        self.log.pop()

    def add_attempt(self, attempt: Attempt) -> None:
        """Counts the attempt. The log keeps the first and the latest ones."""
        self.attempts += 1
        self.tries += 1
        self.log.append(attempt)
        del self.log[1 : 1 - KEPT_ATTEMPTS]


def read_states(records: Iterable[tuple[str, Any]], *, masked: bool = False) -> dict[str, StepState]:
    read = unpack_masked if masked else unpack
    return {path: msgspec.convert(read(packed), StepState) for path, packed in records}
