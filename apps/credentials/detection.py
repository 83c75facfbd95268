"""Telling a credential by its name or its place: in a request that someone wrote, and in a step's traffic."""

import html
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any
from urllib.parse import parse_qsl, unquote, unquote_plus

from apps.common.schema import as_list
from apps.credentials.masking import SHORTEST
from apps.outbound.request import OutboundRequest

_POSITION = re.compile(r"page|next|cursor|continuation|sync|delta|skip|scroll|idempotency|pagination")
_TOKEN_NAMES = r".*(token|secret|password|passwd|passphrase|credentials?|authorization|jwt|sessionid|apikey)|session"
_TOKEN = re.compile(_TOKEN_NAMES + r"|.*(access|auth|private|secret|session)key")
# In a written request these are credentials too. In an answer they are mostly ids.
_CREDENTIAL = re.compile(
    _TOKEN_NAMES
    + r"|(.*(access|app|application|auth|client|consumer|license|private|secret|subscription|user))?key(id)?"
    + r"|.*signature|auth|sig|pass|pwd|appid|sid"
)
_CREDENTIAL_HEADER = re.compile(r".*(key|cookie|auth|token|secret|session|csrf|xsrf).*")
_PRIVATE_HEADER = re.compile(r"cookie|hmac|secret|signature|jwt|(webhook|functions)-?key")
_SCHEME = re.compile(r"(?:[A-Za-z][\w-]{1,19} +(?=\S))?")
_IN_TEXT = re.compile(r"""(<(?:\w{1,40}:)?(\w{1,40})(?: [^<>]{0,200})?>|\b(\w{1,40})["']? ?[:=] ?["'])([^<>"']++)""")
_PAIR = re.compile(r"(?<![^?&])([\w%.\[\]-]++)=([^&#]++)")
_COOKIE = re.compile(r"(?<![^ ,;])([\w.-]++)=([^ ,;]++)")
_LOGIN = re.compile(r"\w+://([^/?#@:]*+):?([^/?#@]*+)@")

_URL_PARTS = re.compile(r"([^/?#]*+//[^/?#]*+)([^?#]*+)(.*)", re.DOTALL)
_WEBHOOK = re.compile(r"\b(web)?hook(s|b2)?\b|/services/T\w++/B\w++", re.IGNORECASE)
# What stands directly before a token anywhere else: Telegram's bot, Google's private calendars, or the word for it.
_TOKEN_LEAD = re.compile(r"/(bot\d++(:|%3A)|private-|(api[-_]?)?(key|token|secret)/)\Z", re.IGNORECASE)
# An expression is matched only so that nothing inside it is.
_PATH_PART = re.compile(r"\{\{[^{}]*+\}\}|(?:/bot\d++(?::|%3[Aa])|/private-|/)(?P<token>[\w~=-]{20,}+)(?=/|\Z)")
_ID_OR_WORDS = re.compile(r"\d++|[a-z_-]++")

# An answer to a log-in is small. In a listing, a field called `token` is data.
_MAX_VALUES_SEARCHED = 300
_LONGEST_LIST_SEARCHED = 3
_LONGEST_TOKEN = 16_384


def holds_credential(name: str, value: object) -> bool:
    """Whether a parameter or field of a written request is a credential."""
    return isinstance(value, str) and bool(value.strip()) and _is_named(_CREDENTIAL, name)


@lru_cache(maxsize=2048)
def is_private_header(name: str) -> bool:
    """Whether a header of an inbound request, named in lower case, holds a credential or a signature."""
    return _is_named(_CREDENTIAL, name) or bool(_PRIVATE_HEADER.search(name))


