import gzip
import json
import tracemalloc

import pytest

from apps.common import work
from apps.polling import extract
from apps.polling.readers import records as record_reader
from tests.support.driving import Api, Flow, make_actor, records
from tests.support.driving import work as do_due_work
from tests.support.server import Answer

PAGES = {"type": "page", "param": "page", "read": "all"}
MEGABYTE = 2**20


def peak_of(function):
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def large_page(number, count=20):
    return [{"id": f"{number}-{n}", "text": "x" * 100_000} for n in range(count)]


@pytest.mark.parametrize(
    ("format", "start", "piece"),
    [("json", b"[", b"{},"), ("ndjson", b"", b"1\n"), ("xml", b"<a>", b"<b/>"), ("csv", b"", b"a\n")],
)
def test_a_body_of_millions_of_values_is_refused_before_it_is_parsed(flow, format, start, piece):
    flow.create({"format": format})
    body = gzip.compress(start + piece * 4_000_000, 1)
    poll, peak = peak_of(lambda: flow.poll(Answer(body, headers={"Content-Encoding": "gzip"})))
    assert "more values than the limit of 3,000,000" in poll["error"]
    assert peak < 80 * MEGABYTE


def test_commas_and_brackets_in_text_are_not_values(flow):
    flow.create()
    assert flow.poll([{"id": 1, "text": '\\",[{' * 1_500_000}])["records"] == 1


def test_the_limit_on_records_in_a_response(flow):
    flow.create()
    poll = flow.poll([{}] * (extract.MAX_RECORDS_A_PAGE + 1))
    assert "100,001 records, more than the limit of 100,000" in poll["error"]


def test_a_pass_past_its_limit_fails_and_still_fires_what_it_reaches(flow, monkeypatch):
    monkeypatch.setattr(record_reader, "MAX_RECORDS_A_PASS", 4)
    listed = [5, 4, 3, 2, 1]
    flow.create({"pagination": PAGES})
    flow.routes["/source"] = lambda request: records(*listed[2 * int(request.query["page"]) - 2 :][:2])
    assert "more records than the limit" in flow.poll()["error"]
    listed.insert(0, 6)
    assert flow.fires() == [6]


@pytest.mark.parametrize("options", [{}, {"sort": "id"}, {"hold_above": 10}])
def test_a_long_pass_holds_few_pages_at_a_time(flow, options):
    flow.create({"pagination": PAGES, "first_poll": "run", **options})
    flow.routes["/source"] = lambda request: large_page(request.query["page"]) * (int(request.query["page"]) <= 30)
    poll, peak = peak_of(lambda: flow.do("run"))
    assert poll["fired"] == 600
    assert peak < 35 * MEGABYTE


@pytest.mark.django_db
def test_many_large_urls_take_turns_in_memory(server, monkeypatch):
    monkeypatch.setattr(work, "ACCOUNT_SHARE", 10 * MEGABYTE)
    monkeypatch.setattr(work, "GUARANTEED", 0)
    flow = Flow(Api(make_actor("free@example.com", "free")), server)
    flow.create({"url": [f"{server.url}/source?n={n}" for n in range(30)], "first_poll": "run"})
    flow.routes["/source"] = json.dumps(large_page(1)).encode()
    poll, peak = peak_of(lambda: flow.do("run"))
    assert (poll["fired"], poll["error"]) == (600, None)
    assert peak < 35 * MEGABYTE
    assert flow.do("run")["fired"] == 0


@pytest.mark.parametrize("is_answer", [False, True])
def test_runs_with_large_records_or_answers_take_turns_in_memory(flow, monkeypatch, is_answer):
    monkeypatch.setattr(work, "ACCOUNT_SHARE", 10 * MEGABYTE)
    monkeypatch.setattr(work, "GUARANTEED", 0)
    flow.routes["/answer"] = Answer(gzip.compress(b"x" * 2 * MEGABYTE), headers={"Content-Encoding": "gzip"})
    step = {"id": "ask", "type": "http", "url": f"{flow.server.url}/{'answer' if is_answer else 'sink'}"}
    flow.create({"first_poll": "run", "pagination": PAGES}, [step], concurrency=100)
    text = "" if is_answer else "x" * 2 * MEGABYTE
    pages = {str(n): [{"id": n, "text": text}] for n in range(1, 41)}
    flow.routes["/source"] = lambda request: pages.get(request.query["page"], [])
    flow.do("run")
    _, peak = peak_of(do_due_work)
    assert len(flow.runs("succeeded")) == 40
    assert peak < 35 * MEGABYTE


def test_runs_that_wake_with_large_outputs_take_turns_in_memory(flow, clock, monkeypatch):
    monkeypatch.setattr(work, "ACCOUNT_SHARE", 10 * MEGABYTE)
    monkeypatch.setattr(work, "GUARANTEED", 0)
    flow.routes["/answer"] = Answer(gzip.compress(b"x" * 2 * MEGABYTE), headers={"Content-Encoding": "gzip"})
    steps = [
        {"id": "ask", "type": "http", "url": f"{flow.server.url}/answer", "format": "text"},
        {"id": "rest", "type": "delay", "for": "1h"},
        flow.step(json="{{ $length(results.ask) }}"),
    ]
    flow.create({"first_poll": "run"}, steps, concurrency=100)
    flow.poll(records(*range(30)))
    clock.shift(3601)
    _, peak = peak_of(do_due_work)
    assert flow.delivered() == [2 * MEGABYTE] * 30
    assert peak < 35 * MEGABYTE
