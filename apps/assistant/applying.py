"""Carries out the tasks of one message: all of its changes, or none."""

from dataclasses import dataclass, field
from typing import Any

from django.db import transaction

from apps.accounts.actors import Actor
from apps.accounts.models import Role
from apps.assistant import edits
from apps.assistant.answers import ABOUT_AN_AUTOMATION, ABOUT_THE_ACCOUNT
from apps.assistant.commands import COMMANDS
from apps.assistant.language.requests import Action, ChangeSchedule, Create, RemoveFilter, SetFilter, SetTimeZone
from apps.assistant.planning import Task
from apps.assistant.results import Result
from apps.assistant.topics import Existing, New, Topic
from apps.assistant.undoing import ZONE, State, state_of
from apps.automation_services import lifecycle
from apps.automations.models import Automation
from apps.common.errors import ServiceError

# These call other servers or delete in chunks, which no transaction may wait for. They follow the commit.
_SLOW = {Action.PUBLISH, Action.RUN_NOW, Action.TEST, Action.DELETE}
_LASTING: dict[Action | None, str] = {
    Action.PUBLISH: "publishing",
    Action.RUN_NOW: "a run",
    Action.TEST: "a test",
    Action.RETRY_FAILURES: "a retry",
    Action.RELEASE: "a release",
    Action.RESET: "a reset",
    Action.DELETE: "deleting",
}


@dataclass
class Applied:
    results: list[Result] = field(default_factory=list)
    # For undoing: each changed thing's state before and after, and what cannot be taken back.
    changes: dict[str, list[Any]] = field(default_factory=dict)
    lasting: list[str] = field(default_factory=list)


def check(actor: Actor, tasks: list[Task]) -> None:
    """Refuses what can be refused before anything is done, or confirmed."""
    for place, task in enumerate(tasks):
        if not _is_question(task):
            actor.require(Role.OWNER if isinstance(task.request, SetTimeZone) else Role.EDITOR)
        earlier = [each for each in tasks[:place] if task.topic and each.topic is task.topic]
        if any(_cannot_follow(task, each.action) for each in earlier):
            raise ServiceError("I can't do those in that order at once. Please send them one at a time.")


def _cannot_follow(task: Task, earlier: Action | None) -> bool:
    if earlier == Action.DELETE or isinstance(task.request, Create):
        return True
    # Moved ahead of a slow command, these would change what it does.
    is_undone = earlier == Action.PUBLISH and task.action == Action.PAUSE
    return earlier in _SLOW and (task.edits_filter or task.action == Action.RESET or is_undone)


def apply(actor: Actor, tasks: list[Task]) -> Applied:
    """Raises ServiceError, having changed nothing."""
    first_slow = next((place for place, task in enumerate(tasks) if task.action in _SLOW), len(tasks))
    later = [task for task in tasks[first_slow:] if task.action in _SLOW or _is_question(task)]
    first = [task for place, task in enumerate(tasks) if place < first_slow or task not in later]
    for task in tasks:
        if isinstance(task.topic, New):
            task.topic.fetch_samples()
    if all(map(_is_question, first)):
        applied = Applied([_perform(actor, task) for task in first])
    else:
        applied = _change(actor, first)
    warned = _warn_of_looser_filters(applied, first)
    for task in later:
        if task.action == Action.PUBLISH and task.topic in warned:
            applied.results.append(Result(["So I stopped before publishing."], applied=False))
            break
        try:
            _note(applied, task, _perform(actor, task))
        except ServiceError as error:
            if not any(result.applied for result in applied.results):
                raise
            applied.results.append(Result([f"I stopped there. {error}"], applied=False))
            break
    return applied


def _warn_of_looser_filters(applied: Applied, tasks: list[Task]) -> list[Topic]:
    """Says how many rejected records each edited filter would let through. Returns the topics that have any."""
    warned = []
    for topic in dict.fromkeys(task.topic for task in tasks if task.topic and task.edits_filter):
        notices = lifecycle.looser_filter_notice(topic.automation)
        if notices:
            applied.results.append(Result(notices, applied=False, choices=["publish", "undo"]))
            warned.append(topic)
    return warned


@transaction.atomic
def _change(actor: Actor, tasks: list[Task]) -> Applied:
    applied, zone = Applied(), actor.account.timezone
    topics = {task.topic for task in tasks if task.topic}
    before = _locked_states(actor, [topic for topic in topics if isinstance(topic, Existing)])
    try:
        for task in tasks:
            _note(applied, task, _perform(actor, task))
    except ServiceError:
        actor.account.timezone = zone
        raise
    for topic in topics:
        old, new = before.get(topic), state_of(topic.automation)
        if new["status"] != Automation.Status.DRAFT and (not old or old["status"] == Automation.Status.DRAFT):
            applied.lasting.append(_LASTING[Action.PUBLISH])
        elif old != new:
            applied.changes[topic.automation.pk] = [old, new]
    if zone != actor.account.timezone:
        applied.changes[ZONE] = [zone, actor.account.timezone]
    return applied


def _locked_states(actor: Actor, topics: list[Existing]) -> dict[Topic, State]:
    """Reading the message took time, so each automation is loaded afresh."""
    rows = Automation.objects.of(actor.account).select_for_update(no_key=True).order_by("pk")
    fresh = {row.pk: row for row in rows.filter(pk__in=[topic.automation.pk for topic in topics])}
    for topic in topics:
        if topic.automation.pk not in fresh:
            raise ServiceError(f"“{topic.automation}” has been deleted.")
        topic.automation = fresh[topic.automation.pk]
    return {topic: state_of(topic.automation) for topic in topics}


def _note(applied: Applied, task: Task, result: Result) -> None:
    applied.results.append(result)
    if result.applied and task.action in _LASTING:
        applied.lasting.append(_LASTING[task.action])
    if task.topic and task.action in (Action.PUBLISH, Action.DELETE):
        applied.changes.pop(task.topic.automation.pk, None)


def _is_question(task: Task) -> bool:
    return task.action in ABOUT_AN_AUTOMATION or task.action in ABOUT_THE_ACCOUNT


def _perform(actor: Actor, task: Task) -> Result:
    match task:
        case Task(SetTimeZone(zone)):
            return edits.set_time_zone(actor, zone)
        case Task(Create() as request, New() as topic):
            return edits.create(actor, topic, request)
        case Task(ChangeSchedule(schedule), Existing() | New() as topic):
            return edits.set_schedule(actor, topic.automation, schedule)
        case Task(SetFilter() | RemoveFilter() as request, Existing() | New() as topic):
            return edits.set_filter(actor, topic, request)
        case Task(_, Existing() | New() as topic) if task.action in COMMANDS:
            return COMMANDS[task.action](actor, topic.automation)
        case Task(_, Existing() | New() as topic):
            return Result(ABOUT_AN_AUTOMATION[task.action](actor, topic.automation), applied=False)
    return Result(ABOUT_THE_ACCOUNT[task.action](actor), applied=False)