@dataclass(frozen=True)
class CredentialReplacer:
    """Rewrites the parts of a written request, with a placeholder for each credential."""

    # Takes a credential's label and value, and gives its placeholder.
    secret: Callable[[str, str], str]
    # Rewrites the rest of a header, field or body.
    plain: Callable[[str], str] = str

    def request(self, request: dict[str, Any]) -> None:
        """Rewrites a request of a valid document, in place."""
        urls = [self.pairs(self.path(self.login(url))) for url in as_list(request["url"])]
        request["url"] = urls if isinstance(request["url"], list) else urls[0]
        headers = request.get("headers") or {}
        if headers:
            request["headers"] = {
                name: self.header(name, value) if isinstance(value, str) else value for name, value in headers.items()
            }
        for key in ("query", "form", "multipart"):
            if request.get(key):
                request[key] = {name: self.parameter(name, value) for name, value in request[key].items()}
        if "json" in request:
            request["json"] = self.json(request["json"])
        if isinstance(request.get("body"), str):
            content_type = next(
                (str(value).lower() for name, value in headers.items() if name.lower() == "content-type"), ""
            )
            if "urlencoded" in content_type:
                request["body"] = self.pairs(request["body"])
            else:
                request["body"] = self.text(request["body"], "xml" in content_type)

    def path(self, url: str) -> str:
        """A URL's template, without the token that a chat's webhook or a bot has in its path."""
        parts = _URL_PARTS.fullmatch(url)
        if not parts:
            return url
        origin, path, rest = parts.groups()
        webhook = _WEBHOOK.search(origin + path)

        def replace(match: re.Match) -> str:
            token, start = match["token"], match.start("token")
            if not token or _ID_OR_WORDS.fullmatch(token):
                return match[0]
            is_in_webhook = webhook and webhook.end() <= len(origin) + start
            if not (is_in_webhook or _TOKEN_LEAD.search(path, max(start - 40, 0), start)):
                return match[0]
            return match[0].removesuffix(token) + self.secret("token", token)

        return origin + _PATH_PART.sub(replace, path) + rest

    def login(self, url: str) -> str:
        """A URL without the password in its `user:password@`, or the key that stands in for the user."""
        login = _LOGIN.match(url)
        if not login:
            return url
        part = 2 if len(login[2]) > 1 else 1
        return url[: login.start(part)] + self._decoded("password", login[part], unquote) + url[login.end(part) :]

    def pairs(self, text: str) -> str:
        """A URL's query or a form, with everything else left byte for byte."""

        def replace(pair: re.Match) -> str:
            name, value = pair.groups()
            if not holds_credential(unquote_plus(name), value):
                return pair[0]
            return f"{name}={self._decoded(unquote_plus(name), value, unquote_plus)}"

        return _PAIR.sub(replace, text)

    def header(self, name: str, value: str) -> str:
        if name.lower().endswith("authorization") and (scheme := _SCHEME.match(value)):
            return scheme[0] + self.secret("login" if scheme[0].lower() == "basic " else "token", value[scheme.end() :])
        if holds_credential(name, value) or (
            _CREDENTIAL_HEADER.match(name.lower()) and "idempotency" not in name.lower()
        ):
            return self.secret(re.sub(r"^[Xx]-", "", name), value)
        return self.plain(value)

    def parameter(self, name: str, value: Any) -> Any:
        if isinstance(value, list):
            return [self.parameter(name, each) for each in value]
        if holds_credential(name, value):
            return self.secret(name, value)
        return self.plain(value) if isinstance(value, str) else value

    def json(self, value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {self.plain(key): self.json(each, key) for key, each in value.items()}
        if isinstance(value, list):
            return [self.json(each, name) for each in value]
        # In a body, `key` is far more often the name of a field or a project than a credential.
        if name == "key" and isinstance(value, str) and len(value) < 16:
            return self.plain(value)
        return self.parameter(name, value)

    def text(self, body: str, is_xml: bool) -> str:
        """A body without the values in `<password>…` and `password="…"`."""
        parts, position = [], 0
        for match in _IN_TEXT.finditer(body):
            if holds_credential(name := match[2] or match[3], match[4]):
                placeholder = self._decoded(name, match[4], html.unescape if is_xml else str)
                parts += [self.plain(body[position : match.start(4)]), placeholder]
                position = match.end()
        return "".join(parts) + self.plain(body[position:])

    def _decoded(self, label: str, written: str, decode: Callable[[str], str]) -> str:
        """The placeholder for an escaped value. One that `secret` leaves alone keeps its escapes."""
        value = decode(written)
        placeholder = self.secret(label, value)
        return written if placeholder == value else placeholder


def written_credentials(request: Mapping[str, Any]) -> list[str]:
    """The credentials that are written out in a valid request."""
    found = []

    def note(label: str, value: str) -> str:
        found.append(value)
        return value

    CredentialReplacer(note).request(dict(request))
    return found


def issued_tokens(headers: Mapping[str, str], body: Any) -> list[str]:
    """The values in an answer that are named as tokens, in its headers, cookies or parsed body."""
    if isinstance(body, str) and len(body) <= _LONGEST_TOKEN and "=" in body:
        body = dict(parse_qsl(body))
    named = [*headers.items(), *islice(_named_values(body), _MAX_VALUES_SEARCHED)]
    if "set-cookie" in headers:
        named += _COOKIE.findall(headers["set-cookie"])
    return [value for name, value in named if _is_token(name, value)]


def sent_tokens(request: OutboundRequest) -> list[str]:
    """The values that a request sends as tokens, in its headers or query."""
    named = list(request.headers.items())
    if request.url.query:
        named += request.url.params.multi_items()
    values = (_without_scheme(name, value) for name, value in named if _is_token(name, value))
    return [value for value in values if len(value) >= SHORTEST]


def _without_scheme(name: str, value: str) -> str:
    return _SCHEME.sub("", value, count=1) if name.lower().endswith("authorization") else value


def _is_token(name: str, value: object) -> bool:
    return isinstance(value, str) and SHORTEST <= len(value) <= _LONGEST_TOKEN and _is_named(_TOKEN, name)


def _is_named(pattern: re.Pattern, name: str) -> bool:
    # The end of a name says what it is, and a short one cannot fill the cache.
    return _matches_name(pattern, name[-60:])


@lru_cache(maxsize=2048)
def _matches_name(pattern: re.Pattern, name: str) -> bool:
    letters = re.sub(r"[^a-z0-9]", "", name.lower())
    return bool(pattern.fullmatch(letters)) and not _POSITION.search(letters)


def _named_values(data: Any) -> Iterator[tuple[str, Any]]:
    """The values inside a JSON value, the outermost first. A list's elements have no name."""
    waiting = deque([data])
    while waiting:
        value = waiting.popleft()
        inner: Iterable[tuple[str, Any]] = ()
        if isinstance(value, dict):
            inner = value.items()
        elif isinstance(value, list) and len(value) <= _LONGEST_LIST_SEARCHED:
            inner = (("", each) for each in value)
        for name, each in inner:
            yield name, each
            waiting.append(each)
