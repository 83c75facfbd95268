"""Connections against the servers that check them: MinIO, oidc-provider, Caddy and Gitea."""

import pytest
import trustme

from apps.credentials.models import Connection
from tests.real.programs import OidcProvider
from tests.support.caddy import caddy
from tests.support.server import Answer
from tests.support.site import client_of


@pytest.fixture(scope="module")
def oidc(tmp_path_factory):
    with OidcProvider(tmp_path_factory.mktemp("oidc")) as running:
        yield running


@pytest.fixture
def connect(api):
    return lambda **fields: api.post("/connections", {"name": "crm", "hosts": ["127.0.0.1"]} | fields)


def s3_fields(minio):
    keys = {"access_key_id": minio.access_key_id, "secret_access_key": minio.secret_access_key}
    return {"type": "aws_sigv4", "region": minio.region, "service": "s3"} | keys


def test_minio_takes_signed_writes_and_lists_them_page_by_page(connect, flow, minio):
    connect(**s3_fields(minio))
    bucket = f"{minio.url}/{minio.create_bucket()}"
    names = ["in/plain.txt", "in/a b+c.txt", "in/Zoë 李.txt", "in/100%&=?#(1)*~.txt"]
    put = {"id": "put", "type": "http", "method": "PUT", "connection": "crm", "body": "{{ trigger.name }}"}
    put |= {"url": bucket + "/{{ trigger.name }}", "headers": {"X-Amz-Meta-Note": "two  spaces"}}
    written = put | {"id": "written", "url": f"{bucket}/in/a+b:c@(d),e.txt"}
    for name in names:
        assert flow.run_steps([put, written], {"name": name})["error"] is None

    pages = {"type": "cursor", "read": "all", "param": "continuation-token"}
    listing = {
        "url": f"{bucket}?list-type=2&prefix=in/&max-keys=2&fetch-owner=true",
        "connection": "crm",
        "format": "xml",
        "items": "ListBucketResult.Contents",
        "key": "Key",
        "pagination": pages | {"path": "ListBucketResult.NextContinuationToken"},
    }
    flow.create(listing | {"first_poll": "run"})
    assert set(flow.fires(field="Key")) == {*names, "in/a+b:c@(d),e.txt"}


def test_minio_takes_a_signed_file_whole(connect, flow, server, minio):
    connect(**s3_fields(minio))
    path, content = f"/{minio.create_bucket()}/copy.bin", bytes(range(256)) * 20_000
    server.routes["/file"] = content
    get = {"id": "get", "type": "http", "url": f"{server.url}/file", "format": "binary"}
    put = {"id": "put", "type": "http", "method": "PUT", "url": minio.url + path, "body": "{{ results.get }}"}
    assert flow.run_steps([get, put | {"connection": "crm"}])["error"] is None
    assert minio.s3("GET", path) == content


def test_minio_refuses_a_wrong_key_until_it_is_edited(connect, flow, api, minio):
    connect(**s3_fields(minio) | {"secret_access_key": "a-wrong-secret"})
    flow.create({"url": minio.url, "connection": "crm", "format": "xml", "fires_on": "response"})
    assert flow.poll()["status_code"] == 403
    api.ok("PATCH", "/connections/crm", {"secret_access_key": minio.secret_access_key})
    assert flow.poll()["status_code"] == 200


def oauth_fields(oidc):
    client = {"client_id": oidc.client_id, "client_secret": oidc.client_secret}
    return {"type": "oauth2", "token_url": f"{oidc.url}/token"} | client


def test_client_credentials_name_their_resource_and_outlive_a_revocation(connect, flow, server, oidc):
    def source(request):
        about = oidc.about(request.headers["X-Access-Token"])
        return [{"id": about["aud"], "scope": about["scope"]}] if about["active"] else Answer(status=401)

    sending = {"token_header": "X-Access-Token", "token_prefix": ""}
    connect(**oauth_fields(oidc), **sending, scope="orders", token_params={"resource": "https://shop.example"})
    flow.create({"connection": "crm", "first_poll": "run"})
    flow.poll(source)
    assert flow.delivered() == [{"id": "https://shop.example", "scope": "orders"}]
    oidc.revoke(server.requests[0].headers["X-Access-Token"])
    assert flow.poll()["status_code"] == 200


def test_a_sign_in_outlives_an_edit_and_its_refresh_token_rotates(connect, flow, api, owner, oidc, clock):
    fields = {"authorize_url": f"{oidc.url}/auth?prompt=consent", "scope": "openid offline_access"}
    id = connect(**oauth_fields(oidc), **fields)["id"]
    browser = client_of(owner)
    browser.get(oidc.sign_in(browser.post(f"/connections/{id}/sign-in").url, "a-user"))
    flow.create({"url": f"{oidc.url}/me", "connection": "crm", "fires_on": "response"})

    refresh_tokens = set()
    for rate in ("10/s", "20/s", "30/s"):
        api.ok("PATCH", "/connections/crm", {"rate": rate})
        assert flow.fires(field="body") == [{"sub": "a-user"}]
        refresh_tokens.add(Connection.unscoped.get().tokens["refresh_token"])
        clock.shift(3600)
    assert len(refresh_tokens) == 3


def test_caddy_sees_the_client_certificate_of_the_connection_and_no_other(connect, flow, api, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    client = authority.issue_cert("client.example", key_type=trustme.KeyType.RSA)
    tls = "{\nclient_auth {\nmode require_and_verify\ntrusted_ca_cert_file authority.pem\n}\n}"
    answer = 'respond `[{"id": "{http.request.tls.client.san.dns_names.0}"}]`'
    connect(type="tls", hosts=["localhost"], ca_certificate=authority.cert_pem.bytes().decode())
    with caddy(tmp_path, authority.issue_cert("localhost"), answer, tls) as port:
        flow.create({"url": f"https://localhost:{port}", "connection": "crm", "first_poll": "run"})
        assert "needs a client certificate" in flow.poll()["error"]
        identity = {"client_certificate": client.cert_chain_pems[0], "client_key": client.private_key_pem}
        api.ok("PATCH", "/connections/crm", {name: blob.bytes().decode() for name, blob in identity.items()})
        assert flow.poll()["error"] is None
        assert flow.delivered() == [{"id": "client.example"}]


def test_a_session_logs_in_to_gitea_again_when_its_token_is_deleted(connect, flow, gitea):
    tokens = f"/users/{gitea.user}/tokens"
    url = f"http://{gitea.user}:{gitea.password}@127.0.0.1:{gitea.port}/api/v1{tokens}"
    login = {"url": url, "method": "POST", "json": {"name": "session", "scopes": ["read:user"]}}
    connect(type="session", login=login, token="sha1", token_prefix="token ")
    flow.create({"url": f"{gitea.url}/api/v1/user", "connection": "crm", "fires_on": "response"})
    for _ in range(2):
        assert [user["login"] for user in flow.fires(field="body")] == [gitea.user]
        gitea.api("DELETE", f"{tokens}/session", auth=(gitea.user, gitea.password))
