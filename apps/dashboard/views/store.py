"""The page of the values that `store` steps keep."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from apps.accounts.models import Role
from apps.automation_services import stored_values
from apps.automations.models import Automation
from apps.common.jsontext import storable
from apps.common.paging import page_of
from apps.common.wording import counted
from apps.dashboard.pages import FORM, SiteRequest, page
from apps.runs.models import StoreScope

ENTRIES_SHOWN = 50


@page(of=Automation)
def store(request: SiteRequest, automation: Automation) -> HttpResponse:
    scope, search = _scope(request), storable(request.GET.get("search", "").strip())
    entries = stored_values.entries_of(automation, scope, search)
    shown, older = page_of(entries, ENTRIES_SHOWN, storable(request.GET.get("before", "")))
    context = {
        "automation": automation,
        "scope": scope,
        "scopes": StoreScope.choices,
        "search": search,
        "entries": [stored_values.entry_as_data(entry) for entry in shown],
        "older": older,
    }
    return render(request, "dashboard/store/store.html", context)


@page(Role.EDITOR, FORM, of=Automation)
def delete(request: SiteRequest, automation: Automation) -> HttpResponse:
    key = storable(request.GET.get("key", ""))
    if request.method != "POST":
        return render(request, "dashboard/store/delete.html", {"key": key})
    return _deleted(request, automation, stored_values.delete_value(request.actor, automation, _scope(request), key))


@page(Role.EDITOR, FORM, of=Automation)
def clear(request: SiteRequest, automation: Automation) -> HttpResponse:
    if request.method != "POST":
        return render(request, "dashboard/store/clear.html", {"scope": _scope(request)})
    return _deleted(request, automation, stored_values.clear(request.actor, automation, _scope(request)))


def _scope(request: SiteRequest) -> str:
    return (StoreScope.ACCOUNT if request.GET.get("scope") == StoreScope.ACCOUNT else StoreScope.AUTOMATION).value


def _deleted(request: SiteRequest, automation: Automation, count: int) -> HttpResponse:
    messages.success(request, f"Deleted {counted(count, 'value')}.")
    return redirect(reverse("dashboard:automation-store", args=[automation.pk], query={"scope": _scope(request)}))
