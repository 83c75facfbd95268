"""A poll trigger, compiled once for each version: its sources, its filter and its rules of identity."""

import hashlib
from typing import Any

import msgspec
from django.db.models import QuerySet

from apps.automations.app_parts import EventTrigger
from apps.automations.compiled import CompiledVersion
from apps.automations.triggers import MAX_PAGES, ListRequest, PollTrigger
from apps.common import jsontext
from apps.expressions.filters import Filter
from apps.expressions.paths import format_path
from apps.expressions.templates import expressions_in
from apps.outbound.render import RequestTemplate
from apps.polling.identity import Identity
from apps.polling.models import Source

DEFAULT_SUCCESS_CODES = (200, 201, 202, 204, 207)
DEFAULT_PAGES_UNTIL_KNOWN = 10
PARENTS_AT_ONCE = 8


class Endpoint(msgspec.Struct, frozen=True):
    """One of a trigger's URLs."""

    url: str
    # Changes with anything that changes what is read, and a new source takes a new baseline.
    source_id: str
    # Changes with the URL alone, so that failed runs are still retried after such an edit.
    origin: str
    template: RequestTemplate

    def of_parent(self, key: str) -> "Endpoint":
        """Under `each`, the source of one parent's records. `source_id` itself is then that of the list of parents."""
        return Endpoint(self.url, _digest(self.source_id, key), self.origin, self.template)


class CompiledTrigger:
    """All that a poll needs to know about its trigger."""

    __slots__ = (
        "app_call",
        "asks_for_changes",
        "cache_tag",
        "endpoints",
        "filter",
        "filter_reads_parent",
        "has_known_paging",
        "identity",
        "keeps_versions",
        "max_pages",
        "needs_only_ids_of_known",
        "notices_removals",
        "parent_filter",
        "parents",
        "reads_everything",
        "reads_until_known",
        "success_codes",
        "trigger",
    )

    def __init__(self, compiled: CompiledVersion, *, of_parents: bool = False) -> None:
        """With `of_parents`, it is the trigger that lists the parents for `each`."""
        own = compiled.poll_trigger
        assert own is not None
        self.trigger = trigger = _trigger_of_parents(own) if of_parents else own
        self.app_call = own.call if isinstance(own, EventTrigger) else None
        only = trigger.event.only if isinstance(trigger, EventTrigger) else ()
        self.filter = Filter.compile(trigger.filter, only) if trigger.filter or only else None
        self.success_codes = trigger.success_codes or DEFAULT_SUCCESS_CODES
        self.keeps_versions = (
            of_parents or trigger.has_threshold or not {"updated", "removed"}.isdisjoint(trigger.fires_on)
        )
        self.reads_until_known = trigger.pagination is not None and trigger.pagination.read == "until_known"
        self.max_pages = _max_pages(trigger)
        self.has_known_paging = trigger.pagination is not None
        if isinstance(trigger, EventTrigger):
            # A built-in event has all the paging that it needs. An imported one's may prove wrong once it is needed.
            self.has_known_paging = not trigger.event.described
        # A request that reads `poll.…` lists what changed, not all that there is.
        inputs = trigger.call.given if isinstance(trigger, EventTrigger) else None
        expressions = expressions_in(_as_json([trigger.url, trigger.headers, _request(trigger), inputs]))
        self.asks_for_changes = any("poll" in expression.names for expression in expressions)
        self.reads_everything = not (self.reads_until_known or self.asks_for_changes)
        self.notices_removals = "removed" in trigger.fires_on and self.reads_everything
        self.needs_only_ids_of_known = not (self.keeps_versions or self.filter or _reads_more_than_ids(trigger))
        self.identity = Identity(trigger, self.asks_for_changes)
        # What a cached response must have been read by. An app's event, or a release's rule of identity, can change
        # while the version stays.
        self.cache_tag = compiled.version_id + (_digest(self.app_call.model_dump()) if self.app_call else "")
        self.cache_tag += "+copies" if self.identity.counts_copies else ""
        self.endpoints = [
            Endpoint(url, _source_id(compiled, own, url), _digest(url), RequestTemplate(trigger, url))
            for url in dict.fromkeys(trigger.url)
        ]
        each = trigger.each
        self.parents = CompiledTrigger(compiled, of_parents=True) if each else None
        self.parent_filter = Filter.compile(each.filter) if each else None
        self.filter_reads_parent = bool(each and self.filter and "parent" in self.filter.names)

    @property
    def verdicts_can_change(self) -> bool:
        """Whether the filter may judge the same record otherwise on another poll."""
        return bool(self.filter and self.filter.depends_on_time) or self.filter_reads_parent

    @property
    def parallel_requests(self) -> int:
        return PARENTS_AT_ONCE if self.parents else len(self.endpoints)


