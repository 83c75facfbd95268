"""Questions, answered from the account's own data, in words that the other replies share."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import partial, wraps
from typing import Any
from zoneinfo import ZoneInfo

from django.db.models import QuerySet
from django.utils import timezone

from apps.accounts.actors import Actor
from apps.accounts.models import Role
from apps.assistant.language.schedule_parts import seconds_in
from apps.assistant.planning import Perform, Task, action
from apps.assistant.results import Result
from apps.automation_services import health
from apps.automation_services.baseline import baseline_notice
from apps.automation_services.scheduling import with_next_fire
from apps.automations.compiled import compiled_version, current_version
from apps.automations.models import Automation
from apps.billing.metering import quota_of
from apps.billing.usage import usage_of
from apps.common.wording import counted
from apps.engine.leases import live_workers
from apps.expressions.filters import Rule
from apps.expressions.templates import as_text
from apps.polling import history
from apps.polling.explain import Verdict, explain
from apps.polling.models import KEPT_POLLS
from apps.runs import counts, reports
from apps.runs.models import Status
from apps.runs.queries import RunQuery, find_runs
from apps.schedules.wording import listed

SHOWN_FIRES, MOST_LISTED, LONGEST_ERROR = 3, 20, 500
_STATES = {"active": "on", "paused": "paused", "draft": "an unpublished draft"}
_FAILED_POLLS = ("error", "not_matched")
_HEALTH = {"ok": "", "failing": ", and is failing", "needs_attention": ", and needs attention"}
HELP = """I can do things like these:
• check every 10 minutes during business hours · slow down · send a digest at 8am
• only issues labelled bug · fire on updates too · send to https://… instead
• watch https://… and email me when it changes · alert me when it fails
• rename it · duplicate it · roll back · publish · run it for existing records · pause everything · retry all · undo
• why didn't 1042 fire? · why are runs waiting? · which automations are failing? · how many failed today?"""


def moments(actor: Actor, *times: datetime) -> str:
    zone = actor.account.effective_timezone
    local = [time.astimezone(ZoneInfo(zone)) for time in times]
    return f"{listed([f'{time:%a} {time.day} {time:%b} at {time:%H:%M}' for time in local])} ({zone})"


def sentence(error: str) -> str:
    text = " ".join(error.split())
    return text[:LONGEST_ERROR] + "…" if len(text) > LONGEST_ERROR else text.removesuffix(".") + "."


def names_of(automations: Sequence[Automation]) -> str:
    more = [f"{len(automations) - MOST_LISTED:,} more"] if len(automations) > MOST_LISTED else []
    return listed([f"“{each}”" for each in automations[:MOST_LISTED]] + more)


def schedule_of(actor: Actor, automation: Automation) -> list[str]:
    """What the live schedule is, and what the plan made of it."""
    compiled, now = compiled_version(automation.current_id), timezone.now()
    if not (schedule := compiled.document.effective_schedule):
        return [f"“{automation}” has a {compiled.document.trigger.type} trigger, so it has no schedule."]
    timetable = quota_of(actor.account.pk, now).timetable(schedule, automation.pk)
    verb, words = "polls" if compiled.poll_trigger else "runs", timetable.description
    lines = [f"“{automation}” {verb} {words[0].lower()}{words[1:]}."]
    return lines + (timetable.notices if compiled.definition.get("schedule") else [])


def next_fires(actor: Actor, automation_id: str) -> list[str]:
    """When it next fires, unless it has no schedule or has been deleted."""
    automation = with_next_fire(Automation.objects.of(actor.account).filter(pk=automation_id)).first()
    if not automation or not (schedule := compiled_version(automation.current_id).document.effective_schedule):
        return []
    now, due_at = timezone.now(), automation.next_fire_at  # type: ignore[attr-defined]
    # A first poll, or one after a failure, is off the schedule.
    fires = [due_at] if due_at and due_at > now else []
    timetable = quota_of(actor.account.pk, now).timetable(schedule, automation_id)
    fires += timetable.upcoming(max([now, *fires]), SHOWN_FIRES - len(fires))
    lead = "Next" if automation.status == Automation.Status.ACTIVE else "It is off. If it were on, next"
    return [f"{lead}: {moments(actor, *fires)}."] if fires else []


