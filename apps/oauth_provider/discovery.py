"""What the server says about itself, from which a client that knows only the MCP endpoint's URL finds the rest."""

from typing import Any

from django.conf import settings
from django.http import HttpRequest
from django.urls import reverse

AUTH_METHODS = ["none", "client_secret_basic", "client_secret_post"]
GRANT_TYPES = ["authorization_code", "refresh_token"]


def issuer_of(request: HttpRequest) -> str:
    """The server's URL. With none configured it is reached under several local names, and clients compare them."""
    return settings.CONFIGURED_URL or request.build_absolute_uri("/").removesuffix("/")


def resource_of(issuer: str) -> str:
    """The URL of the MCP endpoint, which is all that a token is good for."""
    return issuer + reverse("api:mcp")


def resource_metadata(issuer: str) -> dict[str, Any]:
    """RFC 9728. There are no scopes: the person chooses a role on the consent page."""
    return {
        "resource": resource_of(issuer),
        "resource_name": "Pollwright",
        "authorization_servers": [issuer],
        "bearer_methods_supported": ["header"],
    }


def server_metadata(issuer: str) -> dict[str, Any]:
    """RFC 8414."""
    return {
        "issuer": issuer,
        "authorization_endpoint": issuer + reverse("dashboard:oauth-authorize"),
        "token_endpoint": issuer + reverse("api:oauth-token"),
        "registration_endpoint": issuer + reverse("api:oauth-register"),
        "revocation_endpoint": issuer + reverse("api:oauth-revoke"),
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": GRANT_TYPES,
        "token_endpoint_auth_methods_supported": AUTH_METHODS,
        "revocation_endpoint_auth_methods_supported": AUTH_METHODS,
        "code_challenge_methods_supported": ["S256"],
        "authorization_response_iss_parameter_supported": True,
        "client_id_metadata_document_supported": True,
    }
