import json
import re
from contextlib import asynccontextmanager, contextmanager

import httpx2
import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

from apps.accounts.models import Role
from apps.automations.steps import step_types
from apps.automations.versions import check_definition
from apps.billing.models import Plan
from apps.expressions.operators import OPERATORS
from tests.assistant.conftest import ORDERS
from tests.support.driving import Api, work
from tests.support.server import Answer

HEADERS = {"Accept": "application/json, text/event-stream"}


class Session:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def text(self, tool, *, fails=False, **arguments):
        result = self.portal.call(self.client.call_tool, tool, arguments)
        assert result.is_error == fails, result.content[0].text
        return result.content[0].text

    def __call__(self, tool, **arguments):
        return json.loads(self.text(tool, **arguments))


@contextmanager
def connected(live_server, api, mode="auto"):
    """The SDK's own client, on a thread of its own so that the test can use the database."""

    @asynccontextmanager
    async def client():
        async with (
            httpx2.AsyncClient(headers={"Authorization": f"Bearer {api.key}"}, timeout=60, trust_env=False) as http,
            Client(streamable_http_client(f"{live_server.url}/mcp", http_client=http), mode=mode) as opened,
        ):
            yield opened

    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client()) as opened:
        yield Session(portal, opened)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_from_an_address_to_a_mended_automation(live_server, api, server, mode):
    server.routes |= {"/orders": {"data": ORDERS}, "/wrong": Answer("no such channel", status=404)}
    with connected(live_server, api, mode) as call:
        step = {"id": "tell", "type": "http", "method": "POST", "url": f"{server.url}/wrong", "json": "{{ trigger }}"}
        trigger = call("inspect_source", source=f"{server.url}/orders")["trigger"]
        definition = {"name": "Orders", "trigger": trigger, "steps": [step]}
        assert "steps.0.url" in call.text(
            "create_automation", definition=definition | {"steps": [step | {"url": 1}]}, fails=True
        )
        made = call("create_automation", definition=definition)
        it = {"automation": made["id"]}
        assert "signing_secret" not in made
        assert call("preview_records", **it) == ORDERS

        [tested] = call("test_automation", **it, records=1)["runs"]
        work()
        assert call("get_run", id=tested)["steps"][0]["status"] == 404
        assert len(call("set_schedule", **it, schedule={"cron": "0 9 * * 1"})["next_fires"]) == 5
        assert call("publish_automation", **it)["status"] == "active"
        work()
        server.routes["/orders"] = {"data": [*ORDERS, {"id": 3}]}
        assert len(call("run_now", **it)["runs"]) == 1
        work()
        assert [poll["fired"] for poll in call("list_polls", **it)] == [1, 0]
        assert call("explain_record", **it, key="1")["verdict"] == "baseline"
        assert call("explain_record", **it, key={"id": 3, "notes": "x" * 200_000})["delivery"] == "pending"
        assert call("list_runs", **it, status="failed")["runs"][0]["trigger"] == {"id": 3}
        assert [run["trigger"] for run in call("list_runs", **it, status="failed", search="3")["runs"]] == [{"id": 3}]
        assert call("get_automation", **it)["health"]["reason"].startswith("1 run has failed.")
        assert call("list_automations")["automations"][0]["health"]["state"] == "failing"

        current = call("get_automation", **it)
        mended = current["definition"] | {"steps": [step | {"url": f"{server.url}/sink"}]}
        assert "another draft" in call.text(
            "edit_automation", **it, definition=mended, draft_id=made["draft_id"], fails=True
        )
        call("edit_automation", **it, definition=mended, draft_id=current["draft_id"])
        call("publish_automation", **it)
        assert call("retry_failed_runs", **it) == {"retried": 1}
        work()
        assert [request.json for request in server.received("/sink")] == [{"id": 3}]

        assert call("pause_automation", **it)["status"] == "paused"
        assert call("resume_automation", **it)["status"] == "active"
        assert "baseline" in call("reset_automation", **it)["notices"][0]
        call.text("delete_automation", **it)
        assert call("list_automations") == {"automations": [], "next": None}


def test_a_key_reaches_only_its_account_and_role(live_server, flow, owner, outsider):
    it = {"automation": flow.create()["id"]}
    with connected(live_server, Api(outsider)) as call:
        assert "has no automation" in call.text("get_automation", **it, fails=True)
    with connected(live_server, Api(owner, Role.VIEWER)) as call:
        assert call("get_account")["role"] == "viewer"
        assert "needs the editor role" in call.text("pause_automation", **it, fails=True)
        tools = {tool.name: tool.annotations for tool in call.portal.call(call.client.list_tools).tools}
    assert tools["get_run"].read_only_hint
    assert all(tools[name].destructive_hint for name in ("delete_automation", "reset_automation", "test_automation"))


def rpc(api, method, params, **headers):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return api.client.post("/mcp", body, "application/json", headers=HEADERS | headers)


def test_the_guide_is_true_and_complete(api):
    answer = rpc(api, "tools/call", {"name": "read_guide", "arguments": {"with_schema": True}})
    guide, _, schema = answer.json()["result"]["content"][0]["text"].rpartition("\n")
    assert check_definition(json.loads(re.search(r"```json(.*?)```", guide, re.S)[1])).name == "Large orders"
    assert [name for name in (*step_types(), *OPERATORS) if f"`{name}`" not in guide] == []
    assert "trigger" in json.loads(schema)["properties"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_an_unknown_tool_is_an_error_of_the_protocol(live_server, api, mode):
    with connected(live_server, api, mode) as call, pytest.raises(MCPError, match="no tool called guess") as raised:
        call("guess")
    assert raised.value.error.code == -32602


def test_no_request_holds_a_thread_open(api):
    assert api.client.get("/mcp", headers={"Accept": "text/event-stream"}).status_code == 405
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
    headers = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "subscriptions/listen"}
    answer = rpc(api, "subscriptions/listen", {"_meta": meta, "notifications": {}}, **headers)
    assert b"-32601" in answer.content


def test_calls_count_against_the_plan(api, clock):
    clock.move_to("2027-01-05T12:00Z")
    Plan.objects.update(api_rate=1)
    assert [rpc(api, "ping", {}).status_code for _ in range(2)] == [200, 429]
