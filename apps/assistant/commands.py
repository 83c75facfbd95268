"""Commands on one automation. Each is a service, and its outcome in words."""

from collections.abc import Callable
from typing import Any

from apps.accounts.actors import Actor
from apps.assistant.answers import poll_outcome
from apps.assistant.language.requests import Action
from apps.assistant.results import Result
from apps.automation_services import lifecycle, on_demand
from apps.automations.models import Automation
from apps.common.wording import counted
from apps.runs import services as runs
from apps.runs.models import Run


def pause(actor: Actor, automation: Automation) -> Result:
    if automation.status != Automation.Status.ACTIVE:
        return Result([f"“{automation}” is off already."], applied=False)
    lifecycle.pause(actor, automation)
    return Result([f"I paused “{automation}”. Runs that have started will finish."])


def resume(actor: Actor, automation: Automation) -> Result:
    if automation.status == Automation.Status.ACTIVE:
        return Result([f"“{automation}” is on already."], applied=False)
    notices = lifecycle.resume(actor, automation)
    if automation.has_unpublished_changes:
        notices.append("Its draft has changes that are not live. Say “publish” for those.")
    return Result([f"“{automation}” is on.", *notices])


def publish(actor: Actor, automation: Automation) -> Result:
    if automation.status == Automation.Status.ACTIVE and not automation.has_unpublished_changes:
        return Result([f"“{automation}” is on, and its draft has nothing new."], applied=False)
    notices = lifecycle.publish(actor, automation)
    return Result([f"I published version {automation.draft.number} of “{automation}”, and it is on.", *notices])


def run_now(actor: Actor, automation: Automation) -> Result:
    return _started(automation, on_demand.run_now(actor, automation), "poll", "run")


def test(actor: Actor, automation: Automation) -> Result:
    return _started(automation, on_demand.run_test(actor, automation), "test poll", "test run")


def _started(automation: Automation, made: dict[str, Any] | Run, poll: str, run: str) -> Result:
    if isinstance(made, Run):
        return Result([f"I started a {run} of “{automation}”."])
    return Result([f"I made a {poll} of “{automation}”. {poll_outcome(made)}"])


def retry_failures(actor: Actor, automation: Automation) -> Result:
    if count := runs.retry_failed(actor, automation):
        return Result([f"I am retrying {counted(count, 'failed run')} of “{automation}”."])
    return Result([f"“{automation}” has no failed runs."], applied=False)


def release(actor: Actor, automation: Automation) -> Result:
    if count := runs.release_flood(actor, automation):
        return Result([f"I released {counted(count, 'held run')} of “{automation}”."])
    return Result([f"“{automation}” has no runs that wait to be released."], applied=False)


def reset(actor: Actor, automation: Automation) -> Result:
    return Result([f"I reset “{automation}”.", *lifecycle.reset(actor, automation)])


def delete(actor: Actor, automation: Automation) -> Result:
    lifecycle.delete(actor, automation)
    return Result([f"I deleted “{automation}”."])


COMMANDS: dict[Action | None, Callable[[Actor, Automation], Result]] = {
    Action.PAUSE: pause,
    Action.RESUME: resume,
    Action.PUBLISH: publish,
    Action.RUN_NOW: run_now,
    Action.TEST: test,
    Action.RETRY_FAILURES: retry_failures,
    Action.RELEASE: release,
    Action.RESET: reset,
    Action.DELETE: delete,
}
