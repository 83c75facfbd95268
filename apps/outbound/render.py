"""Rendering a request's templates into the `OutboundRequest` that is sent."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from apps.common import jsontext
from apps.common.errors import ExecutionError
from apps.common.schema import as_list
from apps.expressions.functions import NESTED
from apps.expressions.scope import Scope
from apps.expressions.templates import DataTemplate, SecretPlaceholder, Template, as_text
from apps.outbound import escaping
from apps.outbound.escaping import url_text
from apps.outbound.parsers.text import charset_in
from apps.outbound.request import OutboundRequest
from apps.outbound.schema import RequestFields
from apps.outbound.uploads import FileBody, FileReference, Multipart, is_multipart
from apps.outbound.urls import Pairs, encode_pairs

SecretHosts = Mapping[str, Sequence[str]]


class RequestTemplate:
    """A request's parsed templates, built once for a version.

    The head is the URL, the query and the headers. A head or body is fixed if it depends on nothing but secrets, and is
    then rendered again only when they change.
    """

    def __init__(self, fields: RequestFields, url: str) -> None:
        self._fields = fields
        self._url = Template.parse(url)
        self._headers = {name: Template.parse(text) for name, text in fields.headers.items()}
        self._query = PairsTemplate(fields.query) if fields.query else _NO_PAIRS
        self._body = body_of(fields)
        head = [self._url, *self._headers.values(), *self._query.templates]
        body = self._body.templates if self._body else []
        self.secret_names = tuple(sorted({name for template in head + body for name in template.secret_names}))
        self._head_is_fixed, self._body_is_fixed = _are_fixed(head), _are_fixed(body)
        self._fixed_request: OutboundRequest | None = None
        self._fixed_request_secrets: object = None

    async def render(self, scope: Scope, secret_hosts: SecretHosts) -> OutboundRequest:
        """Raises ExecutionError."""
        secrets = [(scope.secrets.get(name), tuple(secret_hosts.get(name, ()))) for name in self.secret_names]
        request = self._fixed_request
        if request is None or secrets != self._fixed_request_secrets:
            request = await self._render_head(scope, secret_hosts)
            if self._body_is_fixed:
                request = await self._add_body(request, scope)
            if self._head_is_fixed:
                self._fixed_request, self._fixed_request_secrets = request, secrets
        return request if self._body_is_fixed else await self._add_body(request, scope)

    async def _render_head(self, scope: Scope, secret_hosts: SecretHosts) -> OutboundRequest:
        url, host_is_computed = url_text(await self._url.resolve(scope))
        headers = {name: await template.text(scope) for name, template in self._headers.items()}
        request = OutboundRequest.to(url, method=self._fields.method, headers=headers, timeout=self._fields.timeout)
        for name in self.secret_names:
            _check_host(name, secret_hosts.get(name, ()), request, host_is_computed)
        query = await self._query.render(scope)
        secret_query = tuple((name, value) for name, value in query if name in self._query.secret_keys)
        return request.with_added_query(query, secret=secret_query)

    async def _add_body(self, request: OutboundRequest, scope: Scope) -> OutboundRequest:
        if not self._body:
            return request
        content, content_type = await self._body.render(scope, request.headers.get("Content-Type"))
        if isinstance(content, bytes):
            return request.with_content(content, content_type)
        return request.with_file_body(content, content_type)


def _are_fixed(templates: Iterable[Template]) -> bool:
    return all(isinstance(piece, str | SecretPlaceholder) for template in templates for piece in template.pieces)


def _check_host(secret: str, hosts: Sequence[str], request: OutboundRequest, host_is_computed: bool) -> None:
    """Refuses to send a secret to a host that it is not meant for."""
    if hosts and (host := request.host_outside(hosts)):
        raise ExecutionError(f"The secret {secret} may not be sent to {host}: its hosts are {', '.join(hosts)}.")
    if host_is_computed and not hosts:
        raise ExecutionError(
            f"This request's host comes from an expression, so it carries the secret {secret} "
            f"only if that secret's hosts list {request.url.host}."
        )


JSON, FORM = "application/json", "application/x-www-form-urlencoded"


class PairsTemplate:
    """A query or a form. An expression that gives a list repeats its name, as a written list does."""

    def __init__(self, values: Mapping[str, Sequence[str]]) -> None:
        self._named = [(name, Template.parse(text)) for name, texts in values.items() for text in texts]
        self.templates = [template for _, template in self._named]
        self.secret_keys = {name for name, template in self._named if template.secret_names}
        expressions = {name: template.sole_expression for name, template in self._named}
        self._nested = {name for name, each in expressions.items() if each and each.sole_call == NESTED}

    async def values(self, scope: Scope) -> list[tuple[str, Any]]:
        values: list[tuple[str, Any]] = []
        for name, template in self._named:
            value = await template.value(scope)
            if name in self._nested:
                values += _with_brackets(name, value)
            else:
                values += ((name, each) for each in as_list(value))
        return values

    async def render(self, scope: Scope) -> Pairs:
        return tuple((name, as_text(value)) for name, value in await self.values(scope))


_NO_PAIRS = PairsTemplate({})


def _with_brackets(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Each plain value in this one, under a name such as `items[0][price]`."""
    if not isinstance(value, dict | list):
        yield name, value
        return
    for key, each in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _with_brackets(f"{name}[{key}]", each)


