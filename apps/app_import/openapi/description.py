"""A description's operations and servers, in one form whichever version of OpenAPI it is written in."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urljoin, urlsplit

from apps.app_import.openapi.reading import BadDescription, dict_of, list_of, text_of
from apps.app_import.openapi.references import Fetch, References
from apps.app_import.openapi.schemas import Schemas, Shape
from apps.common.errors import ExecutionError
from apps.outbound.urls import parse_url

METHODS = ("get", "post", "put", "patch", "delete", "head", "options", "trace")
MAX_PARAMETERS = 500
JSON, FORM, MULTIPART = "application/json", "application/x-www-form-urlencoded", "multipart/form-data"
VARIABLE = re.compile(r"\{([^{}]+)\}")

_JSON_TYPE = re.compile(r"[\w.+-]+/([\w.-]+\+)?json\b.*", re.IGNORECASE)
_SEPARATORS = {"spaceDelimited": " ", "pipeDelimited": "|", "ssv": " ", "pipes": "|", "tsv": "\t", "multi": None}


@dataclass(frozen=True)
class Parameter:
    """A value in a request's path, query or headers, or a field of its body."""

    name: str
    place: str
    shape: Shape
    required: bool = False
    description: str = ""
    # What a list's values are joined with. With None, the name is repeated.
    separator: str | None = None
    # Whether an object is written as `name[key]=value`.
    is_bracketed: bool = False
    # Whether an object's fields are sent as parameters of their own.
    is_spread: bool = False


@dataclass(frozen=True)
class Content:
    """The body of a request or a response, in one media type."""

    media_type: str
    schema: Any = None
    example: Any = None
    required: bool = False
    # For a form: how each field is written.
    encoding: dict[str, Any] = field(default_factory=dict)

    @property
    def is_json(self) -> bool:
        return self.media_type == "*/*" or is_json(self.media_type)


@dataclass(frozen=True)
class ApiOperation:
    method: str
    path: str
    # The Operation Object, for what every version writes alike.
    written: dict[str, Any]
    parameters: list[Parameter]
    body: Content | None
    response: Content | None
    response_headers: list[str]
    # Its own server's URL, if it names one.
    server: str


def is_json(media_type: str) -> bool:
    return bool(_JSON_TYPE.fullmatch(media_type))


