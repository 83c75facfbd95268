from urllib.parse import parse_qs, urlsplit

from apps.accounts.models import Role
from tests.oauth_provider.support import Connector, register
from tests.support.accessibility import serious_violations
from tests.support.browser import screenshot
from tests.support.site import PASSWORD, join


def test_a_person_logs_in_lets_a_client_in_and_revokes_it(visitor, owner, outsider, server):
    join(outsider.account, Role.VIEWER, owner.user)
    callback, server.routes["/callback"] = f"{server.url}/callback", "Connected"
    connector = Connector(register(redirect_uris=[callback]).json()["client_id"], callback)
    page = visitor
    page.goto(connector.consent_url(resource=None))
    page.locator("[name=login]").fill(owner.user.email)
    page.locator("[name=password]").fill(PASSWORD)
    page.get_by_role("button", name="Log in", exact=True).click()
    page.get_by_role("heading", name="Let Chat use Pollwright?").wait_for()
    screenshot(page, "consent")
    assert serious_violations(page) == []
    page.get_by_label("Account", exact=True).select_option(label="owner")
    page.get_by_label("Viewer").check()
    page.get_by_role("button", name="Allow").click()
    page.wait_for_url(f"{callback}?*")
    assert connector.exchange(parse_qs(urlsplit(page.url).query)["code"][0]) is None
    assert connector.role == "viewer"

    page.goto("/account/mcp")
    screenshot(page, "mcp-clients")
    page.get_by_role("button", name="Revoke Chat").click()
    page.get_by_role("button", name="Revoke", exact=True).click()
    page.get_by_text("No MCP clients yet").wait_for()
    assert connector.role is None
