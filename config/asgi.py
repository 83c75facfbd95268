"""The application that the web server runs. Small webhooks are answered on its event loop, and all else in threads."""

import os
from collections import deque
from collections.abc import Callable
from typing import cast

import django
from django.core.exceptions import DisallowedHost
from django.core.handlers.asgi import ASGIRequest
from django.core.handlers.exception import convert_exception_to_response
from django.http import HttpRequest, HttpResponse
from django.middleware.clickjacking import XFrameOptionsMiddleware
from django.middleware.security import SecurityMiddleware
from django.urls import ResolverMatch

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
django.setup(set_prefix=False)

from apps.api import hooks, urls  # noqa: E402 (they need the models)
from apps.common.db.batcher import DbBatcher  # noqa: E402
from apps.dashboard import csp  # noqa: E402
from apps.operations.asgi import Send, ThreadPoolHandler  # noqa: E402

LINGER_SECONDS = 0.005


class Application(ThreadPoolHandler):
    """On the event loop, the webhooks that arrive together share their queries and one commit.

    They skip the middleware, which is synchronous. So a request that it would refuse or redirect goes to a thread too.
    """

    def __init__(self) -> None:
        super().__init__()
        self._in_flight = 0
        # A webhook waits briefly for as many others as there have lately been at once. So a lone sender never waits.
        self._lately_in_flight: deque[int] = deque(maxlen=32)
        self._batcher = DbBatcher(LINGER_SECONDS, lambda: max(self._lately_in_flight))
        self._answer_webhook: Callable = convert_exception_to_response(self._call_webhook_view)
        self._security = SecurityMiddleware(self.get_response)
        self._frame_options = XFrameOptionsMiddleware(self.get_response)

    async def respond(self, request: ASGIRequest, send: Send) -> None:
        match = urls.webhook.resolve(request.path_info.removeprefix("/"))
        if match and hooks.is_quick(request) and self._is_admitted(request):
            request.resolver_match = match
            response = await self._answer_webhook(request)
            self._add_headers(request, response)
            await self.send_response(response, send)
        else:
            await super().respond(request, send)

    def _is_admitted(self, request: HttpRequest) -> bool:
        try:
            request.get_host()
        except DisallowedHost:
            return False
        return self._security.process_request(request) is None

    async def _call_webhook_view(self, request: HttpRequest) -> HttpResponse:
        match = cast(ResolverMatch, request.resolver_match)
        self._in_flight += 1
        self._lately_in_flight.append(self._in_flight)
        try:
            return await match.func(request, batcher=self._batcher, **match.kwargs)
        finally:
            self._in_flight -= 1

    def _add_headers(self, request: HttpRequest, response: HttpResponse) -> None:
        self._security.process_response(request, response)
        self._frame_options.process_response(request, response)
        response["Content-Security-Policy"] = csp.STRICT
        response["Content-Length"] = len(response.content)


application = Application()
