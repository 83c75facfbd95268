"""Each limit is passed, far, against a real `serve` whose processes cannot allocate more than the cap."""

import gzip
import http.client
import json
import os
import socket
import sqlite3
import sys
from contextlib import closing

import httpx
import pytest

from tests.support.processes import Service, environment, wait_for
from tests.support.server import Answer

pytestmark = pytest.mark.skipif(bool(os.environ.get("DATABASE_URL")), reason="These bring their own database.")

MB = 2**20
CAP = 512 * MB
CAPPED = f"import manage, resource; resource.setrlimit(resource.RLIMIT_DATA, ({CAP}, {CAP})); manage.main()"
STEP = {"id": "keep", "type": "set", "value": 1}
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.fixture(scope="module")
def service(migrated, tmp_path_factory):
    env = environment(migrated.copy_to(tmp_path_factory.mktemp("capped")))
    with Service(env, "serve", "--port=0", launcher=[sys.executable, "-c", CAPPED]) as running:
        wait_for(running.worker_pids)
        yield running
        assert not (errors := [entry["message"] for entry in running.log() if entry["level"] == "error"]), errors[0]


@pytest.fixture(scope="module")
def api(service, migrated):
    headers = {"Authorization": f"Bearer {migrated.api_key}"}
    with httpx.Client(base_url=f"{service.url}/api/v1", headers=headers, timeout=30) as client:
        yield client


def create(api, trigger, steps=(STEP,)):
    return api.post("/automations", json={"name": "Limits", "trigger": trigger, "steps": steps})


def gigabyte_of_gzip():
    return Answer(gzip.compress(gzip.compress(bytes(32 * MB), 1) * 32), headers={"Content-Encoding": "gzip, gzip"})


@pytest.mark.parametrize(
    ("format", "response", "message"),
    [
        ("json", lambda: bytes(64 * MB), "limit of 20 MB"),
        ("json", gigabyte_of_gzip, "limit of 20 MB"),
        ("json", lambda: b"[" * MB + b"]" * MB, "limit of 200 levels"),
        ("json", lambda: b"[" + b"0," * 5 * MB + b"0]", "limit of 3,000,000"),
        ("xml", lambda: b"<a>" * MB + b"</a>" * MB, "limit of 200 levels"),
    ],
    ids=["large", "compressed", "deep JSON", "many values", "deep XML"],
)
def test_a_response(api, server, format, response, message):
    server.routes["/source"] = response()
    id = create(api, {"type": "poll", "url": f"{server.url}/source", "format": format}).json()["id"]
    assert message in api.post(f"/automations/{id}/run").json()["error"]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (f"name: {'x' * 300_000}", "256 KB"),
        (ALIASES, "20,000 values"),
        ("[" * 100_000 + "]" * 100_000, "50 deep"),
        (
            json.dumps(
                {"name": "x", "trigger": {"type": "manual"}, "steps": [STEP | {"id": f"s{n}"} for n in range(101)]}
            ),
            "100",
        ),
    ],
    ids=["large", "aliases", "deep", "steps"],
)
def test_a_document(api, document, message):
    response = api.post("/automations", content=document, headers={"Content-Type": "application/yaml"})
    assert response.status_code == 400
    assert message in response.json()["error"]["message"]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"type": "for_each", "items": "{{ [1..100000] }}", "steps": [STEP]}, "limit of 10,000"),
        ({"type": "http", "url": "{{ trigger.url }}", "format": "text"}, "limit of 20 MB"),
        ({"type": "set", "value": "{{ $reduce([1..40], function($text, $n) { $text & $text }, 'xx') }}"}, "limit"),
    ],
    ids=["for_each", "output", "expression"],
)
def test_a_step(api, server, step, message):
    # Within the limit of a response, and twice the size as JSON.
    server.routes["/large"] = '"' * 15 * MB
    id = create(api, {"type": "manual"}, [{"id": "large"} | step]).json()["id"]
    run = api.post(f"/automations/{id}/run", json={"input": {"url": f"{server.url}/large"}}).json()
    assert message in wait_for(lambda: api.get(f"/runs/{run['id']}").json()["error"], 30)


@pytest.mark.parametrize("is_chunked", [False, True])
def test_an_inbound_webhook(api, is_chunked):
    id = create(api, {"type": "webhook"}).json()["id"]
    url, body = api.post(f"/automations/{id}/publish").json()["webhook_url"], b"x" * (MB + 1)
    response = api.post(url, content=iter([body]) if is_chunked else body)
    assert response.status_code == 413
    assert "limit of 1 MB" in response.json()["error"]["message"]


@pytest.mark.parametrize(("path", "status"), [("/hooks/none/none", 404), ("/api/v1/automations", 401)])
def test_a_slow_sender_hears_why_a_body_within_the_limit_is_refused(api, path, status):
    with closing(http.client.HTTPConnection(api.base_url.host, api.base_url.port)) as sender:
        sender.connect()
        sender.sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        sender.request("POST", path, bytes(MB))
        assert sender.getresponse().status == status


def test_the_api_rate(service, api):
    with closing(sqlite3.connect(f"{service.env['POLLWRIGHT_DATA_DIR']}/pollwright.sqlite3", timeout=30)) as db, db:
        db.execute("UPDATE billing_plan SET api_rate = 10")
    # Twice the limit, because a new minute may begin meanwhile.
    refusal = next(answer for _ in range(21) if (answer := api.get("/usage")).status_code != 200)
    assert (refusal.status_code, "Retry-After" in refusal.headers) == (429, True)
    assert "10 API calls a minute" in refusal.json()["error"]["message"]
