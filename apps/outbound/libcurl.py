"""One request in libcurl's terms: the options that send it, and its response or error in ours."""

import errno
import io
import os
import re
import select
import weakref
from contextlib import suppress
from enum import IntEnum, auto
from typing import Any, cast

import certifi
import httpx
from curl_cffi import Curl, CurlECode, CurlError, CurlInfo, CurlOpt, ffi
from curl_cffi.curl import CURL_WRITEFUNC_PAUSE, CURLPAUSE_CONT

from apps.common.concurrency import LoopThrottle
from apps.common.errors import ExecutionError
from apps.common.offload import LARGE
from apps.common.work import current_account_id
from apps.outbound import limits
from apps.outbound.certificates import Certificates
from apps.outbound.compression import ACCEPT_ENCODING
from apps.outbound.local_file import LocalFile, Reader
from apps.outbound.proxy import proxy_unreachable
from apps.outbound.spool import Spool

IDLE_SECONDS = 90
_SLICE = 512 * 1024

_SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})
_IDEMPOTENT_METHODS = _SAFE_METHODS | {"PUT", "DELETE"}
# A name with no value stops libcurl from adding that header itself. One that the request has is still sent.
_FIXED_HEADERS = (f"Accept-Encoding: {ACCEPT_ENCODING}".encode(), b"Content-Type:", b"Expect:")
# libcurl sends a line as it is given. `Name;` is its spelling of an empty header.
_HEADER_LINE = re.compile(rb"[-!#$%&'*+.^_`|~0-9A-Za-z]+(: [^\r\n\0]+|;)")
_BLANK_LINE = re.compile(rb"\n\r?\n")
_STATES_LENGTH = re.compile(rb"^(content-length:|transfer-encoding:|HTTP/2)", re.IGNORECASE | re.MULTILINE)
_VERIFY_RESULT = re.compile(r"verify result: (.+?) \(")
_CERTIFICATE_ALERT = re.compile(r"ALERT_(CERTIFICATE_\w+|\w+_CERTIFICATE|UNKNOWN_CA)")

_OPTIONS = {
    CurlOpt.NOSIGNAL: 1,
    CurlOpt.BUFFERSIZE: 128 * 1024,
    CurlOpt.MAXAGE_CONN: IDLE_SECONDS,
    # Otherwise libcurl takes a proxy from the environment.
    CurlOpt.PROXY: "",
    # A resumed TLS session would link one account's request to another's.
    CurlOpt.SSL_SESSIONID_CACHE: 0,
    CurlOpt.SSL_EC_CURVES: "X25519:P-256:P-384:P-521",
    # No server push, and a window of 10 MB for each response. With curl_cffi's default, one over 1 MB stalls for good.
    CurlOpt.HTTP2_SETTINGS: "2:0;4:10485760",
    # Each request brings its host's checked IP addresses. libcurl scans all that it holds after every request.
    CurlOpt.DNS_CACHE_TIMEOUT: 2,
    # Once it has forgotten them, its own look-up fails on this unusable DNS-over-HTTPS URL. So it never connects to an
    # IP address that was not checked.
    CurlOpt.DOH_URL: "none://none",
}


class RequestKind(IntEnum):
    """The kinds of request that need different options. A handle is set up for one kind."""

    HEAD = auto()
    WITHOUT_BODY = auto()
    REPEATABLE_BODY = auto()
    SINGLE_USE_BODY = auto()

    @staticmethod
    def of(request: httpx.Request) -> "RequestKind":
        if request.method not in _IDEMPOTENT_METHODS:
            return RequestKind.SINGLE_USE_BODY
        if request.method == "HEAD":
            return RequestKind.HEAD
        if request.method in _SAFE_METHODS and not _body_size(request):
            return RequestKind.WITHOUT_BODY
        return RequestKind.REPEATABLE_BODY


_OPTIONS_BY_KIND: dict[RequestKind, dict[CurlOpt, Any]] = {
    RequestKind.HEAD: {CurlOpt.NOBODY: 1},
    RequestKind.WITHOUT_BODY: {},
    RequestKind.REPEATABLE_BODY: {CurlOpt.POST: 1},
    RequestKind.SINGLE_USE_BODY: {CurlOpt.POST: 1},
}


