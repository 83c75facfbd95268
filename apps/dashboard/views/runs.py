"""The pages that list and show runs."""

from typing import Any

from django.core.paginator import Paginator
from django.http import FileResponse, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from apps.automation_services.health import health_of
from apps.automations.models import Automation, Version
from apps.common.jsontext import storable
from apps.dashboard.forms.runs import RunFilterForm
from apps.dashboard.pages import FORM, SiteRequest, page
from apps.outbound.uploads import UNKNOWN_TYPE
from apps.polling.explain import explain as explain_record
from apps.runs import reports
from apps.runs.files import as_download
from apps.runs.models import UNDER_WAY, UNFINISHED, Run, StoredFile
from apps.runs.queries import RunPage, RunQuery
from apps.runs.resuming import is_for_callback, waits_without_value
from apps.search.queries import search_runs

RUNS_SHOWN = 50
RUNS_IN_DIALOG = 10
STEPS_SHOWN = 100


@page()
def account_runs(request: SiteRequest) -> HttpResponse:
    names = dict(Automation.objects.of(request.actor.account).order_by("name").values_list("pk", "name"))
    if (chosen := request.GET.get("automation")) in names:
        filters = {name: request.GET.get(name) for name in ("status", "search") if request.GET.get(name)}
        return redirect(reverse("dashboard:automation-runs", args=[chosen], query=filters))
    context = _listing(request, None)
    return render(request, "dashboard/runs/account.html", context | {"names": names})


@page(of=Automation)
def automation_runs(request: SiteRequest, automation: Automation) -> HttpResponse:
    context = _listing(request, automation) | {"automation": automation, "health": health_of(automation)}
    return render(request, "dashboard/runs/automation.html", context)


def _listing(request: SiteRequest, automation: Automation | None) -> dict[str, Any]:
    form, found = RunFilterForm(request.GET), RunPage([], None)
    if form.is_valid():
        found = search_runs(form.query(request.actor.account.pk, automation), form.cleaned_data["search"], RUNS_SHOWN)
    is_partial = found.next and len(found.runs) < RUNS_SHOWN
    return {"form": form, "runs": found.runs, "older": found.next, "is_partial": is_partial}


@page(of=Automation)
def poll_runs(request: SiteRequest, automation: Automation, poll_id: str) -> HttpResponse:
    runs = search_runs(RunQuery(automation.account_id, automation), poll_id, RUNS_IN_DIALOG).runs
    is_live = any(each.status in UNDER_WAY for each in runs)
    return render(request, "dashboard/runs/_of_poll.html", {"runs": runs, "is_live": is_live})


@page(of=Run.unscoped.select_related("automation"))
def run(request: SiteRequest, run: Run) -> HttpResponse:
    detail = reports.detail(run)
    waits = waits_without_value(run)
    wait = next((step["id"] for step in detail["steps"] if step["id"] in waits), None)
    context = {
        "run": run,
        "detail": detail,
        "status_in_words": reports.describe_status(run),
        # A template would take a changed field called `items` for the method.
        "changes": list(detail["event"]["changes"].items()),
        "version": Version.objects.of(run.account_id).defer("source").filter(pk=run.version_id).first(),
        "steps": Paginator(detail["steps"], STEPS_SHOWN).get_page(request.GET.get("page")),
        "timed_out_steps": [step["id"] for step in detail["steps"] if step["timed_out"] and step["type"] == "poll"],
        "is_unfinished": run.status in UNFINISHED,
        "wait_to_approve": wait,
        "is_for_callback": wait is not None and is_for_callback(run, wait),
    }
    return render(request, "dashboard/runs/run.html", context)


@page(of=StoredFile.unscoped.filter(delete_after=None))
def download(request: SiteRequest, file: StoredFile) -> FileResponse:
    # Under its own type, a tenant's file could be loaded as one of this site's scripts or styles.
    return as_download(file, UNKNOWN_TYPE)


@page(methods=FORM, of=Automation)
def explain(request: SiteRequest, automation: Automation) -> HttpResponse:
    # A link gives a key. The form posts, because a pasted record may be too large for a URL.
    key = (request.POST or request.GET).get("key", "")
    answer = explain_record(automation, key) if key.strip() else None
    return render(
        request, "dashboard/runs/explain.html", {"automation": automation, "key": storable(key), "answer": answer}
    )
