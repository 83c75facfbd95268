"""Every route of the API that names an object is tried by another account, and every change by a viewer."""

import re

import pytest
from django.apps import apps

from apps.accounts.models import Role
from apps.accounts.tenancy import NoTenant
from apps.api.urls import router
from apps.polling.models import Seen
from tests.support.driving import Api, work

PARAMETER = re.compile(r"\(\?P<\w+>[^)]*\)")
CONNECTION = {"name": "shop", "type": "bearer", "token": "the owner's token", "hosts": ["127.0.0.1"]}


@pytest.fixture
def calls(flow, api):
    """Each method and path that addresses one of the owner's objects."""
    api.ok("PUT", "/secrets/KEY", {"value": "the owner's secret"})
    names = {"secrets": "KEY", "connections": api.post("/connections", CONNECTION)["id"]}
    names |= {"runs": flow.run_steps([{"id": "wait", "type": "wait"}])["id"], "automations": flow.id}
    paths = {route: "/" + str(route.pattern).strip("^$") for route in router.urls}
    return [
        (method.upper(), PARAMETER.sub(names[path.split("/")[1]], path))
        for route, path in paths.items()
        if PARAMETER.search(path) and path.split("/")[1] in names
        for method in route.callback.actions
        if method != "head"
    ]


def test_another_account_finds_nothing(calls, outsider):
    other = Api(outsider)
    assert len(calls) > 25
    # Each account has secrets' names to itself, so a PUT makes its own.
    assert [call for call in calls if other.call(*call)[0] != 404] == [("PUT", "/secrets/KEY")]
    for path in ("/automations", "/runs", "/secrets", "/connections"):
        assert other.get(path)["results"] == []


def test_a_viewer_reads_everything_but_keys_and_changes_nothing(calls, owner, flow):
    viewer = Api(owner, Role.VIEWER)
    for method, path in [*calls, ("POST", "/automations"), ("POST", "/connections"), ("PATCH", "/account")]:
        # Explain changes nothing, and takes a POST only because a record may be too long for a URL.
        only_reads = method == "GET" or path.endswith("/explain")
        assert viewer.call(method, path)[0] in ((200, 400) if only_reads else (403,)), path
    assert viewer.get(flow.path)["signing_secret"] is None


@pytest.mark.parametrize("fields", [{"json": "${KEY.SECRET}"}, {"connection": "shop"}])
def test_a_name_never_finds_the_credentials_of_another_account(flow, outsider, server, fields):
    other = Api(outsider)
    other.ok("PUT", "/secrets/KEY", {"value": "not for the owner"})
    other.post("/connections", CONNECTION)
    document = {"name": "Theirs", "trigger": {"type": "manual"}, "steps": [flow.step("theirs", **fields)]}
    other.post(f"/automations/{other.post('/automations', document)['id']}/run")
    assert flow.run_steps([flow.step(**fields)])["status"] == "failed"
    work()
    assert [request.path for request in server.requests] == ["/theirs"]


OPERATOR_MODELS = {"User", "Account", "Plan", "RateCount", "DataKey", "WorkerHeartbeat", "MetricTotal", "OAuthClient"}
TENANT_MODELS = [
    model
    for model in apps.get_models()
    if model.__module__.startswith("apps.") and model.__name__ not in OPERATOR_MODELS
]


@pytest.mark.parametrize("model", TENANT_MODELS)
def test_a_query_without_a_tenant_raises(model):
    with pytest.raises(NoTenant):
        model.objects.all()
    with pytest.raises(NoTenant):
        model.objects.of(None)


def test_each_account_sees_its_own_rows_of_every_model(flow, owner, outsider):
    flow.create({"include_body": True, "first_poll": "run"}, batch={"every": "1h"})
    flow.do("publish")
    flow.poll([{"id": 1}])
    for model in TENANT_MODELS:
        own, others = (model.objects.of(actor.account).count() for actor in (owner, outsider))
        assert own + others == model.unscoped.count(), model
    assert Seen.objects.of(owner.account).count() == 1
    assert not Seen.objects.of(outsider.account).exists()
