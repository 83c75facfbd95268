"""Manage account: where alerts go, and the latest of them."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from apps.accounts.models import Role
from apps.dashboard.forms import errors_on
from apps.dashboard.forms.accounts import AlertsForm
from apps.dashboard.pages import FORM, POST, SiteRequest, page
from apps.operations.alerts.preferences import change_settings, read_settings
from apps.operations.alerts.sending import send_test
from apps.operations.models import Alert

SHOWN = 20


@page(Role.OWNER, FORM)
def alerts(request: SiteRequest) -> HttpResponse:
    preferences = read_settings(request.actor)
    form = AlertsForm(
        request.POST or None, initial={"email": preferences.email, "webhook_url": preferences.webhook_url}
    )
    if form.is_valid():
        with errors_on(form):
            change_settings(request.actor, **form.cleaned_data)
            messages.success(request, "Saved.")
            return redirect("dashboard:alerts")
    latest = Alert.objects.of(request.actor.account).order_by("-pk")[:SHOWN]
    context = {"form": form, "preferences": preferences, "alerts": latest}
    return render(request, "dashboard/accounts/alerts.html", context)


@page(Role.OWNER, POST)
def test(request: SiteRequest) -> HttpResponse:
    send_test(request.actor, timezone.now())
    messages.success(request, "The webhook took the test alert.")
    return redirect("dashboard:alerts")
