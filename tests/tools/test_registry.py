import json

import pytest

from apps.accounts.actors import Actor, Forbidden
from apps.accounts.models import Role
from apps.app_import.models import AppImport
from apps.common.documents import write_yaml
from apps.common.errors import ServiceError
from apps.tools.registry import TOOLS, parse_call, result_text
from tests.support.driving import records, work
from tests.support.server import Answer


@pytest.fixture
def call(owner):
    def call(tool, /, actor=owner, **arguments):
        result = parse_call(tool, arguments).run(actor)
        return result if isinstance(result, str) else json.loads(result_text(result))

    return call


@pytest.fixture
def required(flow, api, desk):
    """A valid value for each argument that some tool requires."""
    flow.create({"first_poll": "run"})
    flow.poll(records(1))
    api.ok("PUT", "/secrets/crm", {"value": "a secret value"})
    api.post("/connections", {"name": "crm", "type": "bearer", "token": "t", "hosts": ["127.0.0.1"]})
    values = {
        "automation": flow.id,
        "id": flow.runs()[0]["id"],
        "name": "crm",
        "source": flow.server.url,
        "definition": flow.document,
        "text": write_yaml(flow.document),
        "draft_id": flow.id,
        "schedule": {"every": "1h"},
        "key": "1",
        "kind": "overflow",
        "app": "desk",
        "input": "queue",
        "slug": "shop",
        "event": "none",
        "import_id": AppImport.objects.create(account=api.actor.account, slug="desk").pk,
        "connection": "crm",
    }
    return {name: {key: values[key] for key in tool.input_schema().get("required", ())} for name, tool in TOOLS.items()}


def test_a_viewer_can_use_the_tools_that_read_and_no_others(call, required, owner):
    viewer, refused = Actor(owner.account, Role.VIEWER, "a viewer"), set()
    for name in TOOLS:
        try:
            call(name, viewer, **required[name])
        except Forbidden:
            refused.add(name)
    assert refused == {name for name, tool in TOOLS.items() if tool.effect != "reads"} | {"get_alerts"}


def test_no_tool_finds_what_another_account_has(call, required, outsider):
    for name, arguments in required.items():
        if arguments.keys() & {"automation", "id", "name", "app", "import_id"}:
            with pytest.raises(ServiceError, match="This account has no"):
                call(name, outsider, **arguments)
    assert call("list_runs", outsider)["runs"] == call("list_automations", outsider)["automations"] == []


def test_one_run_is_retried_replayed_and_cancelled(call, flow, server):
    server.routes["/sink"] = Answer("no", status=404)
    run = flow.run_steps([flow.step()])
    assert [each["id"] for each in call("list_automations", health="failing")["automations"]] == [flow.id]
    assert call("list_automations", health="ok")["automations"] == []
    assert call("retry_run", id=run["id"])["status"] == "queued"
    assert call("cancel_run", id=run["id"])["status"] == "cancelled"
    assert call("replay_run", id=run["id"])["trigger"] == run["trigger"]
    assert call("replay_run", id=run["id"], record={"id": 7})["trigger"] == {"id": 7}
    work()
    assert call("cancel_failed_runs", automation=flow.id) == {"cancelled": 2}
    assert call("clear_finished_runs") == {"deleted": 3}


def test_a_problem_of_a_source_is_dismissed(call, flow):
    flow.create()
    flow.poll([{"id": 1, "line": 1}, {"id": 1, "line": 2}])
    [problem] = call("get_automation", automation=flow.id)["health"]["problems"]
    assert call("dismiss_problem", automation=flow.id, kind=problem["kind"])["health"]["state"] == "ok"


def test_drafts_are_copied_imported_and_listed_in_pages(call, flow):
    flow.create()
    copy = call("duplicate_automation", automation=flow.id)
    imported = call("import_automation", text=write_yaml(flow.document))
    first = call("list_automations", limit=2)
    assert [each["id"] for each in first["automations"]] == [imported["id"], copy["id"]]
    assert [each["id"] for each in call("list_automations", before=first["next"])["automations"]] == [flow.id]
    assert call("list_versions", automation=copy["id"]) == {"versions": [], "next": None}


def test_alert_settings_are_shown_without_their_secrets(call, server):
    changed = call("update_alerts", email=False, webhook_url=f"{server.url}/sink")
    assert changed == call("get_alerts") == {"email": False, "webhook_host": "127.0.0.1"}
    assert call("send_test_alert") == "The test alert arrived."
    assert len(server.received("/sink")) == 1


def test_the_account_is_changed_and_its_credentials_deleted(call, required):
    call("delete_secret", name="crm")
    call("delete_connection", name="crm")
    account = call("update_account", timezone="Europe/Berlin")
    assert (account["timezone"], account["secrets"], account["connections"]) == ("Europe/Berlin", [], [])


def test_no_schema_has_what_local_model_servers_cannot_compile():
    schemas = json.dumps([tool.input_schema() for tool in TOOLS.values()])
    assert [word for word in ('"maxLength"', '"pattern"') if word in schemas] == []
