"""The fields of a request, the same wherever one stands in an automation."""

import re
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from apps.common.durations import Duration
from apps.common.errors import ExecutionError
from apps.common.schema import StrictModel, as_list, checked_by, misplaced
from apps.expressions.templates import Template, TemplateData, TemplateText, as_text
from apps.outbound.parsers import Format
from apps.outbound.parsers.selectors import FieldSelector
from apps.outbound.rate_limits import Rate
from apps.outbound.request import DEFAULT_TIMEOUT
from apps.outbound.urls import parse_url

MAX_TIMEOUT = 300
_METHOD = re.compile(r"[A-Z][-_A-Z0-9]{0,39}")
_HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")


def _checked_url(text: str) -> str:
    pieces = Template.parse(text := text.strip()).pieces
    if not pieces or isinstance(pieces[0], str):
        try:
            parse_url("".join(piece if isinstance(piece, str) else "1" for piece in pieces))
        except ExecutionError:
            raise ValueError("Expected a valid address that starts with http:// or https://.") from None
    return text


def _checked_headers(headers: dict[str, str]) -> dict[str, str]:
    message = "A header's name is one word, such as X-Api-Key, with no space or colon."
    if problems := [((name,), message) for name in headers if not _HEADER_NAME.fullmatch(name)]:
        raise misplaced(*problems)
    return headers


def _checked_codes(codes: tuple[int, ...]) -> tuple[int, ...]:
    if not codes or not all(100 <= code <= 599 for code in codes):
        raise ValueError("Expected one or more status codes, each from 100 to 599.")
    return codes


def _checked_columns(names: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(names)) < len(names):
        raise ValueError("Each column needs a name of its own.")
    return names


def _checked_delimiter(text: str) -> str:
    if text.lower() in ("tab", "\\t"):  # A form's field cannot take the tab key.
        return "\t"
    if len(text) != 1 or text.isalnum() or text in '"\r\n\0':
        raise ValueError("Expected one character such as ; or |, or the word tab.")
    return text


def _listed(value: Any) -> Any:
    if isinstance(value, dict):
        raise ValueError("Expected a value or a list of values. For a nested one, write a name such as filter[state].")
    return as_list(value)


def _scalar_as_text(value: Any) -> Any:
    return as_text(value) if value is None or isinstance(value, int | float) else value


def _checked_method(text: str) -> str:
    method = text.strip().upper()
    if not _METHOD.fullmatch(method):
        raise ValueError("Expected the name of an HTTP method, such as GET, POST or PROPFIND.")
    if method == "CONNECT":  # Accounts share connections, and this would turn one into a tunnel.
        raise ValueError("CONNECT opens a tunnel, and is not a request that can be sent.")
    return method


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


_Scalar = str | int | float | bool | None

UrlText = Annotated[str, AfterValidator(_checked_url)]
ColumnName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
FieldText = Annotated[str, checked_by(FieldSelector.parse)]
Method = Annotated[str, AfterValidator(_checked_method)]
Value = Annotated[TemplateText, BeforeValidator(_scalar_as_text, json_schema_input_type=_Scalar)]
Values = Annotated[tuple[Value, ...], BeforeValidator(_listed, json_schema_input_type=_Scalar | list[_Scalar])]
_FormatOrFile = Literal[Format, "binary"]
StepFormat = Annotated[_FormatOrFile, BeforeValidator(_lower)]
StatusCodes = Annotated[
    tuple[int, ...], BeforeValidator(as_list, json_schema_input_type=int | list[int]), AfterValidator(_checked_codes)
]
# The OpenAPI description names its enumerations by their values.
FORMAT_NAMES, STEP_FORMAT_NAMES = get_args(Format), get_args(_FormatOrFile)


class RequestFields(StrictModel):
    """Subclasses add `url`, as one UrlText or several."""

    method: Method = "GET"
    headers: Annotated[dict[str, Value], AfterValidator(_checked_headers)] = {}
    query: dict[str, Values] = {}
    body: TemplateText | None = None
    json_: TemplateData = Field(default=None, alias="json")
    form: dict[str, Values] | None = None
    multipart: dict[str, Values] | None = None
    connection: str | None = None
    timeout: Annotated[Duration, Field(gt=0, le=MAX_TIMEOUT)] = DEFAULT_TIMEOUT
    rate: Rate | None = None
    success_codes: StatusCodes | None = None
    format: Annotated[Format, BeforeValidator(_lower)] = "json"
    columns: Annotated[tuple[ColumnName, ...], AfterValidator(_checked_columns)] = ()
    delimiter: Annotated[str, AfterValidator(_checked_delimiter)] | None = None
    fields: dict[str, FieldText] = Field({}, max_length=100)

    @property
    def items_selector(self) -> str | None:
        """The elements of a web page that are its records. Only a trigger reads a page as a list."""
        return None

    @property
    def reads_table(self) -> bool:
        return self.format == "csv"

    @model_validator(mode="after")
    def _options_fit_the_format(self) -> Self:
        if self.columns and not self.reads_table:
            raise misplaced((("columns",), "`columns` is for `format: csv`, or a trigger's `shape: rows`."))
        if self.delimiter and self.format != "csv":
            raise misplaced((("delimiter",), "`delimiter` is for `format: csv`."))
        if self.fields and self.format != "html":
            raise misplaced((("fields",), "`fields` is for `format: html`."))
        return self

    @model_validator(mode="after")
    def _has_at_most_one_body(self) -> Self:
        bodies = {"body": self.body, "json": self.json_, "form": self.form, "multipart": self.multipart}
        given = [name for name, value in bodies.items() if value is not None]
        if len(given) > 1:
            raise misplaced(((given[1],), "A request takes only one of `body`, `json`, `form` and `multipart`."))
        return self
