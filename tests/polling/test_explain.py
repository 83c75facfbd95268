"""Why did this record not fire?"""

import json
from urllib.parse import quote

import pytest

from apps.accounts.models import Role
from apps.runs import queries
from apps.runs.models import Run
from tests.support.driving import Api, records
from tests.support.server import Answer
from tests.support.site import client_of


def why(flow, key):
    return flow.api.get(f"{flow.path}/runs/explain?key={quote(str(key))}")


def test_each_fate_has_its_own_answer(flow):
    flow.create({"filter": [[{"field": "id", "op": "less_than", "value": 100}]], "hold_above": 2})
    assert "No poll has succeeded" in why(flow, 1)["message"]
    flow.poll(records(1))
    flow.poll(records(1, 2, 100))
    flow.routes["/sink"] = Answer("closed", 403)
    flow.poll(records(3))
    flow.poll(records(4, 5, 6))

    verdicts = {key: why(flow, key)["verdict"] for key in (1, 2, 3, 4, 100, 7)}
    assert verdicts == {1: "baseline", 2: "fired", 3: "fired", 4: "held", 100: "rejected", 7: "unknown"}
    assert why(flow, 2)["message"].startswith("It was delivered")
    assert why(flow, 2)["left_at"] > why(flow, 2)["seen_at"]
    assert "answered 403" in why(flow, 3)["message"]
    assert [run["held_reason"] for run in why(flow, 4)["runs"]] == ["flood"]
    assert "did not meet: id is less than 100" in why(flow, 100)["message"]


def test_a_record_whose_run_was_pruned_is_still_known_as_seen(flow):
    flow.create({"first_poll": "run"})
    flow.poll(records(1))
    Run.unscoped.all().delete()
    assert (why(flow, 1)["verdict"], why(flow, 1)["runs"]) == ("seen", [])


def test_a_record_that_ran_before_an_edit_to_key_was_delivered(flow):
    orders = [{"order": "A"}, {"order": "B"}]
    flow.create()
    flow.poll(orders[:1])
    flow.poll(orders)
    flow.edit({"key": "order"})
    flow.poll(orders)
    assert (why(flow, "A")["verdict"], why(flow, "B")["verdict"]) == ("baseline", "fired")
    assert why(flow, "B")["delivery"] == "delivered"


def test_a_baseline_record_that_changed_has_fired_and_a_test_run_does_not_count(flow):
    flow.create({"fires_on": ["updated"]})
    flow.poll([{"id": 1, "state": "open"}])
    flow.do("test")
    assert why(flow, 1)["verdict"] == "baseline"
    flow.poll([{"id": 1, "state": "closed"}])
    assert why(flow, 1)["verdict"] == "fired"


def test_a_rejected_update_is_told_from_the_run_before_it(flow):
    flow.create({"fires_on": ["created", "updated"], "first_poll": "run", "filter": "trigger.size < 5"})
    for size, verdict in ((1, "fired"), (9, "rejected"), (2, "fired")):
        flow.poll([{"id": 1, "size": size}])
        assert why(flow, 1)["verdict"] == verdict


def test_a_run_is_found_behind_any_number_of_others(flow, monkeypatch):
    monkeypatch.setattr(queries, "SEARCH_WINDOW", 3)
    flow.create({"first_poll": "run"})
    flow.poll(records(*range(10)))
    flow.poll(records(*range(10, 15)))
    assert [[run["trigger"]["id"] for run in why(flow, n)["runs"]] for n in range(15)] == [[n] for n in range(15)]


@pytest.mark.parametrize(
    ("key", "record", "typed"),
    [
        ("id", {"id": 7}, " 7 "),
        ("id", {"id": "x" * 300}, "x" * 300),
        ("id", {"id": "hash:1"}, "hash:1"),
        (["shop", "id"], {"shop": "north", "id": 7}, "north, 7"),
        (["shop", "id"], {"shop": "a, b", "id": 7}, '["a, b", 7]'),
        ([], {"name": "no key", "size": 2}, '{"size": 2, "name": "no key"}'),
    ],
)
def test_a_key_is_understood_as_people_type_it(flow, key, record, typed):
    flow.create({"key": key})
    flow.poll([record])
    assert why(flow, typed)["verdict"] == "baseline"


def fate(flow, key):
    answer = why(flow, key)
    return answer["verdict"], answer["delivery"]


def test_a_run_is_called_delivered_only_if_it_was(flow):
    flow.create({"first_poll": "run"}, [flow.step(retry={"max_attempts": 3})])
    flow.routes["/sink"] = lambda request: Answer("", {1: 200, 2: 503, 3: 403, 4: 403}[request.json["id"]])
    flow.poll(records(1, 2, 3, 4))
    flow.api.post(f"/runs/{why(flow, 4)['runs'][0]['id']}/cancel")

    assert [fate(flow, key)[1] for key in (1, 2, 3, 4)] == ["delivered", "pending", "pending", "discarded"]
    assert why(flow, 2)["message"].startswith("It is not delivered yet, because the run is waiting to retry.")
    assert "answered 503" in why(flow, 2)["message"]
    assert why(flow, 4)["message"].startswith("It was discarded")


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        (lambda flow: [{"id": "only", "type": "condition", "when": "false"}, flow.step()], "A condition stopped"),
        (lambda flow: [flow.step(on_error="continue")], "the step `sink` failed"),
        (lambda flow: [], "had no steps"),
        (lambda flow: [flow.step(**{"if": "trigger.id = 2"})], "skipped every step"),
    ],
)
def test_a_run_that_ended_without_sending_is_not_called_delivered(flow, steps, words):
    flow.create({"first_poll": "run"})
    flow.edit(steps=steps(flow))
    flow.routes["/sink"] = Answer("closed", 403)
    flow.poll(records(1))
    assert fate(flow, 1) == ("fired", "incomplete")
    assert words in why(flow, 1)["message"]


