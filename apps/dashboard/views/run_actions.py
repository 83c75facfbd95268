"""The buttons that act on one run, or on many of an automation's."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from apps.accounts.models import Role
from apps.automations.models import Automation
from apps.common.wording import counted
from apps.dashboard.forms import errors_on
from apps.dashboard.forms.runs import ApproveForm, ReplayForm, RetryForm
from apps.dashboard.pages import FORM, POST, SiteRequest, back, page
from apps.dashboard.repeats import once
from apps.runs import resuming, services
from apps.runs.models import Run


@page(Role.EDITOR, POST, of=Run)
def retry(request: SiteRequest, run: Run) -> HttpResponse:
    services.retry(request.actor, run)
    messages.success(request, "The run goes on from the step that failed.")
    return redirect("dashboard:run", run.pk)


@page(Role.EDITOR, FORM, of=Run)
def cancel(request: SiteRequest, run: Run) -> HttpResponse:
    if request.method != "POST":
        return render(request, "dashboard/runs/cancel.html")
    services.cancel(request.actor, run)
    return redirect("dashboard:run", run.pk)


@page(Role.EDITOR, FORM, of=Run)
@once
def approve(request: SiteRequest, run: Run) -> HttpResponse:
    # The wait that the page showed. Someone else may end it meanwhile, and the run go on to another.
    wait = request.GET.get("wait")
    is_for_callback = wait in resuming.waits_without_value(run) and resuming.is_for_callback(run, wait)
    form = ApproveForm(request.POST or None, initial={"value": ""} if is_for_callback else None)
    if form.is_valid():
        with errors_on(form):
            resuming.resume(request.actor, run, wait=wait, **form.cleaned_data)
            messages.success(request, "The run has its value, and goes on.")
            return redirect("dashboard:run", run.pk)
    context = {"form": form, "wait": wait, "is_for_callback": is_for_callback}
    return render(request, "dashboard/runs/approve.html", context)


@page(Role.EDITOR, FORM, of=Run)
@once
def replay(request: SiteRequest, run: Run) -> HttpResponse:
    form = ReplayForm(request.POST if request.method == "POST" else None, run)
    if form.is_valid():
        with errors_on(form):
            new = services.replay(request.actor, run, **form.cleaned_data)
            messages.success(request, "This is the new run.")
            return redirect("dashboard:run", new.pk)
    return render(request, "dashboard/runs/replay.html", {"form": form})


@page(Role.EDITOR, FORM, of=Automation)
def retry_failed(request: SiteRequest, automation: Automation) -> HttpResponse:
    form = RetryForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        return _report_count(request, "Retrying", services.retry_failed(request.actor, automation, **form.cleaned_data))
    return render(request, "dashboard/runs/retry_failed.html", {"form": form})


@page(Role.EDITOR, FORM, of=Automation)
def cancel_failed(request: SiteRequest, automation: Automation) -> HttpResponse:
    if request.method != "POST":
        return render(request, "dashboard/runs/cancel_failed.html")
    return _report_count(request, "Cancelled", services.cancel_failed(request.actor, automation))


@page(Role.EDITOR, FORM, of=Automation)
def release(request: SiteRequest, automation: Automation) -> HttpResponse:
    if request.method != "POST":
        return render(request, "dashboard/runs/release.html")
    return _report_count(request, "Released", services.release_flood(request.actor, automation))


@page(Role.EDITOR, FORM, of=Automation)
def discard(request: SiteRequest, automation: Automation) -> HttpResponse:
    if request.method != "POST":
        return render(request, "dashboard/runs/discard.html")
    return _report_count(request, "Discarded", services.discard_flood(request.actor, automation))


def _report_count(request: SiteRequest, verb: str, count: int) -> HttpResponse:
    messages.success(request, f"{verb} {counted(count, 'run')}.")
    return back(request)