def filter_of(definition: dict[str, Any]) -> str:
    """Completes "It runs …"."""
    if not (written := definition["trigger"].get("filter")):
        return "for every record"
    if not isinstance(written, str):
        written = "`, or `".join("` and `".join(str(Rule.parse(rule)) for rule in group) for group in written)
    return f"only when `{written}`"


def poll_outcome(poll: dict) -> str:
    if poll["result"] in _FAILED_POLLS:
        return "It failed: " + sentence(poll["error"] or f"The source answered {poll['status_code']}")
    found = f"It {'took a baseline of' if poll['baseline'] else 'found'} {counted(poll['records'], 'record')}"
    retried = f" It retried {counted(poll['retried'], 'failed run')}." if poll["retried"] else ""
    rejected = f" The filter rejected {poll['rejected']:,}." if poll["rejected"] else ""
    return " ".join([f"{found} and started {counted(poll['fired'], 'run')}.{retried}{rejected}", *poll["warnings"]])


def answer(*names: str, about: str = "one") -> Callable[[Callable[[Task], list[str]]], Perform]:
    """Registers a function that returns the lines of an answer."""
    register = action(*names, role=Role.VIEWER, about=about)
    return lambda lines: register(wraps(lines)(lambda task: Result(lines(task), applied=False)))


def in_scope(task: Task) -> QuerySet[Automation]:
    """The task's automation, or else all of the account's."""
    automations = Automation.objects.of(task.actor.account)
    return automations.filter(pk=task.automation.pk) if task.topic else automations


@answer(about="account")
def help(task: Task) -> list[str]:
    return [HELP]


@answer("status", "why_failed")
def status(task: Task) -> list[str]:
    actor, automation, its_health = task.actor, task.automation, health.health_of(task.automation)
    lines = [_state(task, automation, its_health)]
    if health.taking_baseline([automation.pk]):
        lines.append(baseline_notice(automation, current_version(automation)))
    if automation.draft.definition["trigger"].get("filter"):
        lines += show_filter(task).lines
    if automation.published_id and automation.has_unpublished_changes:
        lines.append("Its draft has changes that are not published.")
    polls = history.recent_polls([automation.pk], KEPT_POLLS)[automation.pk]
    last_failed = [poll for poll in polls if poll["result"] in _FAILED_POLLS][-1:]
    for poll in (each for each in polls if each in last_failed or each is polls[-1]):
        which = "Its last poll" if poll is polls[-1] else "An earlier poll"
        lines.append(f"{which} was on {moments(actor, poll['started_at'])}. {poll_outcome(poll)}")
    for run in find_runs(RunQuery(actor.account.pk, automation), 1).runs:
        lines.append(f"Its last run was on {moments(actor, run.created_at)}. {sentence(reports.describe_status(run))}")
    return lines + _advice(its_health)


def _advice(its_health: health.Health) -> list[str]:
    lines = ["Say “retry the failures” to send them now."] if its_health.can_retry else []
    if any(problem.kind == health.ProblemKind.FLOOD for problem in its_health.problems):
        lines.append("Say “release the held runs” to start those that are held as a flood.")
    return lines


def _state(task: Task, automation: Automation, its_health: health.Health) -> str:
    sentences = [f"“{automation}” is {_STATES[automation.status]}{_HEALTH[its_health.state]}."]
    for problem in its_health.problems:
        since = f", since {moments(task.actor, problem.since)}" if problem.since else ""
        sentences.append(f"{problem.message}{since}" + (f": {sentence(problem.cause)}" if problem.cause else "."))
    return " ".join(sentences)


@action(role=Role.VIEWER)
def show_schedule(task: Task) -> Result:
    fires = partial(next_fires, task.actor, task.automation.pk)
    return Result(schedule_of(task.actor, task.automation), applied=False, final_lines=fires)


@answer()
def show_filter(task: Task) -> list[str]:
    draft = filter_of(task.automation.draft.definition)
    live = filter_of(compiled_version(task.automation.current_id).definition)
    return [f"“{task.automation}” runs {live}."] + ([] if draft == live else [f"Its unpublished draft runs {draft}."])


