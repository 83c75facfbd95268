"""Asking an OAuth2 server for tokens (RFC 6749), also with a signed JWT (RFC 7523)."""

import base64
import secrets
import time
from collections.abc import Mapping
from typing import Any, cast
from urllib.parse import parse_qsl, quote, urlencode

from django.conf import settings
from django.utils.module_loading import import_string

from apps.common import jsontext
from apps.common.errors import ExecutionError
from apps.credentials import pem
from apps.credentials.loading import LoadedCredentials
from apps.credentials.masking import masker_for
from apps.credentials.models import Connection, Tokens
from apps.credentials.schema import OAuth2
from apps.outbound.client import HttpClient
from apps.outbound.request import OutboundRequest
from apps.outbound.response import OutboundResponse

# Long, because a server that is given up on may have spent the refresh token all the same.
REQUEST_TIMEOUT = 60
JWT_GRANT = "urn:ietf:params:oauth:grant-type:jwt-bearer"
JWT_SECONDS = 180


def refresh_token_of(connection: Connection) -> str | None:
    """The refresh token to present, unless the connection has none yet or uses another grant."""
    client = connection.fields
    if isinstance(client, OAuth2) and client.uses_refresh_token:
        return connection.tokens.get("refresh_token") or client.refresh_token
    return None


async def renew(connection: Connection, credentials: LoadedCredentials, http_client: HttpClient) -> Tokens:
    """New tokens, by the grant that the connection's fields call for. Raises ExecutionError."""
    client = cast(OAuth2, connection.fields)
    if refresh_token := refresh_token_of(connection):
        grant = {"grant_type": "refresh_token", "refresh_token": refresh_token}
    elif client.authorize_url:
        raise ExecutionError("Someone needs to sign in to it, on the Connections page.")
    elif client.private_key:
        grant = {"grant_type": JWT_GRANT, "assertion": _assertion(client, client.private_key)}
        credentials.hide(grant["assertion"])
    else:
        # Some servers have a name of their own for this grant.
        grant = {"grant_type": client.token_params.get("grant_type", "client_credentials")}
        if client.scope:
            grant["scope"] = client.scope
    return await request_tokens(connection, grant, http_client, connection.tokens)


def _assertion(client: OAuth2, private_key: str) -> str:
    import jwt  # Only service accounts need it.

    now = int(time.time())
    claims = {
        "iss": client.client_id,
        "sub": client.subject or client.client_id,
        "aud": client.audience or client.token_url,
        "iat": now,
        "exp": now + JWT_SECONDS,
        "jti": secrets.token_urlsafe(16),
    }
    if client.scope:
        claims["scope"] = client.scope
    key: Any = pem.read_key(private_key)
    return jwt.encode(claims, key, pem.jwt_algorithm(key), {"kid": client.key_id} if client.key_id else None)


async def request_tokens(
    connection: Connection, grant: dict[str, str], http_client: HttpClient, previous: Tokens
) -> Tokens:
    """The tokens that the server issues for a grant. Raises ExecutionError.

    Servers must take the client's secret as Basic credentials, but many take it only in the body, so both are tried.
    """
    client = _with_operator_secret(cast(OAuth2, connection.fields), grant)
    grant = client.token_params | grant
    in_body = previous.get("secret_in_body", False) or not client.client_secret
    response, answer = await _post_grant(connection, client, grant, http_client, in_body)
    refused = response.status in (400, 401, 403) or "error" in answer
    if refused and not response.retryable and client.client_secret and answer.get("error") != "invalid_grant":
        in_body = not in_body
        response, answer = await _post_grant(connection, client, grant, http_client, in_body)
    if response.status >= 300 or not isinstance(answer.get("access_token"), str) or not answer["access_token"]:
        reasons = masker_for(frozenset([client.client_secret])).text(reasons_in(answer))
        raise ExecutionError(f"Its token URL answered {response.status}: {reasons or 'no access_token'}.")
    return {
        "access_token": answer["access_token"],
        "refresh_token": str(answer.get("refresh_token") or previous.get("refresh_token", "")),
        "secret_in_body": in_body,
        "expires_in": answer.get("expires_in"),
    }


def _with_operator_secret(client: OAuth2, grant: dict[str, str]) -> OAuth2:
    """The client with its secret, if it is the operator's. That is stored in no connection, where tenants could aim it.

    Only a person's own sign-in gets it. Other grants would give a tenant a token for the operator's client itself.
    """
    if client.client_secret or grant["grant_type"] not in ("authorization_code", "refresh_token"):
        return client
    secret = import_string(settings.OAUTH_SECRET_FINDER)(client.token_url, client.client_id)
    return client.model_copy(update={"client_secret": secret})


def reasons_in(answer: Mapping[str, Any]) -> str:
    """A server's reasons for refusing. They are not cut short: half of a quoted token could not be masked."""
    return ", ".join(str(answer[name]) for name in ("error", "error_description") if answer.get(name))


async def _post_grant(
    connection: Connection, client: OAuth2, grant: dict[str, str], http_client: HttpClient, in_body: bool
) -> tuple[OutboundResponse, dict[str, Any]]:
    headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
    if not client.client_secret:
        # A JWT names its client itself.
        grant = grant if client.private_key else grant | {"client_id": client.client_id}
    elif in_body:
        grant = grant | {"client_id": client.client_id, "client_secret": client.client_secret}
    else:
        login = f"{quote(client.client_id, safe='')}:{quote(client.client_secret, safe='')}"
        headers["Authorization"] = "Basic " + base64.b64encode(login.encode()).decode()
    content = urlencode(grant, errors="replace").encode()
    request = OutboundRequest.to(
        client.token_url, method="POST", headers=headers, content=content, timeout=REQUEST_TIMEOUT
    )
    response = await http_client.send(connection.with_certificates(request))
    try:
        answer = jsontext.loads(response.text)
    except (ValueError, RecursionError):
        answer = dict(parse_qsl(response.text[:65_536]))
    if not isinstance(answer, dict):
        answer = {}
    return response, answer
