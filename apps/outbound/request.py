"""A rendered request, and the requests that follow from it."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import version
from typing import Any, Self

import httpx
import msgspec
from msgspec.structs import replace
from multidict import CIMultiDict, CIMultiDictProxy

from apps.common import jsontext
from apps.common.errors import ExecutionError
from apps.expressions.paths import Path
from apps.outbound.certificates import Certificates
from apps.outbound.downloads import FileRule
from apps.outbound.escaping import basic_authorization, header_text
from apps.outbound.limits import MAX_FILE
from apps.outbound.local_file import LocalFile
from apps.outbound.uploads import FileBody
from apps.outbound.urls import Pairs, add_query, as_pairs, host_matches, is_https_upgrade, parse_url, same_origin

DEFAULT_TIMEOUT = 60
# Those that IANA lists as safe: they change nothing.
READING_METHODS = frozenset({"GET", "HEAD", "OPTIONS", "PROPFIND", "QUERY", "REPORT", "SEARCH", "TRACE"})
_HOST_HEADER = re.compile(r"([\w.-]+|\[[0-9A-Fa-f:.]+\])(?::[0-9]+)?")
_DEFAULT_HEADERS = CIMultiDictProxy(CIMultiDict({"User-Agent": f"Pollwright/{version('pollwright')}", "Accept": "*/*"}))
# Tenants share connections, so none of them decides how a message is framed. Pasted requests often have these.
_MANAGED_HEADERS = frozenset(
    {"accept-encoding", "connection", "content-length", "expect", "keep-alive", "te", "transfer-encoding", "upgrade"}
)


class OutboundRequest(msgspec.Struct, eq=False):
    """A request that is ready to send. Polls share one, so its methods return changed copies.

    `url` and `headers` may be shown to people, so a connection's credentials are kept apart until `as_httpx`.
    """

    method: str
    url: httpx.URL
    headers: Mapping[str, str] = {}
    content: bytes = b""
    timeout: float = DEFAULT_TIMEOUT
    # The query parameters that hold a secret, which a link on the same origin gets too.
    secret_query: Pairs = ()
    credential_headers: Pairs = ()
    credential_query: Pairs = ()
    # It is called last, so that it sees the request as it is sent, after a redirect too.
    signer: "Callable[[OutboundRequest], OutboundRequest] | None" = None
    certificates: Certificates | None = None
    # Whether a redirect or a link has led to another origin, after which no credentials are added.
    left_origin: bool = False
    # In place of `content`: a body that names files, and its bytes once they have been opened.
    file_body: FileBody | None = None
    upload: LocalFile | None = None
    file_rule: FileRule | None = None

    def __repr__(self) -> str:
        # Any other field may hold a secret.
        return f"<OutboundRequest {self.method}>"

    @classmethod
    def to(
        cls,
        url: str,
        *,
        method: str = "GET",
        headers: Mapping[str, str] = {},
        content: bytes = b"",
        timeout: float = DEFAULT_TIMEOUT,
    ) -> Self:
        """A request whose parts are plain text rather than templates."""
        return cls._at(parse_url(url), method, _merged(_DEFAULT_HEADERS, headers), content, timeout)

    @classmethod
    def _at(cls, url: httpx.URL, method: str, headers: Mapping[str, str], content: bytes, timeout: float) -> Self:
        """A request to the URL, in which any `user:password@` becomes Basic authentication."""
        if not url.userinfo:
            return cls(method, url, headers, content, timeout)
        basic = basic_authorization(url.username, url.password)
        login = () if "Authorization" in headers else (("Authorization", basic),)
        return cls(method, url.copy_with(userinfo=b""), headers, content, timeout, credential_headers=login)

    def with_headers(self, headers: Mapping[str, str]) -> Self:
        return replace(self, headers=_merged(self.headers, headers)) if headers else self

    def with_query(self, query: Mapping[str, Any]) -> Self:
        """A copy with these query parameters replaced, and the rest of the query as it is."""
        return replace(self, url=add_query(self.url, as_pairs(query), replacing=query))

    def with_added_query(self, pairs: Pairs, *, secret: Pairs = ()) -> Self:
        """A copy with more query parameters. `secret` lists those of them that hold a secret."""
        return replace(self, url=add_query(self.url, pairs), secret_query=secret) if pairs else self

    def with_content(self, content: bytes, content_type: str) -> Self:
        return replace(self, content=content, headers=_merged(self.headers, {"Content-Type": content_type}))

    def with_file_body(self, body: FileBody, content_type: str) -> Self:
        return replace(self, file_body=body, headers=_merged(self.headers, {"Content-Type": content_type}))

    def with_upload(self, upload: LocalFile) -> Self:
        return replace(self, upload=upload)

    def with_file_rule(self, rule: FileRule | None) -> Self:
        return replace(self, file_rule=rule) if rule else self

    def with_json_value(self, path: Path, value: Any) -> Self:
        try:
            document = jsontext.loads(self.content or b"{}")
        except ValueError:
            raise ExecutionError("A value cannot be set in the request's body, because the body is not JSON.") from None
        content = jsontext.dumps(path.set(document, value))
        return self.with_content(content, self.headers.get("Content-Type", "application/json"))

    def with_credentials(
        self, hosts: Iterable[str], headers: Mapping[str, str] = {}, query: Mapping[str, str] = {}
    ) -> Self:
        """A copy that carries a connection's credentials, if it goes to one of the connection's hosts."""
        if self.left_origin or self.host_outside(hosts):
            return self
        return replace(
            self, credential_headers=(*self.credential_headers, *headers.items()), credential_query=tuple(query.items())
        )

    def with_signer(self, signer: "Callable[[OutboundRequest], OutboundRequest]") -> Self:
        return replace(self, signer=signer)

    def signed(self, headers: Mapping[str, str], url: str = "") -> Self:
        """What a signer returns: a copy with these headers, and with its URL in the spelling that was signed."""
        return replace(
            self, signer=None, credential_headers=tuple(headers.items()), url=parse_url(url) if url else self.url
        )

    def with_certificates(self, certificates: Certificates) -> Self:
        return replace(self, certificates=certificates)

    @property
    def content_sha256(self) -> str:
        return self.upload.sha256 if self.upload else hashlib.sha256(self.content).hexdigest()

    @property
    def chunks(self) -> Iterable[bytes]:
        """The body. An upload is read from disk, so go through that outside the event loop."""
        return self.upload or [self.content]

    def host_outside(self, hosts: Iterable[str]) -> str | None:
        """A host that the request goes to although it is not one of these. Either spelling of a name may be listed."""
        hosts = list(hosts)
        if not (host_matches(self.url.raw_host.decode(), hosts) or host_matches(self.url.host, hosts)):
            return self.url.host
        # A CDN or proxy that serves many sites routes by this header, whatever the URL says.
        if (named := self.headers.get("Host")) is not None:
            match = _HOST_HEADER.fullmatch(named)
            if not (match and host_matches(match[1], hosts)):
                return f"`Host: {named}`"
        return None

    def follow(self, link: str) -> Self:
        """The request for a link in the response. To another origin it carries no headers, body or credentials."""
        url = parse_url(link, self.url)
        if not (same_origin(url, self.url) or is_https_upgrade(self.url, url)):
            return self._on_another_origin(url)
        lacking = {name for name, value in self.secret_query if value not in url.params.get_list(name)}
        secrets = tuple((name, value) for name, value in self.secret_query if name in lacking)
        return replace(self, url=add_query(url.copy_with(userinfo=b""), secrets, replacing=lacking))

    def redirected(self, status: int, location: str) -> Self:
        """The request that a redirect asks for. As in browsers, 303 makes it a GET, as 301 and 302 do a POST."""
        request = self.follow(location)
        if (status == 303 and self.method != "HEAD") or (status in (301, 302) and self.method == "POST"):
            headers = CIMultiDict(request.headers)
            headers.popall("Content-Type", None)
            return replace(request, method="GET", headers=headers, content=b"", file_body=None, upload=None)
        return replace(request, method=self.method)

    def as_httpx(self) -> httpx.Request:
        """The request as it is sent, credentials included."""
        if self.file_body and not self.upload:
            raise ExecutionError("Only a step can send a file.")
        if self.signer:
            return self.signer(self).as_httpx()
        url = add_query(self.url, self.credential_query, replacing=dict(self.credential_query))
        headers = _merged(self.headers, dict(self.credential_headers))
        encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
        request = httpx.Request(self.method, url, headers=encoded, stream=self.upload or httpx.ByteStream(self.content))
        if self.file_rule:
            request.extensions["max_size"] = MAX_FILE
        if self.certificates:
            request.extensions["certificates"] = self.certificates
        return request

    def _on_another_origin(self, url: httpx.URL) -> Self:
        bare = self._at(url, "GET", _DEFAULT_HEADERS, b"", self.timeout)
        return replace(bare, left_origin=True, file_rule=self.file_rule)


def _merged(headers: Mapping[str, str], more: Mapping[str, str]) -> Mapping[str, str]:
    if not more:
        return headers
    merged = CIMultiDict(headers)
    for name, value in more.items():
        if name.lower() not in _MANAGED_HEADERS:
            merged[name] = header_text(value)
    return merged
