"""The answer to "Why did this record not fire?", from a trigger's memory and the runs that are kept.

It states only what those show. Where the memory may be out of date, as when polls are failing, the answer says so.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from django.db import models
from django.utils import timezone

from apps.automations.compiled import CompiledVersion, compiled_version, compiled_versions
from apps.automations.models import Automation
from apps.billing.metering import quota_of
from apps.common import jsontext
from apps.common.errors import ExecutionError
from apps.common.wording import counted
from apps.credentials.masking import unpack_masked
from apps.polling import history
from apps.polling.extract import Record, without_extras
from apps.polling.lookup import Trace, trace_record
from apps.polling.models import Poller, Seen
from apps.polling.rejected import filter_rejections
from apps.polling.state import unpack_state
from apps.polling.trigger import CompiledTrigger, record_sources
from apps.runs import reports
from apps.runs.create import Event, read_events
from apps.runs.models import Run, Status
from apps.runs.step_paths import StepPath


class Verdict(models.TextChoices):
    """What the trigger made of a record."""

    FIRED = "fired", "It started a run"
    HELD = "held", "It is held"
    REJECTED = "rejected", "The filter rejected it"
    BASELINE = "baseline", "It belongs to the baseline"
    SEEN = "seen", "It has been seen already"
    UNKNOWN = "unknown", "It is not known"


class Delivery(models.TextChoices):
    """What became of a record's latest run."""

    DELIVERED = "delivered", "Delivered"
    PENDING = "pending", "Not delivered yet"
    DISCARDED = "discarded", "Discarded"
    INCOMPLETE = "incomplete", "Its run ended without doing everything"


@dataclass
class Explanation:
    """What is known about one record."""

    verdict: Verdict
    message: str
    # Set where the verdict is `fired` or `held`.
    delivery: Delivery | None = None
    # When the source first listed it or, for a rejected record, when the reason last changed.
    seen_at: datetime | None = None
    # When the source stopped listing it.
    left_at: datetime | None = None
    runs: list[Run] = field(default_factory=list)

    @property
    def headline(self) -> str:
        return str((self.delivery or self.verdict).label)


class _Question(NamedTuple):
    automation: Automation
    compiled: CompiledVersion
    compiled_trigger: CompiledTrigger
    trace: Trace


def explain(automation: Automation, text: str) -> Explanation:
    """Explains a record, given its key, the parts of a compound key with commas between, or the record as JSON."""
    compiled = compiled_version(automation.current_id)
    if not (compiled.poll_trigger and compiled.poll_trigger.mode == "records"):
        return Explanation(Verdict.UNKNOWN, "This trigger does not tell records apart, so it remembers no keys.")
    compiled_trigger = compiled.derived(CompiledTrigger)
    trace = trace_record(automation, compiled, text)

    answer = _judge(_Question(automation, compiled, compiled_trigger, trace))
    answer.message = jsontext.storable(" ".join([*_parent_notes(trace), answer.message, *_polling_notes(automation)]))
    answer.runs = trace.runs
    if trace.seen:
        answer.seen_at = trace.seen.seen_at
        # A poll that reads only a part of the listing cannot tell that a record has left it.
        answer.left_at = trace.seen.left_at if compiled_trigger.reads_everything else None
    return answer


def _judge(question: _Question) -> Explanation:
    seen, runs = question.trace.seen, question.trace.runs
    if seen and question.compiled_trigger.trigger.has_threshold:
        return _judge_threshold(question, seen)
    run = runs[0] if runs and not _is_outdated(runs[0], question) else None

    if seen and seen.how == Seen.How.REJECTED and not run:
        return Explanation(Verdict.REJECTED, _why_rejected(question, seen))
    reason = _later_rejection(question)
    if reason:
        return Explanation(Verdict.REJECTED, f"A poll found a change to it that did not meet: {reason}.")
    if run:
        return _explain_run(question, run)
    if seen is None:
        return Explanation(Verdict.UNKNOWN, _why_unknown(question))
    if seen.how == Seen.How.BASELINE:
        return Explanation(Verdict.BASELINE, _why_baseline(question))
    return Explanation(Verdict.SEEN, _why_seen(question))


def _judge_threshold(question: _Question, seen: Seen) -> Explanation:
    if seen.how == Seen.How.MATCHING:
        state = "It matched the filter when a poll last read it."
    elif seen.reason:
        state = f"When a poll last read it, it did not meet: {seen.reason}."
    else:
        state = "No poll has tried the filter on it yet."
    runs = question.trace.runs
    if runs and runs[0].created_at >= seen.seen_at:
        answer = _explain_run(question, runs[0])
        answer.message = f"{state} That started a run. {answer.message}"
        return answer
    events = " or ".join(each.replace("_", " ") for each in question.compiled_trigger.trigger.fires_on)
    verdict = Verdict.REJECTED if seen.reason else Verdict.SEEN
    return Explanation(verdict, f"{state} No run was found for that. It fires when it {events} after the baseline.")


