"""Manage account: what the assistant sends to a language model, and the switch for that."""

from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from apps.accounts.models import Role
from apps.assistant.llm.access import allow_language_model
from apps.billing.tokens import tokens_used
from apps.dashboard.pages import FORM, SiteRequest, page


@page(Role.VIEWER, FORM)
def language_model(request: SiteRequest) -> HttpResponse:
    account = request.actor.account
    if request.method == "POST":
        allow_language_model(request.actor, request.POST.get("switch") == "on")
        messages.success(request, "Saved.")
        return redirect("dashboard:language-model")
    context = {"account": account, "model": settings.LLM_MODEL, "host": settings.LLM_HOST, "used": tokens_used(account)}
    return render(request, "dashboard/accounts/language_model.html", context)
