"""A pasted request as the fields of a trigger, with its credentials taken out and the rest kept as text."""

import re
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import unquote_plus

from apps.common.documents import plain
from apps.common.errors import Invalid
from apps.common.jsontext import loads
from apps.credentials.detection import CredentialReplacer, holds_credential
from apps.expressions.names import secret_placeholder
from apps.expressions.templates import literal
from apps.outbound.render import FORM, JSON
from apps.polling.discovery.curl import PastedRequest

NameSecret = Callable[[str, str], str]
"""Takes a credential's label and value, and gives the name of the secret that will hold it."""

# Headers that only a browser needs. Its cache validators would get a 304 where a poll needs the records.
_BROWSER_HEADER = re.compile(
    r"sec-.*|if-(none-match|modified-since)|accept-encoding|content-length|connection|host|authority|priority|te"
    r"|dnt|upgrade-insecure-requests|postman-token"
)
_PLACEHOLDER = re.compile(r"\$[A-Z_][A-Z0-9_]*|\$?\{+[\w. -]+\}+|<[\w. -]+>|YOUR[_-][A-Z_-]+")


def trigger_fields(pasted: PastedRequest, name_secret: NameSecret) -> dict[str, Any]:
    """The request keys of a trigger that sends this request. Raises Invalid."""

    def secret(label: str, value: str) -> str:
        if _PLACEHOLDER.fullmatch(value):
            raise Invalid.at("curl", f"`{value[:60]}` stands for a credential. Put the real one in its place.")
        return secret_placeholder(name_secret(label, value))

    replacer = CredentialReplacer(secret, plain=literal)
    base_url, _, query = pasted.url.partition("?")
    # The rest of the query stays byte for byte. Secrets go in `query`, so that next-page links get them too.
    hidden = [part for part in query.split("&") if holds_credential(*_pair(part))]
    shown = "&".join(part for part in query.split("&") if not holds_credential(*_pair(part)))
    headers = {
        str(name): replacer.header(name, value)
        for name, value in pasted.headers.items()
        if not _BROWSER_HEADER.fullmatch(name.lower())
    }
    fields = {
        "url": replacer.path(literal(f"{base_url}?{shown}" if shown else base_url)),
        "method": pasted.method if pasted.method != "GET" else None,
        "headers": headers,
        "query": _named_values(map(_pair, hidden), replacer),
    }
    return {name: value for name, value in fields.items() if value} | _body(pasted, replacer)


def _pair(part: str) -> tuple[str, str]:
    name, _, value = part.partition("=")
    return unquote_plus(name), unquote_plus(value)


def _named_values(pairs: Iterable[tuple[str, str]], replacer: CredentialReplacer) -> dict[str, Any]:
    values: dict[str, list[str]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(replacer.parameter(name, value))
    return {name: texts[0] if len(texts) == 1 else texts for name, texts in values.items()}


def _body(pasted: PastedRequest, replacer: CredentialReplacer) -> dict[str, Any]:
    if pasted.multipart:
        return {"multipart": _named_values(pasted.multipart, replacer)}
    if not pasted.body:
        return {}
    try:
        data = loads(pasted.body)
    except (ValueError, RecursionError):
        data = None
    content_type = pasted.headers.get("Content-Type", JSON).lower()
    if isinstance(data, dict | list):
        return {"json": replacer.json(plain(data))}
    if content_type.startswith(FORM) and all("=" in part for part in pasted.body.split("&")):
        return {"form": _named_values(map(_pair, pasted.body.split("&")), replacer)}
    return {"body": replacer.text(pasted.body, "xml" in content_type)}
