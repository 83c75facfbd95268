import pytest

from tests.polling.support import DOWN, tagged
from tests.support.server import in_turn

BOTH = ["starts_matching", "stops_matching"]


def above(value):
    return [[{"field": "load", "op": "greater_than", "value": value}]]


def hosts(**loads):
    return [{"id": name, "load": load} for name, load in loads.items()]


@pytest.fixture
def watch(flow):
    """Makes the automation, and returns a function that polls and gives events such as `web starts`."""

    def create(**trigger):
        step = flow.step(json={"id": "{{ event.key & ' ' & $substringBefore(event.type, '_') }}"})
        flow.create({"fires_on": BOTH, "filter": above(90)} | trigger, [step])
        return flow.fires

    return create


def test_a_record_fires_once_each_time_that_it_crosses(watch, flow):
    poll = watch()
    assert poll(hosts(web=50, db=95)) == []
    assert poll(hosts(web=95, db=96, new=99, calm=1)) == ["new starts", "web starts"]
    assert poll(hosts(web=97, db=40, new=99, calm=2)) == ["db stops"]
    assert flow.runs()[0]["event"]["changes"] == {"load": {"from": 96, "to": 40}}
    assert poll(hosts(web=97, db=91, new=99, calm=2)) == ["db starts"]


@pytest.mark.parametrize(("event", "fired"), [("starts_matching", "web starts"), ("stops_matching", "web stops")])
def test_either_event_works_alone(watch, event, fired):
    poll = watch(fires_on=event)
    assert [each for load in (1, 95, 1, 95, 1) for each in poll(hosts(web=load))] == [fired] * 2


@pytest.mark.parametrize(("filter", "unreadable"), [(above(90), "1,400"), (above(90), "n/a"), ("load > 90", "95")])
def test_a_record_that_cannot_be_judged_stays_on_its_side_and_the_poll_says_why(watch, flow, filter, unreadable):
    poll = watch(filter=filter)
    assert poll(hosts(web=95, db=1)) == []
    flow.server.routes["/source"] = hosts(web=unreadable, db=unreadable)
    assert [each["key"] for each in flow.poll()["rejections"]] == ["web", "db"]
    assert (flow.runs(), poll(hosts(web=96, db=2))) == ([], [])
    assert poll(hosts(web=unreadable, db=unreadable)) == []
    assert poll(hosts(web=1, db=95)) == ["db starts", "web stops"]


def test_neither_an_outage_nor_absence_is_a_recovery(watch):
    poll = watch()
    assert [poll(each) for each in (hosts(web=95), DOWN, [], [], hosts(web=96), [])] == [[]] * 6
    assert poll(hosts(web=5)) == ["web stops"]


@pytest.mark.parametrize("items", [None, "now"])
def test_a_single_object_needs_no_key(watch, items):
    poll = watch(items=items)
    bodies = [{items: {"load": load}} if items else {"load": load} for load in (5, 95, 96, 5)]
    assert [poll(body) for body in bodies] == [[], ["response starts"], [], ["response stops"]]


def test_existing_records_fire_if_asked_to(watch):
    assert watch(first_poll="run")(hosts(web=95, db=1)) == ["web starts"]


def test_an_edit_to_the_filter_says_what_it_will_fire_and_does(watch, flow):
    poll = watch()
    flow.do("publish")
    poll(hosts(web=85, db=95))
    assert "1 record " in flow.edit({"filter": "load > 80 and load < 90"})["notices"][0]
    flow.do("publish")
    assert poll() == ["db stops", "web starts"]


@pytest.mark.parametrize(("filter", "result"), [("load > 0", "not_modified"), ("load < $millis()", "success")])
def test_an_unchanged_response_is_judged_again_only_if_the_filter_reads_the_time(watch, flow, filter, result):
    watch(filter=filter)(tagged("v1", hosts(web=1)))
    assert flow.poll()["result"] == result


def test_moving_to_and_from_other_events_fires_nothing_old(watch, flow):
    poll = watch(fires_on="created")
    poll(hosts(web=95, db=1))
    flow.edit({"fires_on": BOTH})
    assert (poll(), poll(hosts(web=5, db=1))) == ([], ["web stops"])
    flow.edit({"fires_on": "created"})
    assert poll(hosts(web=95, db=95)) == []


@pytest.mark.parametrize("at_new_baseline", [50, 95])
def test_a_crossing_during_an_edit_fires_once_and_so_does_its_recovery(watch, flow, at_new_baseline):
    poll = watch()
    flow.do("publish")
    poll(hosts(web=50))
    flow.routes["/source"] = in_turn(hosts(web=at_new_baseline), hosts(web=95))
    flow.edit({"query": {"v": 2}})
    flow.do("publish")
    assert poll(hosts(web=96)) == ["web starts"]
    assert poll(hosts(web=10)) == ["web stops"]


def test_a_test_runs_the_records_that_match(watch, flow):
    watch()
    flow.routes["/source"] = hosts(web=95, db=1)
    report = flow.do("test")
    assert (report["fired"], report["rejected"], flow.runs()[0]["event"]["key"]) == (1, 1, "web")


def test_explain_says_which_side_a_record_is_on(watch, flow, api):
    poll = watch()
    poll(hosts(web=1, db=1, old=95))
    poll(hosts(web=95, db=2, old=96))
    answers = {key: api.get(f"{flow.path}/runs/explain?key={key}") for key in ("web", "db", "old")}
    assert [each["verdict"] for each in answers.values()] == ["fired", "rejected", "seen"]
    assert "load is greater than 90" in answers["db"]["message"]


@pytest.mark.parametrize(
    ("trigger", "place"),
    [({"fires_on": BOTH}, "filter"), ({"fires_on": [*BOTH, "created"], "filter": "a"}, "fires_on")],
)
def test_a_threshold_needs_a_filter_and_no_other_event(api, trigger, place):
    answer = api.call("POST", "/automations", {"name": "A", "trigger": {"url": "https://a.example"} | trigger})[1]
    assert list(answer["error"]["fields"]) == [f"trigger.{place}"]
