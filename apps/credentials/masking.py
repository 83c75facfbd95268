"""Keeping secrets out of what is shown, logged or stored in the clear."""

import base64
import html
import json
import re
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus

import msgspec

from apps.common import jsontext, packing
from apps.credentials.keyring import cipher
from apps.outbound.request import OutboundRequest

Value = TypeVar("Value")

MASK = "••••••"
# Masking anything shorter in a response would riddle ordinary text, and so give the secret away.
SHORTEST = 8
_SEALED = b"s"
# Every sealed value sorts between these, because that is how a Fernet token begins.
SEALED_RANGE = (_SEALED + b"gAAAAA", _SEALED + b"gAAAAB")
_PRIVATE = frozenset({"authorization", "proxy-authorization", "cookie", "set-cookie"})


class Masker:
    """Replaces secret values, in any of their spellings, with MASK.

    Spellings are worked out on first use, because most polls find nothing new and so have nothing to mask.
    """

    def __init__(self, values: Iterable[str] = ()) -> None:
        self.values = frozenset(values)

    @cached_property
    def _spellings(self) -> list[str]:
        return _all_spellings(value for value in self.values if len(value) >= SHORTEST)

    @cached_property
    def _short_spellings(self) -> list[str]:
        return _all_spellings(value for value in self.values if 0 < len(value) < SHORTEST)

    @cached_property
    def _as_bytes(self) -> list[bytes]:
        return [each.encode(errors="replace") for each in self._spellings]

    @cached_property
    def _in_json(self) -> set[bytes]:
        """The spellings as they stand inside a JSON string, with and without ASCII escapes."""
        plain = {jsontext.dumps(each)[1:-1] for each in self._spellings}
        return plain | {json.dumps(each)[1:-1].encode() for each in self._spellings}

    @cached_property
    def longest(self) -> int:
        """The length of the longest spelling, in bytes."""
        return max(map(len, self._as_bytes), default=0)

    def including(self, *values: str) -> "Masker":
        """A masker that hides these values too."""
        return self if self.values.issuperset(values) else masker_for(self.values.union(values))

    def text(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, MASK)
        return text

    def sent(self, text: str) -> str:
        """Masks part of a request, where even a short secret is known to be one."""
        text = self.text(text)
        for spelling in self._short_spellings:
            text = text.replace(spelling, MASK)
        return text

    def request(self, request: OutboundRequest) -> dict[str, Any]:
        headers = {
            name: MASK if name.lower() in _PRIVATE else self.sent(text) for name, text in request.headers.items()
        }
        return {"method": request.method, "url": self.sent(str(request.url)), "headers": headers}

    def response_headers(self, headers: dict[str, str]) -> dict[str, str]:
        return {name: MASK if name in _PRIVATE else self.text(text)[:500] for name, text in headers.items()}

    def excerpt(self, body: bytes, size: int) -> bytes:
        """The start of a body, masked before it is cut so that no half of a secret is left."""
        margin = size + self.longest
        if not any(body.find(spelling, 0, margin) >= 0 for spelling in self._as_bytes):
            return body[:size]
        for spelling in self._as_bytes:
            body = body.replace(spelling, MASK.encode())
        return body[:size]

    def data(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.text(key): self.data(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self.data(each) for each in value]
        return MASK if isinstance(value, int) and str(value) in self._spellings else value

    def finds_any(self, json_text: bytes) -> bool:
        return bool(self._in_json) and any(spelling in json_text for spelling in self._in_json)

    def finds_any_in(self, chunks: Iterable[bytes]) -> bool:
        """Whether a long body holds a secret, be it across two chunks."""
        if not self._in_json:
            return False
        spellings = {*self._as_bytes, *self._in_json}
        overlap, tail = max(map(len, spellings)), b""
        for chunk in chunks:
            window = tail + chunk
            if any(spelling in window for spelling in spellings):
                return True
            tail = window[-overlap:]
        return False

    def pack(self, value: Any) -> bytes:
        """The value as it is stored. One that holds a secret is sealed: encrypted for steps, and masked for people."""
        data = jsontext.dumps(value)
        if not self.finds_any(data):
            return packing.pack(data)
        shown = jsontext.dumps(self.data(jsontext.loads(data)))
        held = [each for each in self.values if masker_for(frozenset([each])).finds_any(data)]
        sealed = b"[%b,%b]" % (data, jsontext.dumps(held))
        return _SEALED + cipher().encrypt(packing.pack(sealed)) + b" " + packing.pack(shown)


def unpack(packed: bytes | memoryview) -> Any:
    """The value as it was, secrets included."""
    return _unseal(packed)[0] if packed[:1] == _SEALED else jsontext.loads(packing.unpack(packed))


def unpack_as(packed: bytes | memoryview, type: type[Value]) -> Value:
    """Like `unpack`, into a type that msgspec can decode."""
    if packed[:1] == _SEALED:
        return msgspec.convert(unpack(packed), type)
    return jsontext.loads_as(packing.unpack(packed), type)


def unpacked_size(packed: bytes | memoryview) -> int:
    """About the length of the value's JSON, without unpacking it."""
    return packing.unpacked_size(bytes(packed).partition(b" ")[2] if packed[:1] == _SEALED else packed)


def secrets_in(packed: bytes | memoryview | None) -> Sequence[str]:
    """The secrets that a packed value holds. They must still be masked, although they may have been replaced since."""
    return _unseal(packed)[1] if packed and packed[:1] == _SEALED else ()


def _unseal(packed: bytes | memoryview) -> list[Any]:
    return jsontext.loads(packing.unpack(cipher().decrypt(bytes(packed[1:]).partition(b" ")[0])))


def resealed(sealed: bytes | memoryview) -> bytes:
    """The same value under the newest data key."""
    token, _, shown = bytes(sealed[1:]).partition(b" ")
    return _SEALED + cipher().rotate(token) + b" " + shown


def unpack_masked(packed: bytes | memoryview) -> Any:
    if packed[:1] == _SEALED:
        packed = bytes(packed).partition(b" ")[2]
    return jsontext.loads(packing.unpack(packed))


@lru_cache(maxsize=4096)
def masker_for(values: frozenset[str]) -> Masker:
    return Masker(values)


def _all_spellings(values: Iterable[str]) -> list[str]:
    return sorted(
        {each for value in values for each in _spellings(value.strip() or value) | {value}}, key=len, reverse=True
    )


def _spellings(value: str) -> set[str]:
    """The ways in which a request carries a value and a response echoes it."""
    raw = value.encode(errors="replace")
    encoded = {quote(raw, safe=""), quote(raw), quote_plus(raw)}
    escaped = {json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]}
    return {
        value,
        html.escape(value),
        base64.b64encode(raw).decode().rstrip("="),
        *encoded,
        *(re.sub(r"%[0-9A-F]{2}", lambda match: match[0].lower(), each) for each in encoded),
        *escaped,
        *(each.replace("/", "\\/") for each in escaped),
    }
