"""A description as an app: every operation is an action, and every GET that lists records is also an event."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

from apps.app_import.openapi import lists
from apps.app_import.openapi.description import ApiOperation, Description
from apps.app_import.openapi.reading import BadDescription, dict_of, text_of
from apps.app_import.openapi.requests import RequestBuilder, Unusable, in_words
from apps.app_import.openapi.schemas import shortened
from apps.app_import.openapi.security import Security
from apps.app_import.openapi.sign_in import sign_ins
from apps.automations.triggers import Pagination
from apps.catalogue.schema import MAX_OPERATION_ID, Action, App, Described, Event
from apps.common.errors import Invalid
from apps.common.wording import counted
from apps.expressions.templates import TemplateText, literal
from apps.outbound.schema import RequestFields, StepFormat

MAX_OPERATIONS = 30_000
MOST_NAMED = 20


class _Request(RequestFields):
    url: TemplateText
    format: StepFormat = "json"  # type: ignore[assignment]


class Conversion:
    """The `app` for a description, and its operations. Raises BadDescription."""

    def __init__(self, description: Description, slug: str, base_url: str = "") -> None:
        self._description = description
        places = list(islice(description.operation_places(), MAX_OPERATIONS + 1))
        if len(places) > MAX_OPERATIONS:
            raise BadDescription(f"A description can have at most {MAX_OPERATIONS:,} operations.")
        self._operations = [description.operation(*place) for place in places]
        if not self._operations:
            raise BadDescription(" ".join(["The description has no operations.", *self._reference_warnings()]))
        self._described_url = self._usual_server()
        self._url = _with_base(self._described_url, base_url)
        self._security = Security(description, self._operations)
        self._uses_links = any(map(lists.has_link_header, self._operations))
        # How often each id has been asked for.
        self._ids: Counter[str] = Counter()
        self._skipped: list[str] = []
        self.app = self._app(slug)

    def __len__(self) -> int:
        return len(self._operations)

    def _usual_server(self) -> str:
        """Some descriptions name their server at every path, and not at the top."""
        servers = Counter(each.server or self._description.server for each in self._operations)
        return servers.most_common(1)[0][0]

    def _app(self, slug: str) -> App:
        root = self._description.root
        info, has_host = dict_of(root.get("info")), not self._url.startswith("/")
        docs = text_of(dict_of(root.get("externalDocs")).get("url"))
        return App(
            slug=slug,
            name=text_of(info.get("title"), 100) or slug,
            summary=text_of(info.get("summary") or info.get("description"), 200),
            docs=docs if docs.startswith(("https://", "http://")) else "",
            url=self._url.rstrip("/") if has_host else "",
            sign_in=tuple(sign_ins(self._description, self._security, self._url)),
            needs_connection=not has_host or self._security.is_always_needed,
        )

    def operations(self) -> Iterator[list[Action | Event]]:
        """For each of the description's: its action, and its event if it has one. Neither if it cannot be used."""
        for operation in self._operations:
            try:
                yield self._convert(operation)
            except (Unusable, Invalid) as error:
                self._skipped.append(text_of(f"{operation.method} {operation.path[:200]} is left out. {error}", 500))
                yield []

    def _convert(self, operation: ApiOperation) -> list[Action | Event]:
        example = self._example_of(operation)
        shared = self._naming(operation)
        request = self._request(operation, self._security.parameters)
        # This also checks the templates, so that a bad one is found now and not by whoever first uses it.
        _Request.parse(request.keys)
        action = Action(**shared, inputs=request.inputs, request=request.keys, sample=example)
        listing = lists.listing_of(operation, example, self._uses_links)
        return [action, self._event(operation, listing, shared)] if listing else [action]

    def _event(self, operation: ApiOperation, listing: lists.Listing, shared: dict[str, Any]) -> Event:
        paginations = [each | {"read": "all"} for each in listing.paginations if _is_valid(each)]
        positions = {("query", each["param"].lower()) for each in paginations if "param" in each}
        request = self._request(operation, self._security.parameters | positions)
        inputs = request.inputs
        if (size := lists.page_size(operation)) and size[0] in inputs:
            inputs[size[0]] = inputs[size[0]].model_copy(update={"default": size[1], "schema_": {}})
        reading = {"items": listing.items, "key": listing.key, "pagination": next(iter(paginations), None)}
        reading = {name: value for name, value in reading.items() if value}
        described = Described(
            reading=reading,
            paginations=tuple(paginations),
            ordering_inputs=tuple(name for name in inputs if lists.changes_the_order(name)),
        )
        return Event(
            **shared, inputs=inputs, trigger=request.keys | reading, sample=listing.sample, described=described
        )

    def _request(self, operation: ApiOperation, left_out: set[tuple[str, str]]) -> RequestBuilder:
        request = RequestBuilder(operation, self._description.schemas, left_out)
        server = operation.server or self._description.server
        if server != self._described_url and not server.startswith("/"):
            request.keys["url"] = literal(server.rstrip("/")) + request.keys["url"]
        return request

    def _example_of(self, operation: ApiOperation) -> Any:
        """Of its response. The schema goes first, because an example of a last page lacks the way to the next."""
        if operation.response is None or not operation.response.is_json:
            return None
        schemas, response = self._description.schemas, operation.response
        shape = schemas.shape(response.schema)
        made = schemas.example(response.schema) if shape.properties or shape.type == "array" else None
        if made in (None, [{}]):
            return shortened(response.example or shape.keywords.get("example")) or made
        return made

    def _naming(self, operation: ApiOperation) -> dict[str, Any]:
        written = operation.written
        stem = text_of(written.get("operationId"), MAX_OPERATION_ID - 10)
        stem = stem or re.sub(r"\W+", "_", f"{operation.method.lower()} {operation.path[:200]}").strip("_")
        id = stem
        while id in self._ids:
            self._ids[stem] += 1
            id = f"{stem}_{self._ids[stem]}"
        self._ids[id] = 1
        sentences = [
            f"{operation.method} {text_of(operation.path, 200)}.",
            "Deprecated." if written.get("deprecated") is True else "",
            text_of(written.get("description"), 400),
        ]
        title = text_of(written.get("summary"), 150) or in_words(stem)
        return {"id": id, "title": title, "description": " ".join(filter(None, sentences))}

    def warnings(self) -> list[str]:
        """What the person who imports it should know. Ask once all the operations have been converted."""
        warnings = []
        if not self.app.url:
            warnings.append("The description does not say where the service runs, so each connection has to.")
        if self.app.url.startswith("http:"):
            warnings.append("Its base URL is plain HTTP, which shows credentials on the way. Use HTTPS if it has that.")
        warnings += self._security.warnings
        return warnings + self._reference_warnings() + _first_few(self._skipped, "more operation")

    def _reference_warnings(self) -> list[str]:
        problems = self._description.references.problems
        lines = [f"The reference to {name} was not followed. {reason}" for name, reason in problems.items()]
        return _first_few(lines, "more reference")


def _with_base(described: str, given: str) -> str:
    """A base URL that is given takes the place of the description's. If it is only a host, the path stays."""
    if not given:
        return described
    return given if urlsplit(given).path.strip("/") else given.rstrip("/") + urlsplit(described).path


def _is_valid(pagination: dict[str, Any]) -> bool:
    try:
        return bool(Pagination.parse(pagination | {"read": "all"}))
    except Invalid:
        return False


def _first_few(lines: list[str], noun: str) -> list[str]:
    rest = len(lines) - MOST_NAMED
    return lines if rest <= 0 else [*lines[:MOST_NAMED], f"The same goes for {counted(rest, noun)}."]
