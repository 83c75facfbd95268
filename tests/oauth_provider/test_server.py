import base64
import json
from datetime import timedelta

import httpx2
import pytest
from anyio import to_thread
from anyio.from_thread import start_blocking_portal
from authlib.oauth2.rfc8414 import AuthorizationServerMetadata
from django.conf import settings
from django.utils import timezone
from mcp import Client
from mcp.client.oauth import BrowserAuth

from apps.oauth_provider.grants import TOKENS_KEPT_A_GRANT
from apps.oauth_provider.models import Grant, OAuthClient, Token
from tests.oauth_provider.support import CALLBACK, RESOURCE, Connector, answer_in, register
from tests.support.site import client_of


def test_the_sdk_signs_in_from_the_url_alone_and_refreshes(live_server, owner):
    session = client_of(owner).cookies[settings.SESSION_COOKIE_NAME]
    pages = []

    def allow(url):
        with httpx2.Client(cookies={session.key: session.value}, follow_redirects=True, trust_env=False) as browser:
            pages.append(browser.get(url))
            form = {"csrfmiddlewaretoken": browser.cookies["csrftoken"], "account": owner.account.pk, "role": "viewer"}
            browser.post(pages[-1].url, data=form).raise_for_status()

    with start_blocking_portal() as portal:

        async def open_url(url):
            # The SDK listens for the redirect only once this has returned.
            await to_thread.run_sync(portal.start_task_soon, to_thread.run_sync, allow, url)

        client = Client(f"{live_server.url}/mcp", auth=BrowserAuth("A notebook", open_url=open_url))
        with portal.wrap_async_context_manager(client):
            assert json.loads(portal.call(client.call_tool, "get_account").content[0].text)["role"] == "viewer"
            Token.unscoped.filter(kind=Token.Kind.ACCESS).update(expires_at=timezone.now())
            assert not portal.call(client.call_tool, "list_automations").is_error

    assert ["Let A notebook use Pollwright?" in page.text for page in pages] == [True]
    assert Token.unscoped.filter(kind=Token.Kind.REFRESH).count() == 2


@pytest.mark.parametrize("configured", ["", "https://pollwright.example"])
def test_a_refusal_leads_to_valid_metadata(db, client, settings, configured):
    settings.CONFIGURED_URL = configured
    issuer = configured or "https://testserver"
    refusal = client.post("/mcp", secure=True)
    path = "/.well-known/oauth-protected-resource/mcp"
    assert (refusal.status_code, refusal["WWW-Authenticate"]) == (401, f'Bearer resource_metadata="{issuer}{path}"')
    resource = client.get(path, secure=True).json()
    assert (resource["resource"], resource["authorization_servers"]) == (f"{issuer}/mcp", [issuer])
    metadata = AuthorizationServerMetadata(client.get("/.well-known/oauth-authorization-server", secure=True).json())
    metadata.validate()
    assert metadata["issuer"] == issuer


def test_the_answer_names_its_issuer_and_state_whether_yes_or_no(owner):
    connector = Connector()
    no = answer_in(client_of(owner).post(connector.consent_url(), {"deny": ""}, secure=True))
    assert (no["error"], no["state"], no["iss"]) == ("access_denied", "the state", "https://testserver")
    assert not Grant.unscoped.exists()
    yes = answer_in(connector.allow(owner))
    assert (yes["state"], yes["iss"]) == ("the state", "https://testserver")


def test_a_request_that_is_not_valid_is_shown_and_leads_nowhere(owner):
    connector = Connector()
    for changes in [
        {"client_id": "unknown"},
        {"client_id": "\0"},
        {"client_id": None},
        {"redirect_uri": f"{CALLBACK}/other"},
        {"redirect_uri": None},
        {"response_type": "token"},
        {"code_challenge": None, "code_challenge_method": None},
        {"code_challenge_method": "plain"},
        {"code_challenge_method": None},
        {"resource": "https://other.example/mcp"},
        {"resource": [RESOURCE, "https://testserver/api/v1"]},
    ]:
        for response in (connector.ask(owner, **changes), connector.allow(owner, **changes)):
            assert (changes, response.status_code, "given no access" in response.text) == (changes, 400, True)
    assert not Grant.unscoped.exists()


def test_plain_http_works_only_on_this_computer(owner):
    url = Connector().consent_url(resource=None)
    assert "https" in client_of(owner).get(url).context["error"].args[0]
    assert client_of(owner).get(url, headers={"Host": "localhost"}).status_code == 200
    assert [client_of(owner).post(f"/oauth/{name}").status_code for name in ("token", "revoke")] == [400, 400]


