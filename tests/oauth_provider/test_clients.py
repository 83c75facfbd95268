import pytest
import trustme

from apps.api.mcp import oauth
from tests.oauth_provider.support import CALLBACK, Connector, register
from tests.outbound.support import serving
from tests.support.server import Answer, Server


@pytest.mark.parametrize(
    "metadata",
    [
        {"redirect_uris": []},
        {"redirect_uris": None},
        {"redirect_uris": CALLBACK},
        {"redirect_uris": ["http://chat.example/callback"]},
        {"redirect_uris": ["http://localhost.chat.example/"]},
        {"redirect_uris": ["javascript:alert(1)"]},
        {"redirect_uris": ["https://chat.example@other.example/"]},
        {"redirect_uris": ["https://other.example\\.chat.example/"]},
        {"redirect_uris": [f"{CALLBACK}#part"]},
        {"redirect_uris": [f"{CALLBACK}\n"]},
        {"redirect_uris": [CALLBACK + "x" * 500]},
        {"redirect_uris": [CALLBACK] * 11},
        {"token_endpoint_auth_method": "private_key_jwt"},
        {"client_name": 7},
    ],
)
def test_a_registration_that_is_not_valid_is_refused(db, metadata):
    response = register(**metadata)
    assert (response.status_code, response.json()["error"]) == (400, "invalid_client_metadata")


@pytest.mark.parametrize("body", [b"", b"[]", b"{", b"\xff", b"[" * 100_000])
def test_a_registration_that_is_no_json_object_is_refused(db, client, body):
    assert client.post("/oauth/register", body, "application/json", secure=True).status_code == 400


def test_a_registration_is_narrowed_to_what_the_server_does(db):
    registered = register(
        client_name="\u202eChat\0\ud83d",
        redirect_uris=["editor://callback", CALLBACK],
        grant_types=["authorization_code", "implicit"],
        scope="everything",
    ).json()
    assert (registered["client_name"], registered["redirect_uris"]) == ("Chat", [CALLBACK])
    assert registered["grant_types"] == ["authorization_code", "refresh_token"]
    assert not registered.keys() & {"client_secret", "scope"}


def test_registering_is_limited(db, clock, monkeypatch):
    clock.move_to("2027-01-05T12:00Z")
    monkeypatch.setattr(oauth, "REGISTRATIONS_AN_HOUR", 1)
    assert [register().status_code for _ in range(2)] == [201, 429]


def test_the_consent_page_names_the_client_as_text_and_where_access_goes(owner):
    page = Connector(register(client_name="<b>Chat</b>").json()["client_id"]).ask(owner).text
    assert "Let &lt;b&gt;Chat&lt;/b&gt; use Pollwright?" in page
    assert "The client chose that name itself" in page
    assert "Access goes to <strong>chat.example</strong>" in page


def test_a_program_on_this_computer_may_listen_on_any_port_and_is_warned_of(owner):
    client_id = register(redirect_uris=["http://localhost/callback"]).json()["client_id"]
    connector = Connector(client_id, "http://localhost:53682/callback")
    assert "a program on this computer" in connector.ask(owner).text
    assert connector.sign_in(owner).role == "editor"
    assert connector.ask(owner, redirect_uri="http://localhost:53682/other").status_code == 400


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    """A server of https, for a client's metadata document."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    with Server(tls=serving(authority.issue_cert("127.0.0.1"))) as running:
        running.client_id = f"{running.url}/client.json"
        running.document = {"client_id": running.client_id, "client_name": "Chat", "redirect_uris": [CALLBACK]}
        yield running


@pytest.mark.parametrize(
    "more",
    [
        {},
        {
            "token_endpoint_auth_method": "private_key_jwt",
            "token_endpoint_auth_methods_supported": ["none", "private_key_jwt"],
        },
    ],
)
def test_a_client_with_a_metadata_document_signs_in_without_registering(owner, publisher, more):
    publisher.routes["/client.json"] = publisher.document | more
    connector = Connector(publisher.client_id)
    assert "That name comes from <strong>127.0.0.1</strong>" in connector.ask(owner).text
    assert (connector.sign_in(owner).refresh(), connector.role) == (None, "editor")
    # Only a person's visit fetches it, so its host being down signs nobody out.
    assert len(publisher.requests) == 1


def test_a_metadata_document_that_is_not_valid_is_refused(owner, publisher):
    document = publisher.routes["/moved"] = publisher.document
    for answer, reason in [
        (document | {"client_id": "https://chat.example/client.json"}, "does not name its own URL"),
        (document | {"redirect_uris": ["http://chat.example/"]}, "use https"),
        (document | {"redirect_uris": ["https://other.example/"]}, "Redirect URI is not supported"),
        (document | {"token_endpoint_auth_method": "client_secret_basic"}, "public client"),
        (document | {"notes": "x" * 20_000}, "larger than 16 KB"),
        ("<html>", "not JSON"),
        (Answer(status=302, headers={"Location": "/moved"}), "answered 302"),
    ]:
        publisher.routes["/client.json"] = answer
        assert reason in Connector(publisher.client_id).ask(owner).text


def test_a_metadata_document_is_fetched_only_for_a_member_and_from_where_tenants_may_reach(
    owner, publisher, settings, client
):
    assert client.get(Connector(publisher.client_id).consent_url(), secure=True).url.startswith("/auth/login/")
    for url in (publisher.url, f"{publisher.url}/a/../client.json"):
        assert "not a valid URL" in Connector(url).ask(owner).text
    settings.ALLOWED_NETWORKS = []
    assert "could not be read" in Connector(publisher.client_id).ask(owner).text
    assert publisher.requests == []