def may_use_kept_connection(request: httpx.Request) -> bool:
    """Whether the request is idempotent, or has a body by which it can be kept from being sent twice.

    When a kept connection dies before the answer, libcurl sends the request again, although the server may have acted
    on it. It does not when the connection is new, or when it cannot rewind the body.
    """
    return request.method in _IDEMPOTENT_METHODS or bool(_body_size(request))


def _body_size(request: httpx.Request) -> int:
    return request.stream.size if isinstance(request.stream, LocalFile) else len(_content(request))


def _content(request: httpx.Request) -> bytes:
    return b"".join(cast(httpx.ByteStream, request.stream))


class StaleConnection(Exception):
    """The server had closed the kept connection that a request was given, and sending it again does no harm."""


class _SingleUseBody:
    """A request's body that libcurl cannot rewind, and so cannot send twice."""

    def __init__(self, content: io.BytesIO | Reader, curl: Curl) -> None:
        self._content = content
        self._curl: Curl | None = curl

    def read(self, size: int) -> bytes:
        # libcurl looks at a kept connection at most once a second. It makes the first read before it sends anything.
        curl, self._curl = self._curl, None
        if curl and _has_unread_input(curl) and _has_kept_connection(curl):
            raise StaleConnection
        return self._content.read(size)

    def close(self) -> None:
        self._content.close()


def _has_kept_connection(curl: Curl) -> bool:
    return curl.getinfo(CurlInfo.NUM_CONNECTS) == 0


def _has_unread_input(curl: Curl) -> bool:
    """Before a request is sent, input is most likely the server's goodbye."""
    events = select.poll()
    events.register(cast(int, curl.getinfo(CurlInfo.ACTIVESOCKET)), select.POLLIN)
    return bool(events.poll(0))


class _Chunks(list[bytes]):
    """What libcurl has written of a head so far."""

    write = list.append

    def take(self) -> bytes:
        data = b"".join(self)
        self.clear()
        return data


class _BodyWriter:
    """Where libcurl writes the body of a handle's present request.

    After each slice of a large body the transfer pauses until its turn, or many of them would keep the event loop busy.
    """

    def __init__(self, curl: Curl, throttle: LoopThrottle) -> None:
        # The handle holds this writer, and must be freed as soon as it is dropped.
        self._curl = weakref.proxy(curl)
        self._throttle = throttle
        self.account_id = ""
        self.start_anew()

    def start_anew(self) -> None:
        self.spool = Spool()
        self._pause_at = LARGE
        self._is_paused = False

    def write(self, chunk: bytes) -> int:
        if self.spool.size <= self._pause_at:
            self.spool.write(chunk)
            return len(chunk)
        self._is_paused = True
        self._throttle.call_in_turn(self.account_id, self._resume)
        return CURL_WRITEFUNC_PAUSE

    def discard(self) -> None:
        self._is_paused = False
        self.spool.close()

    def _resume(self) -> None:
        if self._is_paused:
            self._is_paused, self._pause_at = False, self.spool.size + _SLICE
            # An error in writing is kept by the handle, and ends its transfer.
            with suppress(CurlError):
                self._curl.pause(CURLPAUSE_CONT)


