import pytest

from tests.polling.support import DOWN, Shelf, tagged
from tests.support.driving import records
from tests.support.server import HANG_UP, Answer


@pytest.fixture
def events(flow):
    """Makes an automation, and returns a function that polls a body and gives the events."""

    def watching(**trigger):
        flow.create(trigger, [flow.step(json="{{ event }}")], concurrency=1)
        return poll

    def poll(body=None):
        flow.poll(body)
        return flow.delivered()

    return watching


def test_an_update_names_what_changed_among_the_watched_fields(events):
    poll = events(fires_on="updated", watch="a", ignore="a.seen")
    poll([{"id": 1, "a": {"n": 1, "seen": 1}, "b": 1}])
    last = {"b": 2, "id": 1, "a": {"seen": 2, "n": 1}}
    assert poll([last, {"id": 2}]) == []
    assert poll([{"id": 1, "a": {"n": True}}]) == [
        {"type": "updated", "key": "1", "previous": last, "changes": {"a.n": {"from": 1, "to": True}}}
    ]


def test_a_record_that_comes_back_changed_is_an_update(events):
    poll = events(fires_on=["created", "updated"])
    poll([{"id": 1, "n": 1}])
    poll([])
    assert [event["type"] for event in poll([{"id": 1, "n": 2}])] == ["updated"]


def test_removal_is_noticed_behind_a_304_and_gives_the_last_version(events):
    poll = events(fires_on=["created", "removed"])
    poll([{"id": 1, "n": 1}])
    poll([{"id": 1, "n": 2}])
    assert poll(tagged('"a"', [])) == []
    assert [(event["type"], event["previous"]) for event in poll()] == [("removed", {"id": 1, "n": 2})]
    assert poll() == []
    assert [event["type"] for event in poll(records(1))] == ["created"]


@pytest.mark.parametrize(
    "trigger", [Shelf.trigger("link"), {"items": "data", "query": {"since": "{{ poll.last_success_at }}"}}]
)
def test_a_partial_listing_removes_nothing(events, trigger):
    poll = events(fires_on="removed", **trigger)
    poll({"data": records(1, 2)})
    assert [poll({"data": records(1)}) for _ in range(3)] == [[], [], []]


def test_every_response_fires_and_no_validator_is_sent(flow):
    flow.create({"fires_on": "response"})
    assert not flow.poll(tagged('"a"', {"n": 1}))["baseline"]
    flow.poll()
    flow.poll(DOWN)
    seen = [(each["status"], each["headers"]["etag"], each["body"]) for each in flow.delivered()]
    assert seen == [(200, '"a"', {"n": 1})] * 2


@pytest.mark.parametrize("event", ["response", "response_changed"])
def test_a_session_that_the_source_opens_is_in_no_record(flow, event):
    flow.create({"fires_on": event, "first_poll": "run"})
    flow.poll(Answer({}, headers={"Set-Cookie": "session=private", "X-Page": "public"}))
    shown = str(flow.runs())
    assert ("public" in shown, "private" in shown) == (True, False)


def test_a_response_is_compared_with_the_last_good_one(events):
    poll = events(fires_on="response_changed", watch="n")
    assert [poll(body) for body in ({"n": 1}, DOWN, "{", {"n": 1, "at": 2})] == [[]] * 4
    assert poll({"n": 2})[0]["changes"] == {"n": {"from": 1, "to": 2}}


def test_a_status_fires_when_it_turns(flow):
    flow.create({"fires_on": "status_changed", "first_poll": "run"})
    for answer in (DOWN, HANG_UP, {}, {}, Answer("", 404)):
        flow.poll(answer)
    up, down = flow.delivered()
    assert up == {"up": True, "status": 200, "error": None}
    assert (down["up"], down["status"], "404" in down["error"]) == (False, 404, True)


@pytest.mark.parametrize(("before", "after", "fired"), [("run", "baseline", []), ("baseline", "run", [1, 2])])
def test_an_edit_to_first_poll_applies_while_no_poll_has_worked(flow, before, after, fired):
    flow.create({"first_poll": before})
    flow.do("publish")
    flow.poll(Answer(status=401))
    flow.edit({"first_poll": after})
    flow.do("publish")
    assert flow.fires(records(1, 2)) == fired
    assert flow.fires(records(1, 2, 3)) == [3]
