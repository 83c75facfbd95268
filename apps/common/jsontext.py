"""JSON that keeps integers of any size and lone surrogates."""

import json
from typing import Any, TypeVar

import msgspec

Value = TypeVar("Value")

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


def loads(data: bytes | str) -> Any:
    """Raises ValueError, or RecursionError for absurd nesting."""
    try:
        return _decode(data)
    except (msgspec.DecodeError, UnicodeError):
        # msgspec refuses half an emoji, which real APIs send when they cut a text short.
        return json.loads(data, parse_constant=lambda name: None)


def loads_as(data: bytes, type: type[Value]) -> Value:
    """Like `loads`, into a type that msgspec can decode."""
    try:
        return msgspec.json.decode(data, type=type)
    except (msgspec.DecodeError, UnicodeError):
        return msgspec.convert(loads(data), type)


def dumps(value: Any, *, sort_keys: bool = False) -> bytes:
    try:
        return _encode_sorted(value) if sort_keys else _encode(value)
    except UnicodeEncodeError:
        return json.dumps(value, sort_keys=sort_keys, separators=(",", ":"), default=msgspec.to_builtins).encode()


def storable(text: str) -> str:
    """The text without NUL and lone surrogates, which PostgreSQL refuses in a text column."""
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()
