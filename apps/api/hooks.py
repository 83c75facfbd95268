"""URLs that other systems post to. The URL's token is the credential, and a trigger may ask for a signature too."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from django.conf import settings
from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent
from django.db import Error as DatabaseError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods, require_POST

from apps.api.errors import error_response, not_found, refusal_response
from apps.api.hook_files import SpooledBody, TooLarge, may_hold_files
from apps.api.hook_forms import url_encoded
from apps.automation_services import webhooks
from apps.automation_services.webhooks import Receiver
from apps.common import jsontext
from apps.common.db.batcher import DbBatcher
from apps.common.db.outages import is_outage, log_outage
from apps.common.errors import ExecutionError, Invalid, ServiceError
from apps.credentials.masking import Masker
from apps.outbound.parsers import parse
from apps.runs.chains import depth_of_webhook
from apps.runs.hook_urls import resume_token
from apps.runs.models import Run, Status
from apps.runs.resuming import answer, require_answerable

# This much is parsed in a few milliseconds: in any format, and as JSON.
LARGEST_QUICK_BODY = 32 * 1024
LARGEST_QUICK_JSON = 256 * 1024


def is_quick(request: HttpRequest) -> bool:
    """Whether `webhook` would hardly block. For a large body or a file, it needs an event loop to itself."""
    limit = LARGEST_QUICK_JSON if _declared_format(request) == "json" else LARGEST_QUICK_BODY
    return int(request.META.get("CONTENT_LENGTH") or 0) <= limit and not may_hold_files(request)


@csrf_exempt
@require_POST
async def webhook(request: HttpRequest, id: str, token: str, batcher: DbBatcher | None = None) -> HttpResponse:
    batcher = batcher or DbBatcher()
    try:
        receiver = await webhooks.find_receiver(id, token, batcher)
        if receiver is None:
            return not_found(request)
        try:
            with _as_refusals():
                return await _accept(request, token, receiver, batcher)
        except ServiceError as refusal:
            await webhooks.count_refusal(receiver, refusal)
            raise
    except ServiceError as refusal:
        return refusal_response(refusal)
    except DatabaseError as error:
        if not is_outage(error):
            raise
        log_outage(error)
        return error_response(503, "database_unavailable", "The database is not answering. Send the webhook again.")


async def _accept(request: HttpRequest, token: str, receiver: Receiver, batcher: DbBatcher) -> HttpResponse:
    trigger, credentials = receiver.trigger, receiver.credentials
    # A proxy may repeat the URL, and so the token, in a header of its own.
    headers = {name.lower(): value for name, value in request.headers.items() if token not in value}
    query_string = request.META.get("QUERY_STRING")
    query = url_encoded(query_string.encode("latin-1")) if query_string else {}
    # Microsoft Graph's handshake, like Slack's below, is answered before publishing: a sender is often set up first.
    if proof := query.get("validationToken") or query.get("validationtoken"):
        return HttpResponse(proof, "text/plain; charset=utf-8")

    _refuse_compression(request)
    with ExitStack() as stack:
        spooled = None
        if may_hold_files(request):
            spooled = stack.enter_context(SpooledBody(request, receiver.compiled.account_id, credentials.masker))
        if trigger.verify:
            trigger.verify.check(headers, spooled.content if spooled else [request.body], credentials.secrets)
            headers.pop((trigger.verify.header or "").lower(), None)
        body = _record(request, spooled)
        if isinstance(body, dict) and body.get("type") == "url_verification" and "challenge" in body:
            return _json({"challenge": body["challenge"]}, 200)

        receiver.require_readiness()
        event = webhooks.webhook_event(body, headers, query, depth_of_webhook(request.headers))
        reception = await webhooks.receive(receiver, event, batcher, spooled.files if spooled else ())
    return _json({"id": reception.run_id, "outcome": reception.outcome}, 202)


@csrf_exempt
@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def resume(request: HttpRequest, id: str, token: str, asker: str | None = None) -> HttpResponse:
    run = Run.unscoped.select_related("automation").filter(pk=id).first()
    if run is None or not constant_time_compare(token, resume_token(id, run.automation.keys, asker)):
        return not_found(request)
    if request.method != "POST" or "approve" in request.GET:
        return _approval_page(request, run, asker)
    try:
        with _as_refusals():
            _refuse_compression(request)
            answer(run, _value(request, run), asker)
    except ServiceError as refusal:
        return refusal_response(refusal)
    return _json({"id": id}, 202)


def _value(request: HttpRequest, run: Run) -> Any:
    if not may_hold_files(request):
        return _record(request, None)
    with SpooledBody(request, run.account_id, Masker([])) as spooled:
        value = _record(request, spooled)
        if spooled.files:
            raise Invalid.at("", "A waiting run cannot take files.")
        return value


def _approval_page(request: HttpRequest, run: Run, asker: str | None) -> HttpResponse:
    """The page for a person who follows the link. Only its button approves, because mail scanners follow links too."""
    is_approving = request.method == "POST"
    try:
        if is_approving:
            answer(run, {"approved": True}, asker)
        else:
            require_answerable(run, asker)
    except ServiceError as refusal:
        status = refusal_response(refusal).status_code if is_approving else 200
        return render(request, "resume.html", {"refusal": str(refusal)}, status=status)
    return render(request, "resume.html", {"is_approved": is_approving, "has_failed": run.status == Status.FAILED})


def _json(content: dict[str, Any], status: int) -> HttpResponse:
    return HttpResponse(jsontext.dumps(content), "application/json", status)


@contextmanager
def _as_refusals() -> Iterator[None]:
    """Turns Django's errors for a request that is too large into refusals."""
    try:
        yield
    except (RequestDataTooBig, TooManyFieldsSent):
        size, fields = settings.DATA_UPLOAD_MAX_MEMORY_SIZE // 2**20, settings.DATA_UPLOAD_MAX_NUMBER_FIELDS
        raise TooLarge(f"The body is larger than the limit of {size} MB or {fields:,} fields.") from None


def _declared_format(request: HttpRequest) -> str | None:
    for name in ("json", "xml", "csv"):
        if name in (request.content_type or ""):
            return name
    return None


def _record(request: HttpRequest, spooled: SpooledBody | None) -> Any:
    if spooled is None:
        return _parsed_body(request, request.body)
    return _parsed_body(request, spooled.text()) if spooled.is_text else spooled.record()


def _parsed_body(request: HttpRequest, body: bytes) -> Any:
    content_type, format = request.META.get("CONTENT_TYPE", ""), _declared_format(request)
    try:
        # Senders often label JSON as a form or as text.
        return parse(body, format or "json", content_type)
    except ExecutionError as failure:
        if format:
            raise Invalid.at("", str(failure)) from None
    if request.content_type == "application/x-www-form-urlencoded":
        return url_encoded(body, content_type)
    return parse(body, "text", content_type)


def _refuse_compression(request: HttpRequest) -> None:
    if request.META.get("HTTP_CONTENT_ENCODING", "").lower() not in ("", "identity"):
        raise Invalid.at("", "Send the body without compression.")
