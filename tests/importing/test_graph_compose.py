import pytest

from apps.common.errors import Invalid
from tests.support.server import in_turn

SCRIPT = r"""
import { GraphCompose } from '@graph-compose/client';
const pace = { initialInterval: 500, maximumAttempts: 3, };

/* Renders a video. */
const graph = new GraphCompose({ token: process.env.TOKEN })
  .node("render").post(`SERVER/renders`).withBody({ 'title': 'it\'s \ud83c\udfac', loud: true, at: -1.5 }).end()
graph
  .node('watch') // until it is done
    .withDependencies(['render'])
    .get('SERVER/renders/{{results.render.ref}}')
    .withRetries(pace)
    .withConditions({ pollUntil: ["{{ phase = 'ready' }}"] })
    .withColour('red')
  .end();
await graph.execute();
"""


def node(id, *dependencies, http=None, **fields):
    request = {"method": "GET", "url": f"SERVER/{id}"} | (http or {})
    return {"id": id, "type": "http", "dependencies": dependencies, "http": request} | fields


@pytest.mark.parametrize(("waits", "status"), [(2, "succeeded"), (3, "failed")])
def test_a_builder_script_polls_as_often_as_its_policy_says(imported, run, server, waits, status):
    server.routes["/renders"] = {"ref": "r7", "ok": False}
    server.routes["/renders/r7"] = in_turn(*[{"phase": "busy"}] * waits, {"phase": "ready"})
    assert imported(SCRIPT) == ["Line 14: `withColour` does not carry over.", "Line 16: `execute` does not carry over."]
    assert run()["status"] == status
    assert server.received("/renders")[0].json == {"title": "it's 🎬", "loud": True, "at": -1.5}
    assert len(server.received("/renders/r7")) == 3


@pytest.mark.parametrize(
    ("phase", "status", "visited"),
    [
        ("good", "succeeded", ["/check", "/ship"]),
        ("odd", "succeeded", ["/check", "/ask"]),
        ("bad", "stopped", ["/check"]),
    ],
)
def test_conditions_choose_the_same_branch(imported, run, server, phase, status, visited):
    server.routes["/check"] = {"phase": phase}
    conditions = {
        "terminateWhen": ["{{ phase = 'bad' }}"],
        "continueTo": [{"to": "ship", "when": "{{ phase = 'good' }}"}, {"to": "ask", "when": "{{ true }}"}],
    }
    imported({"nodes": [node("ship", "check"), node("ask", "check"), node("check", conditions=conditions)]})
    assert (run()["status"], [each.path for each in server.requests]) == (status, visited)


def test_wrapped_results_context_and_secrets_have_the_same_values(imported, run, api, server):
    api.ok("PUT", "/secrets/crm_key", {"value": "the-crm-key"})
    server.routes["/user"] = {"name": "Ada", "data": 1}
    body = {
        "said": "{{results.user.data.name}} pays ${price} to {{context.shop}}",
        "inner": "{{ results.user.data.data }}",
        "code": "{{ {'is': results.user.statusCode}}}",
    }
    http = {"method": "POST", "headers": {"X-Key": 'Key {{$secret("crm-key")}}'}, "body": body}
    [remark] = imported({"nodes": [node("user"), node("tell", "user", http=http)], "context": {"shop": "us"}})
    run()
    sent = server.received("/tell")[0]
    assert sent.json == {"said": "Ada pays ${price} to us", "inner": 1, "code": {"is": 200}}
    assert sent.headers["X-Key"] == "Key the-crm-key"
    assert "whole body" in remark


def test_a_confirmation_holds_the_run(imported, run, flow, server):
    imported({"nodes": [{"id": "approve", "type": "confirmation"}, node("pay", "approve")]})
    flow.run_id = run()["id"]
    assert (flow.advance()["status"], server.requests) == ("waiting", [])
    flow.api.post(f"/runs/{flow.run_id}/resume", {"value": True})
    assert (flow.advance()["status"], len(server.received("/pay"))) == ("succeeded", 1)


def test_a_node_is_left_out_with_one_that_it_depends_on(imported, run, server):
    left_out = imported({"nodes": [node("c", "b"), node("b", "agent"), {"id": "agent", "type": "adk"}, node("free")]})
    run()
    assert [each.path for each in server.requests] == ["/free"]
    assert [remark.split("`")[1] for remark in left_out] == ["c", "b", "agent"]


@pytest.mark.parametrize(
    "piece",
    [
        '// a comment\nconditions: { pollUntil: ["{{ done }}"], continueTo: [{to: "next"}] }',
        {"id": "request", "conditions": {"pollUntil": ["{{ done }}"], "continueTo": [{"to": "next"}]}},
    ],
)
def test_a_piece_of_a_graph_says_what_it_lacks(converted, piece):
    result = converted(piece)
    request, stand_in = result.definition["steps"]
    assert (request["until"], stand_in["id"]) == (["{{ done }}"], "next")
    assert ["no URL" in result.left_out[0], "no node `next`" in result.left_out[1]] == [True, True]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("const g = new GraphCompose()\nfor (const x of xs) { g.node(x) }", "line 2"),
        ("new GraphCompose().node('a').get(`https://a.example/${id}`)", "would have to be run"),
        ("new GraphCompose().node('a').get(process.env.URL)", "`process.env.URL` at line 1"),
        ("const a = new GraphCompose(); const b = new GraphCompose()", "more than one graph"),
        ("const a = [a, a]; const g = {nodes: a}", "at most"),
        ("const g = {nodes: " + "[" * 5000 + "]" * 5000 + "}", "at most"),
        ("const headers = {a: 'b'}; headers.set('a', 'c'); const g = {nodes: [], context: headers}", "`headers`"),
    ],
    ids=lambda value: value[:30],
)
def test_code_that_would_have_to_be_run_is_refused(converted, script, message):
    with pytest.raises(Invalid, match=message):
        converted(script)


@pytest.mark.parametrize("until", ["results.job.state = 'done'", "results.job.data.state = 'done'"])
def test_a_node_can_poll_on_its_own_result(imported, run, server, until):
    server.routes["/job"] = {"state": "done"}
    imported({"nodes": [node("job", conditions={"pollUntil": ["{{ " + until + " }}"]})]})
    assert run()["status"] == "succeeded"
