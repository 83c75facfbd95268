import pytest

from apps.billing.models import Plan
from tests.polling.support import DOWN, tagged
from tests.support.driving import records
from tests.support.server import HANG_UP, Answer, in_turn


def test_the_first_poll_is_a_baseline(flow):
    flow.create()
    assert flow.poll(records(2, 1))["baseline"]
    assert flow.fires(records(4, 3, 2)) == [3, 4]
    assert flow.fires() == []
    assert flow.fires(records(1)) == []


def test_the_baseline_is_the_first_poll_that_succeeds_even_if_it_is_empty(flow):
    flow.create()
    assert not flow.poll(DOWN)["baseline"]
    assert flow.poll([])["baseline"]
    assert flow.fires(records(1)) == [1]


def test_keys_are_compared_by_what_they_say(flow):
    flow.create()
    flow.poll(records(1, "2", 2**70))
    assert flow.fires(records("1", 2, 2.0, str(2**70))) == []
    odd = [0, "a\0b", 2**70 + 1, "x" * 300, "x" * 300 + "y"]
    assert flow.fires(records(*odd)) == odd
    assert flow.fires(records(*reversed(odd))) == []


def test_a_record_without_an_id_goes_by_its_key_and_then_by_its_content(flow):
    flow.create()
    report = flow.poll([{"key": "k", "n": 1}, {"id": None, "a": 1, "b": 2}])
    assert "1 of the records" in report["warnings"][0]
    assert flow.fires([{"key": "k", "n": 2}, {"b": 2, "a": 1, "id": None}]) == []
    assert flow.fires([{"id": "", "a": 1}, {"id": "", "a": 2}], "a") == [1, 2]


def test_the_parts_of_a_key_do_not_run_together(flow):
    flow.create({"key": ["a", "b.c"]})
    flow.poll([{"a": "x,", "b": {"c": "y"}}])
    assert flow.fires([{"a": "x", "b": {"c": ",y"}, "id": 1}, {"a": "x,", "b": {"c": "y"}, "id": 2}]) == [1]


def test_the_first_of_two_records_with_one_key_counts(flow):
    flow.create({"first_poll": "run"})
    assert flow.poll(records(1, 1))["warnings"] == []
    assert "share the key 2" in flow.poll([{"id": 2, "n": 1}, {"id": 2, "n": 2}])["warnings"][0]
    assert flow.delivered() == [{"id": 1}, {"id": 2, "n": 1}]


def test_a_bad_response_adds_and_forgets_nothing(flow):
    flow.create({"items": "data", "fires_on": ["created", "removed"]})
    flow.poll({"data": records(1, 2)})
    cut_short = Answer(b'{"data": []}', headers={"Content-Length": "99", "Connection": "close"})
    for answer, result in [
        (Answer({"data": records(9)}, 500), "not_matched"),
        (HANG_UP, "error"),
        (cut_short, "error"),
        ('{"data": [{"id": 9}', "error"),
        ("<html>Sign in</html>", "error"),
        ({"error": "expired"}, "error"),
        ({"data": [], "errors": ["busy"]}, "error"),
        ({"data": {"error": "expired"}}, "error"),
        (b"", "success"),
        ("null", "success"),
        ({"other": []}, "success"),
        ({"data": False}, "success"),
        ({"data": ""}, "success"),
    ]:
        report = flow.poll(answer)
        assert (report["result"], report["fired"]) == (result, 0), answer
    assert flow.fires({"data": records(1, 2, 3), "errors": []}) == [3]


def test_memory_keeps_the_latest_listing_and_the_most_recently_listed(flow):
    Plan.objects.update(memory_size=4)
    flow.create()
    for first in range(1, 40, 6):
        flow.poll(records(0, *range(first, first + 6)))
    assert flow.fires([]) == list(range(7, 43))
    assert flow.fires(records(0, 1, 42)) == [1]


def test_each_url_has_its_own_baseline_and_one_that_fails_stops_no_other(flow, server):
    flow.routes["/late"] = DOWN
    flow.create({"url": [f"{server.url}/late", f"{server.url}/source"]})
    assert "/late" in flow.poll(records(1))["error"]
    assert flow.fires(records(2, 1)) == [2]
    flow.routes["/late"] = records(7)
    assert flow.fires() == []
    flow.routes["/late"] = records(7, 1)
    assert flow.fires() == [1]


def test_a_rejected_record_fires_once_it_matches_unless_the_baseline_had_it(flow):
    flow.create({"filter": [[{"field": "paid", "op": "is_true"}]]})
    flow.poll([{"id": 1}])
    report = flow.poll([{"id": 1}, {"id": 2}])
    assert (report["rejected"], report["rejections"][0]["key"]) == (1, "2")
    for paid, fired in [(True, [2]), (False, []), (True, [])]:
        assert flow.fires([{"id": 1, "paid": paid}, {"id": 2, "paid": paid}]) == fired