@pytest.mark.parametrize("resource", [None, "HTTPS://TestServer/mcp", f"{RESOURCE}/"])
def test_the_resource_may_be_left_out_or_spelled_otherwise(owner, resource):
    assert Connector().sign_in(owner, resource=resource).role == "editor"


def test_a_code_works_only_for_the_request_that_it_answered(owner, clock):
    connector = Connector()
    code = answer_in(connector.allow(owner))["code"]
    assert connector.exchange(code, code_verifier="w" * 43) == "invalid_grant"
    assert connector.exchange(code, code_verifier=None) == "invalid_request"
    assert connector.exchange(code, redirect_uri="https://chat.example/other") == "invalid_grant"
    assert connector.exchange(code, resource="https://other.example/mcp") == "invalid_target"
    assert Connector().exchange(code) == "invalid_grant"
    clock.shift(timedelta(minutes=6))
    assert connector.exchange(code) == "invalid_grant"


def test_a_code_that_is_used_twice_ends_its_grant(owner):
    connector = Connector()
    code = answer_in(connector.allow(owner))["code"]
    assert [connector.exchange(code), connector.exchange(code), connector.role] == [None, "invalid_grant", None]


def test_a_token_is_good_for_mcp_alone_and_for_its_own_purpose(owner):
    connector = Connector().sign_in(owner)
    assert connector.http.get("/api/v1/account", headers=connector.bearer).status_code == 401
    assert connector.refresh(refresh_token=connector.tokens["access_token"]) == "invalid_grant"
    assert connector.refresh(client_id=Connector().id) == "invalid_grant"
    connector.tokens["access_token"] = connector.tokens["refresh_token"]
    assert 'error="invalid_token"' in connector.call("get_account")["WWW-Authenticate"]


def test_an_access_token_lasts_an_hour_and_a_grant_while_it_is_used(owner, clock):
    connector = Connector().sign_in(owner, scope="offline_access")
    for _ in range(2):
        clock.shift(timedelta(minutes=61))
        assert connector.role is None
        clock.shift(timedelta(days=89))
        assert (connector.refresh(scope="offline_access"), connector.role) == (None, "editor")
    clock.shift(timedelta(days=91))
    assert connector.refresh() == "invalid_grant"


def test_an_old_refresh_token_works_for_a_moment_and_later_ends_the_grant(owner, clock):
    connector = Connector().sign_in(owner)
    first = connector.tokens["refresh_token"]
    assert [connector.refresh(), connector.refresh(refresh_token=first), connector.role] == [None, None, "editor"]
    clock.shift(31)
    assert [connector.refresh(refresh_token=first), connector.role] == ["invalid_grant", None]
    assert connector.refresh() == "invalid_grant"


def test_refreshing_does_not_fill_the_database(owner):
    connector = Connector().sign_in(owner)
    assert not any(connector.refresh() for _ in range(TOKENS_KEPT_A_GRANT // 2 + 1))
    assert (Token.unscoped.count(), connector.role) == (TOKENS_KEPT_A_GRANT, "editor")


@pytest.mark.parametrize("kind", ["access_token", "refresh_token"])
def test_a_client_revokes_its_own_grant_and_no_other(owner, kind):
    connector = Connector().sign_in(owner)
    assert Connector().post("/oauth/revoke", token=connector.tokens[kind]).status_code == 400
    assert (connector.post("/oauth/revoke", token="unknown").status_code, connector.role) == (200, "editor")
    assert connector.post("/oauth/revoke", token=connector.tokens[kind]).status_code == 200
    assert (connector.role, connector.refresh()) == (None, "invalid_grant")


def test_a_confidential_client_needs_its_secret_and_nothing_is_stored_as_issued(owner):
    registered = register(token_endpoint_auth_method="client_secret_post").json()
    connector, secret = Connector(registered["client_id"]), registered["client_secret"]
    code = answer_in(connector.allow(owner))["code"]
    assert [connector.exchange(code), connector.exchange(code, client_secret="wrong")] == ["invalid_client"] * 2
    assert connector.exchange(code, client_secret=secret) is None
    basic = base64.b64encode(f"{connector.id}:{secret}".encode()).decode()
    assert connector.refresh(headers={"Authorization": f"Basic {basic}"}) is None

    stored = str([list(rows.values()) for rows in (Token.unscoped, Grant.unscoped, OAuthClient.objects)])
    issued = [secret, code, connector.tokens["access_token"], connector.tokens["refresh_token"]]
    assert [text for text in issued if text in stored] == []
