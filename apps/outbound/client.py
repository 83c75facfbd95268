"""The HTTP client, through which every request made for a tenant is sent."""

import asyncio
from collections.abc import Container
from contextlib import closing
from typing import Self, cast

import httpx
from multidict import CIMultiDict

from apps.common.durations import in_words
from apps.common.errors import ExecutionError
from apps.outbound.downloads import receive_file
from apps.outbound.limits import MAX_REDIRECTS, TooLarge, too_large_for_a_file, too_many_redirects
from apps.outbound.request import OutboundRequest
from apps.outbound.response import OutboundResponse
from apps.outbound.spool import Spool
from apps.outbound.transport import Transport
from apps.outbound.urls import same_origin

_REDIRECTS = frozenset({301, 302, 303, 307, 308})


class HttpClient:
    """An HTTP client for one event loop. It keeps connections, and nothing else, from one request to the next."""

    def __init__(self) -> None:
        self._transport = Transport()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._transport.aclose()

    async def send(self, request: OutboundRequest, *, keep: Container[int] = ()) -> OutboundResponse:
        """The response, whatever its status, after any redirects whose status is not in `keep`.

        Raises ExecutionError.
        """
        redirects: tuple[int, ...] = ()
        content_was_dropped = False
        try:
            async with asyncio.timeout(request.timeout):
                raw = await self._transport.handle_async_request(await _as_httpx(request))
                while raw.status_code in _REDIRECTS and raw.status_code not in keep and "location" in raw.headers:
                    raw.close()
                    if len(redirects) == MAX_REDIRECTS:
                        raise too_many_redirects()
                    redirects += (raw.status_code,)
                    previous, request = request, request.redirected(raw.status_code, raw.headers["location"])
                    has_same_body = request.content == previous.content and request.upload is previous.upload
                    if not has_same_body and _has_moved(raw.status_code, previous.url, request.url):
                        content_was_dropped = True
                    raw = await self._transport.handle_async_request(await _as_httpx(request))
        except TimeoutError:
            message = f"The request to {request.url.host} timed out after {in_words(request.timeout)}."
            raise ExecutionError(message, retryable=True) from None
        except TooLarge as error:
            raise (too_large_for_a_file() if request.file_rule else error) from None
        # httpx's headers are searched from the start at every look-up, and a poll makes several.
        headers = CIMultiDict(raw.headers.items())
        # The timeout is the other side's, so it leaves out any wait for memory.
        with closing(cast(Spool, raw.stream)) as spool:
            rule, file = request.file_rule, None
            if rule and raw.status_code in rule.statuses:
                file = await receive_file(spool, headers, always=rule.always)
            body = b"" if file else await spool.load(headers.get("content-encoding", ""))
        return OutboundResponse(raw.status_code, headers, body, request.url, content_was_dropped, redirects, file)


async def _as_httpx(request: OutboundRequest) -> httpx.Request:
    if request.signer and request.upload:
        # A signature may cover every byte.
        request = await asyncio.to_thread(request.signer, request)
    return request.as_httpx()


def _has_moved(status: int, old: httpx.URL, new: httpx.URL) -> bool:
    """Whether a redirect means "ask there instead", rather than "done, and the result is there"."""
    if status != 302:
        return status != 303
    # Servers use 302 for both. What has moved keeps its name under another host, port, scheme or folder.
    old_name, new_name = (url.path.rstrip("/").rpartition("/")[2] for url in (old, new))
    return old_name == new_name and (old.path != new.path or not same_origin(old, new))