def test_a_looser_filter_fires_what_was_rejected_although_the_source_is_unchanged(flow):
    flow.create({"filter": "id > 5", "first_poll": "run"})
    assert flow.fires(tagged('"a"', records(3, 9))) == [9]
    flow.edit({"filter": "id > 1"})
    assert flow.fires() == [3]


def test_a_filter_on_the_time_looks_again_at_an_unchanged_source(flow):
    flow.create({"filter": "$millis() > due", "first_poll": "run"})
    flow.poll(tagged('"a"', [{"id": 1, "due": 10**14}]))
    assert [flow.poll()[name] for name in ("result", "rejected")] == ["success", 1]


def test_validators_are_sent_back_only_once_their_response_was_stored(flow, server):
    flow.create()
    flow.poll(Answer([], headers={"ETag": '"1"', "Last-Modified": "Mon, 01 Jun 2026 00:00:00 GMT"}))
    flow.poll(Answer("[{", headers={"ETag": '"2"'}))
    assert flow.fires(tagged('"2"', records(1))) == [1]
    assert server.received("/source")[-1].headers["If-Modified-Since"] == "Mon, 01 Jun 2026 00:00:00 GMT"
    report = flow.poll()
    assert (report["result"], report["records"]) == ("not_modified", 1)


def dated(body, modified, now, etag=None):
    """A route that answers conditional requests. `modified` and `now` are seconds of one minute."""
    last_modified, date = (f"Mon, 01 Jun 2026 00:00:{second:02} GMT" for second in (modified, now))
    fresh = Answer(body, headers={"Last-Modified": last_modified, "Date": date} | ({"ETag": etag} if etag else {}))
    name, value = ("If-None-Match", etag) if etag else ("If-Modified-Since", last_modified)
    return lambda request: Answer(status=304) if request.headers[name] == value else fresh


@pytest.mark.parametrize("etag", [None, '"time-and-size"'])
@pytest.mark.parametrize("polls_between", [1, 2])
def test_a_second_change_within_one_second_is_found(flow, etag, polls_between):
    flow.create()
    for _ in range(polls_between):
        flow.poll(dated(records(1), modified=0, now=0, etag=etag))
    assert flow.fires(dated(records(2), modified=0, now=10, etag=etag)) == [2]
    assert flow.poll()["result"] == "not_modified"


def test_validators_are_used_again_once_the_source_has_settled(flow):
    flow.create()
    flow.poll(dated(records(1), modified=0, now=0))
    assert flow.poll(dated(records(1), modified=0, now=10))["result"] == "success"
    assert flow.poll()["result"] == "not_modified"


def test_the_etag_of_a_source_that_is_always_just_modified_is_used(flow):
    flow.create()
    polls = [flow.poll(dated(records(1), modified=now, now=now, etag='"content"')) for now in (0, 10, 20, 30)]
    assert [poll["result"] for poll in polls] == ["success", "success", "not_modified", "not_modified"]


@pytest.mark.parametrize(("answer", "requests"), [(DOWN, 2), (Answer("", 404), 1), (Answer("", 429), 1)])
def test_retries_within_a_poll_are_for_server_errors(flow, server, answer, requests):
    flow.create({"retries": 1})
    flow.poll(in_turn(answer, []))
    assert len(server.received("/source")) == requests


@pytest.mark.parametrize(
    ("trigger", "body", "expected"),
    [
        ({}, {"id": 1}, [{"id": 1}]),
        ({}, ["a", 0], [{"value": "a"}, {"value": 0}]),
        ({"items": "a[-1].`b.c`"}, {"a": [0, {"b.c": {"id": 1}}]}, [{"id": 1}]),
        ({"shape": "map"}, {"x": {"id": 1}, "y": 2}, [{"id": 1, "_key": "x"}, {"value": 2, "_key": "y"}]),
        ({"shape": "rows"}, [["n"], ["a"], [], ["a"]], [{"n": "a", "_row": 2}, {"n": "a", "_row": 4}]),
        ({"format": "xml", "items": "r.e"}, '<r><e n="1">a</e></r>', [{"@n": "1", "#text": "a"}]),
        ({"format": "csv"}, "ID\tn\r\n7\ta\r\n", [{"ID": "7", "n": "a"}]),
        ({"format": "text"}, "ready", [{"value": "ready"}]),
    ],
)
def test_records_are_found_in_every_shape(flow, trigger, body, expected):
    flow.create(trigger | {"first_poll": "run"}, concurrency=1)
    flow.poll(body)
    assert flow.delivered() == expected


def test_the_body_and_request_come_along_and_count_for_nothing(flow, server):
    trigger = {"items": "data", "include_body": True, "include_request": True, "first_poll": "run", "output": "row"}
    flow.create(trigger | {"query": {"session": "${SESSION_ID}"}}, [flow.step(json="{{ row }}")])
    session = flow.poll({"data": [{"n": 1}], "at": 1})["id"]
    flow.poll({"data": [{"n": 1}], "at": 2})
    [record] = flow.delivered()
    assert record["raw__body"] == {"data": [{"n": 1}], "at": 1}
    assert record["__request"]["url"] == f"{server.url}/source?session={session}"
