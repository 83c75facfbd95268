"""Calling a WSGI application from aiohttp's server, in a fixed set of threads that keep their database connections."""

import asyncio
import io
import sys
import tempfile
import weakref
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, closing
from typing import IO, Any, TypeVar
from urllib.parse import unquote_to_bytes
from wsgiref.types import WSGIEnvironment
from wsgiref.util import FileWrapper

from aiohttp import web
from aiohttp.http import HttpProcessingError
from django.conf import settings
from django.core.exceptions import RequestDataTooBig
from django.db import Error as DatabaseError

from apps.common.errors import ServiceError
from apps.outbound.limits import MAX_FILE
from apps.outbound.local_file import CHUNK_SIZE

# Run now holds a thread while it waits for its source.
THREADS = 24
# How long a client may leave its request unfinished, or a part of a download untaken.
STALL_SECONDS = 30
# The largest body that any view takes: a webhook's files, with the text fields of their form.
MAX_UPLOAD = MAX_FILE + 2**20
# These bound the disk that uploads take. Further ones wait, unread.
UPLOADS_AT_ONCE = 32
UPLOADS_OF_ONE_SENDER = 8
# aiohttp would give its version and Python's.
SERVER_HEADERS = {"Server": "Pollwright"}

Result = TypeVar("Result")


class ClientDisconnected(OSError):
    """The client has hung up, stalled, or sent something other than the rest of its request."""


class WsgiHandler:
    """Reads each request whole on the event loop, so that a slow sender holds no thread. A thread then answers it.

    A body beyond Django's limit is an upload. It goes to disk, if `identify_sender` knows who sends it.
    """

    def __init__(self, application: Callable, identify_sender: Callable[[WSGIEnvironment], str | None]) -> None:
        self._application, self._identify_sender = application, identify_sender
        self._threads = ThreadPoolExecutor(THREADS, "request")
        self._upload_slots = asyncio.Semaphore(UPLOADS_AT_ONCE)
        self._slots_by_sender: weakref.WeakValueDictionary[str, asyncio.Semaphore] = weakref.WeakValueDictionary()

    async def __call__(self, request: web.BaseRequest) -> web.StreamResponse:
        body, limit = _IncomingBody(request), settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        declared_length = request.content_length or 0
        try:
            start = b"" if declared_length > limit else await body.receive(limit + 1)
        except ClientDisconnected:
            response: web.StreamResponse = web.Response(status=408, headers=SERVER_HEADERS)
        else:
            environ = _environ(request) | {"wsgi.input": io.BytesIO(start)}
            if start:
                # Django would take a chunked body, which has no length, for an empty one.
                environ["CONTENT_LENGTH"] = str(len(start))
            if max(declared_length, len(start)) > limit:
                response = await self._respond_to_upload(request, environ, body)
            else:
                response = await self.respond(request, environ)
        # aiohttp discards any rest, because many senders look for an answer only once they have sent everything.
        body.resume()
        if not request.content.is_eof():
            # A client that is not told of the close would lose its next request.
            response.force_close()
        return response

    async def respond(self, request: web.BaseRequest, environ: WSGIEnvironment) -> web.StreamResponse:
        response = _OutgoingResponse(request)
        await asyncio.wrap_future(self._threads.submit(response.collect, self._application, environ))
        return await response.finish()

    async def _respond_to_upload(
        self, request: web.BaseRequest, environ: WSGIEnvironment, body: "_IncomingBody"
    ) -> web.StreamResponse:
        async with AsyncExitStack() as stack:
            try:
                sender = await asyncio.wrap_future(self._threads.submit(self._identify_sender, environ.copy()))
                if sender is None or int(environ["CONTENT_LENGTH"]) > MAX_UPLOAD:
                    raise RequestDataTooBig
                own_slots = self._slots_by_sender.setdefault(sender, asyncio.Semaphore(UPLOADS_OF_ONE_SENDER))
                await stack.enter_async_context(own_slots)
                await stack.enter_async_context(self._upload_slots)
                file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 (the stack closes it)
                await _spool(body, environ, file)
            except (RequestDataTooBig, ClientDisconnected, ServiceError, DatabaseError) as error:
                # The view words the refusal, and may have an earlier one, such as for a wrong key.
                environ["wsgi.input"] = _UnreadableBody(error)
            return await self.respond(request, environ)


def _environ(request: web.BaseRequest) -> WSGIEnvironment:
    """The request as PEP 3333 describes it, but for its body."""
    url, version = request.rel_url, request.version
    server = request.get_extra_info("sockname") or ("localhost", 80)
    environ: WSGIEnvironment = {
        "REQUEST_METHOD": request.method,
        "SCRIPT_NAME": "",
        "PATH_INFO": unquote_to_bytes(url.raw_path.encode(errors="surrogateescape")).decode("latin-1"),
        "QUERY_STRING": url.raw_query_string.encode(errors="surrogateescape").decode("latin-1"),
        "SERVER_NAME": server[0],
        "SERVER_PORT": str(server[1]),
        "SERVER_PROTOCOL": f"HTTP/{version.major}.{version.minor}",
        "REMOTE_ADDR": request.remote or "",
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": "http",
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": True,
        "wsgi.multiprocess": True,
        "wsgi.run_once": False,
        "wsgi.file_wrapper": _in_large_blocks,
    }
    for name, value in request.raw_headers:
        # It could not be told from the same name with hyphens, which a proxy may vouch for.
        if b"_" in name:
            continue
        key = name.decode("latin-1").upper().replace("-", "_")
        if key not in ("CONTENT_LENGTH", "CONTENT_TYPE"):
            key = f"HTTP_{key}"
        text = value.decode("latin-1").rstrip(" \t")
        if key in environ:
            separator = "; " if key == "HTTP_COOKIE" else ","
            text = environ[key] + separator + text
        environ[key] = text
    return environ


