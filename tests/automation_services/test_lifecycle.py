from tests.support.driving import records, work


def test_run_now_uses_the_published_version_and_a_test_the_draft(flow):
    flow.create({"type": "manual"}, [flow.step(json="first")])
    flow.do("publish")
    assert flow.edit(steps=[flow.step(json="second")])["has_unpublished_changes"]
    for verb in ("run", "test", "pause", "run", "resume", "run", "publish", "run"):
        flow.do(verb)
        work()
    assert flow.delivered() == ["first", "second", "first", "first", "second"]


def test_only_a_changed_document_gets_a_new_number(flow, api):
    flow.create({"type": "manual"})
    assert [flow.do("publish")["version"] for _ in range(2)] == [1, 1]
    flow.edit(name="Other")
    assert not flow.edit(name="Orders")["has_unpublished_changes"]
    flow.edit(name="Other")
    flow.do("publish")
    versions = api.get(f"{flow.path}/versions")["results"]
    assert [(each["number"], each["definition"]["name"]) for each in versions] == [(2, "Other"), (1, "Orders")]


def test_only_an_active_automation_polls_and_it_starts_at_once(flow, clock):
    assert (flow.create()["next_fire_at"], work()) == (None, {})
    assert "2,880 polls a month" in flow.do("publish")["notices"][-1]
    assert work() == {"polls": 1}
    assert flow.do("pause")["next_fire_at"] is None
    clock.shift(3600)
    assert work() == {}


def test_an_unpublished_edit_leaves_the_live_memory_alone(flow):
    flow.routes["/source"] = records(1)
    flow.create()
    flow.do("publish")
    work()
    flow.edit({"items": "data"})
    assert flow.fires(records(2, 1)) == [2]


def test_a_copy_is_a_draft_with_keys_of_its_own(flow):
    flow.create({"type": "webhook"})
    original, copy = flow.do("publish"), flow.do("duplicate")
    assert (copy["status"], copy["definition"]["steps"]) == ("draft", original["definition"]["steps"])
    assert copy["signing_secret"] != original["signing_secret"]


def test_a_missing_secret_is_a_notice_and_then_a_failed_poll(flow, server):
    assert flow.create({"query": {"key": "${KEY.SECRET}"}})["notices"] == ["There is no secret called KEY yet."]
    assert ("KEY" in flow.poll()["error"], server.requests) == (True, [])


def test_deleting_an_automation_makes_no_query_for_each_run(flow, django_assert_max_num_queries):
    flow.create({"first_poll": "run", "hold_above": 1})
    flow.poll(records(*range(300)))
    with django_assert_max_num_queries(150):
        assert flow.api.call("DELETE", flow.path)[0] == 204
