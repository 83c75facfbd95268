"""Who may call. What each role may do is up to the services."""

from typing import Any

from django.http import HttpRequest
from rest_framework import authentication, exceptions, permissions, throttling
from rest_framework.request import Request

from apps.accounts import rates
from apps.accounts.actors import Actor
from apps.accounts.api_keys import actor_for_key
from apps.accounts.models import Role
from apps.common.durations import MINUTE


def bearer_token(request: HttpRequest | Request) -> str | None:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


class KeyAuthentication(authentication.BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[None, Actor] | None:
        token = bearer_token(request)
        if token is None:
            return None
        if actor := actor_for_key(token):
            return None, actor
        raise exceptions.AuthenticationFailed("This API key is not valid.")

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class RolePermission(permissions.BasePermission):
    def has_permission(self, request: Request, view: Any) -> bool:
        if not isinstance(request.auth, Actor):
            raise exceptions.NotAuthenticated("Send an API key as `Authorization: Bearer <key>`.")
        request.auth.require(Role.VIEWER)
        return True


class PlanThrottle(throttling.BaseThrottle):
    def allow_request(self, request: Request, view: Any) -> bool:
        if isinstance(request.auth, Actor):
            count_call(request.auth)
        return True


def count_call(actor: Actor) -> None:
    plan = actor.account.subscription.plan
    if plan.api_rate is not None:
        message = f"The {plan.name} plan allows {plan.api_rate:,} API calls a minute."
        rates.spend(f"api:{actor.account.pk}", plan.api_rate, MINUTE, message)
