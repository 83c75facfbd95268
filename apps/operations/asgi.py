"""Running Django, which is synchronous, under an ASGI server.

Django's own handler starts a thread and a database connection for each request, stores a body of any size before a view
can refuse it, and holds the whole of a download in memory.
"""

import asyncio
import io
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import IO, Any, cast

from django.conf import settings
from django.core import signals
from django.core.handlers.asgi import ASGIHandler, ASGIRequest
from django.http import HttpResponseBase, StreamingHttpResponse, UnreadablePostError

from apps.outbound.local_file import CHUNK_SIZE

# Run now holds a thread while it waits for its source.
THREADS = 24
# The key in `request.META` of what a chunked body has beyond Django's limit.
REST_OF_BODY = "pollwright.rest_of_body"
# How long the sender of a refused body may go on sending it.
DISCARD_SECONDS = 10

Message = Mapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


class ThreadPoolHandler(ASGIHandler):
    """Answers each request in one of a fixed set of threads, which keep their database connections."""

    def __init__(self) -> None:
        self.load_middleware(is_async=False)
        # An executor for each thread, because a streamed response must be read by the thread that made it.
        self._idle_threads: asyncio.LifoQueue[ThreadPoolExecutor] = asyncio.LifoQueue()
        for _ in range(THREADS):
            self._idle_threads.put_nowait(ThreadPoolExecutor(1, "request"))

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await send({"type": "websocket.close"})
            return
        body = _IncomingBody(receive)
        with suppress(UnreadablePostError):
            request, refusal = await self._read_request(scope, body)
            if request is None:
                await self.send_response(refusal, send)
            elif body.is_received:
                await self.respond(request, send)
            else:
                await self._respond_in_thread(request, _announcing_close(send))
                await body.discard()

    async def respond(self, request: ASGIRequest, send: Send) -> None:
        """Answers a request whose body has all arrived."""
        await self._respond_in_thread(request, send)

    async def _read_request(self, scope: Message, body: "_IncomingBody") -> tuple[ASGIRequest | None, Any]:
        """A body within Django's limit is read here, so that a slow sender holds no thread."""
        limit, headers = settings.DATA_UPLOAD_MAX_MEMORY_SIZE, dict(scope["headers"])
        if int(headers.get(b"content-length", 0)) > limit:
            return self.create_request(scope, cast(IO[bytes], body))
        start = await body.receive(limit + 1)
        request, refusal = self.create_request(scope, io.BytesIO(start))
        if request and b"transfer-encoding" in headers:
            # Django's parsers take a body with no length for an empty one.
            request.META["CONTENT_LENGTH"] = str(len(start))
            if len(start) > limit:
                # Only a webhook that brings files reads on, once it has checked its token.
                request.META[REST_OF_BODY] = body
        return request, refusal

    async def _respond_in_thread(self, request: ASGIRequest, send: Send) -> None:
        thread = await self._idle_threads.get()
        answer = thread.submit(self._answer, request)
        try:
            response = await asyncio.wrap_future(answer)
            if isinstance(response, StreamingHttpResponse):
                response.streaming_content = _read_in(thread, iter(response))
            await self.send_response(response, send)
        finally:
            # If the client has left, this task is cancelled, and the view may still be running.
            closed = asyncio.wrap_future(thread.submit(_close, answer))
            closed.add_done_callback(lambda _: self._idle_threads.put_nowait(thread))

    def _answer(self, request: ASGIRequest) -> HttpResponseBase:
        signals.request_started.send(sender=type(self), scope=request.scope)
        return self.get_response(request)


def _close(answer: Future[HttpResponseBase]) -> None:
    if not answer.cancelled():
        answer.result().close()


class _IncomingBody(io.RawIOBase):
    """A request's body as it arrives. The event loop awaits it, and a thread reads it as a file."""

    def __init__(self, receive: Receive) -> None:
        self._receive, self._loop = receive, asyncio.get_running_loop()
        self._buffer = bytearray()
        self.is_received = False

    async def receive(self, size: int) -> bytes:
        """That many bytes, or fewer at the end. Raises UnreadablePostError if the sender has left or stalled."""
        while len(self._buffer) < size and not self.is_received:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise UnreadablePostError("The body was cut short.")
            self._buffer += message["body"]
            self.is_received = not message["more_body"]
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        return data

    def readinto(self, target: Any) -> int:
        data = asyncio.run_coroutine_threadsafe(self.receive(len(target)), self._loop).result()
        target[: len(data)] = data
        return len(data)

    async def discard(self) -> None:
        """Many senders look for an answer only once they have sent everything, and would miss it if we hung up."""
        with suppress(TimeoutError):
            async with asyncio.timeout(DISCARD_SECONDS):
                while not self.is_received:
                    await self.receive(CHUNK_SIZE)


def _announcing_close(send: Send) -> Send:
    """gunicorn hangs up after a body that was not read to its end. Unless it says so, the next request is lost."""

    async def announce(message: Message) -> None:
        if message["type"] == "http.response.start":
            message["headers"].append((b"Connection", b"close"))
        await send(message)

    return announce


async def _read_in(thread: ThreadPoolExecutor, parts: Iterator[bytes]) -> AsyncIterator[bytes]:
    while chunk := await asyncio.wrap_future(thread.submit(_next_chunk, parts)):
        yield chunk


def _next_chunk(parts: Iterator[bytes]) -> bytes:
    """Many parts at once, because a call to a thread costs far more than a line or a block of a file."""
    chunk = bytearray()
    for part in parts:
        chunk += part
        if len(chunk) >= CHUNK_SIZE:
            break
    return bytes(chunk)
