from apps.account_services import invitations, signup
from apps.accounts.api_keys import actor_for_key
from apps.accounts.models import Account, Member
from apps.credentials.models import Connection
from tests.support.browser import screenshot
from tests.support.server import Answer
from tests.support.site import PASSWORD


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def fill(page, **values):
    for name, value in values.items():
        page.locator(f"[name={name}]").fill(value)


def see(page, text, name):
    page.get_by_text(text).first.wait_for()
    screenshot(page, name)


def test_a_founder_signs_up_makes_a_key_and_brings_in_a_colleague(visitor, live_server, settings):
    settings.PUBLIC_URL = live_server.url
    page = visitor
    page.context.new_cdp_session(page).send("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Tokyo"})
    page.goto("/account")
    see(page, "has no owner yet", "login")
    page.goto(signup.setup_link())
    fill(page, email="founder@example.com", password1=PASSWORD, account_name="<b>Tea shop</b>")
    see(page, "Create your account", "signup")
    press(page, "Sign up")
    page.get_by_role("heading", name="Automations", exact=True).wait_for()
    page.goto("/account")
    see(page, "Delete this account", "account")
    assert Account.objects.get().timezone == "Asia/Tokyo"

    page.get_by_role("link", name="API keys").click()
    press(page, "New API key")
    fill(page, name="Deploy script")
    press(page, "Create key")
    press(page, "Copy")
    see(page, "Copied", "key-issued")
    assert actor_for_key(page.evaluate("navigator.clipboard.readText()")).role == "editor"
    press(page, "Done")
    see(page, "Deploy script", "keys")

    page.get_by_role("link", name="Members").click()
    press(page, "Invite someone")
    fill(page, email="colleague@example.com")
    screenshot(page, "invite")
    press(page, "Invite")
    link = page.locator("#shown-once").inner_text()
    press(page, "Done")
    see(page, "The link expires", "members")

    page.goto(link)
    press(page, "Log out and continue")
    see(page, "Join <b>Tea shop</b>", "join")
    page.get_by_role("link", name="Sign up to join").click()
    fill(page, password1=PASSWORD)
    press(page, "Sign up")
    press(page, "Accept invitation")
    page.get_by_text("Welcome to <b>Tea shop</b>").wait_for()
    assert Member.unscoped.count() == 2


def test_a_secret_is_not_saved_until_its_hosts_are_chosen(page):
    page.goto("/secrets")
    press(page, "New secret")
    fill(page, name="CRM", value="a value")
    press(page, "Save")
    see(page, "Name the hosts", "secret-form")
    page.get_by_label("Allow any host").check()
    press(page, "Save")
    page.get_by_text("Any host", exact=True).wait_for()
    screenshot(page, "secrets")


def test_an_invitee_gets_past_a_mail_outage_and_joins_without_the_link(visitor, owner, mailpit):
    page, email = visitor, "guest@example.com"
    page.goto(f"/join/{invitations.invite(owner, email, 'viewer')[1]}")
    page.get_by_role("link", name="Sign up to join").click()
    fill(page, password1=PASSWORD)
    mailpit.stop()
    press(page, "Sign up")
    see(page, "The email could not be sent", "email-not-sent")

    mailpit.start()
    page.get_by_role("link", name="Log in").click()
    fill(page, login=email, password=PASSWORD)
    press(page, "Log in")
    page.get_by_text("Check your email").wait_for()
    page.context.clear_cookies()
    page.goto(mailpit.link_for(email))
    page.get_by_role("button", name="Confirm").click()
    fill(page, login=email, password=PASSWORD)
    press(page, "Log in")
    see(page, "has invited you", "invitations")
    press(page, "Accept invitation")
    page.get_by_text("Welcome to owner").wait_for()


def test_an_oauth_connection_is_made_and_signed_in_to(page, server):
    def consent(request):
        back = f"{request.query['redirect_uri']}?code=granted&state={request.query['state']}"
        return Answer(b"", 302, {"Location": back})

    server.routes |= {"/authorize": consent, "/token": {"access_token": "issued"}}
    page.goto("/connections")
    screenshot(page, "connections-empty")
    press(page, "New connection")
    fill(page, name="Shop", hosts="https://api.example.com")
    page.get_by_role("link", name="OAuth 2").click()
    fill(page, client_id="app", token_url=f"{server.url}/token", authorize_url=f"{server.url}/authorize")
    press(page, "Save")
    see(page, "Expected a host name", "connection-form")
    fill(page, hosts="api.example.com")
    press(page, "Save")
    press(page, "Sign in")
    see(page, "Shop is connected.", "connections")


def test_a_log_in_connection_is_made_and_edited_without_its_password(page):
    page.goto("/connections")
    press(page, "New connection")
    page.get_by_role("link", name="Log-in", exact=True).click()
    login = "url: https://api.example.com/login\nmethod: POST\njson: {password: hunter-two}"
    fill(page, login=login, token="auth.token", name="Shop", hosts="api.example.com")
    page.get_by_text("How the token is sent").click()
    fill(page, token_header="X-Session", token_prefix="")
    screenshot(page, "connection-session")
    press(page, "Save")
    press(page, "Edit Shop")
    fill(page, rate="5/s")
    see(page, "Stored credentials are kept", "connection-edit")
    assert "hunter-two" not in page.content()
    press(page, "Save")
    page.get_by_text("at most 5/s").wait_for()
    fields = Connection.unscoped.get().fields
    assert (fields.login.json_, fields.token_prefix) == ({"password": "hunter-two"}, "")


def test_the_api_reference_works_under_the_content_policy(visitor):
    assert "default-src 'self'" in visitor.goto("/api/v1/docs").headers["content-security-policy"]
    visitor.locator(".opblock").first.wait_for()
