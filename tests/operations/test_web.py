"""What the web server does for clients that are slow, rude or mistaken, tried against a real `web`."""

import hashlib
import http.client
import json
import os
import random
import resource
import select
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from urllib.parse import urlsplit

import httpx
import pytest

from apps.operations.wsgi import UPLOADS_OF_ONE_SENDER
from tests.support.processes import Service, command, environment, is_listening, launcher, wait_for

pytestmark = pytest.mark.skipif(bool(os.environ.get("DATABASE_URL")), reason="These bring their own database.")

MB = 2**20
# With one thread, a request that does not give it back stops all that follow.
ONE_THREAD = """
import manage, resource, apps.operations.wsgi
resource.setrlimit(resource.RLIMIT_NOFILE, (1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
apps.operations.wsgi.THREADS = 1
manage.main()
"""
LOG_IN = """
from django.test import Client
client = Client()
client.force_login(User.objects.get())
print(client.session.session_key)
"""
THROUGH_PROXY = {"Host": "example.com", "X-Forwarded-Proto": "https"}
FORM, IMAGE = {"Content-Type": "multipart/form-data; boundary=b"}, {"Content-Type": "image/png"}


class Site:
    def __init__(self, service, api):
        self.service, self.api, self.port = service, api, api.base_url.port
        # Opened now, so that the other tests fill the wait.
        self.silent_client = socket.create_connection(("127.0.0.1", self.port), timeout=30)
        self.opened_at = time.monotonic()

    def hook(self, **trigger):
        """The path of a new automation's webhook."""
        step = {"id": "keep", "type": "set", "value": 1}
        document = {"name": "Hook", "trigger": {"type": "webhook"} | trigger, "steps": [step]}
        id = self.api.post("/api/v1/automations", json=document).json()["id"]
        return urlsplit(self.api.post(f"/api/v1/automations/{id}/publish").json()["webhook_url"]).path

    def runs(self, hook):
        return self.api.get(f"/api/v1/automations/{hook.split('/')[2]}/runs").json()["results"]

    def begin(self, path, headers, body=b"", method="POST"):
        """A socket that has sent this much of a request."""
        client = socket.create_connection(("127.0.0.1", self.port), timeout=30)
        client.sendall(head(path, headers, method) + body)
        return client


def head(path, headers, method="POST"):
    lines = [f"{name}: {value}" for name, value in (THROUGH_PROXY | headers).items()]
    return "\r\n".join([f"{method} {path} HTTP/1.1", *lines, "", ""]).encode(errors="surrogateescape")


def status_of(client):
    with client, closing(http.client.HTTPResponse(client)) as response:
        response.begin()
        return response.status


@contextmanager
def serving(env, api_key, command="web"):
    headers = THROUGH_PROXY | {"Authorization": f"Bearer {api_key}"}
    with (
        Service(env, command, "--port=0", launcher=[sys.executable, "-c", ONE_THREAD]) as service,
        httpx.Client(base_url=service.url, headers=headers, timeout=30) as api,
    ):
        site = Site(service, api)
        with site.silent_client:
            yield site
        assert [entry["message"] for entry in service.log() if entry["level"] == "error"] == []


@pytest.fixture(scope="module")
def env(migrated, tmp_path_factory):
    return environment(migrated.copy_to(tmp_path_factory.mktemp("web")), POLLWRIGHT_URL="https://example.com")


@pytest.fixture(scope="module")
def api_key(migrated):
    return migrated.api_key


@pytest.fixture(scope="module")
def site(env, api_key):
    with serving(env, api_key) as site:
        yield site


@pytest.fixture
def hook(site):
    return site.hook()


def test_webhooks_that_arrive_together_each_get_their_own_answer(site):
    hooks = [site.hook(key="id", filter="id > 0") for _ in range(2)]

    def send(hook, body):
        return site.begin(hook, {"Content-Type": "application/json", "Content-Length": len(body)}, body)

    bodies = [b'{"id": 1}', b'{"id": 1}', b'{"id": 2}', b'{"id": 0}', b"{"]
    clients = [send(hook, body) for body in bodies for hook in (*hooks, hooks[0] + "x")]
    assert list(map(status_of, clients)) == [202, 202, 404] * 4 + [400, 400, 404]
    assert [sorted(run["trigger"]["id"] for run in site.runs(hook)) for hook in hooks] == [[1, 2], [1, 2]]


def test_a_slow_filter_keeps_no_other_webhook_waiting(site, hook):
    slow = site.hook(filter="($again := function($n) { $again($n + 1) }; $again(0))")
    with site.begin(slow, {"Content-Length": 2}, b"{}") as client:
        assert site.api.post(hook, json={}).status_code == 202
        assert select.select([client], [], [], 0)[0] == []
        assert status_of(client) == 400


