import asyncio
import datetime
import multiprocessing
import random
import resource
import shutil
import socket
import subprocess
import threading
from contextlib import ExitStack, suppress

import brotli
import pytest
import trustme

from apps.common.errors import ExecutionError
from apps.outbound.limits import MAX_BODY
from apps.outbound.request import OutboundRequest
from tests.outbound.support import failure_of, send, serving, with_client
from tests.support.caddy import caddy
from tests.support.server import HANG_UP, Answer, Server, in_turn

BODY = b'[{"id": 1}, {"id": 2}]' * 200
OK = b"HTTP/1.1 200 OK\r\n"


@pytest.fixture
def listener(settings):
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as listener:
        settings.ALLOWED_ENDPOINTS.append(listener.getsockname())
        yield listener


def url_of(listener, scheme="http"):
    return f"{scheme}://127.0.0.1:{listener.getsockname()[1]}/?key=hidden"


def answer_once(listener, raw, tls=None):
    """Sends these bytes to the next request and hangs up. Gives the URL."""

    def answer():
        connection = listener.accept()[0]
        with suppress(OSError), tls.wrap_socket(connection, server_side=True) if tls else connection as connection:
            connection.recv(65536)
            connection.sendall(raw)

    threading.Thread(target=answer, daemon=True).start()
    return url_of(listener, "https" if tls else "http")


def in_order(*requests):
    """Sends them through one client. Gives each one's response or error."""

    async def scenario(http_client):
        outcomes = []
        for request in requests:
            try:
                outcomes.append(await http_client.send(request))
            except ExecutionError as error:
                outcomes.append(error)
        return outcomes

    return with_client(scenario)


# What is sent


def test_a_request_has_nothing_left_from_the_one_before(server):
    sent = [
        (method, content)
        for content in (b"first\0", b"", b"x" * 2_000_000)
        for method in ("POST", "GET", "PUT", "OPTIONS", "PATCH", "DELETE")
    ] + [("HEAD", b""), ("GET", b"")]
    in_order(*(OutboundRequest.to(server.url, method=m, content=c, headers={f"X-{m}": "1"}) for m, c in sent))
    assert [(each.method, each.body) for each in server.requests] == sent
    for each in server.requests:
        assert [name for name in each.headers if name.startswith("X-")] == [f"X-{each.method}"]
        assert (each.headers["Content-Type"], each.headers["Expect"]) == (None, None)


def test_a_post_without_a_body_says_so(server):
    send(OutboundRequest.to(server.url, method="POST"))
    assert server.requests[0].headers["Content-Length"] == "0"


def test_the_path_and_headers_are_sent_as_written(server):
    send(OutboundRequest.to(server.url + "/a%2fb?sig=%2f%2F#part", headers={"X-Empty": "", "Host": "shop.example"}))
    [request] = server.requests
    assert request.target == "/a%2fb?sig=%2f%2F"
    assert (request.headers["X-Empty"], request.headers.get_all("Host")) == ("", ["shop.example"])


def test_a_header_name_cannot_add_a_line(server):
    failure = failure_of(send, OutboundRequest.to(server.url, headers={"A: b\r\nC": "d"}))
    assert "a header is not valid" in str(failure)
    assert server.requests == []


# What is received


def test_interim_responses_and_trailers_are_left_out(listener):
    early = b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"
    final = OK + b"A: b\r\n c\r\nA: d\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n[]\r\n0\r\nLate: 1\r\n\r\n"
    response = send(answer_once(listener, early + final))
    assert (response.status, response.body) == (200, b"[]")
    assert response.header_dict() == {"a": "b c, d", "transfer-encoding": "chunked"}


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        (b"", "127.0.0.1 closed the connection before it had answered."),
        (b"220 mail ready\r\n", "The response from 127.0.0.1 is not valid HTTP."),
        (OK + b"Content-Length: many\r\n\r\n", "The response from 127.0.0.1 is not valid HTTP."),
        (OK + b"Content-Type: text/csv\r\n", "The response from 127.0.0.1 was cut short."),
        (OK + b"Content-Length: 9\r\n\r\n[]", "The response from 127.0.0.1 was cut short."),
        (OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\n[]\r\n", "The response from 127.0.0.1 was cut short."),
    ],
)
@pytest.mark.parametrize("over_tls", [False, True])
def test_a_broken_response_is_worth_another_try(listener, authority, raw, message, over_tls):
    tls = serving(authority.issue_cert("127.0.0.1")) if over_tls else None
    failure = failure_of(send, answer_once(listener, raw, tls))
    assert (str(failure), failure.retryable) == (message, True)