def test_a_record_that_fired_before_a_reset_or_an_edit_is_not_called_baseline(flow):
    flow.create()
    flow.poll(records(1))
    flow.do("publish")
    flow.poll(records(1, 2))
    flow.do("reset")
    flow.poll()
    assert [fate(flow, 1), fate(flow, 2)] == [("baseline", None), ("fired", "delivered")]
    flow.edit({"query": {"state": "all"}})
    flow.do("publish")
    flow.poll()
    assert fate(flow, 2) == ("fired", "delivered")


def newest_first(listed):
    def route(request):
        page = int(request.query["page"])
        return listed[page - 1 : page]

    return route


@pytest.mark.parametrize(("read", "promise"), [("all", True), ("until_known", False)])
def test_a_rejected_record_is_promised_a_run_only_if_polls_still_read_it(flow, read, promise):
    flow.create({"pagination": {"type": "page", "param": "page", "read": read}, "filter": "trigger.ready"})
    listed = []
    for number in range(1, 6):
        listed.insert(0, {"id": number, "ready": False})
        flow.poll(newest_first(listed))
    answer = why(flow, 2)
    assert ("It fires when" in answer["message"], "may never be seen" in answer["message"]) == (promise, not promise)
    assert answer["left_at"] is None

    listed[3]["ready"] = True
    assert flow.fires() == ([2] if promise else [])


def test_a_reason_is_not_repeated_as_current_after_the_filter_has_changed(flow):
    flow.create({"first_poll": "run", "filter": "trigger.id > 5"})
    flow.poll(records(3))
    assert "passes the filter as it is now" not in why(flow, 3)["message"]
    flow.edit({"filter": "trigger.id > 1"})
    assert "That version passes the filter as it is now." in why(flow, 3)["message"]


def test_a_change_that_started_no_run_is_not_hidden_behind_an_earlier_delivery(flow):
    flow.create({"fires_on": ["created", "updated"], "first_poll": "run", "filter": "trigger.size < 5"})
    for size in (1, 9):
        flow.poll([{"id": number, "size": size} for number in range(10)])
    assert "has changed since" in why(flow, 9)["message"]


def test_it_says_when_its_knowledge_may_be_out_of_date(flow):
    flow.create({"pagination": {"type": "page", "param": "page", "read": "all", "max_pages": 1}})
    flow.routes["/source"] = newest_first(records(3, 2, 1))
    assert "not switched on" in why(flow, 1)["message"]
    flow.do("publish")
    flow.do("run")
    assert "The baseline is still being taken" in why(flow, 1)["message"]
    assert "Polls are failing" not in why(flow, 1)["message"]
    flow.poll(Answer("", 401))
    assert "Polls are failing, so this may be out of date. 127.0.0.1 answered 401" in why(flow, 1)["message"]


def test_a_record_from_before_the_baseline_is_told_by_its_date(flow):
    old = {"id": 1, "made": "2001-01-01T09:00:00Z"}
    flow.create({"created_at": "made"})
    flow.poll([])
    assert "created before the baseline began" in why(flow, json.dumps(old))["message"]
    assert flow.fires([old]) == []
    assert "created before the latest baseline began" in why(flow, 1)["message"]


def test_a_row_with_no_key_is_found_by_its_content_even_after_its_key_has_passed_to_another(flow):
    def sheet(*names):
        return [["Name"], *([name] for name in names)]

    flow.create({"shape": "rows"})
    flow.poll(sheet("Ann"))
    flow.poll(sheet("Bo", "Ann"))
    assert fate(flow, "row:2") == fate(flow, '{"Name": "Bo"}') == ("fired", "delivered")
    flow.do("reset")
    flow.poll()
    assert fate(flow, '{"Name": "Bo"}') == ("fired", "delivered")
    assert fate(flow, "row:2") == fate(flow, '{"Name": "Ann"}') == ("baseline", None)
    assert "paste the whole row" in why(flow, '{"Name": "Cy"}')["message"]


def test_a_large_record_can_be_posted_to_the_api_and_the_site(flow, owner):
    record = {"text": "é " * 50_000}
    flow.create({"first_poll": "run"})
    flow.poll([record])
    assert Api(owner, Role.VIEWER).post(f"{flow.path}/runs/explain", {"record": record})["delivery"] == "delivered"
    page = client_of(owner).post(f"{flow.path}/runs/explain", {"key": json.dumps(record, indent=2)}).text
    assert "<strong>Delivered</strong>" in page


def test_other_accounts_learn_nothing(flow, outsider):
    flow.create()
    assert Api(outsider).call("GET", f"{flow.path}/runs/explain?key=1")[0] == 404