def _is_outdated(run: Run, question: _Question) -> bool:
    """Whether the record has arrived anew since this run. A new baseline, after Reset or an edit, is no arrival."""
    seen = question.trace.seen
    if seen is None or seen.seen_at <= run.created_at or seen.how == Seen.How.BASELINE:
        return False
    return seen.how == Seen.How.REJECTED or run.event_type == "removed" or question.compiled.document.batch is not None


def _explain_run(question: _Question, run: Run) -> Explanation:
    delivery, message = _delivery_of(run)
    if _has_changed_since(question, run):
        message += " The record has changed since, and no run was found for that change."
    verdict = Verdict.HELD if run.status == Status.HELD else Verdict.FIRED
    return Explanation(verdict, message, delivery)


def _delivery_of(run: Run) -> tuple[Delivery, str]:
    if run.status == Status.SUCCEEDED:
        return _delivery_of_success(run)
    if run.status == Status.STOPPED:
        return Delivery.INCOMPLETE, "A condition stopped its run, so the steps after that were not done."
    if run.status == Status.CANCELLED:
        return Delivery.DISCARDED, "It was discarded: its run was cancelled before it finished."
    if run.status == Status.FAILED and run.superseded_by:
        return Delivery.DISCARDED, f"It was discarded: its run failed, and {run.superseded_by} took its place."
    status = reports.describe_status(run)
    return Delivery.PENDING, f"It is not delivered yet, because {status[0].lower()}{status[1:]}"


def _delivery_of_success(run: Run) -> tuple[Delivery, str]:
    version = compiled_versions([run.version_id]).get(run.version_id)
    if version and not version.document.steps:
        return Delivery.INCOMPLETE, "Its run had no steps, so nothing was sent."
    steps = reports.steps(run)
    for step in steps:
        if step["state"] == "failed":
            return Delivery.INCOMPLETE, f"Its run went on after the step `{step['id']}` failed. {step['error']}"
    if version and _skipped_every_delivery(version, steps):
        return Delivery.INCOMPLETE, "Its run succeeded, but skipped every step that would have delivered it."
    return Delivery.DELIVERED, "It was delivered: its run succeeded."


def _skipped_every_delivery(version: CompiledVersion, steps: list[dict[str, Any]]) -> bool:
    """Where no step writes, the requests that only read are the deliveries."""
    declared = version.document.all_steps
    deliveries = {step.id for step in declared if step.writes} or {step.id for step in declared if step.paid}
    done = {StepPath.parse(step["id"]).id for step in steps if step["state"] == "succeeded"}
    return bool(deliveries) and deliveries.isdisjoint(done)


def _has_changed_since(question: _Question, run: Run) -> bool:
    """Whether the version that a poll last read differs from the run's in a way that the trigger fires on."""
    seen, fires_on = question.trace.seen, question.compiled_trigger.trigger.fires_on
    if "updated" not in fires_on or not (seen and seen.record) or run.replay_of:
        return False
    [event] = read_events([run], masked=True)
    return bool(question.compiled_trigger.identity.changes(without_extras(event.record), unpack_masked(seen.record)))


def _later_rejection(question: _Question) -> str | None:
    """Why an update or removal was rejected. The memory keeps no trace of that, but a recent poll may name it."""
    trace = question.trace
    moments = [run.created_at for run in trace.runs] + ([trace.seen.seen_at] if trace.seen else [])
    if not moments:
        return None
    later_polls = question.automation.polls.filter(started_at__gt=max(moments), diagnostics__isnull=False)
    for poll in later_polls.order_by("-id"):
        for rejection in history.report(poll)["rejections"]:
            if rejection["key"] in trace.keys:
                return rejection["reason"]
    return None


def _why_rejected(question: _Question, seen: Seen) -> str:
    sentences = [f"When a poll last read it, it did not meet: {seen.reason}."]
    record = question.trace.pasted or (unpack_masked(seen.record) if seen.record else None)
    if record is not None and _passes_filter(question, record):
        subject = "The record that you gave" if question.trace.pasted else "That version"
        sentences.append(f"{subject} passes the filter as it is now.")
    return " ".join([*sentences, _outlook_of_rejected(question.compiled_trigger, seen)])


