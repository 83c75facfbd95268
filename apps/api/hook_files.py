"""Reading a webhook whose body is a file, or a form with files. A large one goes to disk, never whole into memory."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

from django.conf import settings
from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent
from django.http import HttpRequest

from apps.api import hook_forms
from apps.common.charsets import decode
from apps.common.errors import Invalid, ServiceError
from apps.credentials.masking import Masker
from apps.operations.wsgi import MAX_UPLOAD
from apps.outbound.downloads import has_text_type, is_media, is_text, name_of_file, starts_as_binary
from apps.outbound.limits import MAX_FILE, MAX_FILE_MB
from apps.outbound.local_file import CHUNK_SIZE, LocalFile
from apps.outbound.parsers.body import charset_label
from apps.runs.files import NewFile, as_value, new_file

_FORM_WITH_FILES = "multipart/form-data"


class TooLarge(ServiceError):
    """A webhook that brings more than it may."""

    code = "too_large"


def may_hold_files(request: HttpRequest) -> bool:
    content_type = request.META.get("CONTENT_TYPE", "")
    if _is_uninformative(content_type):
        is_large = int(request.META.get("CONTENT_LENGTH") or 0) > settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        return is_large or _names_a_file(request) or b"\0" in request.body
    return may_be_large(request) or starts_as_binary(request.body, content_type)


def may_be_large(request: HttpRequest) -> bool:
    """Whether the headers leave it open that the body holds files. Text has a lower limit."""
    content_type = request.META.get("CONTENT_TYPE", "")
    return _names_a_file(request) or _is_uninformative(content_type) or not has_text_type(content_type)


def _is_uninformative(content_type: str) -> bool:
    # Some senders, such as curl, call any body a form.
    return not content_type or content_type.lower().startswith("application/x-www-form-urlencoded")


def _names_a_file(request: HttpRequest) -> bool:
    return "filename" in request.META.get("HTTP_CONTENT_DISPOSITION", "").lower()


def _is_file(content: LocalFile, content_type: str) -> bool:
    """Whether a body, or a part of a form, is a file although it has no file name."""
    if not content.size:
        return False
    if _is_uninformative(content_type):
        # Text in an old charset is not UTF-8 either, but it has no NUL.
        return any(b"\0" in chunk for chunk in content) and not is_text(content)
    if has_text_type(content_type):
        return starts_as_binary(next(iter(content)), content_type)
    return content.size > settings.DATA_UPLOAD_MAX_MEMORY_SIZE or is_media(content_type) or not is_text(content)


class SpooledBody(ExitStack):
    """A request's whole body, and the files found in it. Closing it deletes them from this machine."""

    def __init__(self, request: HttpRequest, account_id: str, masker: Masker) -> None:
        super().__init__()
        self._request, self._account_id, self._masker = request, account_id, masker
        self.content = self.enter_context(closing(LocalFile.from_chunks(_chunks(request))))
        self.files: list[NewFile] = []
        self._text_size = 0

    @property
    def is_text(self) -> bool:
        """Whether it is no file after all."""
        if self._request.content_type == _FORM_WITH_FILES or _names_a_file(self._request):
            return False
        return not _is_file(self.content, self._request.headers.get("Content-Type", ""))

    def text(self) -> bytes:
        """Raises RequestDataTooBig."""
        self._count_text(self.content.size)
        return b"".join(self.content)

    def record(self) -> dict[str, Any]:
        """The file's value or, for a form, its fields with the files among them. Raises ServiceError."""
        if self._request.content_type == _FORM_WITH_FILES:
            return hook_forms.as_object(self._form() if self.content.size else ())
        # WSGI gives a header's bytes as Latin-1.
        headers = {name.lower(): decode(value.encode("latin-1")) for name, value in self._request.headers.items()}
        return self._add(self.content, headers)

    def _form(self) -> Iterator[tuple[str, Any]]:
        boundary = (self._request.content_params or {}).get("boundary", "")
        form_charset = charset_label(self._request.headers["Content-Type"])
        for number, part in enumerate(hook_forms.parts(self.content, boundary), 1):
            content_type = part.headers.get("content-type", "")
            self.callback(part.content.close)
            if number > settings.DATA_UPLOAD_MAX_NUMBER_FIELDS:
                raise TooManyFieldsSent
            self._count_text(sum(map(len, part.headers.values())))
            if part.has_file_name or _is_file(part.content, content_type):
                yield part.name, self._add(part.content, part.headers)
            else:
                self._count_text(part.content.size)
                yield part.name, decode(b"".join(part.content), charset_label(content_type) or form_charset)

    def _count_text(self, size: int) -> None:
        self._text_size += size
        if self._text_size > settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
            raise RequestDataTooBig

    def _add(self, content: LocalFile, headers: Mapping[str, str]) -> dict[str, Any]:
        if content.size > MAX_FILE:
            raise _too_large()
        if len(self.files) == settings.DATA_UPLOAD_MAX_NUMBER_FILES:
            raise TooLarge(f"A webhook takes at most {settings.DATA_UPLOAD_MAX_NUMBER_FILES} files.")
        name, content_type = name_of_file(headers), headers.get("content-type", "")
        self.files.append(new_file(self._account_id, content, name, content_type, self._masker))
        return as_value(self.files[-1].row)


def _chunks(request: HttpRequest) -> Iterator[bytes]:
    """Raises ServiceError."""
    expected, size = int(request.headers.get("Content-Length") or 0), 0
    if expected > MAX_UPLOAD:
        raise _too_large()
    try:
        for chunk in iter(partial(request.read, CHUNK_SIZE), b""):
            size += len(chunk)
            yield chunk
    except OSError:
        raise Invalid.at("", "The body was cut short.") from None
    if size < expected:
        raise Invalid.at("", "The body was cut short.")


def _too_large() -> TooLarge:
    return TooLarge(f"A webhook's files are larger than the limit of {MAX_FILE_MB} MB.")
