"""A description's security schemes as the ways to sign in to its app."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from apps.app_import.openapi.description import Description
from apps.app_import.openapi.reading import dict_of, text_of
from apps.app_import.openapi.requests import in_words
from apps.app_import.openapi.security import Scheme, Security
from apps.catalogue.inputs import Input, input_template
from apps.catalogue.schema import SignIn
from apps.expressions.templates import literal

SHOWN_SCOPES = 20

_BEARER = {"type": "http", "scheme": "bearer"}

# A title, the inputs, and the fields of the connection.
Way = tuple[str, dict[str, Input], dict[str, Any]]


def sign_ins(description: Description, security: Security, url: str) -> list[SignIn]:
    """`url` is the app's base URL, or only its path if the host is left to the connection."""
    found: dict[str, tuple[Way, str]] = {}
    if security.together:
        found["keys"] = _several_keys(security.together), ""
    # A key in a URL ends up in logs, so other ways are offered first.
    for scheme in sorted(security.schemes, key=lambda each: each.get("in") in ("query", "cookie")):
        for way in _ways(description, scheme):
            found.setdefault(_id_of(way), (way, text_of(scheme.get("description"), 500)))
    if not found:
        # Many descriptions leave signing in to their prose.
        for scheme in (_BEARER, {"type": "basic"}, {"type": "apiKey", "in": "header"}):
            found |= {_id_of(way): (way, "") for way in _ways(description, scheme)}
    found["none"] = ("No credentials", {}, {"type": "url"}), ""

    is_known = not url.startswith("/")
    base_url = Input(
        title="Base URL",
        description="Change it if the service runs somewhere else." if is_known else "Where the service runs.",
        format="uri",
        required=True,
        default=url if is_known else None,
        example=url if is_known else f"https://api.example.com{url.rstrip('/')}",
    )
    return [
        SignIn(
            id=id,
            title=title,
            help=help,
            inputs=inputs | {"base_url": base_url},
            connection=connection | {"base_url": input_template("base_url")},
        )
        for id, ((title, inputs, connection), help) in found.items()
    ]


def _id_of(way: Way) -> str:
    return re.sub(r"[^a-z0-9]+", "_", way[0].lower()).strip("_")[:64]


def _ways(description: Description, scheme: Scheme) -> Iterator[Way]:
    kind, http_scheme = text_of(scheme.get("type")), text_of(scheme.get("scheme"), 40)
    if kind == "basic" or (kind == "http" and http_scheme.lower() == "basic"):
        inputs = {"username": Input(title="User name", required=True), "password": _secret("Password", required=False)}
        yield "User name and password", inputs, {"type": "basic"} | _templates(inputs)
    elif kind == "apiKey":
        yield _api_key(text_of(scheme.get("in")), text_of(scheme.get("name"), 100))
    elif kind == "http" and http_scheme.lower() not in ("bearer", "digest"):
        value = f"{literal(http_scheme)} {input_template('token')}"
        yield "Token", {"token": _secret("Token")}, {"type": "header", "key": "Authorization", "value": value}
    elif kind in ("oauth2", "openIdConnect") or http_scheme.lower() == "bearer":
        yield from _oauth_flows(description, scheme)
        inputs = {"token": _secret("Access token")}
        yield "Access token", inputs, {"type": "bearer"} | _templates(inputs)


def _api_key(place: str, name: str) -> Way:
    inputs, value = {"key": _secret(in_words(name) or "Key")}, input_template("key")
    if not name:
        inputs = {"header": Input(title="Header name", required=True, example="X-API-Key")} | inputs
        return "Key in a header", inputs, {"type": "header", "key": input_template("header"), "value": value}
    if place == "query":
        return f"Key in the parameter {name}", inputs, {"type": "query", "key": literal(name), "value": value}
    if place == "cookie":
        return f"Cookie {name}", inputs, {"type": "header", "key": "Cookie", "value": f"{literal(name)}={value}"}
    if name.lower() == "authorization":
        inputs = {"key": _secret("Authorization", "The header's whole value, with any word such as Bearer in front.")}
    return f"Key in the header {name}", inputs, {"type": "header", "key": literal(name), "value": value}


def _several_keys(schemes: list[Scheme]) -> Way:
    inputs, values = {}, {}
    for number, scheme in enumerate(schemes, 1):
        is_key = scheme.get("type") == "apiKey"
        name = text_of(scheme.get("name"), 100) if is_key else "Authorization"
        inputs[f"key_{number}"] = _secret(name if is_key else "Access token", text_of(scheme.get("description"), 300))
        values[literal(name)] = ("" if is_key else "Bearer ") + input_template(f"key_{number}")
    key = next(iter(values))
    type = "query" if schemes[0].get("in") == "query" else "header"
    return "Keys", inputs, {"type": type, "key": key, "value": values.pop(key), "more": values}


def _oauth_flows(description: Description, scheme: Scheme) -> Iterator[Way]:
    # Swagger gives a scheme one flow, and has other names for them.
    flows = dict_of(scheme.get("flows")) or {text_of(scheme.get("flow")): scheme}
    for title, names in (
        ("Sign in with OAuth 2", ("authorizationCode", "accessCode")),
        ("OAuth 2 client credentials", ("clientCredentials", "application")),
    ):
        flow = dict_of(flows.get(names[0]) or flows.get(names[1]))
        if not flow:
            continue
        scopes = ", ".join(text_of(each, 100) for each in islice(dict_of(flow.get("scopes")), SHOWN_SCOPES))
        inputs = {
            "client_id": Input(title="Client ID", required=True),
            "client_secret": _secret("Client secret", required=False),
            "scope": Input(
                title="Scopes", description=f"With spaces between them, such as: {scopes}" if scopes else ""
            ),
            # The client secret is sent there, so the person sees where that is.
            "token_url": _url_input("Token URL", description, flow.get("tokenUrl")),
        }
        if names[0] == "authorizationCode":
            inputs["authorize_url"] = _url_input("Authorization URL", description, flow.get("authorizationUrl"))
        yield title, inputs, {"type": "oauth2"} | _templates(inputs)


def _url_input(title: str, description: Description, written: Any) -> Input:
    location, mark, query = text_of(written).partition("?")
    url = description.absolute(location) if location else "/"
    return Input(title=title, format="uri", required=True, default=None if url.startswith("/") else url + mark + query)


def _secret(title: str, description: str = "", *, required: bool = True) -> Input:
    return Input(title=title, description=description, format="password", required=required)


def _templates(inputs: dict[str, Input]) -> dict[str, str]:
    return {name: input_template(name) for name in inputs}