def test_hanging_up_ends_a_body_of_no_stated_length_over_tls_too(listener, authority):
    tls = serving(authority.issue_cert("127.0.0.1"))
    assert send(answer_once(listener, b"HTTP/1.0 200 OK\r\n\r\n" + BODY, tls)).body == BODY


@pytest.mark.parametrize(
    ("count", "length", "limit"),
    [(129, 1, "limit of 128"), (6000, 1, "limit of 128"), (1, 103_000, "100 KB each"), (4, 90_000, "300 KB together")],
)
def test_too_many_or_too_long_headers_name_the_limit(listener, count, length, limit):
    failure = failure_of(send, answer_once(listener, OK + b"A: %b\r\n" % (b"b" * length) * count + b"\r\n"))
    assert limit in str(failure)
    assert not failure.retryable


def test_headers_up_to_the_limits_are_read(listener):
    lines = b"".join(b"H%d: b\r\n" % n for n in range(127)) + b"Long: %b\r\n" % (b"b" * 100_000)
    assert len(send(answer_once(listener, OK + lines + b"\r\n")).headers) == 128


@pytest.mark.parametrize("states_length", [True, False])
def test_the_size_limit_is_exact(listener, states_length):
    def url(size):
        length = b"Content-Length: %d\r\n" % size if states_length else b""
        return answer_once(listener, OK + length + b"\r\n" + bytes(size))

    assert len(send(url(MAX_BODY)).body) == MAX_BODY
    failure = failure_of(send, url(MAX_BODY + 1))
    assert "20 MB" in str(failure)
    assert not failure.retryable


def test_a_head_request_may_ask_about_a_large_file(listener):
    url = answer_once(listener, OK + b"Content-Length: 9999999999\r\n\r\n")
    assert send(OutboundRequest.to(url, method="HEAD")).headers["Content-Length"] == "9999999999"


# Connections


def test_a_closed_port_is_worth_another_try(settings):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        settings.ALLOWED_ENDPOINTS = [deaf.getsockname()]
        failure = failure_of(send, url_of(deaf))
    assert (str(failure), failure.retryable) == ("127.0.0.1 refused the connection.", True)


