from urllib.parse import urlsplit

import pytest
from django.test import Client

from apps.runs.chains import DEPTH_HEADER, MAX_DEPTH
from apps.runs.models import Run
from tests.support.driving import work


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(
    "step", [{"type": "webhook"}, {"type": "http", "method": "POST", "headers": {DEPTH_HEADER: "0"}}]
)
def test_an_automation_that_calls_itself_fails_at_the_limit_and_says_why(flow, live_server, step):
    flow.create({"type": "webhook"})
    path = urlsplit(flow.do("publish")["webhook_url"]).path
    flow.edit(steps=[{"id": "again", "url": f"http://127.0.0.1:{live_server.thread.port}{path}"} | step])
    flow.do("publish")
    Client().post(path, {}, "application/json")
    work(rounds=30)
    assert [run["status"] for run in flow.runs()] == ["failed"] + ["succeeded"] * (MAX_DEPTH - 1)
    health = flow.api.get(flow.path)["health"]
    assert health["state"] == "failing"
    assert (
        "10 runs in a row have started each other through webhooks, which is the limit. Look for a loop."
        in health["reason"]
    )


@pytest.mark.parametrize("depth", ["", "deep", "-5", "1.5"])
def test_a_depth_that_is_no_count_starts_a_new_chain(flow, depth):
    flow.create({"type": "webhook"})
    path = urlsplit(flow.do("publish")["webhook_url"]).path
    assert Client().post(path, {}, "application/json", headers={DEPTH_HEADER: depth}).status_code == 202
    assert Run.unscoped.get().depth == 1


def test_a_batch_is_as_deep_as_its_deepest_record(flow, clock):
    flow.create({"type": "webhook"}, batch={"every": "1h"})
    path = urlsplit(flow.do("publish")["webhook_url"]).path
    for depth in ("2", "6", "0"):
        Client().post(path, {}, "application/json", headers={DEPTH_HEADER: depth})
    clock.shift(3600)
    work()
    assert [request.headers[DEPTH_HEADER.lower()] for request in flow.server.received("/sink")] == ["7"]
