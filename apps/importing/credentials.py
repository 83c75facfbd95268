"""Taking the credentials that were written into a workflow out of its automation."""

import re
from typing import Any

from apps.automation_services.written_credentials import CONTEXT_VALUE, hosts_of, replacer_for, requests_in
from apps.common import jsontext
from apps.common.schema import as_list
from apps.credentials.detection import CredentialReplacer, holds_credential
from apps.credentials.found import FoundSecrets
from apps.importing.options import Options, with_texts

_REQUEST_KEYS = ("url", "headers", "query", "json", "form", "body")


def replace_credentials(definition: dict[str, Any], found: FoundSecrets, workflow: Options) -> None:
    """Puts a secret's placeholder in the place of each credential in a valid document."""
    context = definition.get("context") or {}
    private = {name: value for name, value in context.items() if _is_private(name, value)}
    for request in requests_in(definition):
        replacer = replacer_for(found, hosts_of(as_list(request["url"]), context))
        _write_out(private, request, replacer)
        replacer.request(request)
    rest = jsontext.dumps(definition | {"context": None}).decode()
    for name in private:
        if re.search(rf"\bcontext\.{re.escape(name)}\b", rest):
            workflow.remark(f"context.{name}", "An expression reads this credential, so it stays in the clear.")
        else:
            del context[name]
            workflow.remark(f"context.{name}", "It is a credential, so requests take it from a secret.")


def _is_private(name: str, value: Any) -> bool:
    """Whether a value of `context` is a credential, or a URL with one in its path."""
    if isinstance(value, str) and "://" in value:
        return CredentialReplacer(lambda label, token: "").path(value) != value
    return holds_credential(name, value)


def _write_out(private: dict[str, str], request: dict[str, Any], replacer: CredentialReplacer) -> None:
    """Has a request name these values of `context` as secrets, since expressions cannot read one."""

    def replace(reference: re.Match) -> str:
        name = reference[1]
        if name not in private:
            return reference[0]
        if "://" in private[name]:
            return replacer.path(private[name])
        return replacer.secret(name, private[name])

    for key in request.keys() & _REQUEST_KEYS:
        request[key] = with_texts(request[key], lambda text: CONTEXT_VALUE.sub(replace, text))