def _trigger_of_parents(trigger: PollTrigger) -> PollTrigger:
    each = trigger.each
    assert each is not None
    # A parent with no key is known by what the request reads of it, so that no other change makes it a new parent.
    expressions = expressions_in(_as_json([trigger.url, trigger.headers, _request(trigger)]))
    watch = sorted(format_path([name]) for one in expressions for name in one.fields_of("parent"))
    # Its filter is applied when a parent's turn comes, so that it also judges those of the baseline.
    fields: dict[str, Any] = dict(each)
    fields.update(url=(each.url,), filter=None, rate=each.rate or trigger.rate, retries=trigger.retries)
    return PollTrigger.model_construct(**fields, watch=tuple(watch))


def source_ids(compiled: CompiledVersion) -> set[str]:
    if not compiled.poll_trigger:
        return set()
    return {endpoint.source_id for endpoint in compiled.derived(CompiledTrigger).endpoints}


def record_sources(compiled: CompiledVersion) -> QuerySet[Source]:
    """The stored sources that remember the version's records, which under `each` are those of its parents."""
    sources = Source.objects.of(compiled.account_id)
    if compiled.poll_trigger and compiled.poll_trigger.each:
        return sources.filter(parent_source__in=source_ids(compiled))
    return sources.filter(pk__in=source_ids(compiled))


def _reads_more_than_ids(trigger: PollTrigger) -> bool:
    """Whether anything but the `id` of a record that has fired can matter to a later poll."""
    uses_body = trigger.items or trigger.include_body or trigger.checkpoint or trigger.pagination
    return bool(uses_body or trigger.key or trigger.each or trigger.shape != "list")


def _max_pages(trigger: PollTrigger) -> int:
    if trigger.pagination is None:
        return 1
    default = MAX_PAGES if trigger.pagination.read == "all" else DEFAULT_PAGES_UNTIL_KNOWN
    return trigger.pagination.max_pages or default


def _request(trigger: ListRequest) -> list[Any]:
    request = [trigger.method, trigger.query, trigger.body, trigger.json_, trigger.form]
    return request if trigger.multipart is None else [*request, trigger.multipart]


def _source_id(compiled: CompiledVersion, trigger: PollTrigger, url: str) -> str:
    """A digest of what is asked for and how it is read. It is stored, so any change to it needs a migration."""
    each, context = trigger.each, compiled.document.context
    if isinstance(trigger, EventTrigger):
        # A fix to the app takes no new baseline, unless it gives the records other keys and they would all seem new.
        call = trigger.call
        named: list[Any] = [call.app.slug, call.operation.id, call.connection, call.given, trigger.key or ["id"]]
        if each:
            named.append(each.key or ["id"])
        if trigger.event.described:
            named.append(trigger.event.described.baseline_number)
        return _digest(compiled.automation_id, named, _constants(call.given, context))
    if each:
        both = [_reading(trigger, trigger.url[0], context), _reading(each, each.url, context)]
        return _digest(compiled.automation_id, both)
    return _digest(compiled.automation_id, trigger.mode, *_reading(trigger, url, context))


def _reading(fields: ListRequest, url: str, context: dict[str, Any]) -> list[Any]:
    request = _request(fields)
    pagination = fields.pagination and fields.pagination.model_dump(exclude_defaults=True, exclude={"max_pages"})
    reading = [request, fields.format, fields.items, fields.shape, fields.key, pagination, fields.connection]
    reading += filter(None, [fields.columns, fields.delimiter, fields.fields])
    return [url, reading, _constants([url, request], context)]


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
