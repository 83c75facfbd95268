from urllib.parse import urlsplit

from django.db import models

from apps.accounts.models import Member, Role
from apps.accounts.tenancy import ScopedModel, TenantModel
from apps.common.ids import KeyField, id_field

MAX_URL_LENGTH = 500


class OAuthClient(models.Model):
    """A program that may ask a member for access. It belongs to no account, and has no access of its own."""

    # Random for a client that has registered. Otherwise the URL of its metadata document.
    id = KeyField(primary_key=True, max_length=MAX_URL_LENGTH)
    # The client's own word.
    name = models.CharField(max_length=100)
    redirect_uris = models.JSONField()
    # Empty for a public client.
    secret_digest = models.CharField(max_length=64, blank=True)
    # After this it is forgotten, unless it has a grant.
    kept_until = models.DateTimeField(db_index=True)

    @property
    def publisher(self) -> str | None:
        """The host that serves its metadata document, and so vouches for its name."""
        return urlsplit(self.id).hostname


class Grant(TenantModel):
    """A member's consent that a client works in one account, on their behalf."""

    id = id_field("grant")
    member = models.ForeignKey(Member, models.CASCADE, related_name="+")
    client = models.ForeignKey(OAuthClient, models.CASCADE, related_name="grants")
    role = models.CharField(max_length=10, choices=Role)
    # What the client sent with its request, which its calls for tokens must match.
    redirect_uri = models.TextField()
    code_challenge = models.CharField(max_length=128)
    scope = models.TextField(blank=True)
    created_at = models.DateTimeField(auto_now_add=True)
    last_used_at = models.DateTimeField(null=True)
    # When the last of its tokens expires.
    expires_at = models.DateTimeField(db_index=True)

    @property
    def current_role(self) -> str:
        """The role that was granted, or the member's if that is now lower."""
        return min(self.role, self.member.role, key=Role.values.index)

    @property
    def redirect_host(self) -> str | None:
        return urlsplit(self.redirect_uri).hostname


class Token(ScopedModel):
    """An authorization code, access token or refresh token, of which only the hash is kept."""

    class Kind(models.TextChoices):
        CODE = "code"
        ACCESS = "access_token"
        REFRESH = "refresh_token"

    account_lookup = "grant__account"

    digest = models.CharField(max_length=64, unique=True)
    grant = models.ForeignKey(Grant, models.CASCADE, related_name="tokens")
    kind = models.CharField(max_length=20, choices=Kind)
    expires_at = models.DateTimeField()
    # When it was exchanged for new tokens. It is kept, so that a second use shows that it has been stolen.
    spent_at = models.DateTimeField(null=True)