class Description:
    """Raises BadDescription for data that is no OpenAPI description. `url` is where it came from, if anywhere."""

    def __init__(self, root: Any, url: str, fetch: Fetch) -> None:
        self.root, self._url = dict_of(root), url
        version = text_of(self.root.get("openapi") or self.root.get("swagger"), 20)
        if not re.match(r"[23](\.|$)", version):
            found = f"This is version {version}" if version else "This has no `openapi` or `swagger` key"
            raise BadDescription(f"{found}. Expected a description in OpenAPI 2, 3.0 or 3.1.")
        self._is_swagger = version.startswith("2")
        self.references = References(self.root, url, fetch)
        self.schemas = Schemas(self.references)

    @property
    def security_schemes(self) -> dict[str, dict[str, Any]]:
        schemes = self.root.get("securityDefinitions") or dict_of(self.root.get("components")).get("securitySchemes")
        return {name: self.references.follow(each) for name, each in self.references.follow(schemes).items()}

    @property
    def server(self) -> str:
        """The API's base URL. Where the description does not say which host that is on, it is only a path."""
        if not self._is_swagger:
            return self._server_of(self.root) or self.absolute("/")
        path = "/" + text_of(self.root.get("basePath")).lstrip("/")
        host = text_of(self.root.get("host")).rpartition("://")[2].rstrip("/")
        schemes = list_of(self.root.get("schemes")) or [urlsplit(self._url).scheme]
        scheme = "http" if "http" in schemes and "https" not in schemes else "https"
        return self.absolute(f"{scheme}://{host}{path}" if host else path)

    def _server_of(self, owner: dict[str, Any]) -> str:
        servers = list_of(owner.get("servers"))
        if not servers:
            return ""
        by_url = {text_of(each.get("url")): each for each in map(dict_of, servers)}
        first_url = next(iter(by_url))
        server = by_url.get(first_url.replace("http:", "https:", 1), by_url[first_url])
        variables = dict_of(server.get("variables"))

        def default(match: re.Match[str]) -> str:
            return text_of(dict_of(variables.get(match[1])).get("default", match[0]))

        return self.absolute(VARIABLE.sub(default, text_of(server.get("url"))) or "/")

    def absolute(self, url: str) -> str:
        """The URL as seen from the description's own. One whose host cannot be told is cut to its path."""
        try:
            url = urljoin(self._url or "https:", url) if self._url or url.startswith("//") else url
            parts = urlsplit(url)
        except ValueError:
            return "/"
        path = "/" if "{" in parts.path else "/" + parts.path.lstrip("/")
        try:
            parse_url(url)
        except ExecutionError:
            return path
        return path if "{" in url or "@" in parts.netloc else f"{parts.scheme}://{parts.netloc}{path}"

    def operation_places(self) -> Iterator[tuple[str, str, dict[str, Any]]]:
        """The method, path and Path Item Object of each operation."""
        for path, written in self.references.follow(self.root.get("paths")).items():
            item = {} if path.startswith("x-") else self.references.follow(written)
            yield from ((method, path, item) for method in item if method in METHODS)

    def operation(self, method: str, path: str, item: dict[str, Any]) -> ApiOperation:
        written = self.references.follow(item[method])
        listed = [*list_of(item.get("parameters")), *list_of(written.get("parameters"))][:MAX_PARAMETERS]
        # The operation's own take the place of its path's.
        named = {
            (text_of(each.get("in")).lower(), text_of(each.get("name"))): each for each in map(self._follow, listed)
        }
        parameters = [
            self._parameter(name, place, each)
            for (place, name), each in named.items()
            if name and place not in ("body", "formdata")
        ]
        response = self._success_of(written)
        if self._is_swagger:
            body, answer = self._swagger_body(written, named), self._swagger_content(written, response)
        else:
            request_body = self._follow(written.get("requestBody"))
            body, answer = self._content(request_body), self._content(response)
        headers = list(dict_of(response.get("headers")))
        server = self._server_of(written) or self._server_of(item)
        return ApiOperation(method.upper(), path, written, parameters, body, answer, headers, server)

    def _follow(self, value: Any) -> dict[str, Any]:
        return self.references.follow(value)

    def _parameter(self, name: str, place: str, written: dict[str, Any]) -> Parameter:
        content = self._content(written)
        # Swagger writes a parameter's type beside its name.
        shape = self.schemas.shape(content.schema if content else written.get("schema", written))
        required = place == "path" or written.get("required") is True
        description = text_of(written.get("description"))
        if content:
            # It is sent as JSON text, as a list or an object in any text is.
            return Parameter(name, place, Shape("string", keywords=shape.keywords), required, description)
        if self._is_swagger:
            separator = _SEPARATORS.get(text_of(written.get("collectionFormat")), ",")
            return Parameter(name, place, shape, required, description, separator)
        return styled(name, place, shape, required, description, written)

    def _success_of(self, operation: dict[str, Any]) -> dict[str, Any]:
        responses = self._follow(operation.get("responses"))
        status = min((each for each in responses if each.startswith("2")), default="default")
        return self._follow(responses.get(status))

    def _content(self, owner: dict[str, Any]) -> Content | None:
        offered = dict_of(owner.get("content"))
        if not offered:
            return None
        media_type = _best_type(list(offered))
        media = dict_of(offered[media_type])
        examples = (self._follow(each).get("value") for each in dict_of(media.get("examples")).values())
        example = media.get("example") or next(examples, None)
        encoding = dict_of(media.get("encoding"))
        return Content(text_of(media_type), media.get("schema"), example, owner.get("required") is True, encoding)

    def _swagger_types(self, operation: dict[str, Any], key: str) -> list[str]:
        return [text_of(each) for each in list_of(operation.get(key, self.root.get(key)))]

    def _swagger_content(self, operation: dict[str, Any], response: dict[str, Any]) -> Content | None:
        example = next(iter(dict_of(response.get("examples")).values()), None)
        if "schema" not in response and example is None:
            return None
        return Content(
            _best_type(self._swagger_types(operation, "produces") or [JSON]), response.get("schema"), example
        )

    def _swagger_body(self, operation: dict[str, Any], named: dict[tuple[str, str], dict[str, Any]]) -> Content | None:
        types = self._swagger_types(operation, "consumes")
        for (place, _), each in named.items():
            if place == "body":
                return Content(_best_type(types or [JSON]), each.get("schema"), required=each.get("required") is True)
        fields = {name: each for (place, name), each in named.items() if place == "formdata" and name}
        if not fields:
            return None
        has_file = any(each.get("type") == "file" for each in fields.values())
        schema = {"properties": fields, "required": [name for name in fields if fields[name].get("required") is True]}
        encoding = {name: {"explode": each.get("collectionFormat") == "multi"} for name, each in fields.items()}
        is_multipart = has_file or (MULTIPART in types and FORM not in types)
        return Content(MULTIPART if is_multipart else FORM, schema, required=True, encoding=encoding)


def styled(name: str, place: str, shape: Shape, required: bool, description: str, written: dict[str, Any]) -> Parameter:
    """A parameter or a form's field, written as OpenAPI 3's `style` and `explode` say."""
    style = text_of(written.get("style")) or ("simple" if place in ("path", "header") else "form")
    explodes = style != "simple" and written.get("explode", style == "form") is True
    is_bracketed = style == "deepObject"
    separator = None if explodes or is_bracketed else _SEPARATORS.get(style, ",")
    is_spread = place == "query" and explodes and not is_bracketed and shape.type == "object" and bool(shape.properties)
    return Parameter(name, place, shape, required, description, separator, is_bracketed, is_spread)


def _best_type(media_types: list[str]) -> str:
    """The one that is easiest to fill in and to read."""

    def rank(media_type: str) -> tuple[bool, ...]:
        bare = media_type.partition(";")[0].strip().lower()
        return bare == JSON, is_json(media_type), bare == FORM, bare == "*/*", bare == MULTIPART

    return max(media_types, key=rank)
