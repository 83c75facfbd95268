import asyncio
import sqlite3
import threading
from contextlib import closing
from datetime import timedelta

import pytest
from asgiref.sync import async_to_sync
from django.db import connection, transaction
from django.utils import timezone

from apps.automations.models import Automation
from apps.common.concurrency import AccountSlots
from apps.engine import faults, leases, worker
from apps.engine.worker_slots import WorkerSlot
from apps.polling.claim import claim_due_polls
from apps.polling.models import Poller
from tests.support.driving import Api, Flow, records
from tests.support.refusals import refusing
from tests.support.server import Answer

pytestmark = pytest.mark.django_db(transaction=True)


def run_worker(seconds):
    slot = WorkerSlot()
    slot.take()

    async def run(owner):
        asyncio.get_running_loop().call_later(seconds, slot.ask_to_stop)
        await worker.Worker(owner, slot).run()

    with leases.heartbeat(is_worker=True) as owner:
        async_to_sync(run)(owner)


def test_a_poll_that_cannot_be_committed_is_put_off_and_costs_its_claim_nothing(flow, outsider, server):
    flow.routes.update({"/source": records(1), "/slow": Answer(records(1), delay=1)})
    flow.create(schedule={"every": "1s"})
    flow.do("publish")
    neighbour = Flow(Api(outsider), server)
    neighbour.create({"url": f"{server.url}/slow"}, schedule={"every": "daily"})
    neighbour.do("publish")

    with refusing("INSERT", "polling_poll", f"NEW.automation_id = '{flow.id}'"):
        run_worker(2)
    assert (len(server.received("/source")), len(server.received("/slow")), len(neighbour.polls())) == (1, 1, 1)
    assert flow.api.get(flow.path)["health"]["state"] == "failing"


def test_a_run_that_cannot_be_committed_fails_once_and_costs_its_claim_nothing(flow, server):
    flow.routes["/sink"] = lambda request: Answer({}, delay=request.json["delay"])
    flow.create({"type": "manual"})
    doomed, slow = (flow.do("run", {"input": {"delay": delay}})["id"] for delay in (0, 1))

    with refusing("UPDATE", "runs_run", f"NEW.id = '{doomed}' AND NEW.has_steps"):
        run_worker(2)
    outcomes = {run["id"]: (run["status"], run["error"]) for run in flow.runs()}
    assert outcomes == {doomed: ("failed", faults.RUN_ERROR), slow: ("succeeded", None)}
    assert len(server.received("/sink")) == 2


@pytest.mark.skipif(connection.vendor != "sqlite", reason="Only SQLite has one writer.")
def test_a_worker_that_is_starved_of_the_write_lock_says_so(flow, caplog, monkeypatch):
    monkeypatch.setattr(worker, "STARVED_AFTER_SECONDS", 0.2)
    flow.create({"type": "manual"})
    flow.do("run")
    owner = leases.LeaseOwner(is_worker=True)
    owner.beat()

    async def claim():
        await worker.Worker(owner, WorkerSlot())._claim_and_start(with_polls=False)

    with closing(sqlite3.connect(connection.settings_dict["NAME"], check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        threading.Timer(1, other.rollback).start()
        async_to_sync(claim)()
    assert "SQLite has one writer at a time" in caplog.text


@pytest.mark.skipif(connection.vendor != "postgresql", reason="Only in PostgreSQL can a publish overlap a claim.")
def test_a_claim_that_a_publish_overtakes_polls_the_new_version(flow, server):
    flow.create()
    flow.do("publish")
    flow.edit({"url": f"{server.url}/other"})
    draft_id = Automation.unscoped.get().draft_id

    def publish():
        with closing(connection), transaction.atomic():
            Automation.unscoped.update(published=draft_id)
            Poller.unscoped.update(lease="")

    def slow_to_lock(execute, sql, params, many, context):
        """Has the publish commit after the locking statement has taken its snapshot."""
        if "SKIP LOCKED" in sql:
            sql = sql.replace(" WHERE ", " WHERE (SELECT pg_sleep(1)) IS NOT NULL AND ", 1)
            threading.Timer(0.2, publish).start()
        return execute(sql, params, many, context)

    with connection.execute_wrapper(slow_to_lock):
        [claimed] = claim_due_polls("lease", AccountSlots(10), timezone.now())
    assert claimed.compiled.version_id == draft_id


def test_a_claim_says_when_the_next_poll_is_due(flow):
    flow.create(schedule={"every": "daily"})
    flow.do("publish")
    due_at = timezone.now() + timedelta(hours=1)
    Poller.unscoped.update(due_at=due_at)
    with leases.heartbeat(is_worker=True) as owner:
        assert worker.Claimer(owner).claim(AccountSlots(10), AccountSlots(10)) == ([], [], due_at)
