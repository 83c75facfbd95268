"""Signing in to an OAuth2 connection: the authorization code grant (RFC 6749) with PKCE (RFC 7636)."""

import base64
import hashlib
import secrets
import time
from collections.abc import Mapping
from typing import Any

from asgiref.sync import sync_to_async
from django.utils.crypto import constant_time_compare

from apps.accounts.actors import Actor
from apps.accounts.models import Role
from apps.common.errors import Conflict, ExecutionError, ServiceError
from apps.credentials import oauth
from apps.credentials.loading import LoadedCredentials
from apps.credentials.models import Connection, Tokens
from apps.credentials.schema import OAuth2
from apps.credentials.tokens import MAX_ERROR_LENGTH, saved_tokens
from apps.outbound.client import HttpClient
from apps.outbound.urls import add_query, as_pairs, parse_url

VALID_SECONDS = 15 * 60

Pending = dict[str, Any]
"""A sign-in that has begun. It is plain JSON, to be kept in the browser's session and used once."""


def begin(actor: Actor, connection: Connection, redirect_uri: str) -> tuple[str, Pending]:
    """Begins a sign-in. Returns where to send the browser, and what `complete` needs when it comes back."""
    actor.require(Role.EDITOR)
    client = connection.fields
    if not isinstance(client, OAuth2) or not client.authorize_url:
        raise ServiceError("Only an OAuth2 connection with an `authorize_url` can be signed in to.")
    state, verifier = secrets.token_urlsafe(32), secrets.token_urlsafe(64)
    query = {
        "response_type": "code",
        "client_id": client.client_id,
        "redirect_uri": redirect_uri,
        "state": state,
        "code_challenge": base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("="),
        "code_challenge_method": "S256",
    }
    if client.scope:
        query["scope"] = client.scope
    try:
        url = add_query(parse_url(client.authorize_url), as_pairs(query), replacing=query)
    except ExecutionError:
        raise ServiceError("The connection's `authorize_url` is not a valid URL.") from None
    return str(url), {
        "connection": connection.pk,
        "edited_at": connection.updated_at.timestamp(),
        "redirect_uri": redirect_uri,
        "state": state,
        "verifier": verifier,
        "expires_at": time.time() + VALID_SECONDS,
    }


async def complete(
    actor: Actor, pending: Pending | None, answer: Mapping[str, Any], http_client: HttpClient
) -> Connection:
    """Exchanges the code in `answer`, the query that the browser came back with, for tokens. Raises ServiceError."""
    if not pending or not constant_time_compare(pending["state"], answer.get("state", "")):
        raise ServiceError("This sign-in was not started in this browser. Start it again.")
    if time.time() > pending["expires_at"]:
        raise ServiceError("This sign-in took too long. Start it again.")
    connection = await sync_to_async(_connection_if_unedited)(actor, pending)
    if answer.get("error") or not answer.get("code"):
        reasons = oauth.reasons_in(answer)[:MAX_ERROR_LENGTH]
        raise ServiceError(f"The service did not grant access: {reasons or 'it sent no code'}.")
    grant = {
        "grant_type": "authorization_code",
        "code": answer["code"],
        "redirect_uri": pending["redirect_uri"],
        "code_verifier": pending["verifier"],
    }
    try:
        tokens = await oauth.request_tokens(connection, grant, http_client, previous={})
    except ExecutionError as error:
        masker = LoadedCredentials.holding([], [connection]).masker.including(grant["code"], grant["code_verifier"])
        raise ServiceError(f"The sign-in failed. {masker.text(str(error))[:MAX_ERROR_LENGTH]}") from None
    return await sync_to_async(_save)(actor, connection, tokens)


def _connection_if_unedited(actor: Actor, pending: Pending) -> Connection:
    """The sign-in's connection. The code must go only to the token URL that stood when the sign-in began."""
    actor.require(Role.EDITOR)
    connection = Connection.objects.of(actor.account).filter(pk=pending["connection"]).first()
    if connection is None or connection.updated_at.timestamp() != pending["edited_at"]:
        raise _edited_error()
    return connection


def _save(actor: Actor, connection: Connection, tokens: Tokens) -> Connection:
    unedited = Connection.objects.of(actor.account).filter(pk=connection.pk, updated_at=connection.updated_at)
    if not unedited.update(**saved_tokens(connection, tokens)):
        raise _edited_error()
    actor.audit("signed in to connection", connection.name)
    connection.refresh_from_db()
    return connection


def _edited_error() -> Conflict:
    return Conflict("The connection was changed or deleted during the sign-in. Start it again.")
