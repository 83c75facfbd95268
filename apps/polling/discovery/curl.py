"""Reads a URL or a curl command as the request that it stands for. It never reads a file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import quote_plus, unquote

from multidict import CIMultiDict

from apps.common.errors import ExecutionError, Invalid
from apps.outbound.escaping import basic_authorization
from apps.outbound.render import FORM, JSON
from apps.outbound.urls import parse_url
from apps.polling.discovery.shell import split_words

MAX_LENGTH = 65_536

_COMMAND = re.compile(r"(?:```\w*\s+)?(?:#[^\n]*+\s+)*+(?:[$%>]\s+)?curl(?:\.exe)?(?=\s|\Z)", re.IGNORECASE)
_QUOTED_PART = re.compile(r'"((?:[^"\\]|\\.)*)"', re.DOTALL)
_LONG_NAMES = {
    "A": "user-agent",
    "b": "cookie",
    "d": "data",
    "e": "referer",
    "F": "form",
    "G": "get",
    "H": "header",
    "I": "head",
    "K": "config",
    "k": "insecure",
    "T": "upload-file",
    "u": "user",
    "X": "request",
    "x": "proxy",
    "E": "cert",
}
_DATA = {"data", "data-ascii", "data-binary", "data-raw", "data-urlencode", "json"}
_PARTS = {"form", "form-string"}
_HEADERS = {"cookie": "Cookie", "referer": "Referer", "user-agent": "User-Agent"}
_READ = {"header", "oauth2-bearer", "request", "url", "url-query", "user", *_DATA, *_PARTS, *_HEADERS}
_REFUSED = {"aws-sigv4", "config", "digest", "negotiate", "ntlm", "unix-socket", "upload-file"}
_LEFT_OUT = {"cacert", "cert", "connect-to", "key", "proxy", "proxy-user", "resolve"}
# These decide how curl itself behaves, and nothing about the request.
_IGNORED_WITH_VALUE = re.compile(
    r"[cDmowyYC]|connect-timeout|cookie-jar|dump-header|limit-rate|max-(filesize|redirs|time)|output(-dir)?"
    r"|proto(-default|-redir)?|retry(-delay|-max-time)?|stderr|trace(-ascii)?|write-out"
)
_IGNORED = re.compile(
    r"[#0-46fgiJjLlNOqRSsv]|basic|compressed|fail.*|globoff|http[0-9].*|include|ipv[46]|location.*|no-.+|path-as-is"
    r"|progress-bar|remote-.+|retry-.+|show-(error|headers)|silent|ssl.*|tlsv.*|verbose"
)


@dataclass
class PastedRequest:
    """A pasted request. It is plain text throughout: nothing in it is a template."""

    url: str
    method: str = "GET"
    headers: CIMultiDict[str] = field(default_factory=CIMultiDict)
    body: str = ""
    multipart: list[tuple[str, str]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def is_curl(text: str) -> bool:
    return bool(_COMMAND.match(text.strip()))


def read_pasted(text: str) -> PastedRequest:
    """The request that a URL or curl command stands for. Raises Invalid."""
    if len(text) > MAX_LENGTH:
        raise Invalid.at("curl", f"A URL or command can be at most {MAX_LENGTH:,} characters long.")
    text = text.strip().lstrip("\ufeff")
    if command := _COMMAND.match(text):
        return _request(list(_options(split_words(text[command.end() :].removesuffix("```")))))
    return _from_url(text, "url")


def _options(words: list[str]) -> Iterator[tuple[str, str]]:
    """Each option by its long name, with its value. A word that is no option is a `url`."""
    rest = words[::-1]
    while rest:
        word = rest.pop()
        if not word.startswith("-") or word in ("-", "--"):
            if word.strip("-"):
                yield "url", word
            continue
        if word.startswith("--"):
            name, _, attached = word[2:].partition("=")
        else:
            name, attached = _LONG_NAMES.get(word[1], word[1]), word[2:]
        if name in _REFUSED:
            raise Invalid.at("curl", f"A trigger cannot send what `--{name}` asks for.")
        if name in _READ or name in _LEFT_OUT or _IGNORED_WITH_VALUE.fullmatch(name):
            if not attached and not rest:
                raise Invalid.at("curl", f"`{word}` needs a value.")
            yield name, attached or rest.pop()
        elif name in ("get", "head", "insecure") or _IGNORED.fullmatch(name):
            yield name, ""
            if attached and not word.startswith("--"):  # `-sL` is `-s -L`.
                rest.append("-" + attached)
        else:
            raise Invalid.at("curl", f"The option `{name[:40]}` is not known. Take it out of the command.")


def _request(options: list[tuple[str, str]]) -> PastedRequest:
    last = dict(options)
    urls = [value for name, value in options if name == "url"]
    if len(urls) != 1:
        raise Invalid.at("curl", f"Expected one URL in the command, but found {len(urls)}. Check its quotes.")
    pasted = _from_url(urls[0], "curl")
    data = [_data(name, value) for name, value in options if name in _DATA]
    query = [_url_encoded(value) for name, value in options if name == "url-query"]
    if "get" in last:
        query, data = data + query, []
    if query:
        pasted.url += ("&" if "?" in pasted.url else "?") + "&".join(query).replace("#", "%23")
    pasted.body = ("" if "json" in last else "&").join(data)
    pasted.multipart = [_part(name, value) for name, value in options if name in _PARTS]
    if pasted.body and pasted.multipart:
        raise Invalid.at("curl", "A request has one body, so the command cannot have both `--data` and `--form`.")
    if "request" in last:
        pasted.method = last["request"].upper()
    elif "head" in last:
        pasted.method = "HEAD"
    elif data or pasted.multipart:
        pasted.method = "POST"
    pasted.headers.update(_headers(options))
    if "json" in last:
        pasted.headers.setdefault("Accept", JSON)
    if pasted.body:
        # curl calls JSON a form unless it is told otherwise, and the APIs whose examples do so read it regardless.
        pasted.headers.setdefault("Content-Type", JSON if "json" in last or pasted.body[0] in "{[" else FORM)
    pasted.warnings = [f"`--{name}` was left out." for name in last if name in _LEFT_OUT or name == "insecure"]
    return pasted


def _from_url(text: str, field_name: str) -> PastedRequest:
    is_bare = re.match(r"(?:[\w-]+(?:\.[\w-]+)+|localhost)(?::[0-9]+)?(?:[/?]|\Z)", text)
    try:
        url = parse_url("https://" + text if is_bare else text)
    except ExecutionError:
        raise Invalid.at(field_name, "Expected a URL that starts with http:// or https://.") from None
    pasted = PastedRequest(str(url.copy_with(userinfo=b"", fragment=None)))
    if url.userinfo:
        pasted.headers["Authorization"] = _basic(unquote(url.userinfo.decode()))
    return pasted


def _headers(options: list[tuple[str, str]]) -> CIMultiDict[str]:
    headers: CIMultiDict[str] = CIMultiDict()
    for option, value in options:
        if option == "user":
            headers["Authorization"] = _basic(value)
        elif option == "oauth2-bearer":
            headers["Authorization"] = f"Bearer {value}"
        elif (option == "header" and value.startswith("@")) or (option == "cookie" and value and "=" not in value):
            raise _file_error(option)
        elif option == "header" or option in _HEADERS:
            name, _, text = value.partition(":") if option == "header" else (_HEADERS[option], "", value)
            name, text = name.strip(), text.strip()
            if name and text and headers.setdefault(name, text) != text:
                headers[name] += ("; " if name.lower() == "cookie" else ", ") + text
    return headers


def _basic(login: str) -> str:
    username, _, password = login.partition(":")
    return basic_authorization(username, password)


def _data(option: str, value: str) -> str:
    if option == "data-urlencode":
        return _url_encoded(value)
    if value.startswith("@") and option != "data-raw":
        raise _file_error(option)
    return value


def _part(option: str, text: str) -> tuple[str, str]:
    """The name and value of a multipart field."""
    name, has_value, value = text.partition("=")
    if not (name and has_value):
        raise Invalid.at("curl", f"Expected `name=value` after `--{option}`.")
    if option == "form-string":
        return name, value
    if value.startswith(("@", "<")):
        raise _file_error(option)
    if quoted := _QUOTED_PART.fullmatch(value):
        return name, re.sub(r'\\(["\\])', r"\1", quoted[1])
    if ";" in value:
        raise Invalid.at("curl", "A trigger cannot send what follows a `;` in `--form`. For text, use `--form-string`.")
    return name, value.strip()


def _url_encoded(value: str) -> str:
    name, has_name, content = value.partition("=")
    if not has_name and "@" in value:
        raise _file_error("data-urlencode")
    encoded = quote_plus(content if has_name else value, errors="replace")
    return f"{name}={encoded}" if has_name and name else encoded


def _file_error(option: str) -> Invalid:
    return Invalid.at("curl", f"`--{option}` names a file, and no file is read. Put its content in the command.")
