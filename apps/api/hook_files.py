"""Reading a webhook whose body is a file, or a form with files. A large one goes to disk, never whole into memory."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from typing import IO, Any, cast

from django.conf import settings
from django.core.exceptions import TooManyFilesSent
from django.core.files.uploadedfile import UploadedFile
from django.core.files.uploadhandler import TemporaryFileUploadHandler
from django.http import HttpRequest
from django.http.multipartparser import MultiPartParser, MultiPartParserError

from apps.common.errors import Invalid, ServiceError
from apps.credentials.masking import Masker
from apps.operations.wsgi import MAX_UPLOAD
from apps.outbound.downloads import has_text_type, is_media, is_text, name_of_file, starts_as_binary
from apps.outbound.limits import MAX_FILE, MAX_FILE_MB
from apps.outbound.local_file import CHUNK_SIZE, LocalFile
from apps.runs.files import NewFile, as_value, new_file

_FORM_WITH_FILES = "multipart/form-data"


class TooLarge(ServiceError):
    """A webhook that brings more than it may."""

    code = "too_large"


def may_hold_files(request: HttpRequest) -> bool:
    # Some senders, such as curl, call any body a form.
    return declares_files(request) or starts_as_binary(request.body, request.META.get("CONTENT_TYPE", ""))


def declares_files(request: HttpRequest) -> bool:
    """Whether the headers alone say that the body may hold files. Only such a body may be large."""
    content_type = request.META.get("CONTENT_TYPE", "")
    return _names_a_file(request) or bool(content_type and not has_text_type(content_type))


def _names_a_file(request: HttpRequest) -> bool:
    return "filename" in request.META.get("HTTP_CONTENT_DISPOSITION", "").lower()


class SpooledBody(ExitStack):
    """A request's whole body, and the files found in it. Closing it deletes them from this machine."""

    def __init__(self, request: HttpRequest, account_id: str, masker: Masker) -> None:
        super().__init__()
        self._request, self._account_id, self._masker = request, account_id, masker
        self.content = self.enter_context(closing(LocalFile.from_chunks(_chunks(request))))
        self.files: list[NewFile] = []

    @property
    def is_text(self) -> bool:
        """Whether it is no file after all, but text of a type that we do not know."""
        content_type = self._request.headers.get("Content-Type", "")
        if self._request.content_type == _FORM_WITH_FILES or _names_a_file(self._request):
            return False
        if not self.content.size:
            return True
        is_small = self.content.size <= settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        return is_small and not is_media(content_type) and is_text(self.content)

    def record(self) -> dict[str, Any]:
        """The file's value or, for a form, its fields with the files among them. Raises ServiceError."""
        headers = self._request.headers
        if self._request.content_type != _FORM_WITH_FILES:
            return self._add(self.content, name_of_file(headers), headers.get("Content-Type", ""))
        values = self._form()
        return {name: each if len(each) > 1 else each[0] for name, each in values.items()}

    def _form(self) -> dict[str, list[Any]]:
        # Django would take a form that breaks off in the middle of a file.
        self.content.file.seek(max(self.content.size - CHUNK_SIZE, 0))
        boundary = (self._request.content_params or {}).get("boundary", "")
        if self.content.size and f"--{boundary}--".encode() not in self.content.file.read():
            raise Invalid.at("", "The body was cut short, or its Content-Type does not name its boundary.")
        self.content.file.seek(0)
        meta = self._request.META | {"CONTENT_LENGTH": self.content.size}
        try:
            parser = MultiPartParser(meta, self.content.file, [TemporaryFileUploadHandler()], self._request.encoding)
            fields, uploads = parser.parse()
        except MultiPartParserError as error:
            raise Invalid.at("", f"The body is not valid multipart. {error}") from None
        except TooManyFilesSent:
            raise TooLarge(f"A webhook takes at most {settings.DATA_UPLOAD_MAX_NUMBER_FILES} files.") from None
        named = [(name, self.enter_context(each)) for name, several in uploads.lists() for each in several]
        values: dict[str, list[Any]] = dict(fields.lists())
        for name, upload in named:
            values.setdefault(name, []).append(self._add_upload(upload))
        return values

    def _add_upload(self, upload: UploadedFile) -> dict[str, Any]:
        digest = hashlib.sha256()
        for chunk in upload.chunks(CHUNK_SIZE):
            digest.update(chunk)
        content = LocalFile(cast(IO[bytes], upload.file), upload.size or 0, digest.hexdigest())
        return self._add(content, upload.name or "", upload.content_type or "")

    def _add(self, content: LocalFile, name: str, content_type: str) -> dict[str, Any]:
        if content.size > MAX_FILE:
            raise _too_large()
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