@answer(about="account")
def usage(task: Task) -> list[str]:
    now = usage_of(task.actor.account, timezone.now())
    limit = "with no limit" if now.quota.allowance is None else f"of the {now.quota.allowance:,} included"
    lines = [f"You have used {counted(now.quota.used, 'action')}, {limit}."]
    lines.append(f"The count starts again on {moments(task.actor, now.quota.period_end)}.")
    return lines + (["At the present pace they will run out before then."] if now.will_run_out else [])


@answer("list_automations", "failing", about="account")
def list_automations(task: Task) -> list[str]:
    healths, found = health.health_by_id(in_scope(task).values("pk")), in_scope(task).order_by("name", "pk")
    heading = f"You have {counted(found.count(), 'automation')}."
    if task.action == "failing":
        found = found.exclude(health.in_state("ok", healths))
        heading = f"Failing or in need of attention: {found.count() or 'none'}."
    lines = [f"• {_state(task, each, healths[each.pk])}" for each in found[: MOST_LISTED + 1]]
    return [heading, *lines[:MOST_LISTED], *(["…"] if lines[MOST_LISTED:] else [])]


@answer()
def why_record(task: Task) -> list[str]:
    """The words may be a record's key, or another value that just one of the listed records has."""
    explanation = explain(task.automation, task.value)
    if explanation.verdict == Verdict.UNKNOWN and task.topic:
        records = [each for each in task.topic.latest.records if _has_value(each, task.value)]
        explanation = explain(task.automation, as_text(records[0])) if len(records) == 1 else explanation
    return [f"“{task.value}” in “{task.automation}”: {explanation.message}"]


def _has_value(data: object, text: str) -> bool:
    if isinstance(data, dict):
        return any(_has_value(value, text) for value in data.values())
    return str(data).casefold().removeprefix("#") == text.casefold()


@answer(about="any")
def why_waiting(task: Task) -> list[str]:
    groups = counts.waiting_groups(in_scope(task), MOST_LISTED)
    lines = [f"• {run.automation}, {counted(n, 'run')}: {sentence(reports.describe_status(run))}" for n, run in groups]
    if not lines:
        return [f"No run of “{task.automation}” is waiting." if task.topic else "No run is waiting."]
    idle = [] if live_workers().exists() else ["No worker is running, so nothing starts until one is back."]
    return ["These are waiting:", *lines, *idle, *(_advice(health.health_of(task.automation)) if task.topic else [])]


@answer(about="any")
def count_runs(task: Task) -> list[str]:
    (outcome, period), everything = task.value, Automation.objects.of(task.actor.account)
    start, end, words = _period(period, timezone.now().astimezone(ZoneInfo(task.actor.account.effective_timezone)))
    found, what = counts.count_in_period(everything, outcome, start, end), f"{outcome or 'started'} {words}"
    own = [task.automation] if task.topic else []
    lines = [f"{counted(found.get(each.pk, 0), 'run')} of “{each}” {what}." for each in own]
    if not task.topic or found.keys() - {task.automation.pk}:
        lines.append(f"{counted(sum(found.values()), 'run')} {what} in the whole account.")
        names = everything.in_bulk(list(found)[:MOST_LISTED])
        lines += [f"• {names[id]}: {count:,}" for id, count in found.items() if id in names]
    healths = health.health_by_id(in_scope(task).values("pk")).values() if outcome == Status.FAILED else ()
    kinds = (health.ProblemKind.RETRYING, health.ProblemKind.POLLS)
    others = [problem for each in healths for problem in each.problems if problem.kind in kinds][:MOST_LISTED]
    return lines + [f"Also, in “{everything.get(pk=each.automation_id)}”: {each.message}." for each in others]


def _period(words: str, now: datetime) -> tuple[datetime, datetime, str]:
    """When it begins and ends, and what to call it."""
    today = now.replace(hour=0, minute=0, second=0, microsecond=0)
    if length := re.search("(?:last|past) (?!night)(.+)", words):
        seconds = min(seconds_in(length[1].replace("month", "30 days")), 10**9)
        return now - timedelta(seconds=seconds), now, f"in the past {length[1]}"
    if words == "yesterday":
        return today - timedelta(days=1), today, words
    days = {"since yesterday": 1, "this week": now.weekday(), "this month": now.day - 1}
    if "night" in words.replace("midnight", ""):
        return today - timedelta(hours=6), now, "since 18:00 yesterday"
    return today - timedelta(days=days.get(words, 0)), now, words if words in days else "today"
