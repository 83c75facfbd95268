"""Logging in for the token of a `session` connection."""

import re
from collections.abc import Iterator
from typing import Any

from asgiref.sync import sync_to_async

from apps.common.errors import ExecutionError
from apps.credentials.loading import CredentialRefs, LoadedCredentials, credentials_for
from apps.credentials.masking import Masker
from apps.credentials.models import Connection
from apps.credentials.schema import Session
from apps.expressions.paths import Path
from apps.expressions.scope import Scope
from apps.outbound.client import HttpClient
from apps.outbound.render import RequestTemplate
from apps.outbound.response import OutboundResponse, read_body

_QUOTED_BYTES = 300


async def log_in(
    connection: Connection, session: Session, credentials: LoadedCredentials, http_client: HttpClient
) -> tuple[str, Any]:
    """The token, and for how many seconds it lasts if that is known. Raises ExecutionError."""
    login = session.login
    template = RequestTemplate(login, login.url)
    refs = CredentialRefs.of(connection.account_id, template.secret_names)
    own = await sync_to_async(credentials_for)(refs)
    credentials.hide(*own.secrets.values())
    request = await template.render(Scope(connection.account_id, {}, secrets=own.secrets), own.secret_hosts)

    # A log-in form sets its cookie with a redirect.
    usual_codes = range(200, 300 if session.token_from == "body" else 400)
    success_codes = login.success_codes or usual_codes
    response = await http_client.send(connection.with_certificates(request), keep=success_codes)
    if response.status not in success_codes:
        # A password may go by any name, so nothing that was sent is quoted back.
        sent = _texts_in([login.json_, login.form, login.multipart, login.query, login.headers, login.body])
        quoted = _start_of(response, credentials.masker.including(*sent))
        raise ExecutionError(f"Its log-in answered {response.status}. {quoted}".strip())

    needs_body = session.token_from == "body" or isinstance(session.expires_in, str)
    body = (await read_body(response, login)).value if needs_body else None
    token = _token_in(session, response, body)
    if isinstance(token, bool) or not isinstance(token, str | int) or not token:
        raise ExecutionError(
            f"Its log-in answered {response.status}, with no `{session.token}` in the {session.token_from}."
        )
    if isinstance(session.expires_in, str):
        return str(token), Path.parse(session.expires_in).get(body)
    return str(token), session.expires_in


def _token_in(session: Session, response: OutboundResponse, body: Any) -> Any:
    if session.token_from == "header":
        return response.headers.get(session.token)
    if session.token_from == "cookie":
        # Servers often clear the cookie first, so the last one counts.
        values = re.findall(rf"(?:^|, ){re.escape(session.token)}=([^;,]*)", response.headers.get("set-cookie", ""))
        return values[-1] if values else None
    return Path.parse(session.token).get(body)


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(each)


def _start_of(response: OutboundResponse, masker: Masker) -> str:
    start = masker.excerpt(response.body, _QUOTED_BYTES).decode(errors="replace")
    return " ".join(masker.sent(start).split())