def test_a_small_webhook_needs_no_thread_and_has_the_same_headers(site, hook):
    large = site.api.post(hook, json="x" * 300_000)
    site.api.post(hook, content=bytes(30 * MB), headers=IMAGE)
    path = f"/api/v1/files/{site.runs(hook)[0]['trigger']['file']}"
    # A download that is not taken holds the only thread.
    with site.begin(path, {"Authorization": site.api.headers["Authorization"]}, method="GET") as download:
        assert download.recv(100).startswith(b"HTTP/1.1 200 ")
        small = site.api.post(hook, json="x")
    assert (small.status_code, large.status_code) == (202, 202)
    assert dict(small.headers) | {"date": ""} == dict(large.headers) | {"date": ""}
    assert {"strict-transport-security", "x-content-type-options"} < set(small.headers)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"X-Forwarded-Proto": "http"}, 301),
        ({"X-Long": "x" * 10_000}, 400),
        ({f"X-{number}": "x" for number in range(200)}, 400),
    ],
    ids=["plain HTTP", "long header", "many headers"],
)
def test_a_webhook_with_wrong_headers_is_refused(site, hook, headers, status):
    assert status_of(site.begin(hook, headers | {"Content-Length": 3}, b"a=1")) == status
    assert site.runs(hook) == []


def test_a_header_with_underscores_does_not_pose_as_another(site, hook):
    site.api.post(hook, json={}, headers={"X_Event": "false", "X-Event": "true", "Pollwright_Depth": "99"})
    assert site.runs(hook)[0]["event"]["headers"]["x-event"] == "true"


@pytest.mark.parametrize("end", ["é", "%C3%A9", "%C5%BA", "%FF", "\udcff", "%00", "?a=é", "?a=%FF", "?a=\udcff"])
def test_an_odd_url_is_no_fault_of_the_server(site, hook, end):
    assert status_of(site.begin(hook + end, {"Content-Type": "image/png", "Content-Length": 2}, b"{}")) < 500
    for path in (hook, "/api/v1/runs", "/static/", "/"):
        assert status_of(site.begin(path + end, {"Content-Length": 2}, b"{}")) < 500


def test_a_long_url_is_refused(site, hook):
    assert status_of(site.begin(f"{hook}?{'x' * 10_000}", {})) == 400


@pytest.mark.parametrize("padding", [0, 500_000])
def test_a_chunked_body_is_read_whole(site, hook, padding):
    parts = iter([b'{"id":', b" " * padding, b"1}"])
    assert site.api.post(hook, content=parts, headers={"Content-Type": "application/json"}).status_code == 202
    assert site.runs(hook)[0]["trigger"] == {"id": 1}


def test_a_large_request_may_follow_before_the_last_is_answered(site, hook):
    with site.begin(hook, {"Content-Length": 2}, b"{}" + head(hook, {"Content-Length": 500_000}) + b"x" * 500_000):
        wait_for(lambda: len(site.runs(hook)) == 2)


def test_an_offer_of_http_2_loses_no_body(site, hook):
    # Java's HttpClient makes it with every request.
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABkAAQAAP__"}
    assert status_of(site.begin(hook, offer | {"Content-Length": 3}, b"[1]")) == 202
    assert site.runs(hook)[0]["trigger"] == [1]


def test_a_sender_that_asks_first_is_told_to_go_on_or_refused(site, hook):
    client = site.begin(hook, {"Content-Length": 2, "Expect": "100-continue"})
    assert client.recv(100).startswith(b"HTTP/1.1 100 ")
    client.sendall(b"{}")
    assert status_of(client) == 202
    with site.begin(hook + "x", {"Content-Length": 50 * MB, "Expect": "100-continue"}) as client:
        assert client.recv(100).startswith(b"HTTP/1.1 404 ")


@pytest.mark.parametrize("connection", ["keep-alive", "close"])
def test_a_sender_that_is_refused_while_it_sends_gets_the_reason(site, hook, connection):
    headers = THROUGH_PROXY | {"Content-Type": "application/json", "Connection": connection}
    with closing(http.client.HTTPConnection("127.0.0.1", site.port)) as sender:
        for body, status in [(b"x" * 30 * MB, 413), (b"{}", 202)]:
            sender.request("POST", hook, body, headers)
            response = sender.getresponse()
            assert (response.status, bool(json.load(response))) == (status, True)


def test_a_sender_that_does_not_wait_for_the_answer_is_heard(site, hook):
    for _ in range(5):
        site.begin(hook, {"Content-Length": 2}, b"{}").close()
    wait_for(lambda: len(site.runs(hook)) == 5)


