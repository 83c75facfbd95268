"""The authorization code flow with PKCE, refreshing and revoking. Authlib speaks the protocol, and this stores it."""

import secrets
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from authlib.integrations import django_oauth2
from authlib.oauth2 import OAuth2Error, OAuth2Request
from authlib.oauth2.rfc6749 import AuthorizationCodeMixin, InvalidGrantError, TokenMixin, grants
from authlib.oauth2.rfc6750 import BearerTokenGenerator
from authlib.oauth2.rfc7009 import RevocationEndpoint
from authlib.oauth2.rfc7636 import CodeChallenge
from authlib.oauth2.rfc9207 import IssuerParameter
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from apps.accounts.actors import Actor
from apps.common.errors import ServiceError
from apps.common.jsontext import storable
from apps.oauth_provider.clients import ClientMetadata, KnownClient, Registration
from apps.oauth_provider.discovery import AUTH_METHODS, issuer_of, resource_of
from apps.oauth_provider.grants import (
    ACCESS_TOKEN_PREFIX,
    LIFETIMES,
    REFRESH_TOKEN_PREFIX,
    actor_of,
    end_grant,
    find_token,
    give_grant,
    lock_grant,
    store_tokens,
)
from apps.oauth_provider.models import Grant, OAuthClient, Token

# A client may refresh from two places at once, or lose the answer and ask again.
REFRESH_REUSE_ALLOWED_FOR = timedelta(seconds=30)
MAX_SCOPE_LENGTH = 500


@dataclass(frozen=True)
class Consent:
    """A person's yes on the consent page."""

    actor: Actor
    role: str


class StoredToken(AuthorizationCodeMixin, TokenMixin):
    """A code or token, as Authlib asks about it."""

    def __init__(self, row: Token) -> None:
        self.row, self.grant = row, row.grant
        self.code_challenge, self.code_challenge_method = row.grant.code_challenge, "S256"

    def check_client(self, client: KnownClient) -> bool:
        return self.grant.client_id == client.get_client_id()

    def get_redirect_uri(self) -> str:
        return self.grant.redirect_uri

    def get_scope(self) -> str:
        return self.grant.scope


def _stored_token(kind: str, text: str) -> StoredToken | None:
    row = find_token(kind, text)
    return StoredToken(row) if row else None


class InvalidTargetError(OAuth2Error):
    """RFC 8707's error for a `resource` that is not ours."""

    error = "invalid_target"


def _check_resource(grant: Any) -> None:
    """Older clients name no resource. There is only one, so their tokens are for that."""
    ours = resource_of(grant.server.issuer).lower()
    for resource in grant.request.payload.datalist.get("resource", ()):
        if resource.lower().removesuffix("/") != ours:
            raise InvalidTargetError(f"The only resource here is {ours}.")


class CodeFlow(grants.AuthorizationCodeGrant[KnownClient, Any, StoredToken]):
    TOKEN_ENDPOINT_AUTH_METHODS = AUTH_METHODS

    def validate_authorization_request(self) -> str:
        _check_resource(self)
        return super().validate_authorization_request()

    def save_authorization_code(self, code: str, request: OAuth2Request) -> None:
        asked = request.payload.data
        give_grant(
            request.user.actor,
            request.client.row,
            request.user.role,
            code,
            redirect_uri=asked["redirect_uri"],
            code_challenge=asked["code_challenge"],
            scope=storable(asked.get("scope", ""))[:MAX_SCOPE_LENGTH],
        )

    def validate_token_request(self) -> None:
        _check_resource(self)
        super().validate_token_request()

    def query_authorization_code(self, code: str, client: KnownClient) -> StoredToken | None:
        stored = _stored_token(Token.Kind.CODE, code)
        return stored if stored and stored.check_client(client) else None

    def authenticate_user(self, authorization_code: StoredToken) -> Grant:
        return authorization_code.grant

    def delete_authorization_code(self, authorization_code: StoredToken) -> None:
        _spend(authorization_code.row, reusable_for=timedelta())


