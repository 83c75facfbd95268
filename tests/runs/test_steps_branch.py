import pytest


def rule(field, op, value=None):
    return {"field": field, "op": op, "value": value}


@pytest.mark.parametrize(("total", "sent"), [("$1,250.00", ["large", "log"]), (5, ["log"]), (None, ["other", "log"])])
def test_a_branch_takes_the_first_path_whose_rules_hold_and_a_path_may_be_empty(flow, server, total, sent):
    paths = [
        {"to": "large", "when": [[rule("trigger.total", "at_least", "{{ context.limit }}")]]},
        {
            "name": "Small",
            "when": [
                [rule("trigger.id", "is_true"), rule("trigger.id", "is_false")],
                [rule("trigger.total", "is_not_empty")],
            ],
        },
        {"to": "other"},
    ]
    steps = [flow.step("large"), flow.step("other"), flow.step("log", needs=["fork", "large", "other"])]
    run = flow.run_steps(
        [{"id": "fork", "type": "branch", "continue_to": paths}, *steps], {"total": total}, context={"limit": 100}
    )
    assert run["status"] == "succeeded"
    assert [name for name in ("large", "other", "log") if server.received(f"/{name}")] == sent


def test_rules_serve_as_every_condition_of_a_step(flow):
    flow.routes["/job"] = {"state": "Done"}
    is_done = [[rule("state", "contains", "done"), rule("response.state", "equals", "Done")]]
    skipped = flow.step("skipped", **{"if": [[rule("trigger.a", "is_true")]]})
    run = flow.run_steps([skipped, flow.step("job", until=is_done, fail_when=is_done)])
    assert run["steps"][0]["state"] == "skipped"
    assert run["error"] == "job: `fail_when` holds: state contains done and response.state equals Done"


def test_a_rule_that_cannot_compare_its_field_fails_the_step(flow):
    run = flow.run_steps(
        [{"id": "gate", "type": "condition", "when": [[rule("trigger.a", "at_least", 1)]]}], {"a": "x"}
    )
    assert (run["status"], "The field is not a number" in run["error"]) == ("failed", True)


@pytest.mark.parametrize(
    ("until", "place"),
    [
        ([[{"field": "a", "op": "equals"}]], "steps.0.until.0.0.value"),
        ([{"field": "a", "op": "is_true"}], "steps.0.until"),
        ([[rule("results.nobody.a", "is_true")]], "steps.0.until"),
        ([[rule("a", "equals", "{{ $nothing() }}")]], "steps.0.until"),
    ],
)
def test_wrong_rules_are_refused_on_saving(flow, api, until, place):
    document = {"name": "A", "trigger": {"type": "manual"}, "steps": [flow.step(until=until)]}
    status, answer = api.call("POST", "/automations", document)
    assert (status, list(answer["error"]["fields"])) == (400, [place])
