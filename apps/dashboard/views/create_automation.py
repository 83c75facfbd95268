"""The ways to a new automation. Each proposes a document, and accepting it opens the editor on a draft."""

from pathlib import PurePath
from typing import Any
from urllib.parse import urlsplit

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from apps.accounts.models import Role
from apps.automation_services import lifecycle
from apps.automation_services.inspection import Inspection, inspect_source
from apps.automations.models import Automation
from apps.catalogue.lookup import Catalogue
from apps.catalogue.schema import Kind
from apps.common.documents import MAX_BYTES, write_yaml
from apps.common.errors import Invalid
from apps.common.schema import as_list
from apps.dashboard.editor.diagram import diagram_of
from apps.dashboard.editor.form.specs import trigger_specs
from apps.dashboard.editor.signed_state import sign, unsign
from apps.dashboard.editor.tables import Table
from apps.dashboard.forms import errors_on
from apps.dashboard.forms.editor import DraftForm, ImportForm, SourceForm
from apps.dashboard.pages import FORM, POST, SiteRequest, page
from apps.dashboard.repeats import once
from apps.dashboard.views.apps import recipe_cards
from apps.dashboard.views.editor import WANTS_SAMPLES
from apps.expressions.paths import Path
from apps.importing.conversion import DEFAULT_NAME, convert

EMPTY_DOCUMENTS: dict[str, dict[str, Any]] = {
    "Polling an API": {"trigger": {"type": "poll", "url": "https://api.example.com/records"}},
    "A schedule": {"trigger": {"type": "schedule"}, "schedule": {"every": "daily"}},
    "An incoming webhook": {"trigger": {"type": "webhook"}},
    "Run now": {"trigger": {"type": "manual"}},
}


@page(Role.EDITOR, FORM)
def new(request: SiteRequest) -> HttpResponse:
    form = SourceForm(request.actor.account, request.POST or None)
    if form.is_valid():
        source, connection = form.cleaned_data["source"], form.cleaned_data.get("connection") or None
        with errors_on(form):
            try:
                return _show_inspection(request, inspect_source(request.actor, source, connection=connection))
            except Invalid as error:
                form.add_error("source", [each for problems in error.fields.values() for each in problems])
    blanks = {label: sign(definition) for label, definition in EMPTY_DOCUMENTS.items()}
    entries = Catalogue(request.actor.account.pk).entries()
    apps = [(each.app, Kind.EVENT if each.count(Kind.EVENT) else Kind.ACTION) for each in entries]
    context = {"form": form, "apps": apps, "recipes": recipe_cards(), "blanks": blanks}
    return render(request, "dashboard/editor/new.html", context)


def _show_inspection(request: SiteRequest, inspection: Inspection) -> HttpResponse:
    trigger = inspection.trigger
    keys = as_list(trigger.get("key", []))
    paging = trigger_specs()["poll"].fields["pagination"].fields["type"].options
    is_page = "response_changed" in trigger.get("fires_on", ())
    name = _name_for(trigger["url"], is_page=is_page)
    context = {
        "inspection": inspection,
        "is_page": is_page,
        "keys": keys,
        "paging": paging[trigger.get("pagination", {}).get("type", "")],
        "table": Table.of(inspection.records, first=[Path.parse(key) for key in keys]),
        "form": _draft_form({"name": name, "trigger": trigger, "schedule": {"every": "15m"}}),
    }
    return render(request, "dashboard/editor/found.html", context)


def _name_for(url: str, *, is_page: bool) -> str:
    parts = urlsplit(url)
    if is_page:
        return f"Watch {parts.hostname}"[:200]
    subject = next((each for each in reversed(parts.path.split("/")) if each.isalpha()), "records")
    return f"New {subject} from {parts.hostname}"[:200]


def _draft_form(definition: dict[str, Any]) -> DraftForm:
    return DraftForm(initial={"name": definition.get("name"), "proposal": sign(definition)})


@page(Role.EDITOR, FORM)
def from_file(request: SiteRequest) -> HttpResponse:
    form = ImportForm(request.POST or None, request.FILES or None)
    if form.is_valid():
        with errors_on(form):
            file = form.cleaned_data["file"]
            name = PurePath(file.name).stem[:200] if file else DEFAULT_NAME
            imported = convert(form.content(MAX_BYTES), name, actor=request.actor)
            context = {
                "imported": imported,
                "form": _draft_form(imported.definition),
                "yaml": write_yaml(imported.definition),
                "diagram": diagram_of(imported.definition, Catalogue(request.actor.account.pk)),
            }
            return render(request, "dashboard/editor/imported.html", context)
    return render(request, "dashboard/editor/import.html", {"form": form})


@page(Role.EDITOR, POST)
@once
def accept(request: SiteRequest) -> HttpResponse:
    form = DraftForm(request.POST)
    if form.is_valid():
        with errors_on(form):
            definition = {"name": ""} | unsign(form.cleaned_data["proposal"]) | {"name": form.cleaned_data["name"]}
            automation, notices = lifecycle.create(request.actor, definition)
            if "inspected" in request.POST:
                request.session[WANTS_SAMPLES] = automation.pk
            return open_new_draft(request, automation, notices)
    return render(request, "dashboard/editor/proposal.html", {"form": form})


def open_new_draft(request: SiteRequest, automation: Automation, notices: list[str]) -> HttpResponse:
    advice = "Check it over" if automation.definition.get("steps") else "Add a step"
    messages.success(request, " ".join([f"Draft created. {advice}, then test and publish.", *notices]))
    return redirect("dashboard:automation-edit", automation.pk)
