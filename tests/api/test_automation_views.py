import time
from urllib.parse import urlsplit

from apps.billing import services
from apps.billing.models import Plan


def test_a_replaced_webhook_url_is_dead_and_its_successor_works(flow, client):
    flow.create({"type": "webhook"})
    old = flow.do("publish")["webhook_url"]
    new = flow.do("rotate-webhook-url")["webhook_url"]
    statuses = [client.post(urlsplit(url).path, {"id": 1}, "application/json").status_code for url in (old, new)]
    assert statuses == [404, 202]


def test_free_tests_are_no_way_around_an_allowance(flow, api, owner, monkeypatch, clock):
    clock.shift(3600 - time.time() % 3600)
    monkeypatch.setattr(services, "TESTS_AN_HOUR", 2)
    flow.create({"type": "manual"})
    run = [flow.do("test") for _ in range(3)][-1]

    services.set_plan(owner.account, Plan.objects.get(slug="pro"))
    paths = [f"{flow.path}/test", f"/runs/{run['id']}/replay"] * 2
    assert [api.call("POST", path)[0] for path in paths] == [200, 201, 429, 429]


def test_a_schedule_is_set_live_without_the_rest_of_the_draft(flow, api):
    flow.create()
    flow.do("publish")
    api.ok("PUT", flow.path, flow.document | {"concurrency": 1})
    assert api.call("PUT", f"{flow.path}/schedule", {"schedule": {"every": "never"}})[0] == 400
    assert api.ok("PUT", f"{flow.path}/schedule", {"schedule": {"every": "2h"}})["definition"]["concurrency"] == 1
    assert api.get(f"{flow.path}/versions")["results"][0]["definition"] == flow.document | {"schedule": {"every": "2h"}}


def test_a_sample_is_unfiltered_and_starts_nothing(flow, api):
    flow.create({"filter": "id > 5", "first_poll": "run"})
    flow.routes["/source"] = [{"id": 1}, {"id": 2}]
    assert api.post(f"{flow.path}/sample", {"count": 1}) == {"records": [{"id": 1}]}
    assert (flow.runs(), flow.polls()) == ([], [])
