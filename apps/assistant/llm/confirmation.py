"""The question that a person answers before a tool takes effect. The product words it, from the call itself."""

import json
import re
from collections.abc import Iterator
from typing import Any

from apps.automations.models import Automation
from apps.common.errors import ServiceError
from apps.common.schema import as_list
from apps.tools.base import Tool

MAX_ARGUMENTS_SHOWN = 4000
_HOST = re.compile(r"\s*\w+://(?:[^/?#]*@)?([^/?#]*)")


def label_of(tool: Tool, automation: Automation | None) -> str:
    """Such as `Publish automation “Orders”`."""
    return f"{tool.tool_title()} {quoted(automation)}" if automation else tool.tool_title()


def quoted(automation: Automation) -> str:
    return f"“{_one_line(automation.name)}”"


def describe(tool: Tool, automation: Automation | None) -> str:
    """What the call would do, with all of its arguments. Raises ServiceError if nobody could read that."""
    what_happens = re.split(r"(?<=\.) ", tool.tool_description())[0]
    sentences = [f"{label_of(tool, automation)}: {what_happens}"]
    if tool.effect == "drafts" and not tool.reaches_out:
        sentences.append("This time that takes effect at once, on its slug or on runs that have not finished.")
    unset = {name for name, value in tool if value in (None, {}) and name not in tool.model_fields_set}
    arguments = tool.model_dump(mode="json", by_alias=True, exclude={"automation", "draft_id", *unset})
    given = [f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in arguments.items()]
    if sum(map(len, given)) > MAX_ARGUMENTS_SHOWN:
        raise ServiceError("This needs the person's yes, and is too long to show them. They can do it in the site.")
    if given:
        sentences.append(f"With {_one_line(', '.join(given))}.")
    if automation and tool.reaches_out:
        sentences += _where_it_reaches(automation)
    return " ".join(sentences)


def _where_it_reaches(automation: Automation) -> list[str]:
    live = _destinations(automation.published.definition) if automation.published else None
    draft = _destinations(automation.draft.definition)
    if live in (None, draft):
        return [f"It reaches {draft}."]
    return [f"The live version reaches {live}.", f"The draft reaches {draft}."]


def _destinations(definition: dict[str, Any]) -> str:
    parts = [definition["trigger"], *(definition.get("steps") or ())]
    names = sorted({_one_line(name) for part in parts for name in _reached_by(part)})
    return ", ".join(names) or "no other server"


def _reached_by(part: dict[str, Any]) -> Iterator[str]:
    """The hosts, apps and email addresses of a trigger or step, as they are written."""
    for url in as_list(part.get("url") or []):
        host = _HOST.match(url)
        yield host[1] if host else url
    if part.get("app"):
        yield f"the app {part['app']}"
    yield from map(str, [*as_list(part.get("to") or []), *as_list(part.get("cc") or [])])
    for inner in filter(None, [part.get("each"), *(part.get("steps") or ())]):
        yield from _reached_by(inner)


def _one_line(text: str) -> str:
    """Text that a model may have written, in a form that cannot pass for another line of the reply."""
    return "".join(character if character.isprintable() else " " for character in text)
