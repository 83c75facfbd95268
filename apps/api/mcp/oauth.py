"""The OAuth endpoints that an MCP client calls. The consent page, which a person sees, is part of the site."""

import math
from typing import TYPE_CHECKING

from allauth.account.adapter import get_adapter
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import path
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST, require_safe

from apps.accounts import rates
from apps.common.durations import HOUR
from apps.oauth_provider import discovery

if TYPE_CHECKING:
    from apps.oauth_provider.server import AuthorizationServer

REGISTRATIONS_AN_HOUR = 60


@require_safe
def resource_metadata(request: HttpRequest) -> HttpResponse:
    return JsonResponse(discovery.resource_metadata(discovery.issuer_of(request)))


@require_safe
def server_metadata(request: HttpRequest) -> HttpResponse:
    return JsonResponse(discovery.server_metadata(discovery.issuer_of(request)))


@csrf_exempt
@require_POST
def register(request: HttpRequest) -> HttpResponse:
    message = f"An IP address can register {REGISTRATIONS_AN_HOUR} clients an hour."
    try:
        rates.spend(f"register:{get_adapter().get_client_ip(request)}", REGISTRATIONS_AN_HOUR, HOUR, message)
    except rates.RateLimited as refusal:
        error = {"error": "temporarily_unavailable", "error_description": message}
        return JsonResponse(error, status=429, headers={"Retry-After": math.ceil(refusal.retry_after)})
    return _server(request).register()


@csrf_exempt
@require_POST
def token(request: HttpRequest) -> HttpResponse:
    return _server(request).issue_tokens()


@csrf_exempt
@require_POST
def revoke(request: HttpRequest) -> HttpResponse:
    return _server(request).revoke()


def _server(request: HttpRequest) -> "AuthorizationServer":
    from apps.oauth_provider.server import AuthorizationServer

    return AuthorizationServer(request)


urlpatterns = [
    path(".well-known/oauth-protected-resource/mcp", resource_metadata, name="oauth-resource"),
    # Where clients of the protocol's earlier versions look.
    path(".well-known/oauth-protected-resource", resource_metadata, name="oauth-resource-at-root"),
    path(".well-known/oauth-authorization-server", server_metadata, name="oauth-server"),
    path("oauth/register", register, name="oauth-register"),
    path("oauth/token", token, name="oauth-token"),
    path("oauth/revoke", revoke, name="oauth-revoke"),
]
