"""Catching expressions that name a step or a function which does not exist, and placeholders that would stay as text.

The schema does not check these, so that a stored version opens whatever it names.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from apps.automations.triggers import key_template
from apps.common import jsontext
from apps.common.errors import Invalid
from apps.common.schema import as_list
from apps.expressions.conditions import Condition
from apps.expressions.jsonata import Expression
from apps.expressions.paths import Path
from apps.expressions.templates import expressions_in, placeholders_as_text

# The variables whose fields are the ids of steps.
STEP_VARIABLES = ("results", "steps")
_CONDITION_KEYS = frozenset({"if", "when", "fail_when", "terminate_when"})


def check_references(steps: Sequence[dict[str, Any]]) -> None:
    """Raises Invalid if an expression names a step that does not exist. The steps must have passed the schema."""
    problems = dict(_problems(steps, "steps", frozenset()))
    if problems:
        raise Invalid(problems)


def check_expressions(definition: dict[str, Any]) -> None:
    """Raises Invalid for an unknown function or a misplaced placeholder. The schema must have passed the document."""
    fields = [*_trigger_fields(definition["trigger"]), *_step_fields(definition.get("steps", ()), "steps")]
    problems = {place: sorted({message for each in found for message in _mistakes_in(each)}) for place, found in fields}
    problems["context"] = [
        f"{placeholder} is not filled in here. Write it where it is used."
        for placeholder in placeholders_as_text(jsontext.dumps(definition.get("context")).decode())
    ]
    if any(problems.values()):
        raise Invalid({place: messages for place, messages in problems.items() if messages})


def _mistakes_in(expression: Expression) -> Iterator[str]:
    for name in expression.unknown_functions:
        yield f"There is no function called `{name}`."
    # Text in quotes and nothing else is how to write a placeholder's own characters.
    if not expression.is_one_token:
        for placeholder in placeholders_as_text(expression.text):
            yield f"{placeholder} is not filled in inside an expression. Write it outside the braces."


def _trigger_fields(trigger: dict[str, Any]) -> Iterator[tuple[str, list[Expression]]]:
    for key, value in trigger.items():
        if key == "filter" and isinstance(value, str):
            yield "trigger.filter", [Condition.parse(value).expression]
        elif key == "each" and value:
            for place, expressions in _trigger_fields(value):
                yield place.replace("trigger.", "trigger.each.", 1), expressions
        elif key == "key" and value and trigger.get("type") == "webhook":
            yield "trigger.key", list(key_template(value).expressions)
        else:
            yield f"trigger.{key}", expressions_in(value)


def _step_fields(steps: Sequence[dict[str, Any]], place: str) -> Iterator[tuple[str, list[Expression]]]:
    for index, step in enumerate(steps):
        for key, value in step.items():
            if key == "steps":
                yield from _step_fields(value, f"{place}.{index}.steps")
            else:
                yield f"{place}.{index}.{key}", _expressions(step["type"], key, value)


def expressions_of(steps: Sequence[dict[str, Any]], *, conditions: bool = True) -> Iterator[Expression]:
    """The expressions of all the steps, in loops too."""
    for place, expressions in _step_fields(steps, "steps"):
        if conditions or place.rpartition(".")[2] not in {*_CONDITION_KEYS, "until", "continue_to"}:
            yield from expressions


def rule_fields_of(steps: Sequence[dict[str, Any]]) -> Iterator[Path]:
    """The fields of the rules in all the steps' conditions, in loops too."""
    for step in steps:
        for key, value in step.items():
            yield from rule_fields_of(value) if key == "steps" else _rule_fields(step["type"], key, value)


def _problems(steps: Sequence[dict[str, Any]], place: str, outer: frozenset[str]) -> Iterator[tuple[str, list[str]]]:
    known = outer | {step["id"] for step in steps}
    for index, step in enumerate(steps):
        for key, value in step.items():
            if key == "steps":
                yield from _problems(value, f"{place}.{index}.steps", known)
                continue
            expressions = _expressions(step["type"], key, value)
            named = {name for each in expressions for variable in STEP_VARIABLES for name in each.fields_of(variable)}
            named.update(_named_by_rules(step["type"], key, value))
            unknown = sorted(named - known)
            if unknown:
                yield f"{place}.{index}.{key}", [_message(name, known) for name in unknown]


def _expressions(step_type: str, key: str, value: Any) -> list[Expression]:
    if key == "continue_to":
        return [each for branch in value for each in _expressions(step_type, "when", branch.get("when"))]
    if takes_bare_expression(step_type, key, value):
        texts = [each for each in as_list(value) if isinstance(each, str)]
        if texts:
            return [Condition.parse(text).expression for text in texts]
    return expressions_in(value)


def takes_bare_expression(step_type: str, key: str, value: Any) -> bool:
    """Whether a text under this key of a step is JSONata as it stands, with no braces."""
    is_bare_list = key == "items" and isinstance(value, str) and "{{" not in value
    return is_bare_list or key in _CONDITION_KEYS or (key == "until" and step_type != "delay")


def _named_by_rules(step_type: str, key: str, value: Any) -> Iterator[str]:
    """The ids of the steps that the fields of a condition's rules start at."""
    for path in _rule_fields(step_type, key, value):
        variable, *rest = path.parts
        if variable in STEP_VARIABLES and rest:
            yield str(rest[0])


def _rule_fields(step_type: str, key: str, value: Any) -> Iterator[Path]:
    if key == "continue_to":
        for branch in value:
            yield from _rule_fields(step_type, "when", branch.get("when"))
    elif takes_bare_expression(step_type, key, value):
        for rule in (rule for group in as_list(value) if isinstance(group, list) for rule in group):
            yield Path.parse(rule["field"])


def _message(name: str, known: frozenset[str]) -> str:
    problem = f"There is no step called `{name}`."
    # JSONata reads `results.send-mail` as a subtraction.
    for step_id in known:
        if step_id.startswith(name + "-"):
            return f"{problem} Write results.`{step_id}`."
    return f"{problem} The steps are: {', '.join(sorted(known))}."