def _in_large_blocks(file: Any, suggested_size: int) -> FileWrapper:
    return FileWrapper(file, CHUNK_SIZE)


async def _spool(body: "_IncomingBody", environ: WSGIEnvironment, file: IO[bytes]) -> None:
    """Makes `file` the request's input, with the whole body in it. Raises RequestDataTooBig or ClientDisconnected."""
    chunk = environ["wsgi.input"].read() or await body.receive(CHUNK_SIZE)
    while chunk and file.tell() <= MAX_UPLOAD:
        await asyncio.to_thread(file.write, chunk)
        chunk = await body.receive(CHUNK_SIZE)
    environ["CONTENT_LENGTH"] = str(file.tell())
    if file.tell() > MAX_UPLOAD:
        raise RequestDataTooBig
    file.seek(0)
    environ["wsgi.input"] = file


class _UnreadableBody(io.RawIOBase):
    """Stands for a body that was not received. Reading it raises the reason."""

    def __init__(self, reason: Exception) -> None:
        self._reason = reason

    def readinto(self, target: Any) -> int:
        raise self._reason


class _IncomingBody:
    """A request's body as it arrives."""

    def __init__(self, request: web.BaseRequest) -> None:
        self._request = request
        self._buffer = bytearray()
        self._is_paused = False
        self._expects_continue = request.headers.get("Expect", "").lower() == "100-continue"

    async def receive(self, size: int) -> bytes:
        """That many bytes, or fewer at the end. Raises ClientDisconnected."""
        content = self._request.content
        while len(self._buffer) < size and not content.at_eof():
            if content.is_eof() and not content.exception():
                self._buffer += content.read_nowait()
            else:
                self._ask_for_more()
                self._buffer += await _transfer(content.readany())
        if not content.at_eof() and self._request.transport:
            # Should the client send the rest and close its side, aiohttp would drop what we have not read yet.
            self._request.transport.pause_reading()
            self._is_paused = True
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        return data

    def resume(self) -> None:
        if self._is_paused and self._request.transport:
            self._is_paused = False
            self._request.transport.resume_reading()

    def _ask_for_more(self) -> None:
        self.resume()
        if self._expects_continue and self._request.transport:
            self._expects_continue = False
            self._request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")


class _OutgoingResponse:
    """The application's response. A thread collects it, and sends all but its last part, which is usually all of it."""

    def __init__(self, request: web.BaseRequest) -> None:
        self._request, self._loop = request, asyncio.get_running_loop()
        self._stream: web.StreamResponse | None = None
        self._unsent: list[bytes] = []

    def collect(self, application: Callable, environ: WSGIEnvironment) -> None:
        size = 0
        with closing(application(environ, self._start)) as parts:
            for part in () if self._request.method == "HEAD" else parts:
                # Parts are gathered, because a call to the event loop costs far more than a line of an export.
                if size >= CHUNK_SIZE:
                    if not _wait_in_thread(self._send_gathered(), self._loop):
                        return
                    size = 0
                self._unsent.append(part)
                size += len(part)

    async def finish(self) -> web.StreamResponse:
        if self._stream is None:
            return web.Response(status=self._status, headers=self._headers, body=b"".join(self._unsent))
        await self._send_gathered()
        return self._stream

    def _start(self, status: str, headers: list[tuple[str, str]]) -> None:
        self._status = int(status[:3])
        self._headers = [(name, value.strip()) for name, value in (*headers, *SERVER_HEADERS.items())]

    async def _send_gathered(self) -> bool:
        """Whether the client took it. If not, the connection is broken off, so that no part passes for the whole."""
        part, self._unsent = b"".join(self._unsent), []
        try:
            if self._stream is None:
                self._stream = web.StreamResponse(status=self._status, headers=self._headers)
                await _transfer(self._stream.prepare(self._request))
            await _transfer(self._stream.write(part))
        except ClientDisconnected:
            if self._request.transport:
                self._request.transport.abort()
            return False
        return True


async def _transfer(call: Awaitable[Result]) -> Result:
    """Raises ClientDisconnected."""
    try:
        async with asyncio.timeout(STALL_SECONDS):
            return await call
    except (OSError, HttpProcessingError, web.RequestPayloadError):
        raise ClientDisconnected from None


def _wait_in_thread(call: Coroutine[Any, Any, Result], loop: asyncio.AbstractEventLoop) -> Result:
    return asyncio.run_coroutine_threadsafe(call, loop).result()