class RefreshFlow(grants.RefreshTokenGrant[KnownClient, Any, StoredToken]):
    TOKEN_ENDPOINT_AUTH_METHODS = AUTH_METHODS
    INCLUDE_NEW_REFRESH_TOKEN = True

    def validate_token_request(self) -> None:
        _check_resource(self)
        super().validate_token_request()

    def authenticate_refresh_token(self, refresh_token: str) -> StoredToken | None:
        return _stored_token(Token.Kind.REFRESH, refresh_token)

    def authenticate_user(self, refresh_token: StoredToken) -> Grant:
        return refresh_token.grant

    def revoke_old_credential(self, refresh_token: StoredToken) -> None:
        _spend(refresh_token.row, REFRESH_REUSE_ALLOWED_FOR)


def _spend(token: Token, reusable_for: timedelta) -> None:
    """Marks a token as exchanged. If it was already, two parties hold it, and the grant ends for both."""
    now, row = timezone.now(), token.grant.tokens.filter(pk=token.pk)
    if row.filter(spent_at=None).update(spent_at=now):
        return
    if not (reusable_for and row.filter(spent_at__gt=now - reusable_for).exists()):
        end_grant(actor_of(token.grant), token.grant, "used a token twice, which revoked MCP client")
        raise InvalidGrantError("This has been used before, so its grant is revoked.")


class RequiredChallenge(CodeChallenge):
    """PKCE as OAuth 2.1 has it: for every client, and never in plain text."""

    SUPPORTED_CODE_CHALLENGE_METHOD = ["S256"]

    def is_code_challenge_required(self, request: OAuth2Request) -> bool:
        return True


class Revocation(RevocationEndpoint[KnownClient, Any, StoredToken]):
    """Revoking either token ends the whole grant."""

    def query_token(self, token_string: str, token_type_hint: str) -> StoredToken | None:
        return _stored_token(token_type_hint, token_string)

    def revoke_token(self, token: StoredToken, request: OAuth2Request) -> None:
        end_grant(actor_of(token.grant), token.grant, "signed out of MCP client")


class NamedIssuer(IssuerParameter):
    def __init__(self, issuer: str) -> None:
        self.issuer = issuer

    def get_issuer(self) -> str:
        return self.issuer


class AuthorizationServer(django_oauth2.AuthorizationServer[KnownClient, Any]):
    """The server for one request."""

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(KnownClient, StoredToken)
        self.request, self.issuer = request, issuer_of(request)
        generator: BearerTokenGenerator[KnownClient, Any] = BearerTokenGenerator(
            lambda **_: ACCESS_TOKEN_PREFIX + secrets.token_urlsafe(32),
            lambda **_: REFRESH_TOKEN_PREFIX + secrets.token_urlsafe(32),
            int(LIFETIMES[Token.Kind.ACCESS].total_seconds()),
        )
        self.register_token_generator("default", generator)
        self.register_grant(CodeFlow, [RequiredChallenge()])
        self.register_grant(RefreshFlow)
        self.register_endpoint(Registration(claims_classes=[ClientMetadata]))
        self.register_endpoint(Revocation)
        self.register_extension(NamedIssuer(self.issuer))

    def query_client(self, client_id: str) -> KnownClient | None:
        row = OAuthClient.objects.filter(pk=storable(client_id)).first()
        return KnownClient(row) if row else None

    @transaction.atomic
    def save_token(self, token: dict[str, Any], request: OAuth2Request) -> None:
        if not lock_grant(request.user):
            raise InvalidGrantError("The grant has been revoked.")
        store_tokens(request.user, {kind: token[kind] for kind in (Token.Kind.ACCESS, Token.Kind.REFRESH)})

    def authorization_request(self) -> Any:
        """What a client asks the person for, with its `client` and `redirect_uri` checked. Raises ServiceError.

        An error is shown rather than sent to the client, whose URL nobody has agreed to go to yet.
        """
        try:
            return self.get_consent_grant(self.request, end_user=self.request.user)
        except OAuth2Error as error:
            raise ServiceError(f"The client's request is not valid. {error.description or error.error}") from None

    def answer(self, asked: Any, consent: Consent | None) -> HttpResponse:
        """The redirect that takes the person's yes or no to the client. Raises ServiceError."""
        return self.create_authorization_response(self.request, consent, asked)

    def issue_tokens(self) -> HttpResponse:
        return self.create_token_response(self.request)

    def register(self) -> HttpResponse:
        return self.create_endpoint_response(Registration.ENDPOINT_NAME, self.request)

    def revoke(self) -> HttpResponse:
        return self.create_endpoint_response(Revocation.ENDPOINT_NAME, self.request)
