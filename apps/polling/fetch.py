"""Fetching one source's pages: rendering the request, sending it with its retries, and checking the response."""

import asyncio
from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from xxhash import xxh3_128_hexdigest

from apps.catalogue.requests import failure_in
from apps.common.backoff import backoff
from apps.common.errors import ExecutionError
from apps.common.offload import LARGE
from apps.credentials.sending import send
from apps.expressions.scope import Scope
from apps.outbound.rate_limits import throttled
from apps.outbound.request import OutboundRequest
from apps.outbound.response import OutboundResponse, Parsed, read_body
from apps.polling.context import PollContext
from apps.polling.state import CachedResponse, SourceState
from apps.polling.trigger import Endpoint
from apps.runs.lanes import HeldBack

# Not the epoch, which some services take for no time at all.
BEFORE_ANY_RECORD = datetime(1971, 1, 1, tzinfo=UTC)
FIRST_RETRY_PAUSE = 0.25
LONGEST_RETRY_PAUSE = 5
_NOT_ASCII = bytes(range(128, 256))


class NotMatched(ExecutionError):
    """A response whose status is not one of the success codes."""

    def __init__(self, response: OutboundResponse, connection: str | None) -> None:
        message = f"{response.url.host} answered {response.status}, which is not one of the success codes."
        if response.status == 401 and connection:
            message += f" The connection {connection} has a wrong or expired credential. Renew it under Connections."
        elif response.status == 401:
            message += " Its token or key is missing, wrong or expired."
        limit = throttled(response.status, response.header_dict(), message)
        if limit:
            # The pause is the origin's, so that the trigger's other URLs go on.
            super().__init__(
                f"{response.url.host} answered {response.status}: a rate limit has been reached.", retryable=True
            )
        else:
            super().__init__(message, retryable=response.retryable, retry_after=response.retry_after)
        self.status = response.status


class SourceFetch:
    """One poll's requests to one URL. `shown` is the response for the history: the first, or the one that failed."""

    def __init__(self, context: PollContext, endpoint: Endpoint) -> None:
        self._context = context
        self._endpoint = endpoint
        self._compiled_trigger = context.compiled_trigger
        self._trigger = self._compiled_trigger.trigger
        self.shown: OutboundResponse | None = None
        self.shown_digest = ""

    async def first_request(self, state: SourceState) -> OutboundRequest:
        context = self._context
        variables: dict[str, Any] = {"context": context.compiled.document.context}
        if context.parent:
            variables["parent"] = context.parent.record
        if self._compiled_trigger.asks_for_changes:
            began_at = state.cursor.began_at if state.cursor else context.started_at.timestamp()
            since = datetime.fromtimestamp((state.last_success_at or began_at) - self._trigger.overlap, UTC)
            if state.fires_existing and self._compiled_trigger.app_call:
                # An app's user cannot see that its event asks only for what is recent.
                since = BEFORE_ANY_RECORD
            variables["poll"] = {"last_success_at": f"{since:%Y-%m-%dT%H:%M:%SZ}", "checkpoint": state.checkpoint}
        scope = Scope(context.compiled.account_id, variables, {"SESSION_ID": context.id}, context.credentials.secrets)
        if app_call := self._compiled_trigger.app_call:
            scope = scope.with_variables(**await app_call.variables(scope, context.credentials))
        return await self._endpoint.template.render(scope, context.credentials.secret_hosts)

    async def send(self, request: OutboundRequest, unless: CachedResponse | None = None) -> OutboundResponse:
        """The response, whatever its status. With `unless`, the request is conditional. Raises ExecutionError."""
        if unless and not unless.may_hide_changes and request.method == "GET":
            validators = {"If-None-Match": unless.etag, "If-Modified-Since": unless.last_modified}
            request = request.with_headers({name: value for name, value in validators.items() if value})
        try:
            response = await self._send_with_retries(request)
        except ExecutionError:
            self.show(None)
            raise
        if self.shown is None:
            self.show(response)
        # Headers are checked at once, because a body that is the same as last time is not parsed.
        self._refuse_app_failure(response)
        return response

    async def parse(
        self, response: OutboundResponse, guesses: dict[str, Any], known_ids: Collection[str] = ()
    ) -> Parsed:
        """The body of a response that is a success. Raises ExecutionError for any other."""
        try:
            if response.status not in self._compiled_trigger.success_codes:
                raise NotMatched(response, self._trigger.connection)
            parsed = await read_body(response, self._trigger, guesses, known_ids)
        except ExecutionError:
            self.show(response)
            raise
        self._refuse_app_failure(response, parsed.value)
        return parsed

    def _refuse_app_failure(self, response: OutboundResponse, body: Any = None) -> None:
        app_call = self._compiled_trigger.app_call
        if app_call and (failure := failure_in(app_call.failures, response.headers, body)):
            self.show(response)
            raise ExecutionError(failure)

    def show(self, response: OutboundResponse | None) -> None:
        self.shown_digest = self.digest_of(response) if response else ""
        if response and len(response.body) > LARGE:
            # The history shows only its start, which must not end in half a character.
            start = response.body[:LARGE]
            response = replace(response, body=start.rstrip(_NOT_ASCII) or start)
        self.shown = response

    def digest_of(self, response: OutboundResponse) -> str:
        return self.shown_digest if response is self.shown else xxh3_128_hexdigest(response.body)

    async def _send_with_retries(self, request: OutboundRequest) -> OutboundResponse:
        for failures in range(1, self._trigger.retries + 1):
            pause = backoff(failures, first=FIRST_RETRY_PAUSE, longest=LONGEST_RETRY_PAUSE)
            try:
                response = await self._send_once(request)
            except ExecutionError as error:
                if not error.retryable or isinstance(error, HeldBack):
                    raise
            else:
                pause = max(pause, response.retry_after or 0)
                is_server_error = response.status >= 500 and response.status not in self._compiled_trigger.success_codes
                if not is_server_error or pause > LONGEST_RETRY_PAUSE:
                    return response
            await asyncio.sleep(pause)
        return await self._send_once(request)

    async def _send_once(self, request: OutboundRequest) -> OutboundResponse:
        context, success_codes = self._context, self._compiled_trigger.success_codes
        guarded = (
            await context.lane_guard.enter(request, self._trigger, context.credentials) if context.lane_guard else None
        )
        if context.check_for_interruption:
            await context.check_for_interruption()
        response = await send(
            request, self._trigger.connection, context.credentials, context.http_client, success_codes
        )
        if guarded and response.status in success_codes:
            await guarded.report()
        elif guarded:
            message = f"{response.url.host} answered {response.status}."
            await guarded.report(throttled(response.status, response.header_dict(), message), context.masked(message))
        return response
