"""Files as expressions see them, and the bodies that send them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import httpx
from django.utils.crypto import salted_hmac

from apps.common import jsontext
from apps.expressions.templates import as_text
from apps.outbound.local_file import LocalFile

MAX_NAME_LENGTH = 200
UNKNOWN_TYPE = "application/octet-stream"

_FILE_ID = re.compile(r"file_[0-9a-f]{24}")
_CONTENT_TYPE = re.compile(r"[-+.\w]{1,100}/[-+.\w]{1,100}( *;[ -~]{0,50})?", re.ASCII)
_FOLDERS = re.compile(r".*[/\\]", re.DOTALL)


class FileReference(NamedTuple):
    """A value that names a file. Anyone can write one, so it gives no right to read that file."""

    id: str
    name: str
    content_type: str

    @staticmethod
    def read(value: Any) -> "FileReference | None":
        """None for any other value. A step may have changed the name or the type, and the file is then sent so."""
        if not isinstance(value, dict) or not _FILE_ID.fullmatch(str(value.get("file"))):
            return None
        name, content_type = as_text(value.get("name")), as_text(value.get("content_type"))
        return FileReference(value["file"], safe_name(name), safe_content_type(content_type))


def safe_name(name: str) -> str:
    """A file's name that can stand in a header, and leads to no other folder. A long one keeps its ending."""
    name = "".join(filter(str.isprintable, _FOLDERS.sub("", name, count=1)[-MAX_NAME_LENGTH:])).strip()
    return name if name.strip(".") else "file"


def safe_content_type(text: str) -> str:
    return text.strip() if _CONTENT_TYPE.fullmatch(text.strip()) else UNKNOWN_TYPE


class Multipart:
    """A multipart body, whose values are text, JSON or files."""

    def __init__(self, values: Sequence[tuple[str, Any]]) -> None:
        self._values = [(jsontext.storable(name), FileReference.read(value) or value) for name, value in values]
        self.references = [value for _, value in self._values if isinstance(value, FileReference)]
        # The same on every try, as a receiver that compares a repeat expects, and yet no value can contain it.
        # It is keyed because history shows it, and a plain digest would let a reader guess at a password.
        texts = [[name, as_text(value)] for name, value in values]
        self.boundary = salted_hmac(__name__, jsontext.dumps(texts), algorithm="sha256").hexdigest()[:32]

    def content_type(self, given: str | None) -> str:
        """Its Content-Type. Of the author's own, a subtype such as `related` is kept, and never the boundary."""
        media_type = (given or "").partition(";")[0].strip() if is_multipart(given) else "multipart/form-data"
        return f"{media_type}; boundary={self.boundary}"

    def chunks(self, files: Mapping[str, LocalFile]) -> httpx.SyncByteStream:
        """The body, which reads each file as it comes to it."""
        if not self._values:
            return httpx.ByteStream(f"--{self.boundary}--\r\n".encode())
        parts = [(name, _part(value, files)) for name, value in self._values]
        stream = httpx.Request("POST", "", headers={"Content-Type": self.content_type(None)}, files=parts).stream
        assert isinstance(stream, httpx.SyncByteStream)
        return stream

    def __str__(self) -> str:
        return "\n".join(f"{name}: {_described(value)}" for name, value in self._values)


def is_multipart(content_type: str | None) -> bool:
    return (content_type or "").lower().startswith("multipart/")


def _part(value: Any, files: Mapping[str, LocalFile]) -> tuple[str | None, Any, str | None]:
    if isinstance(value, FileReference):
        return value.name, files[value.id].file, value.content_type
    return None, as_text(value).encode(errors="replace"), "application/json" if isinstance(value, dict | list) else None


def _described(value: Any) -> str:
    return f"(the file {value.name})" if isinstance(value, FileReference) else as_text(value)


FileBody = FileReference | Multipart
"""A body that cannot be sent until its files have been opened."""


def describe(body: FileBody) -> str:
    """What a log shows in place of the body."""
    return _described(body) if isinstance(body, FileReference) else str(body)
