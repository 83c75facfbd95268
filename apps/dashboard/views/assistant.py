"""The chat panel. A person has one conversation in each account, which follows them from page to page."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from apps.accounts.rates import spend
from apps.assistant.models import Conversation
from apps.assistant.services import conversations_of, respond
from apps.automations.models import Automation
from apps.common.durations import MINUTE
from apps.common.errors import ServiceError
from apps.common.jsontext import storable
from apps.dashboard.pages import POST, SiteRequest, page

MESSAGES_A_MINUTE = 60
SHOWN_EXCHANGES = 20


class MessageForm(forms.Form):
    message = forms.CharField()
    # The automation under discussion, and the one whose page the panel is on.
    automation = forms.CharField(required=False)
    page = forms.CharField(required=False)


@page()
def history(request: SiteRequest) -> HttpResponse:
    conversation = _latest(request)
    subject = _automation(request, storable(request.GET.get("page", "")))
    exchanges = []
    if conversation:
        exchanges = list(conversation.exchanges.order_by("-pk")[:SHOWN_EXCHANGES])
        subject = subject or conversation.automation
    return render(request, "dashboard/assistant/history.html", {"exchanges": exchanges[::-1], "subject": subject})


@page(methods=POST)
def say(request: SiteRequest) -> HttpResponse:
    form = MessageForm(request.POST)
    if not form.is_valid():
        raise ServiceError("Type a message first.")
    spend(f"assistant:{request.user.pk}", MESSAGES_A_MINUTE, MINUTE, "That is a lot of messages. Wait a minute.")
    asked = form.cleaned_data
    subject = _automation(request, asked["automation"])
    if asked["automation"] and subject is None:
        raise ServiceError("That automation has been deleted. Reload the page.")
    reply = respond(request.actor, asked["message"], subject, _latest(request))
    if reply.applied and asked["page"] and not _automation(request, asked["page"]):
        messages.success(request, reply.text)
        return redirect("dashboard:home")
    context = {"message": asked["message"], "reply": reply, "subject": reply.automation}
    response = render(request, "dashboard/assistant/reply.html", context)
    if reply.applied:
        response["HX-Trigger"] = "assistant:applied"
    return response


def _latest(request: SiteRequest) -> Conversation | None:
    return conversations_of(request.actor).order_by("-updated_at").first()


def _automation(request: SiteRequest, id: str) -> Automation | None:
    if not id:
        return None
    return Automation.objects.of(request.actor.account).filter(pk=id).first()
