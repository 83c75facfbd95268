"""The root URL: a page for visitors where anyone may sign up, and otherwise the dashboard."""

from django.conf import settings
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from apps.billing.services import plans_on_offer
from apps.catalogue.lookup import Catalogue
from apps.dashboard.htmx import is_htmx
from apps.dashboard.views.home import home


def root(request: HttpRequest) -> HttpResponseBase:
    # A request from htmx comes from a dashboard whose session has ended.
    if settings.OPEN_SIGNUP and not request.user.is_authenticated and not is_htmx(request):
        return _landing(request)
    return home(request)


@require_safe
@never_cache
def _landing(request: HttpRequest) -> HttpResponseBase:
    apps = [entry.app for entry in Catalogue(None).entries()]
    return render(request, "dashboard/landing.html", {"plans": plans_on_offer(), "apps": apps})