def _outlook_of_rejected(compiled_trigger: CompiledTrigger, seen: Seen) -> str:
    if "created" not in compiled_trigger.trigger.fires_on:
        return "This trigger no longer fires for new records."
    if compiled_trigger.asks_for_changes:
        return "It is checked again only if the source lists it as changed."
    if compiled_trigger.reads_until_known:
        cure = "Set `read: all`, or have the source list the last changed first."
        if seen.left_at:
            return f"It was not on the pages that the last poll read, so a change to it may never be seen. {cure}"
        return f"Polls stop at a page with nothing new, so it is checked only until newer records push it down. {cure}"
    if seen.left_at:
        return "The source no longer lists it. It fires if it is listed again and passes."
    return "It fires when a poll finds that it passes."


def _passes_filter(question: _Question, record: Record) -> bool | None:
    """Whether the record would pass as a new one, or None if the filter cannot be evaluated."""
    if question.compiled_trigger.filter_reads_parent:
        return None
    event = Event("created", record, question.compiled_trigger.identity.key(record))
    with suppress(ExecutionError):
        return filter_rejections(question.compiled, [event]) == [None]
    return None


def _why_baseline(question: _Question) -> str:
    compiled_trigger = question.compiled_trigger
    if compiled_trigger.identity.reads_creation_time:
        reason = "It was created before the latest baseline began, or was listed in it, so it does not count as new."
    else:
        reason = "It was listed when the latest baseline was taken, so it does not count as new."
    sentences = [reason, "No run of it was found."]
    if "updated" in compiled_trigger.trigger.fires_on:
        sentences.append("It fires if a poll reads a change to it that passes the filter.")
    return " ".join(sentences)


def _why_seen(question: _Question) -> str:
    fires_on = question.compiled_trigger.trigger.fires_on
    if "created" not in fires_on:
        return f"This trigger fires for records that are {' or '.join(fires_on)}, not for new ones."
    if question.compiled.document.batch:
        return "It is no longer new, and has no run of its own. A record that is sent in a batch keeps none."
    return "It is no longer new, and no run of it is kept. Finished runs are deleted after the plan's retention."


def _why_unknown(question: _Question) -> str:
    if not Poller.unscoped.filter(pk=question.automation.pk, has_succeeded=True).exists():
        return "No poll has succeeded since this automation was made or reset, so it knows no records yet."
    identity, pasted = question.compiled_trigger.identity, question.trace.pasted
    sentences = ["No poll has read such a record, or it was last listed too long ago to be remembered."]
    if identity.follows_rows:
        sentences.append("Rows are followed by their content, so paste the whole row as JSON, or give a run's key.")
    else:
        sentences.append(f"Records are told apart by {identity.description}.")
    sentences.append("If the source has it, check the request and its pagination.")
    if pasted is not None and _predates_baseline(question, pasted):
        sentences.append("It was created before the baseline began, so it would not count as new.")
    elif pasted is not None and _passes_filter(question, pasted) is False:
        sentences.append("As you gave it, it would not pass the filter.")
    return " ".join(sentences)


def _predates_baseline(question: _Question, record: Record) -> bool:
    created = question.compiled_trigger.identity.creation_time(record)
    if created is None:
        return False
    packed = record_sources(question.compiled).values_list("state", flat=True)
    states = [unpack_state(each) for each in packed]
    return bool(states) and all(
        not state.fires_existing and created.latest <= (state.baseline_at or 0) for state in states
    )


def _parent_notes(trace: Trace) -> list[str]:
    if not (trace.seen and trace.other_parents):
        return []
    others = counted(trace.other_parents, "other parent")
    return [f"This is about the record of `{trace.parent_key}`. For that of {others}, give `parent, key`."]


def _polling_notes(automation: Automation) -> list[str]:
    """The reasons why the source may have changed without the trigger knowing."""
    poller = Poller.unscoped.filter(pk=automation.pk).first()
    notes = []
    if automation.status != Automation.Status.ACTIVE:
        notes.append("The automation is not switched on, so it polls only on Run now.")
    elif automation.stall_reason:
        notes.append(f"The automation is not polling. {automation.stall_reason}")
    elif not quota_of(automation.account_id, timezone.now()).may_poll(timezone.now()):
        notes.append("Polling has stopped, because the account is suspended or out of actions.")
    if poller and poller.failures:
        error = history.last_errors([automation.pk]).get(automation.pk, "")
        notes.append(f"Polls are failing, so this may be out of date. {error}".strip())
    if poller and poller.is_taking_baseline:
        notes.append("The baseline is still being taken, so some pages have not been read yet.")
    return notes
