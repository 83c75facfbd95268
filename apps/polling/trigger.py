"""A poll trigger, compiled once for each version: its sources, its filter and its rules of identity."""

import hashlib
from dataclasses import dataclass
from typing import Any

from apps.automations.app_parts import EventTrigger
from apps.automations.compiled import CompiledVersion
from apps.automations.triggers import MAX_PAGES, PollTrigger
from apps.common import jsontext
from apps.expressions.filters import Filter
from apps.expressions.templates import expressions_in
from apps.outbound.render import RequestTemplate
from apps.polling.identity import Identity

DEFAULT_SUCCESS_CODES = (200, 201, 202, 204)
DEFAULT_PAGES_UNTIL_KNOWN = 10


@dataclass(frozen=True, slots=True)
class Endpoint:
    """One of a trigger's URLs."""

    url: str
    # Changes with anything that changes what is read, and a new source takes a new baseline.
    source_id: str
    # Changes with the URL alone, so that failed runs are still retried after such an edit.
    origin: str
    template: RequestTemplate


class CompiledTrigger:
    """All that a poll needs to know about its trigger."""

    __slots__ = (
        "app_call",
        "asks_for_changes",
        "cache_tag",
        "endpoints",
        "filter",
        "identity",
        "keeps_versions",
        "max_pages",
        "notices_removals",
        "reads_everything",
        "reads_until_known",
        "success_codes",
        "trigger",
    )

    def __init__(self, compiled: CompiledVersion) -> None:
        assert compiled.poll_trigger is not None
        self.trigger = trigger = compiled.poll_trigger
        self.app_call = trigger.call if isinstance(trigger, EventTrigger) else None
        only = trigger.event.only if isinstance(trigger, EventTrigger) else ()
        self.filter = Filter.compile(trigger.filter, only) if trigger.filter or only else None
        # What a cached response must have been read by. An app's event can change while the version stays.
        self.cache_tag = compiled.version_id + (_digest(self.app_call.model_dump()) if self.app_call else "")
        self.success_codes = trigger.success_codes or DEFAULT_SUCCESS_CODES
        self.keeps_versions = "updated" in trigger.fires_on or "removed" in trigger.fires_on or trigger.has_threshold
        self.reads_until_known = trigger.pagination is not None and trigger.pagination.read == "until_known"
        self.max_pages = _max_pages(trigger)
        # A request that reads `poll.…` lists what changed, not all that there is.
        inputs = self.app_call and self.app_call.given
        expressions = expressions_in(_as_json([trigger.url, trigger.headers, _request(trigger), inputs]))
        self.asks_for_changes = any("poll" in expression.names for expression in expressions)
        self.reads_everything = not (self.reads_until_known or self.asks_for_changes)
        self.notices_removals = "removed" in trigger.fires_on and self.reads_everything
        self.identity = Identity(trigger, self.asks_for_changes)
        self.endpoints = [
            Endpoint(url, _source_id(compiled, trigger, url), _digest(url), RequestTemplate(trigger, url))
            for url in dict.fromkeys(trigger.url)
        ]


def source_ids(compiled: CompiledVersion) -> set[str]:
    if not compiled.poll_trigger:
        return set()
    return {endpoint.source_id for endpoint in compiled.derived(CompiledTrigger).endpoints}


def _max_pages(trigger: PollTrigger) -> int:
    if trigger.pagination is None:
        return 1
    default = MAX_PAGES if trigger.pagination.read == "all" else DEFAULT_PAGES_UNTIL_KNOWN
    return trigger.pagination.max_pages or default


def _request(trigger: PollTrigger) -> list[Any]:
    request = [trigger.method, trigger.query, trigger.body, trigger.json_, trigger.form]
    return request if trigger.multipart is None else [*request, trigger.multipart]


def _source_id(compiled: CompiledVersion, trigger: PollTrigger, url: str) -> str:
    """A digest of what is asked for and how it is read. It is stored, so any change to it needs a migration."""
    if isinstance(trigger, EventTrigger):
        # A fix to the app takes no new baseline, unless it gives the records other keys and they would all seem new.
        call = trigger.call
        named = [call.app.slug, call.operation.id, call.connection, call.given, trigger.key or ["id"]]
        return _digest(compiled.automation_id, named, _constants(call.given, compiled.document.context))
    request = _request(trigger)
    pagination = trigger.pagination and trigger.pagination.model_dump(exclude_defaults=True, exclude={"max_pages"})
    reading = [request, trigger.format, trigger.items, trigger.shape, trigger.key, pagination, trigger.connection]
    reading += filter(None, [trigger.columns, trigger.delimiter, trigger.fields])
    constants = _constants([url, request], compiled.document.context)
    return _digest(compiled.automation_id, trigger.mode, url, reading, constants)


def _constants(request: Any, context: dict[str, Any]) -> dict[str, Any]:
    """The part of `context` that the request reads."""
    if not context:
        return {}
    names: set[str] = set()
    for expression in expressions_in(_as_json(request)):
        if "context" in expression.names:
            # One that names no field reads the whole object.
            names.update(expression.fields_of("context") or context)
    return {name: value for name, value in context.items() if name in names}


def _as_json(value: Any) -> Any:
    return jsontext.loads(jsontext.dumps(value))


def _digest(*parts: Any) -> str:
    return hashlib.blake2b(jsontext.dumps(parts, sort_keys=True), digest_size=12).hexdigest()
