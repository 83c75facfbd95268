"""The editor: its page, and the small requests that the page makes while someone types."""

from datetime import timedelta
from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from apps.accounts.models import Role
from apps.automation_services import lifecycle
from apps.automation_services.on_demand import MAX_TEST_RECORDS, run_test
from apps.automation_services.scheduling import with_next_fire
from apps.automations.compiled import compiled_version, compiled_versions
from apps.automations.models import Automation
from apps.automations.notices import standing_notices
from apps.billing.metering import quota_of
from apps.common.errors import Conflict, Invalid, ServiceError
from apps.common.ids import first_id_at
from apps.dashboard.banner import banner_context
from apps.dashboard.editor.diff import differences
from apps.dashboard.editor.form.lists import Rows, StepGroup
from apps.dashboard.editor.previews import previews
from apps.dashboard.editor.samples import fetch_samples
from apps.dashboard.editor.signed_state import sign
from apps.dashboard.editor.state import FORMS, YAML, EditorState
from apps.dashboard.htmx import is_htmx
from apps.dashboard.pages import FORM, POST, SiteRequest, page
from apps.runs.models import FINISHED, Run
from apps.schedules.zones import zone_names

# In the session: the automation whose editor should fetch samples as it opens.
WANTS_SAMPLES = "wants_samples"

AUTOMATIONS = Automation.unscoped.select_related("account", "draft", "published")


@page(methods=FORM, of=with_next_fire(AUTOMATIONS))
def edit(request: SiteRequest, automation: Automation) -> HttpResponse:
    editor = EditorState(automation, request.POST, request.GET.get("tab", FORMS))
    outcome: dict[str, Any] = {}
    if request.method == "POST":
        request.actor.require(Role.EDITOR)
        try:
            outcome = _handle_button(request, editor, request.POST.get("do", "save"))
        except Invalid as error:
            editor.show_errors(error)
        except Conflict:
            outcome = _conflict(editor)
    if outcome.get("is_published"):
        response = redirect("dashboard:automation", automation.pk)
        response["X-Saved"] = "true"
        return response
    live = compiled_versions([automation.current_id]).get(automation.current_id)
    context = banner_context(automation, live) | {
        "editor": editor,
        "previews": previews(editor),
        "zones": zone_names(),
        "wants_samples": request.session.pop(WANTS_SAMPLES, None) == automation.pk,
    }
    template = "dashboard/editor/edit_fragment.html" if is_htmx(request) else "dashboard/editor/edit.html"
    return render(request, template, context | outcome)


def _handle_button(request: SiteRequest, editor: EditorState, button: str) -> dict[str, Any]:
    """Does what the pressed button asks, and returns the template's context for the outcome."""
    if button in (FORMS, YAML):
        editor.switch_to(button)
        return {}
    if button == "overwrite":
        editor.draft_id = request.POST.get("theirs", "")
    notices = editor.save(request.actor)
    notices += standing_notices(
        compiled_version(editor.automation.draft_id), quota_of(request.actor.account.pk, timezone.now())
    )
    try:
        if button == "test":
            return {"notices": notices, "test": _test(request, editor)}
        if button == "publish":
            # The confirmation names the draft, so that it does not carry over to a further edit.
            is_confirmed = request.POST.get("confirmed") == editor.automation.draft_id
            if not is_confirmed and lifecycle.looser_filter_notice(editor.automation):
                return {"notices": notices, "needs_confirmation": True}
            notices = lifecycle.publish(request.actor, editor.automation)
            messages.success(request, " ".join(["Published.", *notices]))
            return {"is_published": True}
    except ServiceError as error:
        return {"notices": notices, "error": f"The draft is saved. {error}"}
    messages.success(request, "Draft saved.")
    return {"notices": notices}


def _test(request: SiteRequest, editor: EditorState) -> dict[str, Any]:
    automation, earliest = editor.automation, first_id_at("run", timezone.now() - timedelta(seconds=1))
    result = run_test(request.actor, automation, input=editor.test_input())
    if isinstance(result, Run):
        return _progress([result])
    return {"poll": result} | _progress(list(automation.runs.filter(pk__gte=earliest, poll_id=result["id"])))


def _progress(runs: list[Run]) -> dict[str, Any]:
    return {
        "runs": sorted(runs, key=lambda run: run.pk),
        "is_unfinished": any(run.status not in FINISHED for run in runs),
    }


def _conflict(editor: EditorState) -> dict[str, Any]:
    """The context for asking whether to overwrite a draft that someone else has saved."""
    theirs = editor.automation.draft
    if theirs.pk == editor.draft_id:
        raise Conflict("The automation has been deleted.")
    return {"theirs": theirs, "differences": differences(editor.automation.definition, editor.definition())}


@page(of=Automation)
def test_progress(request: SiteRequest, automation: Automation) -> HttpResponse:
    named = [each for each in request.GET.getlist("run")[:MAX_TEST_RECORDS] if each.isidentifier()]
    context = {"automation": automation, "test": _progress(list(automation.runs.filter(pk__in=named)))}
    return render(request, "dashboard/editor/test_runs.html", context)


@page(Role.EDITOR, POST, of=AUTOMATIONS)
def preview(request: SiteRequest, automation: Automation) -> HttpResponse:
    editor = EditorState(automation, request.POST)
    return render(request, "dashboard/editor/previews.html", {"editor": editor, "previews": previews(editor)})


@page(Role.EDITOR, POST, of=AUTOMATIONS)
def samples(request: SiteRequest, automation: Automation) -> HttpResponse:
    editor, problem = EditorState(automation, request.POST), ""
    try:
        editor.signed_samples = sign(fetch_samples(request.actor, editor.best_guess()))
    except ServiceError as error:
        editor.signed_samples = ""
        problem = str(error)
    return render(request, "dashboard/editor/samples.html", {"editor": editor, "problem": problem})


@page(Role.EDITOR, POST, of=AUTOMATIONS)
def new_row(request: SiteRequest, automation: Automation) -> HttpResponse:
    """The HTML of a row to add to a list."""
    form = EditorState(automation, request.POST).form
    rows = form.find(request.POST.get("list", ""), Rows)
    context = {"automation": automation, "rows": rows, "row": rows.new_row(form, request.POST.get("choice", ""))}
    return render(request, "dashboard/editor/fields/row.html", context | {"is_new": True})


@page(Role.EDITOR, POST, of=AUTOMATIONS)
def step_controls(request: SiteRequest, automation: Automation) -> HttpResponse:
    """The fields of a step that was folded away in a long list."""
    step = EditorState(automation, request.POST).form.find(request.POST.get("step", ""), StepGroup)
    context = {"automation": automation, "field": step, "unlabelled": True}
    return render(request, "dashboard/editor/fields/group.html", context)
