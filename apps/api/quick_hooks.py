"""Answering small webhooks on the web server's event loop, where those that arrive together share one commit."""

from collections import deque
from collections.abc import Callable
from io import BytesIO
from typing import Any
from wsgiref.types import WSGIEnvironment

from aiohttp import web
from django.conf import settings
from django.core.exceptions import SuspiciousOperation
from django.core.handlers.wsgi import WSGIRequest
from django.http import HttpRequest, HttpResponse
from django.utils.module_loading import import_string

from apps.api import hooks, urls
from apps.api.uploads import identify_sender
from apps.common.db.batcher import DbBatcher
from apps.operations.wsgi import SERVER_HEADERS, WsgiHandler

LINGER_SECONDS = 0.005
# These do nothing for a webhook. All other middleware is called on the event loop, so it must not block.
SKIPPED_MIDDLEWARE = {
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "apps.dashboard.htmx.middleware",
}


class QuickHooksHandler(WsgiHandler):
    """Calls the webhook view itself for a small webhook that the middleware admits. All else goes to a thread."""

    def __init__(self, application: Callable) -> None:
        super().__init__(application, identify_sender)
        self._in_flight = 0
        # A webhook waits briefly for as many others as there have lately been at once. So a lone sender never waits.
        self._lately_in_flight: deque[int] = deque(maxlen=32)
        self._batcher = DbBatcher(LINGER_SECONDS, lambda: max(self._lately_in_flight))
        self._middleware = _chain_middleware()

    async def respond(self, incoming: web.BaseRequest, environ: WSGIEnvironment) -> web.StreamResponse:
        match = urls.webhook.resolve(environ["PATH_INFO"].removeprefix("/"))
        if match and isinstance(body := environ["wsgi.input"], BytesIO):
            request = WSGIRequest(environ.copy())
            if hooks.is_quick(request) and (admission := self._admit(request)):
                response = await self._call_view(request, match.kwargs)
                del admission["Content-Length"]
                headers = dict(admission.items()) | dict(response.items()) | SERVER_HEADERS
                return web.Response(status=response.status_code, headers=headers, body=response.content)
            body.seek(0)
        return await super().respond(incoming, environ)

    def _admit(self, request: HttpRequest) -> "_Admission | None":
        """None if the middleware would refuse or redirect the request."""
        try:
            response = self._middleware(request)
        except SuspiciousOperation:
            return None
        return response if isinstance(response, _Admission) else None

    async def _call_view(self, request: HttpRequest, arguments: dict[str, Any]) -> HttpResponse:
        self._in_flight += 1
        self._lately_in_flight.append(self._in_flight)
        try:
            return await hooks.webhook(request, batcher=self._batcher, **arguments)
        finally:
            self._in_flight -= 1


class _Admission(HttpResponse):
    """Stands for the view's response, which synchronous middleware cannot wait for, and collects its headers."""


def _chain_middleware() -> Callable[[HttpRequest], HttpResponse]:
    def admit(request: HttpRequest) -> HttpResponse:
        return _Admission()

    get_response = admit
    for path in reversed(settings.MIDDLEWARE):
        if path not in SKIPPED_MIDDLEWARE:
            get_response = import_string(path)(get_response)
    return get_response