@pytest.mark.parametrize("size", [1, 100_000, 256_000, MB, MB + 1, 3_000_000])
def test_a_sender_that_closes_its_side_is_heard(site, hook, size):
    headers = {"Content-Type": "image/png", "Content-Length": size}
    for _ in range(5):
        with site.begin(hook, headers, bytes(size)) as client:
            client.shutdown(socket.SHUT_WR)
            client.recv(100)
    wait_for(lambda: len(site.runs(hook)) == 5, 20)


def test_a_sender_that_leaves_in_the_middle_starts_no_run(site, hook):
    chunked, image = {"Transfer-Encoding": "chunked"}, {"Content-Type": "image/png"}
    for headers, body in [
        ({"Content-Length": 10}, b"12345"),
        (chunked, b"5\r\n12345\r\n"),
        (image | {"Content-Length": 3 * MB}, bytes(2 * MB)),
        (image | chunked, b"%x\r\n%b\r\n" % (2 * MB, bytes(2 * MB))),
    ]:
        site.begin(hook, headers, body).close()
    wait_for(lambda: "2 webhooks" in (site.api.get(f"/api/v1/automations/{hook.split('/')[2]}").text))
    assert site.runs(hook) == []


def test_a_file_goes_both_ways_and_a_download_can_be_given_up(site, hook):
    content = random.Random(1).randbytes(MB) * 30
    site.api.post(hook, content=iter([content]), headers={"Content-Type": "video/mp4"})
    path = f"/api/v1/files/{site.runs(hook)[0]['trigger']['file']}"
    with site.begin(path, {"Authorization": site.api.headers["Authorization"]}, method="GET") as client:
        assert client.recv(100).startswith(b"HTTP/1.1 200 ")
    assert site.api.head(path).headers["Content-Length"] == str(len(content))
    assert hashlib.sha256(site.api.get(path).content).digest() == hashlib.sha256(content).digest()


@pytest.mark.parametrize(
    ("path", "headers", "start"),
    [
        ("/api/v1/automations", {"Content-Length": 100}, b"{"),
        ("/oauth/token", FORM | {"Content-Length": 2 * MB}, b"--b"),
        ("/auth/login/", FORM | {"Content-Length": 2 * MB, "Cookie": f"csrftoken={'t' * 32}"}, b"--b"),
        ("/api/v1/apps/import", FORM | {"Content-Length": 2 * MB}, b"--b"),
        (None, IMAGE | {"Content-Length": 2 * MB}, b"x"),
        (None, IMAGE | {"Transfer-Encoding": "chunked"}, b"%x\r\n%b" % (3 * MB, bytes(2 * MB))),
    ],
    ids=["small", "token form", "log-in form", "API call", "file", "chunked file"],
)
def test_clients_that_are_slow_to_send_hold_no_thread(site, hook, path, headers, start):
    headers = headers | {"Origin": "https://example.com", "Authorization": site.api.headers["Authorization"]}
    with ExitStack() as stack:
        for _ in range(3):
            stack.enter_context(site.begin(path or hook, headers, start))
        for _ in range(10):
            assert site.api.get("/healthz", timeout=10).status_code == 200


def test_a_sender_with_too_many_uploads_keeps_only_its_own_waiting(site, hook, env):
    session = command(env, "shell", "--verbosity=0", "--command", LOG_IN).stdout.strip()
    cookies = f"csrftoken={'t' * 32}; sessionid={session}"
    headers = IMAGE | {"Content-Length": 2 * MB, "Expect": "100-continue"}
    with ExitStack() as stack:
        begun = [stack.enter_context(site.begin(hook, headers)) for _ in range(UPLOADS_OF_ONE_SENDER)]
        assert all(client.recv(100).startswith(b"HTTP/1.1 100 ") for client in begun)
        waiting = stack.enter_context(site.begin(hook, headers))
        # A user who is logged in is a sender apart from the account.
        page = httpx.post(
            f"{site.service.url}/apps/import",
            data={"csrfmiddlewaretoken": "t" * 32},
            files={"file": bytes(3 * MB)},
            headers=THROUGH_PROXY | {"Origin": "https://example.com", "Cookie": cookies},
            timeout=30,
        )
        assert (page.status_code, page.text.count("This field is required")) == (200, 1)
        assert select.select([waiting], [], [], 0)[0] == []
        begun[0].close()
        assert waiting.recv(100).startswith(b"HTTP/1.1 100 ")
        waiting.sendall(bytes(2 * MB))
        assert status_of(waiting) == 202


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("/api/v1/apps/import", FORM | {"Authorization": "Bearer wrong"}, 401),
        ("/oauth/token", FORM, 400),
        ("/apps/import", FORM | {"Cookie": f"csrftoken={'t' * 32}; sessionid={'s' * 32}"}, 400),
        (None, {"Content-Type": "application/json"}, 413),
        (None, IMAGE | {"Content-Length": 102 * MB}, 413),
    ],
    ids=["wrong key", "token form", "logged out", "text", "too large"],
)
def test_a_large_body_that_nobody_would_take_is_not_asked_for(site, hook, path, headers, status):
    asking = {"Content-Length": 2 * MB, "Expect": "100-continue", "Origin": "https://example.com"}
    with site.begin(path or hook, asking | headers) as client:
        assert client.recv(100).startswith(b"HTTP/1.1 %d " % status)


