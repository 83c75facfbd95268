"""Walks every page and dialog in the table of routes, in an account whose names are as long as they may be."""

import pytest
from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from allauth.mfa.totp.internal.auth import TOTP, generate_totp_secret
from axe_playwright_python.base import AXE_SCRIPT
from django.urls import reverse
from playwright.sync_api import expect

from apps.accounts.models import Account
from apps.credentials.services import create_connection, put_secret
from apps.runs.models import Run
from tests.billing.support import put_on, selling, subscribe
from tests.dashboard.routes import ANYONE, World, accounts, mcp_clients
from tests.dashboard.test_urls import AREAS
from tests.support.accessibility import serious_violations
from tests.support.browser import SIZES, screenshot
from tests.support.driving import Flow
from tests.support.server import Answer
from tests.support.site import PASSWORD

WORD = "Quarterlyreconciliation" * 9
# The elements that stick out of the page or the dialog, other than inside a box that scrolls or cuts them off.
OVERFLOWING = """(within) => {
  const isClipped = (each) => !each.matches(`body, ${within}`)
    && (getComputedStyle(each).overflowX !== "visible" || isClipped(each.parentElement));
  const width = document.documentElement.clientWidth;
  const sticksOut = (each) => each.getBoundingClientRect().left + each.scrollWidth > width + 1;
  return [...document.querySelectorAll(`${within} *`)]
    .filter((each) => each.checkVisibility() && sticksOut(each) && !each.closest('svg') && !isClipped(each))
    .filter((each) => ![...each.children].some(sticksOut))
    .map((each) => `overflows: ${each.outerHTML.slice(0, 150)}`);
}"""


@pytest.fixture
def world(owner, server):
    world = World(owner, server)
    Account.objects.update(name=WORD[:100])
    put_secret(owner, WORD[:60].upper(), {"value": "a secret value", "hosts": [f"{WORD[:60]}.example".lower()]})
    create_connection(owner, {"name": WORD[:60], "type": "bearer", "token": "a token", "hosts": ["example.com"]})
    flow = world.flow
    remember = {"id": "keep", "name": WORD[:60], "type": "store", "op": "set", "key": WORD[:150], "value": WORD}
    flow.edit({"filter": f"note != '{WORD}'"}, name=WORD[:200], steps=[remember, flow.step()])
    flow.do("publish")
    flow.routes["/sink"] = Answer({"error": WORD}, 422)
    flow.poll([{"id": WORD[:150], "title": WORD, "note": "", WORD: 1}])
    world.automation.refresh_from_db()
    world.run = world.automation.runs.latest("pk")
    world.hook = Flow(flow.api, server)
    world.hook.create({"type": "webhook"}, name=WORD[:200])
    accounts.invitation(world)
    mcp_clients.grant(world)
    return world


def pages_of(world, client, routes):
    """The name, the path and whether it is a dialog, of each route that shows a whole page to this client."""
    errors_seen = set()
    for route in {route.name: route for route in routes if not route.name.startswith("api:")}.values():
        path = reverse(route.name, kwargs=route.parts(world) if route.parts else None)
        response = client.get(path)
        html = response.getvalue()
        if html.lstrip().startswith(b"<!DOCTYPE html>") and response.templates[0].name not in errors_seen:
            if response.status_code >= 400:
                errors_seen.add(response.templates[0].name)
            yield route.name.removeprefix("dashboard:"), path, b"modal-page" in html


def problems_in(page, name, within):
    screenshot(page, f"every-{name}")
    # A small screen costs less to draw, so a large one is used only for pages that show more on it.
    shows_more = page.locator(f"{within} main .d-none").count()
    page.set_viewport_size(SIZES["desktop" if shows_more else "phone"])
    problems = serious_violations(page, within)
    page.set_viewport_size(SIZES["phone"])
    problems += page.evaluate(OVERFLOWING, within)
    return [f"{name}: {problem}" for problem in problems]


def test_every_page_is_accessible_and_fits_the_screen(
    page, world, as_owner, client, settings, monkeypatch, browser_errors
):
    routes = [route for area in AREAS.values() for route in area]
    settings.OPEN_SIGNUP, settings.ACCOUNT_REAUTHENTICATION_TIMEOUT = True, 3600
    as_owner.post(reverse("account_reauthenticate"), {"password": PASSWORD})
    page.add_init_script(AXE_SCRIPT)
    problems = {}

    def visit(name, path):
        page.goto(path)
        expect(page.locator(".htmx-request")).to_have_count(0)
        problems[name] = problems_in(page, name, "html")

    put_on(world.owner, "free")
    with selling(settings, monkeypatch) as stripe:
        subscribe(stripe, world.owner)
        dialogs = {}
        for name, path, is_dialog in pages_of(world, as_owner, routes):
            if is_dialog:
                dialogs[name] = path
            else:
                visit(name, path)

        TOTP.activate(world.owner.user, generate_totp_secret())
        RecoveryCodes.activate(world.owner.user)
        for name, path, _ in pages_of(world, as_owner, [route for route in routes if route.name.startswith("mfa_")]):
            visit(f"{name}-switched-on", path)

        # The guide shows only until a run has succeeded.
        Run.unscoped.filter(status="succeeded").update(is_test=True)
        visit("webhook-with-guide", world.hook.path)

        page.goto(reverse("dashboard:attention"))
        for name, path in dialogs.items():
            page.evaluate("path => htmx.ajax('GET', path, '#modal')", path)
            problems[name] = problems_in(page, name, "#modal")
        page.reload()
        page.get_by_role("button", name="Menu", exact=True).click()
        page.get_by_role("button", name="Account menu").click()
        problems["menus"] = problems_in(page, "menus", ".side")
        page.get_by_role("button", name="Assistant").click()
        problems["assistant-panel"] = problems_in(page, "assistant-panel", "html")

        page.context.clear_cookies()
        visit("landing", "/")
        for name, path, _ in pages_of(world, client, [route for route in routes if route.least == ANYONE]):
            if name not in problems:
                visit(name, path)

    # Some pages are errors.
    browser_errors[:] = [error for error in browser_errors if "the server responded with a status of 4" not in error]
    assert {"home", "automation-edit", "automation-schedule", "billing", "account_login"} <= set(problems)
    assert {"mfa_activate_totp", "mfa_view_recovery_codes-switched-on"} <= set(problems)
    assert not any(problems.values()), "\n".join(line for lines in problems.values() for line in lines)
