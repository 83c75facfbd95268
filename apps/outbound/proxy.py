"""The HTTP proxy of POLLWRIGHT_PROXY, through which tenants' requests leave.

A proxy that is given a name looks it up again, and may then reach an IP address that was never checked. So it is only
ever given the checked IP address, and the name travels inside a tunnel.
"""

from collections.abc import Sequence
from typing import Any

import httpx
from curl_cffi import CurlOpt, ffi, lib

from apps.common.errors import ExecutionError
from apps.outbound.dns import Resolver, is_ip_address

_DEFAULT_PORT = 80


class Proxy:
    """An HTTP proxy. The operator has chosen it, so it need not be public."""

    def __init__(self, url: str) -> None:
        self._url = httpx.URL(url)

    async def options(self, request: httpx.Request, ips: Sequence[str], resolver: Resolver) -> dict[CurlOpt, Any]:
        """The options that send a request through it, to one of these IP addresses. Raises ExecutionError."""
        own_ips = await resolver.resolve(self._url.raw_host.decode())
        if not own_ips:
            raise proxy_unreachable()
        options: dict[CurlOpt, Any] = {
            CurlOpt.PROXY: f"http://{_preferred(own_ips)}:{self._url.port or _DEFAULT_PORT}",
            # Otherwise libcurl takes exceptions from the environment.
            CurlOpt.NOPROXY: "",
            CurlOpt.SUPPRESS_CONNECT_HEADERS: 1,
        }
        if self._url.userinfo:
            options |= {CurlOpt.PROXYUSERNAME: self._url.username, CurlOpt.PROXYPASSWORD: self._url.password}
        return options | _route(request, _preferred(ips))


def proxy_unreachable() -> ExecutionError:
    message = "This server's proxy could not be reached. Whoever runs the server should check POLLWRIGHT_PROXY."
    return ExecutionError(message, retryable=True)


def _route(request: httpx.Request, ip: str) -> dict[CurlOpt, Any]:
    url = request.url
    # Many proxies open tunnels only to port 443, so a plain request with no name in it is forwarded.
    if url.scheme == "http" and is_ip_address(url.host) and "Host" not in request.headers:
        target = b"http://" + url.netloc + url.raw_path
        return {CurlOpt.HTTPPROXYTUNNEL: 0, CurlOpt.CONNECT_TO: ffi.NULL, CurlOpt.REQUEST_TARGET: target}
    # curl_cffi builds no list for this option. libcurl does not copy it, so the caller must keep the options.
    connect_to = ffi.gc(lib.curl_slist_append(ffi.NULL, f"::{ip}:".encode()), lib.curl_slist_free_all)
    return {CurlOpt.HTTPPROXYTUNNEL: 1, CurlOpt.CONNECT_TO: connect_to, CurlOpt.REQUEST_TARGET: url.raw_path}


def _preferred(ips: Sequence[str]) -> str:
    """One IP address, as a URL spells it. IPv4 goes first, because not every network carries IPv6."""
    return next((ip for ip in ips if ":" not in ip), f"[{ips[0]}]")
