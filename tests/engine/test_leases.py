import time
from datetime import timedelta

import pytest
from django.utils import timezone

from apps.common.concurrency import AccountSlots
from apps.common.db.batcher import DbBatcher
from apps.credentials.sending import run_with_client
from apps.engine import leases
from apps.engine.models import WorkerHeartbeat
from apps.engine.worker import Claimer
from apps.polling.poll import poll
from apps.runs.executor import execute
from apps.runs.state import Checkpoint, save_checkpoints
from tests.support.driving import records, work
from tests.support.server import Answer, in_turn


@pytest.fixture
def sleeper(flow):
    """A worker that claims, and then does nothing until the test says so."""
    flow.routes["/source"] = records(1)
    flow.create({"first_poll": "run"})
    flow.do("publish")
    owner = leases.LeaseOwner(is_worker=True)
    owner.beat()
    return Claimer(owner)


def claim(claimer):
    return claimer.claim(AccountSlots(10), AccountSlots(10))


def let_heartbeats_lapse():
    WorkerHeartbeat.objects.update(beat_at=timezone.now() - leases.DEAD_AFTER - timedelta(seconds=5))


def test_a_poll_that_lost_its_lease_leaves_no_trace(flow, api, sleeper):
    [claimed] = claim(sleeper).polls
    assert work() == {}
    let_heartbeats_lapse()
    assert work() == {"polls": 1, "runs": 1}

    flow.routes["/source"] = records(1, 2)
    assert run_with_client(lambda http_client: poll(claimed, http_client, DbBatcher())) is None
    assert (len(flow.polls()), len(flow.runs()), api.get("/usage")["actions"]) == (1, 1, 2)


def test_a_run_that_lost_its_lease_repeats_its_key_and_changes_nothing(flow, api, sleeper):
    flow.routes["/sink"] = in_turn({}, Answer(status=400))
    work(rounds=1)
    [claimed] = claim(sleeper).runs
    let_heartbeats_lapse()
    assert work() == {"runs": 1}

    run_with_client(lambda http_client: execute(claimed, http_client, DbBatcher()))
    first, repeat = flow.server.received("/sink")
    assert first.headers["Idempotency-Key"] == repeat.headers["Idempotency-Key"]
    assert ([run["status"] for run in flow.runs()], api.get("/usage")["actions"]) == (["succeeded"], 2)


def test_a_lost_lease_is_refused_beside_its_successor(sleeper):
    work(rounds=1)
    [lost] = claim(sleeper).runs
    leases.free([lost.lease])
    [successor] = claim(sleeper).runs
    assert save_checkpoints([Checkpoint(claimed, [], 1) for claimed in (lost, successor)]) == [None, (1, "", 0)]


def test_what_is_claimed_just_after_an_outage_is_not_freed_by_a_worker_that_has_just_started(sleeper, monkeypatch):
    real_time = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: real_time() + 10 * leases.BEAT_SECONDS)
    let_heartbeats_lapse()
    assert len(claim(sleeper).polls) == 1
    assert work() == {}


def test_nobody_is_taken_for_dead_just_after_an_outage(sleeper, monkeypatch):
    survivor, real_time = leases.LeaseOwner(is_worker=True), time.monotonic
    assert len(claim(sleeper).polls) == 1

    def claims_after(beats):
        monkeypatch.setattr(time, "monotonic", lambda: real_time() + beats * leases.BEAT_SECONDS)
        survivor.beat()
        return len(claim(Claimer(survivor)).polls)

    let_heartbeats_lapse()
    assert [claims_after(beats) for beats in (10, 11, 12)] == [0, 0, 1]
