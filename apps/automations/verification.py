"""The `verify` of a webhook trigger: checking the signature with which a sender proves who it is."""

import base64
import hmac
import re
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from apps.common.durations import MINUTE, in_words
from apps.common.errors import Conflict, ServiceError
from apps.common.schema import StrictModel, misplaced
from apps.credentials.schema import HeaderName
from apps.expressions.templates import SecretPlaceholder, Template

# What the makers of all three schemes with a timestamp allow.
TOLERANCE = 5 * MINUTE
_LABEL = re.compile(r"^[\w-]{1,20}[= ](?=.)")

Headers = Mapping[str, str]
"""Their names are in lower case."""


class BadSignature(ServiceError):
    """A webhook that its sender has not signed as the trigger expects."""

    code = "bad_signature"


class Verification(StrictModel):
    """How a sender signs its webhooks."""

    scheme: Literal["standard", "github", "stripe", "slack", "hmac_sha256"]
    secret: str = Field(min_length=1, max_length=2000)
    header: HeaderName | None = None

    @field_validator("secret")
    @classmethod
    def _is_one_secret(cls, text: str) -> str:
        pieces = Template.parse(text.strip()).pieces
        if len(pieces) != 1 or not isinstance(pieces[0], str | SecretPlaceholder):
            raise ValueError("Expected one secret, such as ${WEBHOOK.SECRET}.")
        return text.strip()

    @model_validator(mode="after")
    def _header_fits_the_scheme(self) -> Self:
        if self.scheme == "hmac_sha256" and not self.header:
            raise misplaced((("header",), "Name the header that holds the signature."))
        if self.scheme != "hmac_sha256" and self.header:
            raise misplaced((("header",), f"The scheme {self.scheme} has headers of its own."))
        return self

    def check(self, headers: Headers, body: Iterable[bytes], secrets: Mapping[str, str]) -> None:
        """Takes the body in chunks. Raises BadSignature, or Conflict if the account's secret is missing or unfit."""
        secret = self._secret_in(secrets)
        if self.header:
            signed = _in_header(_required(headers, self.header.lower()))
        else:
            signed = _SCHEMES[self.scheme](headers)
        key = _standard_key(secret) if self.scheme == "standard" else secret.encode()
        mac = hmac.new(key, signed.before_body.encode(), "sha256")
        for chunk in body:
            mac.update(chunk)
        digest = mac.digest()
        spellings = (digest.hex().encode(), digest.hex().upper().encode(), base64.b64encode(digest))
        if not any(hmac.compare_digest(each.encode(), right) for each in signed.signatures for right in spellings):
            raise BadSignature(f"The signature does not match. {_advice(headers)}")
        if signed.timestamp is not None and not _is_recent(signed.timestamp):
            raise BadSignature(f"The signature's timestamp is more than {in_words(TOLERANCE)} from this server's time.")

    def _secret_in(self, secrets: Mapping[str, str]) -> str:
        [piece] = Template.parse(self.secret).pieces
        if not isinstance(piece, SecretPlaceholder):
            return self.secret
        # An empty key is one that anybody can sign with.
        if not (secret := secrets.get(piece.name, "").strip()):
            raise Conflict(f"The signature cannot be checked, because there is no secret called {piece.name}.")
        return secret


class _Signed(NamedTuple):
    """What a webhook's headers say. A sender that is changing its secret gives several signatures."""

    signatures: list[str]
    before_body: str = ""
    timestamp: str | None = None


def _standard(headers: Headers) -> _Signed:
    # Svix sends the same under its own names.
    family = "svix" if "svix-signature" in headers else "webhook"
    signatures, id, timestamp = (_required(headers, f"{family}-{name}") for name in ("signature", "id", "timestamp"))
    return _Signed(_labelled("v1,", signatures.split()), f"{id}.{timestamp}.", timestamp)


def _github(headers: Headers) -> _Signed:
    return _Signed(_labelled("sha256=", [_required(headers, "x-hub-signature-256")]))


def _stripe(headers: Headers) -> _Signed:
    parts = [each.strip() for each in _required(headers, "stripe-signature").split(",")]
    timestamp = next(iter(_labelled("t=", parts)), "")
    return _Signed(_labelled("v1=", parts), f"{timestamp}.", timestamp)


def _slack(headers: Headers) -> _Signed:
    signature, timestamp = _required(headers, "x-slack-signature"), _required(headers, "x-slack-request-timestamp")
    return _Signed(_labelled("v0=", [signature]), f"v0:{timestamp}:", timestamp)


def _in_header(value: str) -> _Signed:
    """The signature stands alone, or after a label such as `sha256=`."""
    return _Signed([_LABEL.sub("", value)])


_SCHEMES: dict[str, Callable[[Headers], _Signed]] = {
    "standard": _standard,
    "github": _github,
    "stripe": _stripe,
    "slack": _slack,
}


def _advice(headers: Headers) -> str:
    if headers.get("content-type", "").startswith("application/x-www-form-urlencoded"):
        # Gitea signs the JSON, and then puts it into a form.
        return "Check that both sides have the same secret and, if the sender can send JSON, choose that over a form."
    return "Check that both sides have the same secret."


def _required(headers: Headers, name: str) -> str:
    if name not in headers:
        raise BadSignature(f"This webhook must be signed, and has no {name} header.")
    return headers[name].strip()


def _labelled(label: str, parts: list[str]) -> list[str]:
    return [each.removeprefix(label) for each in parts if each.startswith(label)]


def _standard_key(secret: str) -> bytes:
    text = secret.removeprefix("whsec_").rstrip("=")
    try:
        key = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        key = b""
    if not key:
        raise Conflict("The signature cannot be checked: this scheme's secret is Base64, usually after `whsec_`.")
    return key


def _is_recent(timestamp: str) -> bool:
    return bool(re.fullmatch("[0-9]{1,12}", timestamp)) and abs(time.time() - int(timestamp)) <= TOLERANCE
