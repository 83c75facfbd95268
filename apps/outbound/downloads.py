"""Telling which responses are files, and receiving those without holding them in memory."""

import asyncio
import codecs
import mimetypes
import re
from collections.abc import Container, Mapping
from email.message import Message
from email.utils import collapse_rfc2231_value
from typing import NamedTuple

import httpx

from apps.common.errors import ExecutionError
from apps.outbound.compression import decompress_chunks
from apps.outbound.limits import MAX_BODY, MAX_FILE, TooLarge, too_large_for_a_file
from apps.outbound.local_file import LocalFile
from apps.outbound.parsers.body import charset_label
from apps.outbound.spool import Spool

_TEXT_TYPE = re.compile(r"text/.*|.*[/+.-](json|jsonl|ndjson|xml|yaml|csv|javascript|urlencoded)")
_MEDIA_TYPE = re.compile(r"(image|audio|video|font)/.*|application/pdf")
_UTF_16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_SAMPLE_SIZE = 1024


class FileRule(NamedTuple):
    """Which responses to a request are files: those with one of these statuses, `always` or if they are not text."""

    statuses: Container[int]
    always: bool


async def receive_file(spool: Spool, headers: Mapping[str, str], *, always: bool) -> LocalFile | None:
    """The body, decompressed, if it is a file. Raises ExecutionError."""
    content_type, encoding = headers.get("content-type", ""), headers.get("content-encoding", "")
    if always:
        is_file = True
    elif not spool.size:
        return None
    elif has_text_type(content_type):
        # Some servers call everything text.
        is_file = not encoding and starts_as_binary(spool.start(_SAMPLE_SIZE), content_type)
        if not is_file:
            return None
    else:
        is_file = is_media(content_type)
    try:
        return await asyncio.to_thread(_receive, spool, encoding, is_file)
    except TooLarge:
        raise too_large_for_a_file() from None
    except OSError as error:
        raise ExecutionError(f"The server has no room for the response: {error.strerror}.", retryable=True) from None


def has_text_type(content_type: str) -> bool:
    return bool(_TEXT_TYPE.fullmatch(_media_type(content_type)))


def is_media(content_type: str) -> bool:
    return bool(_MEDIA_TYPE.fullmatch(_media_type(content_type)))


def _media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def starts_as_binary(body: bytes, content_type: str) -> bool:
    if b"\0" not in body[:_SAMPLE_SIZE] or body.startswith(_UTF_16_MARKS):
        return False
    return "16" not in (charset_label(content_type) or "")


def _receive(spool: Spool, encoding: str, is_file: bool) -> LocalFile | None:
    file = LocalFile.from_chunks(decompress_chunks(spool, encoding, MAX_FILE))
    # Buckets and simple servers give JSON and CSV any type, or none.
    if is_file or file.size > MAX_BODY or not is_text(file):
        return file
    file.close()
    return None


def is_text(file: LocalFile) -> bool:
    """Whether all of it is UTF-8, or UTF-16 with a byte order mark, and has no NUL."""
    is_utf_16 = file.reader().read(2) in _UTF_16_MARKS
    try:
        return not any("\0" in text for text in codecs.iterdecode(file, "utf-16" if is_utf_16 else "utf-8"))
    except UnicodeError:
        return False


def name_of_file(headers: Mapping[str, str], url: httpx.URL | None = None) -> str:
    """The name that the headers give a body, else the end of its URL's path, else one that suits its type."""
    message = Message()
    message["Content-Disposition"] = headers.get("content-disposition", "")
    names = [value for name, value in message.get_params([], "Content-Disposition") if name == "filename"]
    if names:
        # `filename*`, which can spell any name, is listed after `filename`.
        return collapse_rfc2231_value(names[-1])
    if url and (last_segment := url.path.rpartition("/")[2]):
        return last_segment
    return "file" + (mimetypes.guess_extension(_media_type(headers.get("content-type", ""))) or "")
