"""How a client becomes known: it registers (RFC 7591), or its id is the URL of a document that describes it."""

import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

from authlib.oauth2.rfc6749 import ClientMixin
from authlib.oauth2.rfc7591 import ClientMetadataClaims, ClientRegistrationEndpoint
from django.utils import timezone
from django.utils.crypto import constant_time_compare
from joserfc.errors import InvalidClaimError, JoseError

from apps.accounts.api_keys import digest_of
from apps.common import jsontext
from apps.common.errors import ExecutionError, ServiceError
from apps.credentials.sending import run_with_client
from apps.oauth_provider.discovery import AUTH_METHODS, GRANT_TYPES
from apps.oauth_provider.models import MAX_URL_LENGTH, OAuthClient
from apps.outbound.request import OutboundRequest

UNAPPROVED_CLIENT_KEPT_FOR = timedelta(days=1)
MAX_REDIRECT_URIS = 10
MAX_DOCUMENT_BYTES = 16 * 1024
DOCUMENT_TIMEOUT_SECONDS = 5

# Stricter than a URL parser, so that the host which the consent page names is the one that a browser goes to.
_PATH_AND_QUERY = r"(?:[/?][\w.~!$&'()*+,;=:@%/?-]*)?"
_HTTPS_URL = re.compile(rf"https://[\w.-]+(?::\d{{1,5}})?{_PATH_AND_QUERY}", re.ASCII)
_LOOPBACK_URL = re.compile(rf"http://(localhost|127\.0\.0\.1|\[::1\])(?::\d{{1,5}})?({_PATH_AND_QUERY})", re.ASCII)


def is_loopback(redirect_uri: str) -> bool:
    return bool(_LOOPBACK_URL.fullmatch(redirect_uri))


def _without_loopback_port(redirect_uri: str) -> str:
    """A program on the person's own computer listens on whichever port is free (RFC 8252)."""
    match = _LOOPBACK_URL.fullmatch(redirect_uri)
    return f"http://{match[1]}{match[2]}" if match else redirect_uri


class KnownClient(ClientMixin):
    """A stored client, as Authlib asks about it."""

    def __init__(self, row: OAuthClient) -> None:
        self.row = row

    def get_client_id(self) -> str:
        return self.row.pk

    def get_default_redirect_uri(self) -> None:
        return None

    def check_redirect_uri(self, redirect_uri: str) -> bool:
        return _without_loopback_port(redirect_uri) in map(_without_loopback_port, self.row.redirect_uris)

    def get_allowed_scope(self, scope: str | None) -> str:
        return ""

    def check_client_secret(self, client_secret: str) -> bool:
        return constant_time_compare(digest_of(client_secret), self.row.secret_digest)

    def check_endpoint_auth_method(self, method: str, endpoint: str) -> bool:
        return (method == "none") == (not self.row.secret_digest)

    def check_response_type(self, response_type: str) -> bool:
        return response_type == "code"

    def check_grant_type(self, grant_type: str) -> bool:
        return grant_type in GRANT_TYPES


class ClientMetadata(ClientMetadataClaims):
    """What a client says about itself, narrowed to what this server does, as RFC 7591 allows."""

    REGISTERED_CLAIMS = ["client_name", "redirect_uris", "token_endpoint_auth_method", "grant_types", "response_types"]

    def validate_redirect_uris(self) -> None:
        offered = self.get("redirect_uris", [])
        usable = [
            uri for uri in offered if len(uri) <= MAX_URL_LENGTH and (_HTTPS_URL.fullmatch(uri) or is_loopback(uri))
        ]
        if not 0 < len(usable) <= MAX_REDIRECT_URIS:
            message = f"'redirect_uris' must hold 1 to {MAX_REDIRECT_URIS} URLs that use https or lead to localhost."
            raise InvalidClaimError("redirect_uris", message)
        self["redirect_uris"] = usable

    def validate_grant_types(self) -> None:
        self["grant_types"] = GRANT_TYPES

    def validate_response_types(self) -> None:
        self["response_types"] = ["code"]

    def validate_client_name(self) -> None:
        name = "".join(filter(str.isprintable, self.get("client_name", "")))
        self["client_name"] = name.strip()[:100] or "An unnamed client"


class Registration(ClientRegistrationEndpoint[KnownClient]):
    """Open to anyone, as MCP needs. Registering gives a client nothing but the means to ask."""

    def authenticate_token(self, request: Any) -> bool:
        return True

    def get_server_metadata(self) -> dict[str, Any]:
        return {"token_endpoint_auth_methods_supported": AUTH_METHODS}

    def save_client(self, client_info: dict[str, Any], client_metadata: dict[str, Any], request: Any) -> KnownClient:
        return KnownClient(_store(client_info["client_id"], client_metadata, client_info.get("client_secret")))


def is_document_url(client_id: str) -> bool:
    return client_id.startswith("https://")


def load_document(url: str) -> None:
    """Stores the client that a Client ID Metadata Document describes. Raises ServiceError."""
    if len(url) > MAX_URL_LENGTH or not _HTTPS_URL.fullmatch(url) or not _has_plain_path(url):
        raise ServiceError("The client's id is not a valid URL for a metadata document.")
    document = _fetch_document(url)
    if not isinstance(document, dict) or document.get("client_id") != url:
        raise ServiceError("The client's metadata document does not name its own URL as `client_id`.")
    # A client that would rather sign with a key may list `none` as another way.
    methods = document.get("token_endpoint_auth_methods_supported")
    if not isinstance(methods, list):
        methods = [document.get("token_endpoint_auth_method", "none")]
    if "none" not in methods:
        raise ServiceError("A client with a metadata document must be able to sign in as a public client.")
    metadata = ClientMetadata(document, {})
    try:
        metadata.validate()
    except JoseError as error:
        raise ServiceError(f"The client's metadata document is not valid. {error.description}") from None
    _store(url, metadata)


def _has_plain_path(url: str) -> bool:
    segments = urlsplit(url).path.split("/")
    return any(segments) and not {".", ".."} & set(segments)


def _fetch_document(url: str) -> Any:
    try:
        request = OutboundRequest.to(url, headers={"Accept": "application/json"}, timeout=DOCUMENT_TIMEOUT_SECONDS)
        response = run_with_client(lambda http_client: http_client.send(request, keep=range(300, 400)))
    except ExecutionError as failure:
        raise ServiceError(f"The client's metadata document could not be read. {failure}") from None
    if response.status != 200:
        raise ServiceError(f"The client's metadata document could not be read: its host answered {response.status}.")
    if len(response.body) > MAX_DOCUMENT_BYTES:
        raise ServiceError(f"The client's metadata document is larger than {MAX_DOCUMENT_BYTES // 1024} KB.")
    try:
        return jsontext.loads(response.body)
    except ValueError:
        raise ServiceError("The client's metadata document is not JSON.") from None


def _store(client_id: str, metadata: Mapping[str, Any], secret: str | None = None) -> OAuthClient:
    fields = {
        "name": metadata["client_name"],
        "redirect_uris": metadata["redirect_uris"],
        "secret_digest": digest_of(secret) if secret else "",
        "kept_until": timezone.now() + UNAPPROVED_CLIENT_KEPT_FOR,
    }
    return OAuthClient.objects.update_or_create(id=client_id, defaults=fields)[0]
