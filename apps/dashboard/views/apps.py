"""The pages for apps: all of them, one of them, and connecting to one."""

from urllib.parse import urlencode

from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import redirect, render, resolve_url
from django.utils.http import url_has_allowed_host_and_scheme

from apps.accounts.models import Role
from apps.app_import.replacing import with_unconfirmed_list
from apps.automation_services import app_connections, app_lists, imported_apps
from apps.automations.gallery import Recipe, recipes
from apps.catalogue.lookup import Catalogue, Entry
from apps.catalogue.schema import App, Kind
from apps.catalogue.sign_in import ways_to_sign_in
from apps.common.errors import Conflict
from apps.dashboard.forms import errors_on
from apps.dashboard.forms.apps import MAX_LISTED_OPERATIONS, SignInForm
from apps.dashboard.pages import FORM, POST, SiteRequest, page
from apps.dashboard.views.connections import begin_sign_in, redirect_uri


@page()
def apps(request: SiteRequest) -> HttpResponse:
    return render(request, "dashboard/apps/apps.html", {"entries": Catalogue(request.actor.account.pk).entries()})


@page()
def app(request: SiteRequest, slug: str) -> HttpResponse:
    entry, search = entry_or_404(request, slug), request.GET.get("search", "")
    kinds = [
        {"kind": kind, "count": entry.count(kind), "operations": entry.operations(kind, search, MAX_LISTED_OPERATIONS)}
        for kind in (Kind.EVENT, Kind.ACTION)
    ]
    context = {
        "entry": entry,
        "app": entry.app,
        "kinds": [each for each in kinds if each["count"]],
        "search": search,
        "is_searchable": entry.count(Kind.EVENT) + entry.count(Kind.ACTION) > MAX_LISTED_OPERATIONS,
        "connections": app_connections.connections_for(request.actor.account, entry.app) if entry.app.sign_in else [],
        "unconfirmed": with_unconfirmed_list(request.actor.account, slug) if entry.imported_id else [],
        "recipes": [card for card in recipe_cards() if entry.app in card[1:]],
    }
    return render(request, "dashboard/apps/app.html", context)


@page(Role.EDITOR, FORM)
def connect(request: SiteRequest, slug: str) -> HttpResponse:
    entry = entry_or_404(request, slug)
    ways = ways_to_sign_in(entry)
    if not ways:
        raise Conflict(f"{entry.app.name} has no sign-in of its own. If it needs one, make it under Connections.")
    way = next((each for each in ways if each.id == request.GET.get("sign_in")), ways[0])
    form = SignInForm(way, app_connections.free_name(request.actor.account, entry.app), request.POST or None)
    if form.is_valid():
        with errors_on(form):
            connected = app_connections.connect(request.actor, entry, way.id, form.given(), form.cleaned_data["name"])
            onward = _onward(request, slug)
            onward += ("&" if "?" in onward else "?") + urlencode({"connected": connected.connection.name})
            if connected.needs_sign_in:
                return begin_sign_in(request, connected.connection, onward)
            messages.success(request, _connected_message(entry.app, connected.signed_in_as))
            return redirect(onward)
    context = {
        "app": entry.app,
        "ways": ways,
        "way": way,
        "form": form,
        "onward": _onward(request, slug),
        "redirect_uri": redirect_uri(request) if way.inputs and "authorize_url" in way.connection else "",
    }
    return render(request, "dashboard/apps/connect.html", context)


def _onward(request: SiteRequest, slug: str) -> str:
    """Where connecting leads on to: the page of this site that asked for it, or else the app's."""
    asked = request.GET.get("next", "")
    if asked.startswith("/") and url_has_allowed_host_and_scheme(asked, allowed_hosts=None):
        return asked
    return resolve_url("dashboard:app", slug)


def _connected_message(app: App, signed_in_as: str) -> str:
    if not app.test:
        return f"The connection is saved. {app.name} cannot test it until it is used."
    return f"{app.name} is connected, as {signed_in_as}." if signed_in_as else f"{app.name} is connected."


@page(Role.EDITOR, POST)
def test(request: SiteRequest, slug: str) -> HttpResponse:
    entry = entry_or_404(request, slug)
    signed_in_as = app_lists.try_connection(request.actor, slug, request.POST.get("connection", ""))
    messages.success(request, _connected_message(entry.app, signed_in_as))
    return redirect("dashboard:app", slug)


@page(Role.EDITOR, FORM)
def delete(request: SiteRequest, slug: str) -> HttpResponse:
    entry = entry_or_404(request, slug)
    if request.method == "POST":
        imported_apps.delete_app(request.actor, slug)
        messages.success(request, f"{entry.app.name} has been deleted.")
        return redirect("dashboard:apps")
    return render(request, "dashboard/apps/delete.html", {"app": entry.app})


def entry_or_404(request: SiteRequest, slug: str) -> Entry:
    entry = Catalogue(request.actor.account.pk).find(slug)
    if entry is None:
        raise Http404
    return entry


def recipe_cards() -> list[tuple[Recipe, App, App]]:
    """Each recipe, with the apps of its trigger and its step."""
    catalogue = Catalogue(None)
    return [
        (each, catalogue.get(each.trigger["app"]).app, catalogue.get(each.step["app"]).app)
        for each in recipes().values()
    ]