def test_connections_are_kept_but_cookies_and_proxies_are_not_used(server, other, monkeypatch):
    for name in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(name, other.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    server.routes["/"] = Answer(headers={"Set-Cookie": "session=a"})
    in_order(*[OutboundRequest.to(f"http://localhost:{server.port}/")] * 2)
    first, second = server.requests
    assert first.client_port == second.client_port
    assert second.headers["Cookie"] is None


@pytest.mark.parametrize("fixture", ["server", "secure"])
@pytest.mark.parametrize(("method", "content"), [("POST", b"record"), ("GET", b"")])
def test_connections_that_the_server_has_closed_fail_no_request(request, fixture, method, content):
    server = request.getfixturevalue(fixture)
    server.routes["/"] = Answer(delay=0.02)
    outbound = OutboundRequest.to(server.url, method=method, content=content)

    async def scenario(http_client):
        for _ in range(2):
            await asyncio.gather(*(http_client.send(outbound) for _ in range(20)))
        server.drop_connections()
        await http_client.send(outbound)

    with_client(scenario)
    assert [each.body for each in server.requests] == [content] * 41


@pytest.mark.parametrize("method", ["POST", "PATCH"])
@pytest.mark.parametrize("content", [b"record", b""])
@pytest.mark.parametrize("earlier", [0, 1], ids=["new connection", "kept connection"])
def test_a_post_that_may_have_been_received_is_not_sent_again(server, method, content, earlier):
    server.routes["/write"] = in_turn(HANG_UP, Answer())
    write = OutboundRequest.to(server.url + "/write", method=method, content=content)
    *_, failure = in_order(*[OutboundRequest.to(server.url)] * earlier, write)
    assert len(server.received("/write")) == 1
    assert (str(failure), failure.retryable) == ("127.0.0.1 closed the connection before it had answered.", True)


@pytest.mark.parametrize(("method", "content"), [("GET", b""), ("PUT", b"record")])
def test_an_idempotent_request_is_sent_again_when_a_kept_connection_dies(server, method, content):
    server.routes["/"] = in_turn(Answer(), HANG_UP, Answer())
    request = OutboundRequest.to(server.url, method=method, content=content)
    assert [response.status for response in in_order(request, request)] == [200, 200]
    assert [each.body for each in server.requests] == [content] * 3


def test_a_cancelled_request_closes_its_connection(listener):
    async def scenario(http_client):
        with suppress(ExecutionError):
            await http_client.send(OutboundRequest.to(url_of(listener), timeout=0.1))
        await asyncio.sleep(0.01)
        with listener.accept()[0] as connection:
            connection.settimeout(2)
            return connection.recv(4), connection.recv(65536)[-4:], connection.recv(1)

    assert with_client(scenario) == (b"GET ", b"\r\n\r\n", b"")


def test_thousands_of_hanging_requests_hold_nobody_up_and_leave_room_for_kept_connections(listener, server):
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65_536), most_files))

    async def scenario(http_client):
        hanging = [asyncio.create_task(http_client.send(OutboundRequest.to(url_of(listener)))) for _ in range(2000)]
        await asyncio.sleep(0.01)
        for _ in range(2):
            await http_client.send(OutboundRequest.to(server.url))
        still_waiting = [task.cancel() for task in hanging]
        await asyncio.wait(hanging)
        return all(still_waiting)

    assert with_client(scenario)
    assert server.requests[0].client_port == server.requests[1].client_port


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_forked_process_can_send_requests(server, secure):
    def send_both():
        in_order(OutboundRequest.to(f"http://localhost:{server.port}/"), OutboundRequest.to(secure.url))

    send_both()
    child = multiprocessing.get_context("fork").Process(target=send_both, daemon=True)
    child.start()
    child.join(20)
    assert (child.exitcode, len(server.requests), len(secure.requests)) == (0, 2, 2)


# TLS


@pytest.mark.parametrize(
    ("issue", "reason"),
    [
        (lambda _: trustme.CA().issue_cert("127.0.0.1"), "unable to get local issuer certificate"),
        (lambda authority: authority.issue_cert("shop.example"), "it was issued for another name"),
        (
            lambda authority: authority.issue_cert(
                "127.0.0.1", not_after=datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)
            ),
            "certificate has expired",
        ),
    ],
)
def test_https_needs_a_trusted_certificate(listener, authority, issue, reason):
    failure = failure_of(send, answer_once(listener, OK, serving(issue(authority))))
    assert str(failure) == f"The TLS certificate of 127.0.0.1 is not trusted: {reason}."


def test_https_to_a_plain_port_says_so(listener):
    answer_once(listener, OK)
    assert "Check that it serves https" in str(failure_of(send, url_of(listener, "https")))


