"""What holds for many calls: slugs, `If-Match`, and query parameters."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from django.urls import resolve
from rest_framework.request import Request

from apps.api.query import check_query_parameters, parameters_of
from apps.automation_services import lifecycle
from apps.automations.models import Automation
from apps.automations.slugs import RESERVED
from tests.support.driving import Api
from tests.tools.test_parity import description

DOCUMENT = {"name": "Orders", "trigger": {"type": "manual"}}
NAMED = {"slug": "orders"} | DOCUMENT


def test_a_slug_stands_for_the_id_in_its_own_account(api, outsider):
    made = api.post("/automations", NAMED)
    assert (made["slug"], made["definition"]) == ("orders", NAMED)
    run = api.post("/automations/orders/run")
    assert [each["id"] for each in api.get("/automations/orders/runs")["results"]] == [run["id"]]
    other = Api(outsider)
    assert other.call("GET", "/automations/orders")[0] == 404
    assert other.post("/automations", NAMED)["id"] != made["id"]


@pytest.mark.parametrize("slug", ["orders", "Orders", "a b", "", "a\n", "import", "aut_" + "0" * 24, "a" * 65, 1])
def test_a_slug_that_is_taken_or_malformed_is_refused(api, slug):
    api.post("/automations", NAMED)
    path = "/automations/" + api.post("/automations", DOCUMENT)["id"]
    for call in (("POST", "/automations"), ("PUT", path)):
        status, answer = api.call(*call, DOCUMENT | {"slug": slug})
        assert (status, list(answer["error"]["fields"])) == (400, ["slug"])
    assert len(api.get("/automations")["results"]) == 2


def test_a_slug_belongs_to_the_automation_and_not_to_a_version(api, owner):
    api.post("/automations", NAMED), api.post("/automations/orders/publish")
    assert not api.ok("PUT", "/automations/orders", DOCUMENT | {"slug": "sales"})["has_unpublished_changes"]
    assert api.ok("PUT", "/automations/sales", DOCUMENT | {"name": "Sales"})["slug"] == "sales"
    automation = Automation.unscoped.get()
    lifecycle.restore(owner, automation, automation.published)
    assert api.post("/automations/sales/duplicate")["slug"] is None
    assert api.post("/automations/import", api.get("/automations/sales"))["slug"] is None
    assert api.ok("PUT", "/automations/sales", DOCUMENT | {"slug": None})["definition"] == DOCUMENT


def test_no_slug_can_hide_a_path():
    paths = [re.fullmatch(r"/api/v1/automations/([\w-]+)", path) for path in description()["paths"]]
    assert {path[1] for path in paths if path} == RESERVED


def test_if_match_keeps_a_put_from_overwriting_another(api):
    def put(name, etag):
        body = DOCUMENT | {"name": name}
        return api.client.put("/api/v1/automations/orders", body, "application/json", headers={"If-Match": etag})

    api.post("/automations", NAMED)
    etag = api.client.get("/api/v1/automations/orders")["ETag"]
    api.post("/automations/orders/publish")
    first = put("First", etag)
    assert (first.status_code, put("Second", etag).status_code, put("Second", "nonsense").status_code) == (
        200,
        412,
        412,
    )
    assert api.client.delete("/api/v1/automations/orders", headers={"If-Match": etag}).status_code == 412
    assert api.get("/automations/orders")["name"] == "First"
    assert put("Third", f'"other", W/{first["ETag"]}').status_code == put("Fourth", "*").status_code == 200


@pytest.mark.parametrize(
    ("path", "body"),
    [("secrets/KEY", {"value": "a value"}), ("connections/shop", {"type": "bearer", "token": "t", "hosts": ["a.b"]})],
)
def test_if_match_holds_for_credentials_too(api, path, body):
    def put(**headers):
        return api.client.put(f"/api/v1/{path}", body, "application/json", headers=headers)

    api.post("/connections", {"name": "shop", "type": "bearer", "token": "t", "hosts": ["a.b"]})
    etag = put()["ETag"]
    assert [put(if_match=etag).status_code for _ in range(2)] == [200, 412]


def test_an_unknown_query_parameter_is_refused_before_anything_is_done(api):
    status, answer = api.call("POST", "/automations?dry_run=true", DOCUMENT)
    assert (status, list(answer["error"]["fields"])) == (400, ["dry_run"])
    assert api.get("/automations?limit=1&health=ok")["results"] == []
    assert "before, health, limit" in api.call("GET", "/automations?page=2")[1]["error"]["message"]
    assert api.call("PATCH", "/automations?page=2")[0] == 405
    assert api.client.head("/api/v1/automations?limit=1").status_code == 200


def test_a_query_parameter_with_two_values_is_refused(api):
    status, answer = api.call("GET", "/runs?status=failed&status=waiting")
    assert (status, list(answer["error"]["fields"])) == (400, ["status"])


def test_every_call_takes_the_query_parameters_that_the_schema_lists():
    for path, operations in description()["paths"].items():
        view = resolve(re.sub(r"\{\w+\}", "x_" + "0" * 24, path)).func
        for method, operation in operations.items():
            listed = {each["name"] for each in operation.get("parameters", ()) if each["in"] == "query"}
            assert parameters_of(view, method.upper()) == listed, (method, path)


def test_two_threads_never_read_the_schema_at_once(rf, monkeypatch):
    both_inside = threading.Barrier(2, timeout=0.2)

    def read_schema(view, method):
        with suppress(threading.BrokenBarrierError):
            both_inside.wait()
        return {"limit"}

    monkeypatch.setattr("apps.api.query.parameters_of", read_schema)
    request = rf.get("/api/v1/automations?limit=1")
    request.resolver_match = resolve(request.path)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(check_query_parameters, [Request(request)] * 2))
    assert both_inside.broken