class BodyTemplate(Protocol):
    """The template of a request's body."""

    templates: list[Template]

    async def render(self, scope: Scope, content_type: str | None) -> tuple[bytes | FileBody, str]:
        """The content, and its type: the one given, else the one that suits it."""


class JsonBody:
    """The `json` field: any JSON value, with templates in its strings."""

    def __init__(self, data: Any) -> None:
        self._data = DataTemplate.parse(data)
        self.templates = list(self._data.templates.values())

    async def render(self, scope: Scope, content_type: str | None) -> tuple[bytes, str]:
        return jsontext.dumps(await self._data.value(scope)), content_type or JSON


class FormBody:
    """The `form` field: names and values, sent URL-encoded unless the Content-Type says multipart."""

    def __init__(self, values: Mapping[str, Sequence[str]]) -> None:
        self._pairs = PairsTemplate(values)
        self.templates = self._pairs.templates

    async def render(self, scope: Scope, content_type: str | None) -> tuple[bytes | FileBody, str]:
        values = await self._pairs.values(scope)
        if is_multipart(content_type):
            return _multipart(values, content_type)
        if any(FileReference.read(value) for _, value in values):
            raise ExecutionError("A `form` cannot hold a file. Send these fields as `multipart`.")
        pairs = tuple((name, as_text(value)) for name, value in values)
        return "&".join(encode_pairs(pairs)).encode(), content_type or FORM


class MultipartBody(FormBody):
    """The `multipart` field: names with text or files."""

    async def render(self, scope: Scope, content_type: str | None) -> tuple[bytes | FileBody, str]:
        return _multipart(await self._pairs.values(scope), content_type)


def _multipart(values: Sequence[tuple[str, Any]], content_type: str | None) -> tuple[bytes | FileBody, str]:
    body = Multipart(values)
    return body if body.references else b"".join(body.chunks({})), body.content_type(content_type)


class TextBody:
    """The `body` field: one file, or text in which inserted values are escaped to suit the content type."""

    def __init__(self, text: str) -> None:
        self._template = Template.parse(text)
        self._usual_type = _type_of("".join(p if isinstance(p, str) else "0" for p in self._template.pieces))
        # With no text around it, a value has nothing to break out of.
        self._is_one_piece = len(Template.parse(text.strip()).pieces) == 1
        self.templates = [self._template]

    async def render(self, scope: Scope, content_type: str | None) -> tuple[bytes | FileBody, str]:
        resolved = await self._template.resolve(scope)
        if self._is_one_piece:
            for _, value in resolved:
                if file := FileReference.read(value):
                    return file, content_type or file.content_type
                if isinstance(value, list) and value and FileReference.read(value[0]):
                    raise ExecutionError(
                        "A `body` holds one file, not a list. Pick one with `[0]`, or use `multipart`."
                    )
            text = escaping.plain_text(resolved)
            content_type = content_type or _type_of(text)
        else:
            content_type = content_type or self._usual_type
            text = escaping.writer_for(content_type)(resolved)
        return text.encode(charset_in(content_type) or "utf-8", "replace"), content_type


def body_of(fields: RequestFields) -> BodyTemplate | None:
    if fields.json_ is not None:
        return JsonBody(fields.json_)
    if fields.form is not None:
        return FormBody(fields.form)
    if fields.multipart is not None:
        return MultipartBody(fields.multipart)
    return TextBody(fields.body) if fields.body else None


def _type_of(text: str) -> str:
    """The content type for a body that was given none."""
    if text.lstrip().startswith("<?xml"):
        return "application/xml"
    try:
        is_json = isinstance(jsontext.loads(text), dict | list)
    except (ValueError, RecursionError):
        is_json = False
    return JSON if is_json else "text/plain; charset=utf-8"
