import ssl

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from apps.credentials.loading import LoadedCredentials
from apps.credentials.sending import run_with_client, send
from apps.credentials.services import create_connection
from apps.outbound.request import OutboundRequest
from tests.outbound.support import failure_of, serving
from tests.support.server import Answer, Server

AUTHORITY = trustme.CA()
CLIENT = AUTHORITY.issue_cert("client.example")
TRUSTING = {"ca_certificate": AUTHORITY.cert_pem.bytes().decode()}
IDENTITY = {
    "client_certificate": CLIENT.cert_chain_pems[0].bytes().decode(),
    "client_key": CLIENT.private_key_pem.bytes().decode(),
}
OWN = {"name": "crm", "type": "tls", "hosts": ["127.0.0.1"]}


def private_server(verify_mode):
    context = serving(AUTHORITY.issue_cert("127.0.0.1"))
    AUTHORITY.configure_trust(context)
    context.verify_mode = verify_mode
    return Server(tls=context)


@pytest.fixture
def trusted_by_all(tmp_path, monkeypatch):
    AUTHORITY.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))


def in_turn(url, *connections):
    """Sends a request with each connection, or with none, through one client."""

    async def work(http_client):
        for each in connections:
            credentials = LoadedCredentials.holding([], [each] if each else [])
            await send(OutboundRequest.to(url), each and each.name, credentials, http_client)

    run_with_client(work)


@pytest.mark.parametrize("fields", [IDENTITY, TRUSTING, IDENTITY | TRUSTING])
def test_a_tls_connection_is_kept_for_its_owner_alone(owner, outsider, trusted_by_all, fields):
    ours, twin = (create_connection(owner, OWN | fields | {"name": name}) for name in ("crm", "twin"))
    theirs = create_connection(outsider, OWN | fields)
    with private_server(ssl.CERT_OPTIONAL) as server:
        in_turn(server.url, *[ours, None, twin, theirs] * 2)
    ports = [each.client_port for each in server.requests]
    assert (len(set(ports[:4])), ports[4:]) == (4, ports[:4])


def test_a_private_authority_is_trusted_only_by_its_connection(owner):
    connection = create_connection(owner, OWN | TRUSTING)
    with private_server(ssl.CERT_NONE) as server:
        assert "is not trusted" in str(failure_of(in_turn, server.url, connection, None))
    assert len(server.requests) == 1


def test_no_other_authority_is_trusted_beside_it(owner, trusted_by_all):
    connection = create_connection(owner, OWN | {"ca_certificate": trustme.CA().cert_pem.bytes().decode()})
    with private_server(ssl.CERT_NONE) as server:
        assert "is not trusted" in str(failure_of(in_turn, server.url, None, connection))
    assert len(server.requests) == 1


def test_a_client_certificate_follows_no_redirect_to_another_origin(owner, trusted_by_all):
    connection = create_connection(owner, OWN | IDENTITY)
    with private_server(ssl.CERT_REQUIRED) as server, private_server(ssl.CERT_REQUIRED) as elsewhere:
        server.routes["/"] = Answer(status=307, headers={"Location": elsewhere.url})
        failure_of(in_turn, server.url, connection)
    assert (len(server.requests), len(elsewhere.requests)) == (1, 0)


def test_a_token_is_asked_for_with_the_certificates(owner):
    with private_server(ssl.CERT_REQUIRED) as server:
        server.routes["/token"] = {"access_token": "issued"}
        client = {"type": "oauth2", "client_id": "app", "token_url": f"{server.url}/token"}
        in_turn(server.url, create_connection(owner, OWN | IDENTITY | TRUSTING | client))
    assert [each.headers["Authorization"] for each in server.requests] == [None, "Bearer issued"]


def with_passphrase(pem):
    key = serialization.load_pem_private_key(pem.encode(), None)
    locked = serialization.BestAvailableEncryption(b"passphrase")
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, locked).decode()


@pytest.mark.parametrize(
    ("fields", "place", "words"),
    [
        ({"client_key": None}, "client_key", "Expected a private key"),
        ({"client_key": AUTHORITY.private_key_pem.bytes().decode()}, "client_key", "not the key"),
        ({"client_key": with_passphrase(IDENTITY["client_key"])}, "client_key", "passphrase"),
        ({"client_certificate": "".join(IDENTITY.values())}, "client_certificate", "Leave the private key out"),
        ({"ca_certificate": "authority.pem"}, "ca_certificate", "PEM"),
    ],
)
def test_a_bad_certificate_or_key_is_refused_on_saving(api, fields, place, words):
    answer = api.call("POST", "/connections", OWN | IDENTITY | fields)[1]
    assert words in answer["error"]["fields"][place][0]
