"""Fetching a pasted request, to propose a trigger for it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from apps.accounts.actors import Actor
from apps.accounts.models import Role
from apps.accounts.rates import spend
from apps.automation_services.web_threads import TOO_SLOW, wait_briefly
from apps.automations.triggers import Pagination, PollTrigger
from apps.common.errors import ExecutionError, Invalid
from apps.common.ids import new_id
from apps.credentials.found import FoundSecrets
from apps.credentials.loading import CredentialRefs, LoadedCredentials, credentials_for
from apps.credentials.sending import run_with_client, send
from apps.expressions.scope import Scope
from apps.expressions.templates import secret_names_in
from apps.outbound.client import HttpClient
from apps.outbound.render import RequestTemplate
from apps.outbound.response import OutboundResponse
from apps.outbound.urls import parse_url
from apps.polling.discovery.curl import is_curl, read_pasted
from apps.polling.discovery.fields import fields_of
from apps.polling.discovery.proposals import propose
from apps.polling.discovery.requests import trigger_fields
from apps.polling.pagination import Position, request_for
from apps.polling.trigger import DEFAULT_SUCCESS_CODES

INSPECTIONS_A_MINUTE = 20
SAMPLE_RECORDS = 10
TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class Inspection:
    """A proposed trigger, with a sample of what it finds."""

    trigger: dict[str, Any]
    # The first few of the `count` on the first page.
    records: list[dict[str, Any]]
    count: int
    fields: list[str]
    warnings: list[str]
    secrets: list[str]


def inspect_source(
    actor: Actor, text: str, *, connection: str | None = None, headers: Mapping[str, str] | None = None
) -> Inspection:
    """Proposes a trigger for a URL or curl command, and stores its credentials as secrets. Raises ServiceError.

    `text` is only ever text. `headers` may name stored secrets, as a trigger's do.
    """
    actor.require(Role.EDITOR)
    pasted = read_pasted(text)
    templated = {name: value for name, value in (headers or {}).items() if secret_names_in(value)}
    pasted.headers.update(headers or {})
    for name in templated:
        pasted.headers.popall(name, None)
    found = FoundSecrets(actor)
    request = trigger_fields(pasted, partial(found.name_for, hosts=[parse_url(pasted.url).host]))
    if templated:
        request["headers"] = request.get("headers", {}) | templated
    if connection:
        request["connection"] = connection
    trigger = PollTrigger.parse(request | {"timeout": TIMEOUT_SECONDS})

    message = f"An account can inspect {INSPECTIONS_A_MINUTE} sources a minute."
    spend(f"inspect:{actor.account.pk}", INSPECTIONS_A_MINUTE, 60, message)
    refs = CredentialRefs.of(actor.account.pk, secret_names_in(templated), [connection])
    credentials = found.added_to(credentials_for(refs))
    source = _InspectedSource(actor, trigger, credentials)
    try:
        proposal = wait_briefly(actor, lambda: propose(request, source.first_page(), source.page), TOO_SLOW)
    except ExecutionError as failure:
        raise Invalid.at("curl" if is_curl(text) else "url", credentials.masker.text(str(failure))[:1000]) from None
    if proposal.trigger["format"] == "feed":
        # Its URL may come from a page that echoes a secret.
        proposal.trigger["url"] = credentials.masker.text(proposal.trigger["url"])
    records = credentials.masker.data(proposal.records[:SAMPLE_RECORDS])
    warnings = credentials.masker.data(pasted.warnings + proposal.warnings)
    return Inspection(proposal.trigger, records, len(proposal.records), fields_of(records), warnings, found.store())


@dataclass
class _InspectedSource:
    """The source under inspection. Its methods raise ExecutionError."""

    actor: Actor
    trigger: PollTrigger
    credentials: LoadedCredentials

    def first_page(self) -> OutboundResponse:
        response = self.page(None, None)
        if response.status not in DEFAULT_SUCCESS_CODES:
            excerpt = " ".join(self.credentials.masker.text(response.text)[:200].split())
            ending = f": {excerpt}" if excerpt else "."
            raise ExecutionError(f"{response.url.host} answered {response.status}{ending}")
        return response

    def page(self, pagination: Pagination | None, position: Position) -> OutboundResponse:
        """The response for the page at a position, whatever its status."""
        trigger, credentials = self.trigger, self.credentials

        async def fetch(http_client: HttpClient) -> OutboundResponse:
            scope = Scope(self.actor.account.pk, {}, {"SESSION_ID": new_id("poll")}, credentials.secrets)
            first = await RequestTemplate(trigger, trigger.url[0]).render(scope, credentials.secret_hosts)
            return await send(request_for(first, pagination, position), trigger.connection, credentials, http_client)

        return run_with_client(fetch)
