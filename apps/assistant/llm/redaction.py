"""Keeping credentials from the model.

Tools return no stored secret. But a person may paste one into a message, or have written one into a document. The model
gets a marker in its place, and where it gives the marker back to a tool, the credential returns.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from django.utils.crypto import salted_hmac

from apps.accounts.models import Account
from apps.common import ids
from apps.common.errors import ServiceError
from apps.credentials.detection import CredentialReplacer, holds_credential
from apps.credentials.loading import LoadedCredentials
from apps.credentials.masking import MASK
from apps.credentials.models import Connection, Secret
from apps.importing.options import with_texts

# Anything shorter would also be hidden inside ordinary words.
SHORTEST = 6
_MARKER = re.compile(r"__hidden_[0-9a-f]{8}__")
_NOT_THE_CREDENTIAL = re.compile(rf"\$\{{|\{{\{{|{MASK}|{_MARKER.pattern}|^{ids.PATTERN}$")

_REQUEST_PARTS = frozenset({"query", "json", "form", "multipart"})
_URL = re.compile(r"https?://[^\s\"'<>]++")
_VALUE = r"""([^\s"'&,;<]++)"""
# What leads to a value in `token=…`, `"password": "…"`, `<secret>…` and "my key is …".
_NAME = re.compile(r"""(?<![\w-])([\w-]{1,60}+)["']?(?: ?[:=>] ?| is (?=\S{0,99}\d))["']?""")
_NAMED_VALUE = re.compile(rf"(?:(?i:bearer|basic|token) )?{_VALUE}")
# `key` by itself mostly names the field that identifies a record.
_FIELD_NAME = re.compile(r"[A-Za-z_.]{1,30}")
_CURL_HEADER = re.compile(r"""(?:-H|--header) ?["']([\w-]++): ?([^"']++)""")
_BY_PLACE = (
    re.compile(rf"\b(?i:bearer) (?=\S{{0,99}}\d){_VALUE}"),
    re.compile(r"://[^\s/@:]*+:([^\s/@]++)@"),
    re.compile(r"://([^\s/@:]++):?@"),
    re.compile(r"""\s(?:-u|--user|-b|--cookie)[ =]["']?([^\s"']++)"""),
    re.compile(r"""(?i:cookie): ([^\n"']++)"""),
    re.compile(r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[^-]++)"),
)
_WORD = re.compile(r"[^\s\"'`,;]++")
# A word that nobody would type: long, and mixing digits with both cases, or in hexadecimal.
_RANDOM = re.compile(r"(?=.*\d)(?=.*[a-z])(?=.*[A-Z])[\w+=.-]{20,}|[0-9a-f]{32,}")


class Redactor:
    """Hides the credentials in what goes to the model, and restores them in what comes back."""

    def __init__(self, account: Account, hidden: dict[str, str]) -> None:
        """`hidden` maps markers to credentials, and grows."""
        stored = LoadedCredentials.holding(list(Secret.objects.of(account)), Connection.objects.of(account))
        self._stored = [value for value in stored.masker.values if len(value) >= SHORTEST]
        self._hidden = hidden

    def hide_in_message(self, text: str) -> str:
        """In a record a random word is mostly an id, but in a message it may well be a key with no name."""
        words = (word.rstrip(".?!") for word in _WORD.findall(text))
        self._note({word for word in words if _RANDOM.fullmatch(word) and _could_be_credential(word)})
        return self.hide(text)

    def hide(self, value: Any) -> Any:
        self._note(self._credentials_in(value))
        markers = {credential: marker for marker, credential in self._hidden.items()}
        if not markers:
            return value
        pattern = re.compile("|".join(map(re.escape, sorted(markers, key=len, reverse=True))))
        return with_texts(value, lambda text: pattern.sub(lambda match: markers[match[0]], text))

    def restore(self, value: Any, *, for_keeping: bool) -> Any:
        """The value with credentials in place of markers. Raises ServiceError.

        What is kept will be read again, so a credential may only go where it would be recognised again.
        """
        markers = {marker for text in _texts(value) for marker in _MARKER.findall(text)}
        if unknown := markers - self._hidden.keys():
            raise ServiceError(f"{min(unknown)} stands for nothing that you have read in answering this message.")
        restored = with_texts(value, lambda text: _MARKER.sub(lambda match: self._hidden[match[0]], text))
        if for_keeping and markers:
            recognised = self._credentials_in(restored)
            for marker in markers:
                if not any(self._hidden[marker] in credential for credential in recognised):
                    raise ServiceError(f"{marker} is a credential, so it can only go where a request sends one.")
        return restored

    def _note(self, credentials: set[str]) -> None:
        for credential in credentials:
            digest = salted_hmac("pollwright.hidden", credential.encode(errors="replace")).hexdigest()
            self._hidden[f"__hidden_{digest[:8]}__"] = credential

    def _credentials_in(self, value: Any) -> set[str]:
        texts = list(_texts(value))
        written = [*_in_fields(value), *(credential for text in texts for credential in _in_text(text))]
        stored = {credential for credential in self._stored if any(credential in text for text in texts)}
        return stored | set(filter(_could_be_credential, written))


def _could_be_credential(text: str) -> bool:
    return len(text) >= SHORTEST and not _NOT_THE_CREDENTIAL.search(text)


def _collected(search: Callable[[CredentialReplacer], object]) -> list[str]:
    """The credentials that a replacer meets."""
    found = []

    def collect(label: str, credential: str) -> str:
        found.append(credential)
        return credential

    search(CredentialReplacer(collect))
    return found


def _in_fields(value: Any, path: tuple[str, ...] = ("",)) -> Iterator[str]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _in_fields(each, (*path, key))
    elif isinstance(value, list):
        for each in value:
            yield from _in_fields(each, path)
    elif isinstance(value, str):
        *above, name = path
        if "headers" in above:
            yield from _collected(lambda replacer: replacer.header(name, value))
        # Outside a request, `key` is what identifies a record or a stored value.
        elif name != "key" or _REQUEST_PARTS.intersection(above):
            yield from _collected(lambda replacer: replacer.json(value, name))


def _in_text(text: str) -> Iterator[str]:
    yield from _collected(lambda replacer: [replacer.path(url.rstrip(".,;)")) for url in _URL.findall(text)])
    yield from _in_fields({"headers": dict(_CURL_HEADER.findall(text))})
    yield from _named_in(text)
    for pattern in _BY_PLACE:
        yield from pattern.findall(text)


def _named_in(text: str) -> Iterator[str]:
    position = 0
    while name := _NAME.search(text, position):
        position = name.end()
        if holds_credential(name[1], name[0]) and (value := _NAMED_VALUE.match(text, position)):
            position = value.end()
            if not (name[1] == "key" and _FIELD_NAME.fullmatch(value[1])):
                yield value[1]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts([*value, *value.values()])
    elif isinstance(value, list):
        for each in value:
            yield from _texts(each)
