"""Counting a body's values before it is parsed, since a few bytes of text become a hundred of memory."""

from apps.common.errors import ExecutionError
from apps.outbound.limits import MAX_VALUES
from apps.outbound.parsers.body import Body
from apps.outbound.parsers.json import is_lines_type

_SLICE = 256 * 1024
# A row becomes a list and a record, besides its last cell.
_VALUES_A_ROW = 3


def refuse_too_many_values(body: Body, format: str) -> None:
    if len(body.data) * _VALUES_A_ROW > MAX_VALUES and _count(body, format) > MAX_VALUES:
        raise ExecutionError(
            f"The response has more values than the limit of {MAX_VALUES:,}. Ask for fewer records a page."
        )


def _count(body: Body, format: str) -> int:
    data = body.data
    match format:
        case "json" if not is_lines_type(body.content_type):
            return _json_values(body)
        case "json" | "ndjson":
            return _json_values(body) + _lines(data)
        case "xml" | "html":
            return _markup_values(data)
        case "feed":
            return max(_markup_values(data), _json_values(body))
        case "csv":
            delimiters = ",;\t|" + (body.delimiter or "")
            return _VALUES_A_ROW * _lines(data) + max(data.count(each.encode()) for each in delimiters)
    return 0


def _lines(data: bytes) -> int:
    return max(data.count(b"\n"), data.count(b"\r"))


def _markup_values(data: bytes) -> int:
    """Each element counts twice, because it is held both in lxml's tree and as data."""
    return 2 * (data.count(b"<") - data.count(b"</")) + data.count(b'="') + data.count(b"='")


def _json_values(body: Body) -> int:
    """Its commas and opening brackets. They are told from those in strings only where that matters."""
    at_most = sum(map(body.data.count, b",[{"))
    if at_most <= MAX_VALUES:
        return at_most
    text = body.text().replace("\\\\", "").replace('\\"', "")
    count, is_in_string = 0, False
    for start in range(0, len(text), _SLICE):
        parts = text[start : start + _SLICE].split('"')
        count += sum(map("".join(parts[is_in_string::2]).count, ",[{"))
        is_in_string ^= len(parts) % 2 == 0
        if count > MAX_VALUES:
            break
    return count
