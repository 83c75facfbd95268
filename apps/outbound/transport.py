"""The httpx transport, which sends a request through libcurl to a permitted IP address.

libcurl with BoringSSL was chosen for its cheap TLS handshake, which is most of a poll: see benchmarks/requests.py.
"""

import asyncio
from collections import defaultdict, deque
from functools import lru_cache, partial
from typing import NamedTuple

import httpx
from curl_cffi import AsyncCurl, CurlError, CurlMOpt, CurlOpt
from django.conf import settings

from apps.common.concurrency import LoopThrottle
from apps.common.errors import ExecutionError
from apps.common.work import current_account_id
from apps.outbound.certificates import Certificates
from apps.outbound.dns import Resolver, is_ip_address
from apps.outbound.libcurl import Handle, RequestKind, StaleConnection, may_use_kept_connection
from apps.outbound.proxy import Proxy
from apps.outbound.ssrf import may_connect, not_public

IDLE_CONNECTIONS = 1000
_IDLE_HANDLES = 1000
# What one iteration of the event loop may do of these, which is a few milliseconds' work.
_NEW_HANDLES_AT_ONCE = 20
_SLICES_AT_ONCE = 2
_DEFAULT_PORTS = {"http": 80, "https": 443}


class Transport(httpx.AsyncBaseTransport):
    """A pool of connections for one event loop. A response comes whole, in a `Spool`. Raises ExecutionError."""

    def __init__(self) -> None:
        # These two need a running event loop, so the first request that needs one makes it.
        self._multi: AsyncCurl | None = None
        self._resolver: Resolver | None = None
        # Connections belong to the multi, not to handles.
        self._idle_handles: defaultdict[RequestKind, deque[Handle]] = defaultdict(partial(deque, maxlen=_IDLE_HANDLES))
        self._busy_handles: set[Handle] = set()
        self._connection_limit = 0
        self._new_handles = LoopThrottle(_NEW_HANDLES_AT_ONCE)
        self._slices = LoopThrottle(_SLICES_AT_ONCE)
        self._proxy = Proxy(settings.OUTBOUND_PROXY) if settings.OUTBOUND_PROXY else None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        kind, certificates = RequestKind.of(request), request.extensions.get("certificates")
        if may_use_kept_connection(request):
            # A handle keeps its certificates, so one that has any serves no other request.
            idle = deque() if certificates else self._idle_handles[kind]
            handle = idle.pop() if idle else await self._new_handle(kind, certificates)
            try:
                response = await self._send(request, handle)
            except StaleConnection:
                pass
            else:
                idle.append(handle)
                return response
        return await self._send(request, await self._new_handle(kind, certificates, on_new_connection=True))

    async def aclose(self) -> None:
        for handle in list(self._busy_handles):
            self._abort(handle)
        self._idle_handles.clear()
        self._connection_limit = 0
        multi, self._multi = self._multi, None
        resolver, self._resolver = self._resolver, None
        if multi:
            await multi.close()
        if resolver:
            await resolver.aclose()

    async def _new_handle(
        self, kind: RequestKind, certificates: Certificates | None, *, on_new_connection: bool = False
    ) -> Handle:
        """Making one and connecting it takes time, so an account that wants thousands at once waits for them."""
        await self._new_handles.wait_for_turn(current_account_id())
        return Handle(kind, certificates, self._slices, on_new_connection=on_new_connection)

    async def _send(self, request: httpx.Request, handle: Handle) -> httpx.Response:
        url = request.url
        origin, resolve_rule, ips = await self._check_destination(url)
        handle.set_request(request, origin, resolve_rule)
        if self._proxy:
            self._resolver = self._resolver or Resolver()
            handle.set_proxy(await self._proxy.options(request, ips, self._resolver))
        try:
            await self._transfer(handle, url)
            return handle.take_response(url)
        except BaseException:
            handle.discard_response()
            raise

    async def _transfer(self, handle: Handle, url: httpx.URL) -> None:
        try:
            await self._start(handle)
        except asyncio.CancelledError:
            self._abort(handle)
            raise
        except CurlError as error:
            handle.raise_for(error, url)
        finally:
            self._busy_handles.discard(handle)

    async def _check_destination(self, url: httpx.URL) -> tuple[bytes, bytes | None, list[str]]:
        """The origin, the CURLOPT_RESOLVE rule that pins its name to its permitted IP addresses, and those.

        A name can be made to point anywhere at any moment, so libcurl must not look it up a second time.
        """
        origin, host, port, is_ip = _origin(url.scheme, url.raw_host, url.port)
        if is_ip:
            if not may_connect(host, port):
                raise not_public(host)
            return origin, None, [host]
        self._resolver = self._resolver or Resolver()
        found = await self._resolver.resolve(host)
        if not found:
            raise ExecutionError(f"The name {url.host} could not be found in DNS.", retryable=True)
        permitted = [ip for ip in found if may_connect(ip, port)]
        if not permitted:
            raise not_public(url.host)
        return origin, f"+{host}:{port}:{','.join(map(_bracketed, permitted))}".encode(), permitted

    def _start(self, handle: Handle) -> asyncio.Future[None]:
        self._multi = self._multi or _new_multi()
        self._busy_handles.add(handle)
        # libcurl's limit counts busy connections too, so requests that hang would leave no room for idle ones.
        wanted = len(self._busy_handles) + IDLE_CONNECTIONS
        if abs(wanted - self._connection_limit) > IDLE_CONNECTIONS // 10:
            self._connection_limit = wanted
            self._multi.setopt(CurlMOpt.MAXCONNECTS, wanted)
        return self._multi.add_handle(handle.curl)

    def _abort(self, handle: Handle) -> None:
        """Ends a request and closes its connection, which under HTTP/2 would be kept however unresponsive it is."""
        if self._multi and handle in self._busy_handles:
            self._busy_handles.remove(handle)
            handle.curl.setopt(CurlOpt.FORBID_REUSE, 1)
            self._multi.remove_handle(handle.curl)


class _Origin(NamedTuple):
    url: bytes
    host: str
    port: int
    is_ip_address: bool


@lru_cache(maxsize=4096)
def _origin(scheme: str, raw_host: bytes, port: int | None) -> _Origin:
    host = raw_host.decode()
    if port is None:
        port = _DEFAULT_PORTS[scheme]
    return _Origin(f"{scheme}://{_bracketed(host)}:{port}".encode(), host, port, is_ip_address(host))


def _new_multi() -> AsyncCurl:
    multi = AsyncCurl()
    # One request at a time on a connection, under HTTP/2 too: a request that makes the server hang up must not take
    # other accounts' requests with it.
    multi.setopt(CurlMOpt.PIPELINING, 0)
    return multi


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host
