"""POLLWRIGHT_PROXY, with tinyproxy."""

import pytest
import trustme

from apps.outbound.request import OutboundRequest
from tests.outbound.support import failure_of, send, serving, with_client
from tests.real.programs import Tinyproxy
from tests.support.server import Answer, Server


@pytest.fixture
def proxy(tmp_path, settings, server, monkeypatch):
    """Tenants may reach `server` and nothing else, not even the proxy."""
    monkeypatch.setenv("no_proxy", "*")
    with Tinyproxy(tmp_path / "proxy") as running:
        settings.OUTBOUND_PROXY = running.proxy_url
        settings.ALLOWED_NETWORKS, settings.ALLOWED_ENDPOINTS = [], [("127.0.0.1", server.port)]
        yield running


def test_the_proxy_is_given_only_the_checked_ip_address(proxy, server):
    named, plain = f"http://localhost:{server.port}/a?b=%2f", f"{server.url}/c?d=%2f"

    async def in_order(http_client):
        for url in (named, plain, named):
            await http_client.send(OutboundRequest.to(url, method="POST", content=b"sent"))

    with_client(in_order)
    assert proxy.requests() == [f"CONNECT 127.0.0.1:{server.port}", f"POST {plain}"]
    assert [f"http://{each.headers['Host']}{each.target}" for each in server.requests] == [named, plain, named]
    assert {(each.body, each.headers["Proxy-Authorization"]) for each in server.requests} == {(b"sent", None)}


def test_tls_is_checked_against_the_name_inside_the_tunnel(proxy, settings, tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    with Server({"/": Answer("made", 201)}, tls=serving(authority.issue_cert("localhost"))) as secure:
        settings.ALLOWED_ENDPOINTS.append(("127.0.0.1", secure.port))
        response = send(f"https://localhost:{secure.port}/")
        assert "is not trusted" in str(failure_of(send, secure.url))
    assert (response.status, response.text) == (201, "made")
    assert proxy.requests() == [f"CONNECT 127.0.0.1:{secure.port}"] * 2


def test_the_address_check_is_still_made_after_a_redirect_too(proxy, server):
    with Server() as private:
        server.routes["/"] = Answer(status=302, headers={"Location": private.url})
        for url in (private.url, f"http://localhost:{private.port}", server.url):
            assert "is not a public address" in str(failure_of(send, url))
    assert (proxy.requests(), private.requests) == ([f"GET {server.url}/"], [])


def test_a_proxy_that_refuses_or_is_down_is_named_and_not_passed_by(proxy, server, settings):
    url = f"http://localhost:{server.port}/"
    settings.OUTBOUND_PROXY = proxy.url
    assert "proxy answered 407" in str(failure_of(send, url))
    proxy.stop()
    assert "proxy could not be reached" in str(failure_of(send, url))
    assert server.requests == []
