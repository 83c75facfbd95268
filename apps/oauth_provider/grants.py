"""Giving, using and revoking grants, and the tokens that stand for them."""

from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from apps.accounts.actors import Actor
from apps.accounts.api_keys import LAST_USED_PRECISION, digest_of
from apps.accounts.members import lock_members
from apps.accounts.models import Role
from apps.common.errors import Conflict
from apps.oauth_provider.models import Grant, OAuthClient, Token

ACCESS_TOKEN_PREFIX = "pwat_"
REFRESH_TOKEN_PREFIX = "pwrt_"
LIFETIMES: dict[str, timedelta] = {
    Token.Kind.CODE: timedelta(minutes=5),
    Token.Kind.ACCESS: timedelta(hours=1),
    Token.Kind.REFRESH: timedelta(days=90),
}
# A client whose grant has ended can ask again for this long without registering again.
APPROVED_CLIENT_KEPT_FOR = timedelta(days=365)
MAX_GRANTS_A_MEMBER = 50
# A client refreshes about once an hour, so a stolen refresh token is still recognised several days later.
TOKENS_KEPT_A_GRANT = 200


def grants_of(actor: Actor) -> QuerySet[Grant]:
    """The grants in force that the actor may see and revoke: their own or, for an owner, everyone's."""
    grants = Grant.objects.of(actor.account).filter(expires_at__gt=timezone.now())
    if not actor.may(Role.OWNER):
        grants = grants.filter(member__user=actor.user)
    return grants.select_related("client", "member__user").order_by("-pk")


@transaction.atomic
def give_grant(actor: Actor, client: OAuthClient, role: str, code: str, **request: str) -> Grant:
    """Lets the client work as `role` once it has exchanged `code`. `request` holds what it asked with."""
    actor.require(role)
    member = lock_members(actor.account).filter(user=actor.user).first()
    if member is None:
        raise Conflict("You are no longer a member of this account.")
    if grants_of(actor).filter(member=member).count() >= MAX_GRANTS_A_MEMBER:
        raise Conflict(f"You have {MAX_GRANTS_A_MEMBER} MCP clients in this account. Revoke one first.")
    now = timezone.now()
    grant = Grant.objects.create(
        account=actor.account, member=member, client=client, role=role, expires_at=now, **request
    )
    store_tokens(grant, {Token.Kind.CODE: code})
    OAuthClient.objects.filter(pk=client.pk).update(kept_until=now + APPROVED_CLIENT_KEPT_FOR)
    actor.audit(f"gave the {role} role to MCP client", client.name)
    return grant


def require_control(actor: Actor, grant: Grant) -> None:
    """A grant is its member's business, and the owners'."""
    actor.require(Role.VIEWER if actor.user == grant.member.user else Role.OWNER)


def revoke_grant(actor: Actor, grant: Grant) -> None:
    require_control(actor, grant)
    end_grant(actor, grant, "revoked MCP client")


@transaction.atomic
def end_grant(actor: Actor, grant: Grant, action: str) -> None:
    """Deletes the grant with its tokens, and writes `action` to the audit log."""
    if lock_grant(grant):
        Grant.objects.of(grant.account_id).filter(pk=grant.pk).delete()
        actor.audit(action, grant.client.name)


def lock_grant(grant: Grant) -> bool:
    """Makes changes to a grant's tokens take turns, and says whether it still exists. Use inside a transaction."""
    return Grant.objects.of(grant.account_id).filter(pk=grant.pk).select_for_update().first() is not None


def store_tokens(grant: Grant, texts: dict[str, str]) -> None:
    """Keeps the hashes of new tokens, given by kind, and lets the grant last as long as they do."""
    now = timezone.now()
    tokens = Token.unscoped.bulk_create(
        Token(digest=digest_of(text), grant=grant, kind=kind, expires_at=now + LIFETIMES[kind])
        for kind, text in texts.items()
    )
    grant.expires_at = max(token.expires_at for token in tokens)
    grant.save(update_fields=["expires_at"])
    older = list(grant.tokens.order_by("-pk").values_list("pk", flat=True)[TOKENS_KEPT_A_GRANT:])
    grant.tokens.filter(pk__in=older).delete()


def find_token(kind: str, text: str) -> Token | None:
    """The token, spent or not, unless it has expired or its member can no longer log in."""
    tokens = Token.unscoped.select_related("grant__client", "grant__member__user", "grant__account__subscription__plan")
    in_force = tokens.filter(kind=kind, expires_at__gt=timezone.now(), grant__member__user__is_active=True)
    return in_force.filter(digest=digest_of(text)).first()


def actor_for_token(text: str) -> Actor | None:
    token = find_token(Token.Kind.ACCESS, text)
    if token is None:
        return None
    grant, now = token.grant, timezone.now()
    if grant.last_used_at is None or now - grant.last_used_at > LAST_USED_PRECISION:
        Grant.unscoped.filter(pk=grant.pk).update(last_used_at=now)
    return actor_of(grant)


def actor_of(grant: Grant) -> Actor:
    user = grant.member.user
    # The member comes first, because a client chooses its own name.
    name = f"{user.email} through {grant.client.name}"[:300]
    return Actor(grant.account, grant.current_role, name, user)
