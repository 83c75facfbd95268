"""An operation's inputs, and the request that is made of them."""

import re
from collections.abc import Collection
from dataclasses import replace
from itertools import islice
from typing import Any

from apps.app_import.openapi.description import (
    FORM,
    JSON,
    MULTIPART,
    VARIABLE,
    ApiOperation,
    Content,
    Parameter,
    styled,
)
from apps.app_import.openapi.reading import dict_of, list_of, text_of
from apps.app_import.openapi.schemas import MAX_PROPERTIES, Schemas, Shape, is_scalar, shortened
from apps.catalogue.inputs import Input, input_template
from apps.expressions.templates import literal

MAX_ENUM = 300
SHOWN_FIELDS = 30
DESCRIPTION_LENGTH = 300

# OpenAPI says to ignore parameters for the first three, and the client writes the rest.
_OWN_HEADERS = frozenset({"accept", "content-type", "authorization", "content-length", "host", "accept-encoding"})
_ID_OF_SOMETHING = re.compile(r".+([_-]id|Id|ID)")
_FORMATS = {"xml": "xml", "text/csv": "csv", "ndjson": "ndjson", "text/": "text"}


class Unusable(Exception):
    """An operation that no request of ours can make, with the reason."""


class RequestBuilder:
    """The `inputs` and the request `keys` of one operation. Raises Unusable.

    `left_out` are the parameters, each a place and a name in lower case, that something else sends.
    """

    def __init__(self, operation: ApiOperation, schemas: Schemas, left_out: Collection[tuple[str, str]]) -> None:
        self._schemas, self._left_out = schemas, left_out
        self.inputs: dict[str, Input] = {}
        self.keys: dict[str, Any] = {"method": operation.method, "url": self._url(operation)}
        headers = {}
        query: dict[str, str] = {}
        for parameter in self._sent(operation.parameters):
            if parameter.place == "query":
                query |= self._pairs(parameter)
            elif parameter.place == "header" and parameter.name.lower() not in _OWN_HEADERS:
                headers[parameter.name] = self._text(parameter)
            elif parameter.place == "cookie" and parameter.required:
                raise Unusable(f"It needs the cookie `{parameter.name}`.")
            elif parameter.place not in ("path", "header", "cookie"):
                raise Unusable(f"Its parameter `{parameter.name}` has no valid `in`.")
        if operation.body and (operation.method not in ("GET", "HEAD") or operation.body.required):
            headers |= self._add_body(operation.body, operation.path)
        if operation.response:
            headers |= self._add_format(operation.response)
        self.keys |= {name: value for name, value in (("query", query), ("headers", headers)) if value}

    def _sent(self, parameters: list[Parameter]) -> list[Parameter]:
        return [each for each in parameters if (each.place, each.name.lower()) not in self._left_out]

    def _url(self, operation: ApiOperation) -> str:
        declared = {each.name: each for each in operation.parameters if each.place == "path"}
        # Some descriptions tell operations at one path apart by what follows a `#`.
        pieces = VARIABLE.split("/" + operation.path.partition("#")[0].removeprefix("/"))
        templates: dict[str, str] = {}
        for written in dict.fromkeys(pieces[1::2]):
            # `{+name}` and `{name+}` are two ways to say that a value has slashes of its own.
            name = written.strip("+*")
            parameter = declared.get(written) or declared.get(name) or Parameter(name, "path", Shape("string"), True)
            parameter = replace(parameter, name=name)
            templates[written] = self._text(parameter) if name == written else self._call("$urlPath", parameter)
        return "".join(templates[piece] if index % 2 else literal(piece) for index, piece in enumerate(pieces))

    def _add_body(self, body: Content, path: str) -> dict[str, str]:
        """Returns the headers that the body needs."""
        shape, bare_type = self._schemas.shape(body.schema), body.media_type.partition(";")[0].strip().lower()
        fields = self._sent(self._fields(shape, "body"))
        if bare_type == FORM:
            self.keys["form"] = {}
            for each in fields:
                encoding = dict_of(body.encoding.get(each.name))
                field = styled(each.name, "body", each.shape, each.required, "", encoding)
                self.keys["form"] |= self._pairs(field)
            return {}
        if bare_type == MULTIPART:
            if not fields:
                raise Unusable("It does not say which fields its multipart body has.")
            self.keys["multipart"] = {each.name: self._value(each) for each in fields}
            return {}
        if bare_type.startswith("multipart/"):
            raise Unusable(f"Its body is {bare_type}.")

        if not body.is_json:
            content = Shape(keywords={"description": f"Text or a file, sent as {bare_type}."})
            self.keys["body"] = self._value(Parameter("body", "body", content, body.required))
        elif fields:
            self.keys["json"] = {literal(each.name): self._json_field(each, path) for each in fields}
        else:
            self.keys["json"] = self._value(Parameter("body", "body", shape, body.required))
        return {} if bare_type == JSON or "*" in bare_type else {"Content-Type": literal(body.media_type)}

    def _json_field(self, field: Parameter, path: str) -> str:
        """Its template. A required field that repeats a value of the path, as a PUT's `id` does, need not be given."""
        in_path = self.inputs.get(field.name) if f"{{{field.name}}}" in path else None
        # In `/teams/{id}/members`, the body's `id` may as well be the member's.
        means_the_same = path.rstrip("/").endswith(f"{{{field.name}}}") or _ID_OF_SOMETHING.fullmatch(field.name)
        repeats_path = field.required and means_the_same and in_path and in_path.type == field.shape.type
        if repeats_path:
            field = replace(field, required=False, description="By default, the same as in the path.")
        name = self._add_input(field, nullable=field.shape.is_nullable)
        if repeats_path:
            return f"{{{{ $exists(input.`{name}`) ? input.`{name}` : input.`{field.name}` }}}}"
        return input_template(name)

    def _add_format(self, response: Content) -> dict[str, str]:
        """Returns the header that asks for the media type which the description was read for."""
        if not response.is_json:
            formats = (format for mark, format in _FORMATS.items() if mark in response.media_type)
            self.keys["format"] = next(formats, "binary")
        return {} if "*" in response.media_type else {"Accept": literal(response.media_type)}

    def _fields(self, shape: Shape, place: str) -> list[Parameter]:
        """Those of an object's fields that a request can set."""
        fields = (
            Parameter(name, place, self._schemas.shape(schema), name in shape.required)
            for name, schema in islice(shape.properties.items(), MAX_PROPERTIES)
        )
        return [each for each in fields if each.name and each.shape.keywords.get("readOnly") is not True]

    def _pairs(self, parameter: Parameter) -> dict[str, str]:
        """The templates for a query parameter or a form's field, by name."""
        if parameter.is_spread:
            fields = self._sent(self._fields(parameter.shape, "query"))
            return {
                each.name: self._value(replace(each, required=each.required and parameter.required)) for each in fields
            }
        if parameter.is_bracketed:
            return {parameter.name: self._call("$nested", parameter)}
        return {parameter.name: self._text(parameter)}

    def _text(self, parameter: Parameter) -> str:
        if parameter.shape.type != "array" or parameter.separator is None:
            return self._value(parameter)
        return f"{{{{ $join(input.`{self._add_input(parameter)}`.$string(), '{parameter.separator}') }}}}"

    def _value(self, parameter: Parameter) -> str:
        return input_template(self._add_input(parameter))

    def _call(self, function: str, parameter: Parameter) -> str:
        return f"{{{{ {function}(input.`{self._add_input(parameter)}`) }}}}"

    def _add_input(self, parameter: Parameter, nullable: bool = False) -> str:
        """Its name, which says where it is sent if another input has the parameter's own."""
        name = re.sub(r"[`\\]", "_", text_of(parameter.name, 200))
        while name in self.inputs:
            name = f"{parameter.place}_{name}"
        self.inputs[name] = self._input(parameter, nullable)
        return name

    def _input(self, parameter: Parameter, nullable: bool) -> Input:
        shape, keywords = parameter.shape, parameter.shape.keywords
        element = self._schemas.shape(keywords.get("items")) if shape.type == "array" else shape
        is_file = keywords.get("format") == "binary" and parameter.place == "body"
        enum = _enum_of(shape)
        # The service applies its own defaults, so one is sent only where a value is required.
        default = keywords.get("default", enum[0] if len(enum) == 1 else None)
        default = default if _fits(default, shape.type) and default != "" else None
        shown = {"default": default, "properties": self._shown_fields(element) if shape is element else None}
        if shape is not element and element.properties:
            shown["items"] = {"type": "object", "properties": self._shown_fields(element)}
        return Input(
            title=in_words(parameter.name),
            description=text_of(parameter.description or keywords.get("description"), DESCRIPTION_LENGTH),
            type=None if is_file else shape.type,
            items=element.type if shape is not element else None,
            required=parameter.required,
            nullable=nullable,
            default=default if parameter.required else None,
            example=shortened(keywords["example"]) if is_scalar(keywords.get("example")) else None,
            enum=enum,
            schema={name: value for name, value in shown.items() if value not in (None, {})},
        )

    def _shown_fields(self, shape: Shape) -> dict[str, Any]:
        types = {name: self._schemas.shape(each).type for name, each in islice(shape.properties.items(), SHOWN_FIELDS)}
        return {name: {"type": type} if type else {} for name, type in types.items()}


def _enum_of(shape: Shape) -> tuple[Any, ...]:
    """The values that it can take. None are given if the list does not fit its type, and so cannot be trusted."""
    written = [shape.keywords["const"]] if "const" in shape.keywords else list_of(shape.keywords.get("enum"))
    values = tuple(each for each in written[: MAX_ENUM + 1] if each is not None)
    return values if len(values) <= MAX_ENUM and all(_fits(each, shape.type) for each in values) else ()


def _fits(value: Any, wanted: str | None) -> bool:
    types = {"string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,)}
    return type(value) in types.get(wanted or "", ()) and len(str(value)) <= 500


def in_words(name: str) -> str:
    """`Page size` for `pageSize` or `page_size`."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[\W_]+", " ", text_of(name, 200)).strip().capitalize()
    return words or text_of(name, 200)
