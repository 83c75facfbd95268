"""Turning what an app says of a request into the keys of a trigger or a step."""

from collections.abc import Collection, Mapping
from typing import Any

from apps.catalogue.schema import App, Failure
from apps.common.errors import ExecutionError
from apps.credentials.loading import LoadedCredentials
from apps.expressions.paths import MISSING
from apps.expressions.templates import expressions_in, literal


def request_keys(app: App, written: Mapping[str, Any], connection: str | None) -> dict[str, Any]:
    """An operation's keys with the app's defaults, its connection, and a whole URL."""
    keys = {**app.defaults, **written, "connection": connection}
    for name in ("headers", "query"):
        if name in app.defaults and name in written:
            keys[name] = app.defaults[name] | written[name]
    url = keys.get("url", "")
    if url[:1] in ("", "/"):
        keys["url"] = ("{{ base_url }}" if connection else literal(app.url.rstrip("/"))) + url
    return keys


def without_inputs(keys: Mapping[str, Any], absent: Collection[str]) -> dict[str, Any]:
    """The keys without each value that reads only absent inputs, or that had nothing else in it."""
    pruned = {name: _pruned(value, absent) for name, value in keys.items() if name != "url"}
    if pruned.get("json") is MISSING and isinstance(keys["json"], dict):
        # A service that takes an object wants one, however few of its fields are given.
        pruned["json"] = {}
    return {name: pruned.get(name, value) for name, value in keys.items() if pruned.get(name) is not MISSING}


def _pruned(value: Any, absent: Collection[str]) -> Any:
    if isinstance(value, str):
        read = {name for expression in expressions_in(value) for name in expression.fields_of("input")}
        return MISSING if read and read.issubset(absent) else value
    if value and isinstance(value, dict):
        return {key: kept for key, each in value.items() if (kept := _pruned(each, absent)) is not MISSING} or MISSING
    if value and isinstance(value, list):
        return [kept for each in value if (kept := _pruned(each, absent)) is not MISSING] or MISSING
    return value


def base_url(app: App, connection_name: str | None, credentials: LoadedCredentials) -> str:
    """Where the service is for this connection. It may be a credential itself. Raises ExecutionError."""
    if not connection_name:
        return app.url.rstrip("/")
    connection = credentials.connections.get(connection_name)
    if connection is None:
        raise ExecutionError(f"There is no connection called {connection_name}.")
    url = connection.fields.base_url or app.url
    if app.needs_connection and not url:
        raise ExecutionError(f"The connection {connection_name} has no `base_url` to say where {app.name} is.")
    return url.rstrip("/")


def failure_in(failures: Collection[Failure], headers: Mapping[str, str], body: Any = None) -> str | None:
    """What is wrong, if the response reports one of the failures."""
    return next(filter(None, (each.found_in(headers, body) for each in failures)), None)