def test_the_trusted_authorities_may_be_a_folder(secure, tmp_path, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    assert "not trusted" in str(failure_of(send, secure.url))
    subprocess.run(["openssl", "rehash", tmp_path], check=True)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    assert send(secure.url).status == 200


def test_a_missing_file_of_authorities_names_the_setting(secure, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    assert "SSL_CERT_FILE" in str(failure_of(send, secure.url))


def test_no_tls_session_is_resumed(settings, authority):
    tls = serving(authority.issue_cert("127.0.0.1"))
    with Server({"/": Answer(headers={"Connection": "close"})}, tls=tls) as server:
        settings.ALLOWED_ENDPOINTS = [("127.0.0.1", server.port)]
        in_order(*[OutboundRequest.to(server.url)] * 3)
    assert (tls.session_stats()["accept_good"], tls.session_stats()["hits"]) == (3, 0)


# A real server


@pytest.fixture
def site(settings, authority, tmp_path):
    """Starts Caddy with these directives, and gives its URL."""
    if not shutil.which("caddy"):
        pytest.skip("Caddy is not installed.")
    with ExitStack() as stack:

        def start(directives):
            port = stack.enter_context(caddy(tmp_path, authority.issue_cert("localhost"), directives))
            settings.ALLOWED_ENDPOINTS.append(("127.0.0.1", port))
            return f"https://localhost:{port}"

        yield start


@pytest.mark.parametrize(
    ("encoding", "directives"),
    [
        ("gzip", "encode gzip\nfile_server"),
        ("zstd", "encode zstd\nfile_server"),
        ("br", "file_server {\nprecompressed br\n}"),
    ],
)
def test_http2_brings_compressed_bodies_over_one_connection(site, tmp_path, encoding, directives):
    (tmp_path / "page.json").write_bytes(BODY)
    (tmp_path / "page.json.br").write_bytes(brotli.compress(BODY))
    first, second = in_order(*[OutboundRequest.to(site(directives) + "/page.json")] * 2)
    assert first.body == second.body == BODY
    assert (first.headers["X-Protocol"], first.headers["Content-Encoding"]) == ("HTTP/2.0", encoding)
    assert first.headers["X-Client-Port"] == second.headers["X-Client-Port"]


def test_http2_carries_a_post(site, server):
    url = site(f"reverse_proxy {server.url}")
    post = OutboundRequest.to(url + "/a%2fb?c=d", method="POST", content=BODY * 100, headers={"X-Key": "k"})
    assert send(post).headers["X-Protocol"] == "HTTP/2.0"
    [request] = server.requests
    assert (request.target, request.headers["X-Key"], request.body) == ("/a%2fb?c=d", "k", BODY * 100)


def test_an_http2_connection_has_one_request_at_a_time_and_is_closed_after_a_timeout(site, server):
    server.routes |= {"/brief": Answer(delay=0.05), "/slow": Answer(delay=5)}
    url = site(f"reverse_proxy {server.url}")
    brief = OutboundRequest.to(url + "/brief")
    before, timed_out, after = in_order(brief, OutboundRequest.to(url + "/slow", timeout=0.1), brief)
    assert "timed out" in str(timed_out)
    assert before.headers["X-Client-Port"] != after.headers["X-Client-Port"]

    async def two_at_once(http_client):
        await http_client.send(brief)
        return await asyncio.gather(http_client.send(brief), http_client.send(brief))

    assert len({response.headers["X-Client-Port"] for response in with_client(two_at_once)}) == 2


def test_an_http2_stream_that_is_reset_is_a_failure_and_is_not_sent_again(site, server):
    server.routes["/cut"] = Answer(BODY * 10, headers={"Content-Length": "999999", "Connection": "close"})
    url = site(f"reverse_proxy {server.url}")
    _, failure = in_order(OutboundRequest.to(url), OutboundRequest.to(url + "/cut", method="POST", content=b"record"))
    assert failure.retryable
    assert len(server.received("/cut")) == 1


@pytest.mark.parametrize("protocol", ["HTTP/1.1", "HTTP/2.0"])
def test_large_bodies_that_take_turns_arrive_whole_beside_those_that_are_given_up(server, site, tmp_path, protocol):
    body = random.Random(1).randbytes(11_000_000)
    (tmp_path / "large").write_bytes(body)
    server.routes["/large"] = Answer(body)
    request = OutboundRequest.to((site("file_server") if protocol == "HTTP/2.0" else server.url) + "/large")

    async def scenario(http_client):
        transfers = [asyncio.create_task(http_client.send(request)) for _ in range(5)]
        for given_up in transfers[:3]:
            await asyncio.sleep(0.005)
            given_up.cancel()
        return [*await asyncio.gather(*transfers[3:]), await http_client.send(request)]

    assert [response.body == body for response in with_client(scenario)] == [True] * 3