class Handle:
    """libcurl's state for one request at a time.

    Setting options is slow, so a handle that has succeeded is used again, and is told only what has changed.
    """

    def __init__(
        self,
        kind: RequestKind,
        certificates: Certificates | None,
        slices: LoopThrottle,
        *,
        on_new_connection: bool = False,
    ) -> None:
        self.curl = Curl()
        options = _OPTIONS | _OPTIONS_BY_KIND[kind] | _trusted_authorities()
        if certificates:
            options |= certificates.options()
        if on_new_connection:
            options |= {CurlOpt.FRESH_CONNECT: 1, CurlOpt.FORBID_REUSE: 1}
        for option, value in options.items():
            self.curl.setopt(option, value)
        self._sends_body = CurlOpt.POST in options
        self._may_repeat = kind is not RequestKind.SINGLE_USE_BODY and not on_new_connection
        self._values: dict[CurlOpt, bytes | int] = {}
        self._headers: list[tuple[bytes, bytes]] | None = None
        self._upload: io.BytesIO | Reader | _SingleUseBody = io.BytesIO()
        self._head, self._body = _Chunks(), _BodyWriter(self.curl, slices)
        self._proxy_options: dict[CurlOpt, Any] = {}

    def set_request(self, request: httpx.Request, origin: bytes, resolve_rule: bytes | None) -> None:
        curl, headers = self.curl, request.headers.raw
        self._body.account_id = current_account_id()
        if resolve_rule or headers != self._headers:
            # curl_cffi adds to a list option. This call empties those, and forgets where to write the response.
            curl.clean_handles_and_buffers()
            curl.setopt(CurlOpt.HTTPHEADER, _header_lines(headers, request.url))
            curl.setopt(CurlOpt.RESOLVE, [resolve_rule] if resolve_rule else [])
            curl.setopt(CurlOpt.HEADERDATA, self._head)
            curl.setopt(CurlOpt.WRITEFUNCTION, self._body.write)
            self._headers = headers
        self._set(CurlOpt.CUSTOMREQUEST, request.method.encode())
        self._set(CurlOpt.URL, origin)
        # As part of the URL, libcurl would respell the path, which breaks a signature.
        self._set(CurlOpt.REQUEST_TARGET, request.url.raw_path)
        if self._sends_body:
            self._set_body(request)
        if request.method != "HEAD":
            self._set(CurlOpt.MAXFILESIZE_LARGE, request.extensions.get("max_size", limits.MAX_BODY))

    def set_proxy(self, options: dict[CurlOpt, Any]) -> None:
        """Call it after `set_request`. The options are kept, because libcurl does not copy a list."""
        for option, value in options.items():
            self.curl.setopt(option, value)
        self._proxy_options = options

    def _set(self, option: CurlOpt, value: bytes | int) -> None:
        if self._values.get(option) != value:
            self.curl.setopt(option, value)
            self._values[option] = value

    def _set_body(self, request: httpx.Request) -> None:
        content = request.stream.reader() if isinstance(request.stream, LocalFile) else io.BytesIO(_content(request))
        self._upload = content if self._may_repeat else _SingleUseBody(content, self.curl)
        self._set(CurlOpt.POSTFIELDSIZE_LARGE, _body_size(request))
        self.curl.setopt(CurlOpt.READDATA, self._upload)
        if self._may_repeat:
            self.curl.setopt(CurlOpt.SEEKDATA, self._upload)

    def take_response(self, url: httpx.URL) -> httpx.Response:
        """The response, after which the handle holds neither body."""
        self._upload.close()
        status, headers = _parse_head(self._head.take(), url)
        response = httpx.Response(status, headers=headers, stream=self._body.spool)
        self._body.start_anew()
        return response

    def discard_response(self) -> None:
        self._body.discard()

    def raise_for(self, error: CurlError, url: httpx.URL) -> None:
        """Raises StaleConnection or ExecutionError, unless the response is whole in spite of libcurl's error."""
        head = b"".join(self._head)
        # libcurl's own attempt to repeat a request ends after several stale connections, or for want of IP addresses.
        could_not_repeat = error.code in (CurlECode.SEND_ERROR, CurlECode.RECV_ERROR, CurlECode.COULDNT_RESOLVE_HOST)
        if could_not_repeat and self._may_repeat and not head and _has_kept_connection(self.curl):
            raise StaleConnection from None
        # Simple servers end a body of no stated length by hanging up, without closing TLS first.
        hung_up = error.code == CurlECode.RECV_ERROR and "closed abruptly" in str(error)
        if hung_up and head and not _STATES_LENGTH.search(head):
            return
        if self._proxy_options and error.code == CurlECode.COULDNT_CONNECT and not _tunnel_status(self.curl):
            raise proxy_unreachable() from None
        raise _explain(error, self.curl, url.host, head) from None


def _tunnel_status(curl: Curl) -> int:
    """The status with which a proxy answered the request for a tunnel, or zero."""
    return cast(int, curl.getinfo(CurlInfo.HTTP_CONNECTCODE))


