"""Manage account: its settings, API keys, audit log, export and deletion."""

from django.contrib import messages
from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from apps.account_services.delete_account import close_account
from apps.account_services.export import export_account
from apps.accounts import api_keys
from apps.accounts.models import ApiKey, AuditEntry, Role
from apps.accounts.services import update_account
from apps.common.jsontext import storable
from apps.common.paging import page_of
from apps.dashboard.forms import errors_on
from apps.dashboard.forms.accounts import AccountForm, ApiKeyForm, DeletionForm
from apps.dashboard.pages import FORM, POST, SiteRequest, page
from apps.dashboard.repeats import once

AUDIT_PAGE = 50


@page(Role.VIEWER, FORM)
def general(request: SiteRequest) -> HttpResponse:
    account = request.actor.account
    form = AccountForm(request.POST or None, initial={"name": account.name, "timezone": account.effective_timezone})
    if form.is_valid():
        with errors_on(form):
            update_account(request.actor, **form.cleaned_data)
            messages.success(request, "Saved.")
            return redirect("dashboard:account")
    return render(request, "dashboard/accounts/general.html", {"form": form, "account": account})


@page(Role.OWNER, POST, even_if_suspended=True)
def export(request: SiteRequest) -> StreamingHttpResponse:
    disposition = f'attachment; filename="pollwright-{timezone.localdate()}.jsonl"'
    lines = export_account(request.actor)
    return StreamingHttpResponse(lines, content_type="application/jsonl", headers={"Content-Disposition": disposition})


@page(Role.OWNER, FORM, even_if_suspended=True)
def delete(request: SiteRequest) -> HttpResponse:
    name = request.actor.account.name
    form = DeletionForm(request.POST or None, name)
    if form.is_valid():
        with errors_on(form):
            close_account(request.actor)
            messages.success(request, f"{name} has been deleted.")
            return redirect("dashboard:home")
    return render(request, "dashboard/accounts/delete.html", {"form": form})


@page(Role.OWNER)
def keys(request: SiteRequest) -> HttpResponse:
    rows = ApiKey.objects.of(request.actor.account).select_related("created_by").order_by("-pk")
    return render(request, "dashboard/accounts/keys.html", {"keys": rows})


@page(Role.OWNER, FORM)
@once
def new_key(request: SiteRequest) -> HttpResponse:
    form = ApiKeyForm(request.POST or None)
    if form.is_valid():
        token = api_keys.issue_key(request.actor, **form.cleaned_data)
        context = {"token": token, "url": request.build_absolute_uri("/api/v1/automations")}
        return render(request, "dashboard/accounts/key_issued.html", context)
    return render(request, "dashboard/accounts/key_new.html", {"form": form})


@page(Role.OWNER, FORM, of=ApiKey)
def revoke_key(request: SiteRequest, key: ApiKey) -> HttpResponse:
    if request.method == "POST":
        api_keys.revoke_key(request.actor, key)
        messages.success(request, f"{key.name} has been revoked.")
        return redirect("dashboard:api-keys")
    return render(request, "dashboard/accounts/key_revoke.html", {"key": key})


@page(Role.OWNER)
def audit_log(request: SiteRequest) -> HttpResponse:
    entries = AuditEntry.objects.of(request.actor.account)
    shown, older = page_of(entries, AUDIT_PAGE, storable(request.GET.get("before", "")))
    return render(request, "dashboard/accounts/audit.html", {"entries": shown, "older": older})
