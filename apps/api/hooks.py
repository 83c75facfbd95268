"""URLs that other systems post to. The URL's token is the credential, and a trigger may ask for a signature too."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import wraps
from typing import Any, NamedTuple

from django.conf import settings
from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent
from django.db.models.functions import Coalesce
from django.http import HttpRequest, HttpResponse, JsonResponse, QueryDict
from django.utils import timezone
from django.utils.crypto import constant_time_compare
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from apps.api.errors import not_found, refusal_response
from apps.api.hook_files import SpooledBody, TooLarge, may_hold_files
from apps.automation_services import dropped_webhooks
from apps.automation_services.webhooks import receive, webhook_event
from apps.automations.compiled import CompiledVersion, compiled_version
from apps.automations.models import Automation, Drop
from apps.automations.triggers import WebhookTrigger
from apps.billing.metering import quota_of
from apps.common.db.prepared import Param, PreparedQuery
from apps.common.errors import Conflict, ExecutionError, Invalid, ServiceError
from apps.credentials.loading import LoadedCredentials, load_credentials
from apps.outbound.parsers import parse
from apps.runs.chains import depth_of_webhook
from apps.runs.hook_urls import resume_token
from apps.runs.models import Run
from apps.runs.services import answer


class _SwitchedOff(Conflict):
    def __init__(self) -> None:
        super().__init__("This automation is not switched on with a webhook trigger.")


class _Receiver(NamedTuple):
    pk: str
    keys: dict[str, Any]
    status: str
    version_id: str
    dropped_as: str
    dropped_count: int
    last_dropped_at: datetime | None


# A suspended account's webhooks are stored and wait: many senders never repeat one that is refused.
_receivers = PreparedQuery(
    Automation.unscoped.filter(pk=Param("id"), account__closed_at=None).annotate(
        version_id=Coalesce("published", "draft")
    ),
    _Receiver,
)


def _hook(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    @csrf_exempt
    @require_POST
    @wraps(view)
    def guarded(request: HttpRequest, **parts: str) -> HttpResponse:
        try:
            return view(request, **parts)
        except ServiceError as refusal:
            return refusal_response(refusal)

    return guarded


@contextmanager
def _size_limits() -> Iterator[None]:
    """Turns Django's errors for a request that is too large into a refusal."""
    try:
        yield
    except (RequestDataTooBig, TooManyFieldsSent):
        size, fields = settings.DATA_UPLOAD_MAX_MEMORY_SIZE // 2**20, settings.DATA_UPLOAD_MAX_NUMBER_FIELDS
        raise TooLarge(f"The body is larger than the limit of {size} MB or {fields:,} fields.") from None


@_hook
def webhook(request: HttpRequest, id: str, token: str) -> HttpResponse:
    automation = next(iter(_receivers.rows(id=id)), None)
    if automation is None or not constant_time_compare(token, automation.keys["hook_token"]):
        return not_found(request)
    compiled = compiled_version(automation.version_id)
    credentials = load_credentials([compiled.credential_refs])[compiled.credential_refs]
    try:
        return _take(request, token, automation, compiled, credentials)
    except _SwitchedOff:
        # Its owner has chosen that, and its page says so.
        raise
    except ServiceError as refusal:
        dropped_webhooks.count(automation, Drop.REFUSED, credentials.masker.text(str(refusal)))
        raise


@_size_limits()
def _take(
    request: HttpRequest, token: str, automation: _Receiver, compiled: CompiledVersion, credentials: LoadedCredentials
) -> HttpResponse:
    trigger = compiled.document.trigger
    if not isinstance(trigger, WebhookTrigger):
        raise _SwitchedOff
    # A proxy may repeat the URL, and so the token, in a header of its own.
    headers = {name.lower(): value for name, value in request.headers.items() if token not in value}
    query = _as_object(request.GET) if request.META.get("QUERY_STRING") else {}
    # Microsoft Graph's handshake, like Slack's below, is answered before publishing: a sender is often set up first.
    if proof := query.get("validationToken") or query.get("validationtoken"):
        return HttpResponse(proof, "text/plain; charset=utf-8")

    _refuse_compression(request)
    with ExitStack() as stack:
        spooled = None
        if may_hold_files(request):
            spooled = stack.enter_context(SpooledBody(request, compiled.account_id, credentials.masker))
        if trigger.verify:
            trigger.verify.check(headers, spooled.content if spooled else [_whole_body(request)], credentials.secrets)
            headers.pop((trigger.verify.header or "").lower(), None)
        if spooled is None:
            body = _parsed_body(request, _whole_body(request))
        elif spooled.is_text:
            body = _parsed_body(request, b"".join(spooled.content))
        else:
            body = spooled.record()
        if isinstance(body, dict) and body.get("type") == "url_verification" and "challenge" in body:
            return JsonResponse({"challenge": body["challenge"]})

        if automation.status != Automation.Status.ACTIVE:
            raise _SwitchedOff
        quota_of(compiled.account_id, timezone.now()).require_storage()
        event = webhook_event(body, headers, query, depth_of_webhook(request.headers))
        reception = receive(compiled, event, credentials.masker, spooled.files if spooled else ())
    if reception.outcome == "filtered":
        dropped_webhooks.count(automation, Drop.FILTERED, reception.rejection)
    else:
        dropped_webhooks.clear(automation)
    return JsonResponse({"id": reception.run_id, "outcome": reception.outcome}, status=202)


@_hook
@_size_limits()
def resume(request: HttpRequest, id: str, token: str) -> HttpResponse:
    run = Run.unscoped.select_related("automation").filter(pk=id).first()
    if run is None or not constant_time_compare(token, resume_token(id, run.automation.keys)):
        return not_found(request)
    _refuse_compression(request)
    answer(run, _parsed_body(request, _whole_body(request)))
    return JsonResponse({"id": id}, status=202)


def _parsed_body(request: HttpRequest, body: bytes) -> Any:
    content_type = request.headers.get("Content-Type", "")
    format = next((name for name in ("json", "xml", "csv") if name in (request.content_type or "")), None)
    try:
        # Senders often label JSON as a form or as text.
        return parse(body, format or "json", content_type)
    except ExecutionError as failure:
        if format:
            raise Invalid.at("", str(failure)) from None
    if request.content_type in ("application/x-www-form-urlencoded", "multipart/form-data"):
        if request.FILES:
            raise Invalid.at("", "A waiting run cannot take files.")
        return _as_object(request.POST)
    return parse(body, "text", content_type)


def _as_object(pairs: QueryDict) -> dict[str, Any]:
    return {name: values if len(values) > 1 else values[0] for name, values in pairs.lists()}


def _refuse_compression(request: HttpRequest) -> None:
    if request.headers.get("Content-Encoding", "").lower() not in ("", "identity"):
        raise Invalid.at("", "Send the body without compression.")


def _whole_body(request: HttpRequest) -> bytes:
    expected = int(request.headers.get("Content-Length") or 0)
    if len(request.body) < expected:
        raise Invalid.at("", "The body was cut short.")
    return request.body
