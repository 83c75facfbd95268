"""What a parser is given."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

import httpx
import msgspec

from apps.common.charsets import decode

_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]{1,40})""", re.IGNORECASE)


class Body(msgspec.Struct):
    """A body's bytes, with what is known about how to read them. A parser adds to `guesses` and `warnings`."""

    data: bytes
    content_type: str = ""
    url: httpx.URL | None = None
    columns: tuple[str, ...] = ()
    delimiter: str | None = None
    guesses: dict[str, Any] = {}
    """What had to be guessed about earlier bodies from the same source. A parser keeps to it."""
    warnings: list[str] = []
    # The selectors of `format: html`.
    items: str | None = None
    fields: Mapping[str, str] = {}
    known_ids: Collection[str] = ()
    """The records of which only the `id` is wanted. A parser may give just that, after the other records."""

    @property
    def charset(self) -> str | None:
        return charset_label(self.content_type)

    def text(self) -> str:
        return decode(self.data, self.charset)


@lru_cache(maxsize=256)
def charset_label(content_type: str) -> str | None:
    declared = _CHARSET.search(content_type)
    return declared[1] if declared else None