def _trusted_authorities() -> dict[CurlOpt, Any]:
    """Those in SSL_CERT_FILE, else in SSL_CERT_DIR, else certifi's."""
    file, folder = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    if folder and not file:
        return {CurlOpt.CAINFO: ffi.NULL, CurlOpt.CAPATH: folder}
    # With a folder set as well, libcurl would parse the file again for every connection.
    return {CurlOpt.CAINFO: file or certifi.where(), CurlOpt.CAPATH: ffi.NULL}


def _header_lines(headers: list[tuple[bytes, bytes]], url: httpx.URL) -> list[bytes]:
    lines = [b"%b: %b" % (name, value) if value else name + b";" for name, value in headers]
    if not all(map(_HEADER_LINE.fullmatch, lines)):
        raise _not_valid(url.host)
    return [*lines, *_FIXED_HEADERS]


def _parse_head(head: bytes, url: httpx.URL) -> tuple[int, list[tuple[bytes, bytes]]]:
    """The final status and its headers. libcurl has checked their syntax, and passes on 1xx responses and trailers."""
    for block in _BLANK_LINE.split(head)[:-1]:
        status_line, *lines = block.split(b"\n")
        status = int(status_line.split()[1][:3])
        if status < 200:
            continue
        if len(lines) > limits.MAX_HEADERS:
            raise limits.too_many_headers()
        fields = [line.partition(b":") for line in lines]
        return status, [(name, value.strip()) for name, _, value in fields]
    raise ExecutionError(f"The response from {url.host} was cut short.", retryable=True)


def _explain(error: CurlError, curl: Curl, host: str, head: bytes) -> ExecutionError:
    """The error in words that say what to do, and that leave out the URL, which may hold a secret."""
    match error.code:
        case CurlECode.FILESIZE_EXCEEDED:
            return limits.too_large()
        case CurlECode.TOO_LARGE if not head:
            return ExecutionError(f"The request to {host} cannot be sent, because its headers are too long.")
        case CurlECode.TOO_LARGE if head.count(b"\n") > limits.MAX_HEADERS:
            return limits.too_many_headers()
        case code if code == CurlECode.TOO_LARGE or "Too large response headers" in str(error):
            return limits.headers_too_long()
        case CurlECode.URL_MALFORMAT:
            return _not_valid(host)
        case _ if _tunnel_status(curl) >= 300:
            message = f"This server's proxy answered {_tunnel_status(curl)} when it was asked to connect to {host}."
        case _ if _CERTIFICATE_ALERT.search(str(error)):
            message = f"{host} needs a client certificate that it trusts. Give the request a connection that has one."
        case CurlECode.COULDNT_CONNECT if curl.getinfo(CurlInfo.OS_ERRNO) == errno.ECONNREFUSED:
            message = f"{host} refused the connection."
        case CurlECode.COULDNT_CONNECT | CurlECode.OPERATION_TIMEDOUT:
            message = f"{host} could not be reached."
        case CurlECode.PEER_FAILED_VERIFICATION:
            found = _VERIFY_RESULT.search(str(error))
            reason = found[1] if found else "it was issued for another name"
            message = f"The TLS certificate of {host} is not trusted: {reason}."
        case CurlECode.SSL_CACERT_BADFILE:
            message = "The trusted authorities could not be read. Whoever runs this server should check SSL_CERT_FILE."
        case CurlECode.SSL_CONNECT_ERROR:
            message = f"No TLS connection could be agreed with {host}. Check that it serves https on this port."
        case CurlECode.UNSUPPORTED_PROTOCOL | CurlECode.WEIRD_SERVER_REPLY | CurlECode.BAD_CONTENT_ENCODING:
            message = f"The response from {host} is not valid HTTP."
        case _ if head:
            message = f"The response from {host} was cut short."
        case _:
            message = f"{host} closed the connection before it had answered."
    return ExecutionError(message, retryable=True)


def _not_valid(host: str) -> ExecutionError:
    return ExecutionError(f"The request to {host} cannot be sent, because its URL or a header is not valid.")
