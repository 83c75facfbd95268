"""A poll is stopped between two of its commits, as a crash, a lost lease or a Reset would."""

import pytest
from asgiref.sync import sync_to_async
from django.utils import timezone

from apps.common.db.batcher import DbBatcher
from apps.credentials.sending import run_with_client
from apps.engine.leases import free
from apps.polling import staging
from apps.polling.claim import claim_poll
from apps.polling.commit import commit_polls
from apps.polling.models import Seen
from apps.polling.poll import poll
from apps.polling.readers import records as record_reader
from tests.support.driving import records


@pytest.fixture(autouse=True)
def _small_commits(monkeypatch):
    monkeypatch.setattr(record_reader, "CHUNK", 2)
    monkeypatch.setattr(staging, "CHUNK", 2)


def interrupt(flow, source, commits, meddle=lambda: free(["lease"])):
    """Polls, and calls `meddle` once that many commits have been made."""
    countdown = iter(range(commits, -2, -1))

    class MeddlingBatcher(DbBatcher):
        async def submit(self, handler, item, weight=1):
            if handler is commit_polls and next(countdown) == 0:
                await sync_to_async(meddle)()
            return await super().submit(handler, item, weight)

    flow.routes["/source"] = source
    claimed = claim_poll(flow.id, "lease", timezone.now())
    assert run_with_client(lambda http_client: poll(claimed, http_client, MeddlingBatcher())) is None


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("commits", range(3))
def test_the_next_poll_fires_exactly_the_rest(flow, commits, is_first):
    flow.create({"first_poll": "run"})
    if not is_first:
        flow.poll([])
    interrupt(flow, records(1, 2, 3, 4, 5), commits)
    assert len(flow.runs()) == min(2 * commits, 5)
    assert flow.fires() == [1, 2, 3, 4, 5]
    assert flow.fires(records(5, 6, 1)) == [6]


def test_half_a_baseline_is_taken_again(flow):
    flow.create()
    interrupt(flow, records(1, 2, 3, 4, 5), 1)
    assert flow.fires() == []
    assert flow.fires(records(6, 5, 1)) == [6]


def test_runs_held_by_the_limit_start_although_their_poll_never_ended(flow):
    flow.create({"first_poll": "run", "limit": 3})
    interrupt(flow, records(1, 2, 3, 4, 5), 2)
    assert flow.fires() == [1, 2, 3]


@pytest.mark.parametrize("commits", [0, 1])
def test_reset_during_a_poll_leaves_no_memory(flow, commits):
    flow.create()
    interrupt(flow, records(1, 2, 3, 4, 5), commits, lambda: flow.do("reset"))
    assert not Seen.unscoped.exists()
    assert flow.poll()["baseline"]


def test_deletion_during_a_poll_leaves_nothing(flow, api):
    flow.create({"first_poll": "run"})
    interrupt(flow, records(1, 2, 3, 4, 5), 1, lambda: api.ok("DELETE", flow.path))
    assert (Seen.unscoped.count(), api.get("/runs")["results"]) == (0, [])


def test_a_poll_in_flight_collects_nothing_for_a_batch_that_is_gone(flow):
    flow.create({"first_poll": "run"}, batch={"every": "daily"})
    interrupt(flow, records(1), 0, lambda: flow.edit(batch=None))
    assert flow.fires() == [1]


@pytest.mark.parametrize("commits", range(3))
def test_updates_and_removals_that_were_cut_short_fire_once(flow, commits):
    flow.create({"fires_on": ["updated", "removed"]})
    flow.poll([{"id": n, "v": 1} for n in range(5)])
    interrupt(flow, [{"id": n, "v": 2} for n in range(5)], commits)
    assert flow.fires() == [0, 1, 2, 3, 4]
    flow.poll([])
    interrupt(flow, [], commits)
    assert flow.fires() == [0, 1, 2, 3, 4]


def test_a_record_that_changes_back_after_half_a_page_fires_again(flow):
    flow.create({"fires_on": ["updated"]})
    before = [{"id": n, "v": 1} for n in range(5)]
    flow.poll(before)
    interrupt(flow, [{"id": n, "v": 2} for n in range(5)], 1)
    assert flow.fires(before) == [0, 0, 1, 1]


@pytest.mark.parametrize("commits", range(7))
def test_sort_spans_all_the_commits_of_a_poll_and_a_crash(flow, commits):
    flow.create({"first_poll": "run", "sort": "-id", "include_body": True}, concurrency=1)
    interrupt(flow, records(3, 1, 10, 2, 4), commits)
    started = len(flow.runs())
    assert flow.poll()["fired"] == 5 - started
    delivered = flow.delivered()
    assert [record["id"] for record in delivered] == [10, 4, 3, 2, 1]
    assert all(record["raw__body"] == records(3, 1, 10, 2, 4) for record in delivered)


@pytest.mark.parametrize("commits", range(7))
def test_equal_times_of_a_newest_first_source_start_oldest_first_across_commits(flow, commits):
    flow.create({"first_poll": "run", "sort": "at"}, concurrency=1)
    days = {5: 3, 4: 2, 3: 2, 2: 2, 1: 1}
    interrupt(flow, [{"id": id, "at": f"2027-01-0{day}"} for id, day in days.items()], commits)
    flow.poll()
    assert [record["id"] for record in flow.delivered()] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("sort", "listed", "expected"),
    [
        ("at", {3: "2027-01-02", 2: "2027-01-02", 1: "2027-01-01"}, [2, 3]),
        ("at", {3: 1803891601, 2: 1803891601, 1: 1803891600}, [2, 3]),
        ("at", {1: "2027-01-01", 2: "2027-01-02", 3: "2027-01-02"}, [2, 3]),
        ("-at", {1: "2027-01-01", 2: "2027-01-02", 3: "2027-01-02"}, [3, 2]),
        ("-at", {3: "2027-01-02", 2: "2027-01-02", 1: "2027-01-01"}, [3, 2]),
        ("at", {2: "2027-01-02", 3: "2027-01-02", 1: "2027-01-01", 4: "2027-01-03"}, [2, 3, 4]),
        ("at", {2: "low", 3: "low", 1: "high"}, [2, 3]),
        ("at", {2: 2, 3: 2, 1: 1}, [2, 3]),
    ],
)
def test_the_whole_listing_settles_the_order_of_new_records_with_equal_times(flow, sort, listed, expected):
    flow.create({"sort": sort}, concurrency=1)
    flow.poll([{"id": 1, "at": listed[1]}])
    flow.poll([{"id": id, "at": at} for id, at in listed.items()])
    assert [record["id"] for record in flow.delivered()] == expected


@pytest.mark.parametrize("commits", range(6))
def test_a_flood_is_held_whole_whichever_commit_it_stopped_at(flow, commits):
    flow.create({"first_poll": "run", "hold_above": 4})
    interrupt(flow, records(1, 2, 3, 4, 5), commits)
    assert flow.fires() == []
    assert [run["held_reason"] for run in flow.runs()] == ["flood"] * 5


def test_a_long_poll_below_hold_above_is_not_held(flow):
    flow.create({"first_poll": "run", "hold_above": 5})
    assert flow.fires(records(1, 2, 3, 4, 5)) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("commits", range(3))
def test_records_that_dropped_out_are_remembered_whichever_commit_it_stopped_at(flow, commits):
    flow.create()
    flow.poll(records(1, 2, 3, 4, 5))
    interrupt(flow, records(6), commits)
    assert flow.fires(records(1, 2, 3, 4, 5, 6)) == [6]
