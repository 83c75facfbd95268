from collections.abc import Container
from functools import cached_property
from typing import Literal

from apps.automations.signing import signature_headers, signing_secrets
from apps.common.errors import ExecutionError
from apps.outbound.render import RequestTemplate
from apps.outbound.request import OutboundRequest
from apps.outbound.response import OutboundResponse
from apps.outbound.schema import Method
from apps.outbound.urls import same_origin
from apps.runs.steps.base import Done, StepContext
from apps.runs.steps.request import RequestStep

BODILESS_REDIRECTS = (301, 302, 303)
EVENT_BODY = {
    "type": "{{ event.type }}",
    "key": "{{ event.key }}",
    "record": "{{ trigger }}",
    "previous": "{{ event.previous }}",
    "changes": "{{ event.changes }}",
}


class WebhookStep(RequestStep):
    """Posts the event, signed by the Standard Webhooks scheme."""

    type: Literal["webhook"]
    method: Method = "POST"

    @cached_property
    def template(self) -> RequestTemplate:
        has_body = any(each is not None for each in (self.body, self.json_, self.form, self.multipart))
        return RequestTemplate(self if has_body else self.model_copy(update={"json_": EVENT_BODY}), self.url)

    def extra_headers(self, request: OutboundRequest, context: StepContext) -> dict[str, str]:
        secrets = signing_secrets(context.automation_keys)
        return super().extra_headers(request, context) | signature_headers(
            context.idempotency_key, request.chunks, secrets
        )

    @property
    def unfollowed_redirects(self) -> Container[int]:
        return (*BODILESS_REDIRECTS, *(self.success_codes or ()))

    def check_redirects(self, request: OutboundRequest, response: OutboundResponse) -> None:
        super().check_redirects(request, response)
        is_refused = response.status in BODILESS_REDIRECTS and response.status not in (self.success_codes or ())
        if is_refused or not same_origin(request.url, response.url):
            raise ExecutionError(
                f"{request.url.host} redirected the webhook instead of accepting it. "
                "Use the URL that it has moved to, and check that it needs no log-in."
            )

    async def perform(self, context: StepContext) -> Done:
        return Done(await self.exchange(context))
