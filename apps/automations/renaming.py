"""Giving a step another id, in every place that names it. The steps may be unfinished, as they are in the editor."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from copy import deepcopy
from itertools import chain, count
from typing import Any

from django.utils.text import slugify

from apps.automations.flow import WrittenSteps, all_steps
from apps.automations.references import STEP_VARIABLES, takes_bare_expression
from apps.expressions.jsonata import path_expression
from apps.expressions.paths import Path, format_path
from apps.expressions.templates import expressions_in
from apps.expressions.tokens import tokenize

NewId = Callable[[str], str]

_LONGEST_STEM = 40


def id_for(name: str, taken: Collection[str]) -> str:
    """An id that reads like the name, needs no backticks in an expression, and is not taken."""
    stem = slugify(name).replace("-", "_")[:_LONGEST_STEM].strip("_")
    if not stem or path_expression((stem,)) != stem:
        stem = f"step_{stem}".strip("_")
    candidates = chain([stem], (f"{stem}_{number}" for number in count(2)))
    return next(each for each in candidates if each not in taken)


def renamed(steps: WrittenSteps, old: str, new: str) -> WrittenSteps:
    """A list of steps in which the one called `old` is called `new`."""

    def new_id(name: Any) -> Any:
        return new if name == old else name

    changed = _reading_renamed(steps, old, new_id)
    for step in changed:
        step["id"] = new_id(step["id"])
        if isinstance(step.get("needs"), list):
            step["needs"] = [new_id(name) for name in step["needs"]]
        elif step.get("needs") == old:
            step["needs"] = new
        if step.get("continue_to"):
            step["continue_to"] = [
                each | {"to": new} if each.get("to") == old else each for each in step["continue_to"]
            ]
    return changed


def with_asker_renamed(steps: WrittenSteps, old: str, new: str) -> WrittenSteps:
    """All of a document's steps, with each `from` following a step's new id. It can name a step in any list."""
    if any(step["id"] == old for _, step in all_steps(steps)):
        return steps
    changed = deepcopy(steps)
    for _, step in all_steps(changed):
        if step.get("from") == old:
            step["from"] = new
    return changed


def _reading_renamed(steps: WrittenSteps, old: str, new_id: NewId) -> WrittenSteps:
    changed = [with_references(step, new_id) for step in steps]
    for step in changed:
        # Inside a loop that has its own step with this id, the id means that one.
        if step.get("steps") and all(inner["id"] != old for inner in step["steps"]):
            step["steps"] = _reading_renamed(step["steps"], old, new_id)
    return changed


def steps_read_by(step: dict[str, Any]) -> set[str]:
    """The ids that a step's own expressions and rules name, without those of the steps inside it."""
    found = set()

    def note(name: str) -> str:
        found.add(name)
        return name

    with_references(step, note)
    return found


def with_references(step: dict[str, Any], new_id: NewId) -> dict[str, Any]:
    """A copy of the step in which each `results.ID` and `steps.ID` has the id that `new_id` gives."""
    changed = dict(step)
    for key, value in step.items():
        if key == "continue_to" and value:
            changed[key] = [
                branch | {"when": _in_condition(branch["when"], new_id)} if "when" in branch else branch
                for branch in value
            ]
        elif takes_bare_expression(step["type"], key, value):
            changed[key] = _in_condition(value, new_id)
        elif key not in ("steps", "name"):
            changed[key] = _in_templates(value, new_id)
    return changed


def _in_condition(value: Any, new_id: NewId) -> Any:
    if isinstance(value, str):
        return _in_expression(value, new_id)
    if isinstance(value, list):
        return [_in_condition(each, new_id) for each in value]
    if isinstance(value, dict) and isinstance(value.get("field"), str):
        return _in_templates(value, new_id) | {"field": _in_path(value["field"], new_id)}
    return value


def _in_path(text: str, new_id: NewId) -> str:
    with suppress(ValueError):
        variable, name, *rest = Path.parse(text).parts
        if variable in STEP_VARIABLES and isinstance(name, str) and new_id(name) != name:
            return format_path([variable, new_id(name), *rest])
    return text


def _in_templates(value: Any, new_id: NewId) -> Any:
    if isinstance(value, list):
        return [_in_templates(each, new_id) for each in value]
    if isinstance(value, dict):
        return {_in_templates(key, new_id): _in_templates(each, new_id) for key, each in value.items()}
    texts = {expression.text for expression in expressions_in(value)}
    if not texts:
        return value
    in_braces = r"\{\{\s*(?:" + "|".join(map(re.escape, texts)) + r")\s*\}\}"
    return re.sub(in_braces, lambda match: _in_expression(match[0], new_id), value)


def _in_expression(text: str, new_id: NewId) -> str:
    tokens = [token for token in tokenize(text) if token.kind != "space"]
    # From the end, so that a replacement does not move those still to be made.
    for index in reversed(range(2, len(tokens))):
        variable, dot, name = tokens[index - 2 : index + 1]
        # In `trigger.results.a`, `results` is a field of the record. `$$` is the top of the scope.
        is_a_field = index > 3 and tokens[index - 3].text == "." and tokens[index - 4].text != "$$"
        is_a_name = name.kind == "word" or name.text.startswith("`")
        if variable.text in STEP_VARIABLES and dot.text == "." and is_a_name and not is_a_field:
            old = name.text.strip("`")
            if new_id(old) != old:
                text = text[: name.start] + path_expression((new_id(old),)) + text[name.start + len(name.text) :]
    return text
