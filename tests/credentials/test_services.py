"""Editing a connection."""

import pytest
import trustme

from apps.credentials.models import Connection
from tests.credentials.conftest import CLIENT_SECRET


@pytest.fixture
def signed_in(api, flow, provider):
    """A connection whose first refresh token is spent, so that only its stored tokens work."""
    api.post("/connections", provider.fields(refresh_token="refresh-token-0", rate="5/s"))
    flow.create({"connection": "crm"})
    flow.poll()


@pytest.mark.parametrize(
    "changes", [{"rate": "10/s"}, {"rate": None}, {"scope": "more"}, {"client_secret": CLIENT_SECRET}, {}]
)
def test_an_edit_keeps_the_secret_and_the_sign_in(signed_in, api, flow, provider, clock, changes):
    assert api.ok("PATCH", "/connections/crm", changes)["rate"] == changes.get("rate", "5/s")
    assert (flow.poll()["error"], provider.issued) == (None, 1)
    clock.shift(3600)
    assert (flow.poll()["error"], provider.issued) == (None, 2)


@pytest.mark.parametrize("changes", [{"hosts": ["127.0.0.1", "a.example"]}, {"token_url": "https://a.example/token"}])
def test_a_new_destination_takes_the_credentials_again_and_gets_no_token(signed_in, api, changes):
    status, answer = api.call("PATCH", "/connections/crm", changes)
    assert (status, set(answer["error"]["fields"])) == (400, {"client_secret", "refresh_token"})
    assert Connection.unscoped.get().tokens
    api.ok("PATCH", "/connections/crm", changes | {"client_secret": "another", "refresh_token": None})
    connection = Connection.unscoped.get()
    assert (connection.tokens, connection.fields.secrets()) == ({}, ["another"])


@pytest.mark.parametrize(
    ("hosts", "status"),
    [(["api.crm.example"], 200), (["*.eu.crm.example"], 200), (["crm.example"], 400), (["*.example"], 400)],
)
def test_hosts_can_be_narrowed_without_the_credentials(api, hosts, status):
    api.post("/connections", {"name": "crm", "type": "bearer", "token": "a token", "hosts": ["*.crm.example"]})
    assert api.call("PATCH", "/connections/crm", {"hosts": hosts})[0] == status


def test_a_password_among_the_token_parameters_is_a_credential(api, provider):
    api.post("/connections", provider.fields(token_params={"grant_type": "password", "password": "a-password"}))
    answer = api.call("PATCH", "/connections/crm", {"token_url": "https://a.example", "client_secret": "known"})[1]
    assert list(answer["error"]["fields"]) == ["token_params"]


def test_a_service_account_acts_as_another_user_only_for_someone_with_its_key(api, provider):
    key = {"private_key": trustme.CA().private_key_pem.bytes().decode()}
    api.post("/connections", provider.fields(client_secret="", **key))
    changes = {"subject": "admin@example.com"}
    assert [api.call("PATCH", "/connections/crm", each)[0] for each in (changes, changes | key)] == [400, 200]


def test_a_new_scope_is_asked_for_at_once_where_nobody_signs_in(api, flow, provider):
    api.post("/connections", provider.fields(scope="read"))
    flow.create({"connection": "crm"})
    for changes in ({}, {"rate": "10/s"}, {"scope": "write"}):
        api.ok("PATCH", "/connections/crm", changes)
        flow.poll()
    assert [grant["scope"] for grant in provider.grants] == ["read", "write"]


@pytest.mark.parametrize("changes", [{"name": "other"}, {"type": "bearer"}, {"hosts": None}, {"raet": "1/s"}, []])
def test_a_bad_edit_changes_nothing(api, provider, changes):
    before = api.post("/connections", provider.fields())
    assert api.call("PATCH", "/connections/crm", changes)[0] == 400
    assert api.get("/connections/crm") == before


def test_a_secret_without_hosts_is_listed_as_for_any_host(api):
    api.ok("PUT", "/secrets/OPEN", {"value": "a value"})
    api.ok("PUT", "/secrets/BOUND", {"value": "a value", "hosts": ["a.example"]})
    assert {each["name"]: each["any_host"] for each in api.get("/secrets")["results"]} == {"OPEN": True, "BOUND": False}