def test_a_chunked_body_has_the_limit_of_any_other(site, hook):
    def apply(megabytes):
        parts = iter([b'{"files": []}', *[b" " * MB] * megabytes])
        return site.api.post("/api/v1/automations/apply", content=parts, headers={"Content-Type": "application/json"})

    assert apply(2).status_code == 200
    assert "limit of 10 MB" in apply(10).text
    assert "limit of 10 MB" in apply(102).text
    assert "limit of 100 MB" in site.api.post(hook, content=iter([bytes(MB)] * 102), headers=IMAGE).text


@pytest.mark.parametrize("path", ["/api/v1/apps/import", "/oauth/token"])
def test_an_upload_that_is_given_up_is_no_fault_of_the_server(site, path):
    headers = FORM | {"Content-Length": 2 * MB, "Expect": "100-continue"}
    with site.begin(path, headers | {"Authorization": site.api.headers["Authorization"]}) as client:
        assert client.recv(100).startswith(b"HTTP/1.1 100 ")
    # `serving` looks at the log again as it ends.
    assert site.api.get("/api/v1/account").status_code == 200
    assert [entry for entry in site.service.log() if entry["level"] == "error"] == []


def test_cookies_may_come_in_several_headers(site):
    token = "t" * 32
    response = site.api.get("/auth/login/", headers=[("Cookie", "a=1"), ("Cookie", f"csrftoken={token}")])
    assert response.cookies["csrftoken"] == token


def test_a_proxy_may_keep_its_connection_between_requests(site):
    time.sleep(max(site.opened_at + 6 - time.monotonic(), 0))
    site.silent_client.sendall(head("/healthz", {}, "GET"))
    assert status_of(site.silent_client) == 200


def test_a_client_that_says_nothing_is_hung_up_on(env):
    impatient = launcher({"apps.operations.web.IDLE_SECONDS": 0.1})
    with (
        Service(env, "web", "--port=0", launcher=impatient) as service,
        socket.create_connection(("127.0.0.1", urlsplit(service.url).port), timeout=30) as client,
    ):
        assert client.recv(1) == b""


def test_the_usual_limit_on_open_files_is_raised(site):
    assert site.api.get("/healthz").status_code == 200
    limits = [resource.prlimit(pid, resource.RLIMIT_NOFILE) for pid in site.service.family()]
    assert {soft == min(hard, 65_536) for soft, hard in limits} == {True}


def test_a_server_that_is_stopping_refuses_new_clients_while_its_workers_finish(env, api_key):
    with serving(env | {"POLLWRIGHT_URL": ""}, api_key, "serve") as site:
        wait_for(site.service.worker_pids)
        site.service.signal(signal.SIGSTOP, site.service.worker_pids())
        site.service.process.send_signal(signal.SIGTERM)
        wait_for(lambda: not is_listening(site.port), 5)
        assert site.service.process.poll() is None


def test_several_processes_agree_on_keys_and_finish_their_requests_when_stopped(env, api_key):
    with serving(env | {"POLLWRIGHT_WEB_PROCESSES": "2"}, api_key) as site:
        hook = site.hook(key="id")

        def send(number):
            return status_of(site.begin(hook, {"Content-Length": 9}, b'{"id": %d}' % (number % 5)))

        with ThreadPoolExecutor(8) as pool:
            assert set(pool.map(send, range(40))) == {202}
        assert len(site.runs(hook)) == 5

        client = site.begin(hook, {"Content-Length": 2, "Expect": "100-continue"})
        assert client.recv(100).startswith(b"HTTP/1.1 100 ")
        site.api.close()
        processes = len(site.service.family())
        site.service.process.send_signal(signal.SIGTERM)
        # The one that has no request ends first.
        wait_for(lambda: len(site.service.family()) < processes)
        client.sendall(b"{}")
        assert status_of(client) == 202
        assert site.service.process.wait(30) == 0
