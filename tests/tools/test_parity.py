"""The API and the tools offer the same things, with the same defaults."""

from functools import cache
from pathlib import Path

import pytest
from drf_spectacular.generators import SchemaGenerator

from apps.tools.registry import TOOLS

TOOL_OF = {
    "GET /account": "get_account",
    "PATCH /account": "update_account",
    "GET /usage": "get_usage",
    "POST /usage/clear": "clear_finished_runs",
    "GET /alerts": "get_alerts",
    "PATCH /alerts": "update_alerts",
    "POST /alerts/test": "send_test_alert",
    "GET /secrets": "get_account",
    "DELETE /secrets/{name}": "delete_secret",
    "GET /connections": "get_account",
    "GET /connections/{id}": "get_account",
    "DELETE /connections/{id}": "delete_connection",
    "POST /schedules/preview": "preview_schedule",
    "POST /sources/inspect": "inspect_source",
    "GET /apps": "list_apps",
    "GET /apps/{slug}": "get_app",
    "DELETE /apps/{slug}": "delete_app",
    "POST /apps/{slug}/choices": "fetch_choices",
    "POST /apps/{slug}/test": "try_connection",
    "POST /apps/import": "import_app",
    "GET /apps/import/{id}": "get_app_import",
    "POST /apps/{slug}/confirm": "confirm_list",
    "GET /automations": "list_automations",
    "POST /automations": "create_automation",
    "POST /automations/import": "import_automation",
    "GET /automations/{id}": "get_automation",
    "PUT /automations/{id}": "edit_automation",
    "DELETE /automations/{id}": "delete_automation",
    "POST /automations/{id}/duplicate": "duplicate_automation",
    "POST /automations/{id}/publish": "publish_automation",
    "POST /automations/{id}/pause": "pause_automation",
    "POST /automations/{id}/resume": "resume_automation",
    "POST /automations/{id}/reset": "reset_automation",
    "POST /automations/{id}/dismiss": "dismiss_problem",
    "POST /automations/{id}/rotate-signing-secret": "rotate_signing_secret",
    "POST /automations/{id}/rotate-webhook-url": "rotate_webhook_url",
    "PUT /automations/{id}/schedule": "set_schedule",
    "POST /automations/{id}/sample": "preview_records",
    "POST /automations/{id}/run": "run_now",
    "POST /automations/{id}/test": "test_automation",
    "GET /automations/{id}/polls": "list_polls",
    "GET /automations/{id}/versions": "list_versions",
    "GET /automations/{id}/runs": "list_runs",
    "GET /automations/{id}/runs/explain": "explain_record",
    "POST /automations/{id}/runs/explain": "explain_record",
    "POST /automations/{id}/runs/backfill": "run_existing_records",
    "POST /automations/{id}/runs/retry": "retry_failed_runs",
    "POST /automations/{id}/runs/cancel-failed": "cancel_failed_runs",
    "POST /automations/{id}/runs/release": "release_held_runs",
    "POST /automations/{id}/runs/discard": "discard_held_runs",
    "GET /automations/{id}/store": "list_stored_values",
    "POST /automations/{id}/store/delete": "delete_stored_value",
    "POST /automations/{id}/store/clear": "clear_store",
    "GET /runs": "list_runs",
    "GET /runs/{id}": "get_run",
    "POST /runs/{id}/retry": "retry_run",
    "POST /runs/{id}/replay": "replay_run",
    "POST /runs/{id}/resume": "resume_run",
    "POST /runs/{id}/cancel": "cancel_run",
}
TAKES_A_CREDENTIAL = "A credential must not pass through a model."
WHY_NO_TOOL = {
    "POST /automations/apply": "It serves a folder of files. A model edits one automation at a time.",
    "POST /sources/try": "It serves a file. preview_records does the same for a draft.",
    "PUT /secrets/{name}": TAKES_A_CREDENTIAL,
    "POST /apps/{slug}/connect": TAKES_A_CREDENTIAL,
    "POST /connections": TAKES_A_CREDENTIAL,
    "PUT /connections/{id}": TAKES_A_CREDENTIAL,
    "PATCH /connections/{id}": TAKES_A_CREDENTIAL,
    "GET /files/{id}": "get_run names a run's files, and a model has no use for their bytes.",
    "POST /assistant": "A model has the tools that the assistant would use.",
}
WHY_NO_OPERATION = {
    "read_guide": "Programs have the OpenAPI description.",
}
# The argument that takes a parameter of the API, where their names differ. None if the tool has no use for it.
ARGUMENT_OF = {
    "inspect_source": {"url": "source", "curl": "source"},
    "explain_record": {"record": "key"},
    "list_apps": {"limit": None, "after": None},
    "get_app": {"limit": None},
    "get_account": {"limit": None, "before": None},
}


@cache
def description():
    return SchemaGenerator().get_schema(public=True)


def operations():
    paths = description()["paths"]
    return {
        f"{method.upper()} {path.removeprefix('/api/v1')}": paths[path][method]
        for path in paths
        for method in paths[path]
    }


def parameters_of(operation):
    """The schemas of its query parameters and its body's fields. A whole document is one argument of a tool."""
    found = {each["name"]: each["schema"] for each in operation.get("parameters", ()) if each["in"] == "query"}
    body = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
    name = body.get("$ref", "").rpartition("/")[2]
    if name.startswith("Document"):
        return found | {"definition": {}}
    return found | description()["components"]["schemas"].get(name, {}).get("properties", {})


def test_every_operation_has_a_tool_or_a_reason():
    assert operations().keys() == TOOL_OF.keys() ^ WHY_NO_TOOL.keys()


def test_every_tool_has_an_operation_or_a_reason():
    assert TOOLS.keys() == set(TOOL_OF.values()) ^ WHY_NO_OPERATION.keys()


@pytest.mark.parametrize(("operation", "tool"), TOOL_OF.items())
def test_a_tool_takes_what_its_operation_takes_with_the_same_defaults(operation, tool):
    arguments = TOOLS[tool].input_schema()["properties"]
    for name, schema in parameters_of(operations()[operation]).items():
        argument = ARGUMENT_OF.get(tool, {}).get(name, name)
        if argument:
            # An empty default means the same as none.
            assert (name, arguments[argument].get("default") or None) == (name, schema.get("default") or None)


@pytest.mark.parametrize(("operation", "tool"), TOOL_OF.items())
def test_a_tool_only_reads_if_its_operation_does(operation, tool):
    only_reads = operation.startswith("GET") or tool in ("explain_record", "preview_schedule")
    assert (TOOLS[tool].effect == "reads") == only_reads


def test_the_manual_lists_every_tool():
    manual = (Path(__file__).parents[2] / "docs/reference/mcp-server.md").read_text()
    assert [name for name in TOOLS if f"`{name}`" not in manual] == []
