"""One turn of a conversation: an answer to what was asked, a new question, or the work itself."""

from dataclasses import asdict, replace
from datetime import timedelta
from typing import Any

from django.utils import timezone

from apps.accounts.actors import Actor
from apps.assistant import applying, fallback, undoing
from apps.assistant.language.costs import fitting_names
from apps.assistant.language.requests import Action, Command, Context, Question
from apps.assistant.language.understanding import picked_choice, understand
from apps.assistant.models import Conversation
from apps.assistant.planning import MOST_CHOICES, Planner, Task, Utterance, WhichAutomation
from apps.assistant.results import Result
from apps.common.errors import ServiceError

# A "yes" long afterwards may be meant for something else.
CONFIRM_WITHIN = timedelta(minutes=15)

_WARNINGS: dict[Action | None, str] = {
    Action.RESET: "Reset “{}”? It forgets what it has seen, and records that arrive before its next poll never run.",
    Action.DELETE: "Delete “{}”, with its runs and history? This cannot be undone.",
}


class Turn:
    """Leaves the conversation ready for the next message, unsaved."""

    def __init__(self, actor: Actor, conversation: Conversation) -> None:
        self._actor, self._conversation = actor, conversation
        self._waiting: dict[str, Any] = conversation.waiting or {}
        conversation.waiting = None

    def take(self, message: str) -> Result:
        try:
            if self._is_confirmation(message):
                if pending := self._waiting.get("fallback"):
                    return self._hand_on(message, pending) or _say("That is no longer waiting for a yes.")
                return self._respond(Utterance(**self._waiting["utterance"]), confirmed=self._waiting["risks"])
            return self._respond(self._utterance(message))
        except ServiceError as error:
            return _say(f"{error} I changed nothing.")

    def _is_confirmation(self, message: str) -> bool:
        """A plain yes, or one that repeats what was asked: "yes, delete it"."""
        if "risks" not in self._waiting or timezone.now() - self._conversation.updated_at > CONFIRM_WITHIN:
            return False
        heard, asked = understand(message, Context()), {action for action, _ in self._waiting["risks"]}
        if isinstance(heard, Question) or heard[0] != Command(Action.YES):
            return False
        return all(isinstance(each, Command) and each.action in asked and not each.automation for each in heard[1:])

    def _utterance(self, message: str) -> Utterance:
        if not (earlier := self._waiting.get("utterance")):
            return Utterance(message)
        if options := self._waiting.get("options"):
            names = fitting_names(picked_choice(message, list(options)), list(options))
            if len(names) == 1:
                picked = earlier["picked"] | {self._waiting["spoken"]: options[names[0]]}
                return replace(Utterance(**earlier), picked=picked)
        pending = self._waiting.get("pending")
        return Utterance(message, pending, earlier["picked"] if pending else {})

    def _respond(self, utterance: Utterance, confirmed: list[list[str]] | None = None) -> Result:
        try:
            tasks = Planner(self._actor, self._conversation.automation_id, utterance).plan()
        except WhichAutomation as which:
            self._wait(utterance, spoken=which.spoken, options=which.options)
            return _say(str(which), *list(which.options)[:MOST_CHOICES])
        if isinstance(tasks, Question):
            if tasks.is_unread and (result := self._hand_on(utterance.text)):
                return result
            self._wait(utterance, pending=tasks.pending)
            return _say(tasks.text, *tasks.choices)
        if not (work := [task for task in tasks if task.action not in (Action.YES, Action.NO)]):
            is_no = tasks[0].action == Action.NO
            return _say("All right, I changed nothing." if is_no else "Nothing is waiting for a yes. What shall I do?")
        if any(task.action == Action.UNDO for task in work):
            if len(work) > 1:
                return _say("Say “undo” by itself first, and then the rest. I changed nothing.", "undo")
            return undoing.undo(self._actor, self._conversation.undoable)
        applying.check(self._actor, work)
        return self._ask_first(utterance, work, confirmed) or self._do(work)

    def _hand_on(self, message: str, confirmed: Any = None) -> Result | None:
        result = fallback.answer(self._actor, self._conversation, message, confirmed)
        if result and result.pending:
            self._conversation.waiting = {"risks": [], "fallback": result.pending}
        return result

    def _ask_first(self, utterance: Utterance, tasks: list[Task], confirmed: list[list[str]] | None) -> Result | None:
        risky = [(task.action, getattr(task.topic, "automation", None)) for task in tasks if task.action in _WARNINGS]
        if not all(automation for _, automation in risky):
            raise ServiceError("A new automation has nothing to reset or delete.")
        risks = [[str(action), automation.pk] for action, automation in risky if automation]
        if not risks or risks == confirmed:
            return None
        self._wait(utterance, risks=risks)
        rest = " The rest of your message waits for your answer too." if len(tasks) > len(risks) else ""
        return _say(" ".join(_WARNINGS[action].format(automation) for action, automation in risky) + rest, "yes", "no")

    def _do(self, tasks: list[Task]) -> Result:
        conversation, applied = self._conversation, applying.apply(self._actor, tasks)
        if applied.changes or applied.lasting:
            entry = {"changes": applied.changes, "lasting": list(dict.fromkeys(applied.lasting))}
            conversation.undoable = [*conversation.undoable, entry][-undoing.KEPT :]
        for topic in (task.topic for task in tasks if task.topic):
            conversation.automation_id = topic.automation.pk
        lines = [line for result in applied.results for line in result.lines]
        is_published = "publishing" in applied.lasting
        return Result(
            [line for line in lines if not (is_published and line.startswith("Say “publish”"))],
            any(result.applied for result in applied.results),
            () if is_published else next((each.choices for each in applied.results if each.choices), ()),
        )

    def _wait(self, utterance: Utterance, **question: Any) -> None:
        self._conversation.waiting = {"utterance": asdict(utterance), **question}


def _say(text: str, *choices: str) -> Result:
    return Result([text], applied=False, choices=choices)
