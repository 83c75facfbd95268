import re
from typing import Any, Literal

from apps.automations.steps import Conditions
from apps.common.errors import ExecutionError
from apps.expressions.templates import as_text
from apps.outbound.request import OutboundRequest
from apps.outbound.response import OutboundResponse
from apps.runs.step_state import StepState
from apps.runs.steps.base import Done, NotYet, StepContext, check_size
from apps.runs.steps.request import RequestStep

_THROTTLED = re.compile(r"throttl|rate[-_ ]?limit", re.IGNORECASE)


class HttpStep(RequestStep):
    """Sends a request, and repeats it at the pace of `retry` until `until` holds."""

    type: Literal["http"]
    until: Conditions = ()

    async def perform(self, context: StepContext) -> Done:
        body = await self.exchange(context)
        if self.until and not await self.all_hold(self.until, context, body, output=body):
            check_size(body, "The step's output")
            context.state.output = body
            raise NotYet(f"`until` does not hold after attempt {context.state.tries}.", retryable=True)
        return Done(body)

    def asks_again(self, state: StepState) -> bool:
        return bool(self.until)

    def check_redirects(self, request: OutboundRequest, response: OutboundResponse) -> None:
        super().check_redirects(request, response)
        if self.writes and response.redirects and response.status < 300 and "html" in response.content_type.lower():
            status = response.redirects[0]
            raise ExecutionError(
                f"The request was redirected to a web page at {response.url.host}, which may be asking for a log-in. "
                f"If that redirect does mean success, add {status} to `success_codes`."
            )

    def says_throttled(self, body: Any) -> bool:
        return self.writes and bool(_THROTTLED.search(_errors_without_data(body)))

    def error_in(self, response: Any, state: StepState) -> str | None:
        # Any other status got this far by being one of `success_codes`, with whatever errors it comes with.
        if self.writes and state.status in range(200, 300) and (errors := _errors_without_data(response)):
            return f"The receiver answered with errors and no data. {errors}"
        return super().error_in(response, state)


def _errors_without_data(body: Any) -> str:
    """The `errors` of an answer such as GraphQL's, as text, if nothing was done besides."""
    if not isinstance(body, dict) or not body.get("errors"):
        return ""
    data = body.get("data")
    # A mutation that fails is answered with its name and null.
    results = data.values() if isinstance(data, dict) else [data]
    return "" if any(result is not None for result in results) else as_text(body["errors"])
