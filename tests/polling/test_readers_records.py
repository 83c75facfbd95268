"""Passes that are long, cut short or refused."""

from datetime import timedelta
from itertools import count

import pytest
from django.utils import timezone

from apps.billing.models import Plan
from apps.polling.models import Poller, Seen
from apps.polling.readers import records as reader
from tests.polling.support import DOWN, Shelf
from tests.support.driving import records, work
from tests.support.server import Answer

# At a set time, since an interval's random one could fall within the minutes that a test watches.
DAILY = {"cron": "0 23 * * *"}


def poller(flow):
    return Poller.unscoped.get(pk=flow.id)


def carry_on(flow, clock):
    """Makes the polls that are due within a minute of each other, and returns how many that was."""
    polls = work()["polls"]
    while (pause := poller(flow).due_at - timezone.now()) < timedelta(minutes=1):
        clock.shift(pause)
        polls += work()["polls"]
        assert polls < 50
    return polls


def refusing_beyond(shelf, limit, status=422):
    def route(request):
        is_too_deep = int(request.query.get("page", 1)) > limit[0]
        return Answer("Only the first results are available.", status) if is_too_deep else shelf(request)

    return route


@pytest.fixture(autouse=True)
def _early_in_the_day(clock):
    clock.move_to(timezone.now().replace(hour=1, minute=7))


def test_without_max_pages_one_poll_reads_all(flow):
    flow.create(Shelf.trigger("page", "all"))
    shelf = Shelf(range(1, 49))
    assert flow.poll(shelf)["records"] == 48
    shelf.ids.append(49)
    assert flow.fires() == [49]


def test_a_baseline_that_max_pages_cuts_short_goes_on_within_seconds(flow, clock):
    flow.routes["/source"] = shelf = Shelf(range(1, 13))
    flow.create(Shelf.trigger("cursor", "all", max_pages=2), schedule=DAILY)
    flow.do("publish")
    assert poller(flow).is_taking_baseline
    assert (work()["polls"], poller(flow).is_taking_baseline) == (1, True)
    assert (carry_on(flow, clock), poller(flow).is_taking_baseline) == (2, False)
    shelf.ids.append(13)
    flow.do("run")
    carry_on(flow, clock)
    assert flow.delivered() == records(13)


@pytest.mark.parametrize("broken_at", [0, 4])
def test_a_baseline_that_an_error_cuts_short_goes_on_within_seconds(flow, clock, broken_at):
    flow.routes["/source"] = shelf = Shelf(range(1, 9))
    shelf.broken = {broken_at}
    flow.create(Shelf.trigger("page", "all"), schedule=DAILY)
    flow.do("publish")
    work()
    shelf.broken = set()
    assert (carry_on(flow, clock), poller(flow).is_taking_baseline) == (1, False)
    assert flow.runs() == []


def test_a_source_that_stays_down_is_tried_less_and_less_often(flow, clock):
    flow.routes["/source"] = DOWN
    flow.create(schedule=DAILY)
    flow.do("publish")
    assert carry_on(flow, clock) == 6


def test_a_burst_longer_than_max_pages_is_read_before_its_cursor_expires(flow, clock):
    flow.routes["/source"] = shelf = Shelf([2, 1])
    flow.create(Shelf.trigger("cursor", max_pages=2), schedule=DAILY)
    flow.do("publish")
    work()
    new = shelf.add(11)
    flow.do("run")
    carry_on(flow, clock)
    assert sorted(body["id"] for body in flow.delivered()) == new


def test_the_records_below_an_until_known_baseline_are_remembered_too(flow, clock):
    flow.routes["/source"] = shelf = Shelf(range(20, 0, -1))
    flow.create(Shelf.trigger("page", max_pages=3), schedule=DAILY)
    flow.do("publish")
    work()
    new = shelf.add(7)
    carry_on(flow, clock)
    shelf.ids.insert(0, shelf.ids.pop())
    assert flow.fires() == new


@pytest.mark.parametrize("status", [400, 422])
def test_a_source_that_refuses_deep_pages_leaves_its_baseline(flow, server, status):
    shelf, limit = Shelf(range(20, 0, -1)), [3]
    flow.create(Shelf.trigger("page", "all"))
    report = flow.poll(refusing_beyond(shelf, limit, status))
    assert (report["result"], report["records"]) == ("success", 6)
    assert "refuses to list more than 3 pages" in report["warnings"][0]

    server.requests.clear()
    assert shelf.add(1) == flow.fires()
    assert len(server.received("/source")) == 4
    limit[0] = 100
    assert shelf.add(1) == flow.fires()
    assert shelf.add(1) == flow.fires()


def test_records_beyond_a_refusal_are_not_taken_for_removed(flow):
    shelf, limit = Shelf(range(1, 9)), [100]
    flow.create(Shelf.trigger("page", "all") | {"fires_on": "removed"})
    flow.poll(refusing_beyond(shelf, limit))
    limit[0] = 2
    assert [flow.fires() for _ in range(3)] == [[], [], []]


def test_a_refusal_that_passes_hides_none_of_a_burst(flow):
    shelf, limit = Shelf([2, 1]), [100]
    flow.create(Shelf.trigger("page"))
    flow.poll(refusing_beyond(shelf, limit))
    new, limit[0] = shelf.add(9), 2
    assert [flow.poll()["result"] for _ in range(2)] == ["not_matched"] * 2
    limit[0] = 100
    assert flow.fires() == new


