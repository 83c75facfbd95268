"""The ways to sign in to an app, with the operator's OAuth client where there is one, and the connection each makes."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from asgiref.sync import async_to_sync
from django.conf import settings

from apps.catalogue.inputs import cleaned
from apps.catalogue.lookup import Entry, built_in
from apps.catalogue.requests import without_inputs
from apps.catalogue.schema import App, SignIn
from apps.common.errors import ExecutionError
from apps.expressions.scope import Scope
from apps.expressions.templates import DataTemplate, literal
from apps.outbound.urls import parse_url


def ways_to_sign_in(entry: Entry) -> list[SignIn]:
    """The app's own ways. Where the operator has set an OAuth client, they follow one that asks for nothing."""
    app = entry.app
    client_id, oauth = settings.OAUTH_CLIENT_IDS.get(app.slug), _oauth_connection(app)
    if entry.imported_id or not (client_id and oauth):
        return list(app.sign_in)
    connection = {name: value for name, value in oauth.items() if name != "client_secret"}
    title = f"Sign in with {app.name}"
    return [SignIn(id="operator", title=title, connection=connection | {"client_id": literal(client_id)}), *app.sign_in]


def operator_secret(token_url: str, client_id: str) -> str:
    """The secret of the operator's client with this id, if this is its app's own token URL. Otherwise empty."""
    for slug, operator_id in settings.OAUTH_CLIENT_IDS.items():
        entry = built_in(slug) if operator_id == client_id else None
        if entry and _oauth_connection(entry.app).get("token_url") == token_url:
            return settings.OAUTH_CLIENT_SECRETS.get(slug, "")
    return ""


def _oauth_connection(app: App) -> dict[str, Any]:
    return next((each.connection for each in app.sign_in if "authorize_url" in each.connection), {})


def connection_fields(app: App, sign_in: SignIn, given: Mapping[str, Any], account_id: str) -> dict[str, Any]:
    """The connection that these values make, apart from its name. They are no templates. Raises Invalid, by input."""
    values = cleaned(sign_in.inputs, given)
    template = DataTemplate.parse(without_inputs(sign_in.connection, sign_in.inputs.keys() - values.keys()))
    fields = async_to_sync(template.value)(Scope(account_id, {"input": values})) | {"app": app.slug}
    # The connection's own check then says what is missing.
    with suppress(ExecutionError):
        fields.setdefault("hosts", [parse_url(fields.get("base_url") or app.url).raw_host.decode()])
    return fields