def test_a_long_pass_commits_as_it_goes(flow, monkeypatch):
    monkeypatch.setattr(reader, "SECONDS_BETWEEN_COMMITS", -1)
    commits = []
    monkeypatch.setattr("apps.polling.commit.insert_runs", lambda runs: commits.append(len(runs)))
    flow.create(Shelf.trigger("cursor", "all") | {"first_poll": "run"})
    assert flow.poll(Shelf(range(1, 6)))["fired"] == 5
    assert commits == [2, 2, 1]


@pytest.mark.parametrize("trigger", [{"sort": "-id"}, {"hold_above": 4}], ids=["sort", "hold_above"])
def test_order_and_floods_are_judged_on_the_whole_poll(flow, monkeypatch, trigger):
    monkeypatch.setattr(reader, "SECONDS_BETWEEN_COMMITS", -1)
    flow.create(Shelf.trigger("cursor", "all") | {"first_poll": "run"} | trigger)
    flow.poll(Shelf(range(1, 6)))
    if "sort" in trigger:
        assert [run["trigger"]["id"] for run in flow.runs()] == [1, 2, 3, 4, 5]
    else:
        assert len(flow.runs("held")) == 5


def test_memory_holds_the_largest_listing_of_the_week_and_then_shrinks(flow, clock):
    Plan.objects.update(memory_size=5)
    flow.create()
    for size in (40, 20, 0):
        flow.poll(records(*range(size)))
        clock.shift(timedelta(days=1))
    assert flow.fires(records(*range(41))) == [40]

    for day in range(1, 20):
        clock.shift(timedelta(days=1))
        flow.poll(records(100 + day))
    assert Seen.unscoped.count() < 10


def test_an_unchanged_first_page_does_not_repeat_the_counts_of_a_longer_pass(flow):
    flow.create(Shelf.trigger("page"))
    assert flow.poll(Shelf(range(6, 0, -1)))["records"] == 6
    assert flow.poll()["records"] == 2


@pytest.mark.parametrize("pagination", [{"type": "cursor", "param": "page"}, {"type": "next_url"}])
def test_the_next_page_can_be_named_in_a_header(flow, pagination):
    first = Answer(records(1), headers={"X-Next": "2" if "param" in pagination else "/source?page=2"})
    flow.create({"first_poll": "run", "pagination": pagination | {"header": "X-Next", "read": "all"}})
    assert flow.fires(lambda request: records(2) if request.query == {"page": "2"} else first) == [1, 2]


def deleting(shelf, before_request, *ids):
    """The shelf, which loses these records just before it answers that request."""
    requests = count(1)

    def route(request):
        if next(requests) == before_request:
            shelf.ids = [id for id in shelf.ids if id not in ids]
        answer = shelf(request)
        return answer.body if isinstance(answer, Answer) else answer

    return route


@pytest.mark.parametrize("kind", ["page", "offset"])
@pytest.mark.parametrize("deleted", [[10], [10, 9, 8]])
def test_a_deletion_during_a_burst_hides_no_other_record(flow, kind, deleted):
    shelf = Shelf([2, 1])
    flow.create(Shelf.trigger(kind))
    flow.poll(shelf)
    new = shelf.add(8)
    assert sorted(flow.fires(deleting(shelf, 3, *deleted))) == new


@pytest.mark.parametrize("kind", ["page", "next_url"])
def test_a_deletion_during_the_baseline_makes_no_old_record_new(flow, kind):
    route = deleting(Shelf([1, 2, 3]), 2, 1)
    flow.create(Shelf.trigger(kind, "all"))
    flow.poll(lambda request: route(request) | {"next": None if "page" in request.query else "/source?page=2"})
    assert flow.fires() == []


def test_a_deletion_hides_no_change_from_a_request_for_changes(flow):
    shelf = Shelf()
    flow.create(Shelf.trigger("page", "all") | {"query": {"since": "{{ poll.last_success_at }}"}})
    flow.poll(shelf)
    new = shelf.add(3)
    assert sorted(flow.fires(deleting(shelf, 2, 3))) == new


def test_a_pass_gets_further_and_misses_nothing_with_one_request_a_poll(flow):
    shelf, allowed = Shelf(range(1, 8)), []
    flow.create(Shelf.trigger("page", "all"))
    route = deleting(shelf, 2, 1)
    flow.routes["/source"] = lambda request: route(request) if allowed and allowed.pop() else DOWN
    for _ in range(7):
        allowed[:] = [True]
        flow.poll()
    shelf.ids.append(8)
    assert flow.fires(shelf) == [8]


def test_a_deletion_during_the_baseline_makes_no_row_without_a_key_new(flow):
    rows, requests = [[name, "Oslo"] for name in "abcde"], count(1)

    def route(request):
        if next(requests) == 2:
            del rows[0]
        return [["name", "city"], *rows[int(request.query["skip"]) :][:2]]

    flow.create({"shape": "rows", "pagination": {"type": "offset", "param": "skip", "read": "all"}})
    flow.poll(route)
    assert flow.fires(field="name") == []


def test_a_source_that_repeats_its_last_page_ends_with_one_page_a_poll(flow):
    flow.create(Shelf.trigger("page", "all", max_pages=1))
    for _ in range(2):
        flow.poll({"data": records(1)})
    assert flow.fires({"data": records(2, 1)}) == [2]


def test_a_listing_that_is_all_new_warns_that_records_may_have_been_missed(flow):
    flow.create(steps=[{"id": "keep", "type": "set", "value": 1}])
    flow.poll([])
    warnings = [flow.poll(records(*range(first, first + 10)))["warnings"] for first in (0, 9, 30)]
    assert warnings[:2] == [[], []]
    assert "others may have come and gone" in warnings[2][0]
