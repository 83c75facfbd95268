"""What PostgreSQL reads for a claim when its statistics are missing or old, as they are when a burst begins."""

import json

import pytest
from django.db import connection
from django.utils import timezone

from apps.automations.compiled import current_version
from apps.automations.models import Automation
from apps.common.concurrency import AccountSlots
from apps.common.db.prepared import fetch_rows
from apps.credentials.masking import Masker
from apps.engine import leases, worker
from apps.polling.models import Poller, Source
from apps.runs.create import Event, insert_runs, new_runs
from apps.runs.models import Run, Status
from tests.support.processes import wait_for

pytestmark = [
    pytest.mark.django_db(transaction=True),
    pytest.mark.skipif(connection.vendor != "postgresql", reason="This is about PostgreSQL's planner."),
]

TABLES = ["automations_automation", "polling_poller", "polling_source", "runs_run"]


@pytest.fixture(autouse=True)
def without_statistics(transactional_db):
    connection.ensure_connection()
    if connection.is_pooled:
        pytest.skip("A pooler keeps no settings of a session.")
    for table in TABLES:
        execute(f"TRUNCATE {table} CASCADE")
        execute(f"DELETE FROM pg_statistic WHERE starelid = '{table}'::regclass")
        execute(f"ALTER TABLE {table} SET (autovacuum_enabled = false)")
    yield
    for table in TABLES:
        execute(f"ALTER TABLE {table} RESET (autovacuum_enabled)")


def execute(sql):
    with connection.cursor() as cursor:
        cursor.execute(sql)


def wait_for_earlier_transactions():
    """PostgreSQL marks no index entry as dead while an earlier transaction is open, even in another test's database."""
    [(newest,)] = fetch_rows("SELECT txid_current()")
    wait_for(lambda: fetch_rows("SELECT txid_snapshot_xmin(txid_current_snapshot())")[0][0] > newest)


def claim_and_count():
    """What a claim leases, and the most rows that any one step of its queries goes through."""
    plans = []

    def note(notice):
        plans.append(json.loads(notice.message_primary.partition("plan:")[2])["Plan"])

    with leases.heartbeat(is_worker=True) as owner:
        execute("LOAD 'auto_explain'")
        for setting in ("min_duration = 0", "analyze = on", "level = notice", "format = json"):
            execute(f"SET auto_explain.log_{setting}")
        connection.connection.add_notice_handler(note)
        claimed = worker.Claimer(owner).claim(AccountSlots(4000), AccountSlots(2000))
    connection.close()
    return claimed, max(map(most_rows, plans))


def most_rows(plan):
    rows = plan["Actual Rows"] + plan.get("Rows Removed by Filter", 0) + plan.get("Rows Removed by Join Filter", 0)
    return max([rows * plan["Actual Loops"], *map(most_rows, plan.get("Plans", ()))])


def queue_runs(flow, count):
    flow.create()
    flow.do("publish")
    Poller.unscoped.update(due_at=None)
    events = [Event("created", {}, str(number)) for number in range(count)]
    insert_runs(new_runs(current_version(Automation.unscoped.get()), events, Masker(), timezone.now()))


def test_a_claim_does_not_read_the_whole_queue(flow):
    queue_runs(flow, 3000)
    Run.unscoped.update(status=Status.HELD)
    execute("ANALYZE runs_run")
    Run.unscoped.update(status=Status.QUEUED)
    claimed, rows = claim_and_count()
    assert len(claimed.runs) == 10
    assert rows < 100


def test_a_claim_does_not_go_on_reading_runs_that_have_ended(flow):
    queue_runs(flow, 3000)
    ended = Run.unscoped.filter(pk__in=Run.unscoped.order_by("pk").values("pk")[:2900])
    ended.update(status=Status.RUNNING)
    ended.update(status=Status.SUCCEEDED, finished_at=timezone.now())
    wait_for_earlier_transactions()
    claim_and_count()
    Run.unscoped.filter(status=Status.RUNNING).update(status=Status.SUCCEEDED, finished_at=timezone.now())
    claimed, rows = claim_and_count()
    assert len(claimed.runs) == 10
    assert rows < 100


def test_a_claim_does_not_compare_every_source_with_every_poll(flow):
    for _ in range(60):
        flow.create()
        flow.do("publish")
    automations = Automation.unscoped.all()
    Source.unscoped.bulk_create(Source(id=each.pk, automation=each, state=b"", listing=b"") for each in automations)
    Poller.unscoped.update(due_at=timezone.now())
    claimed, rows = claim_and_count()
    assert len(claimed.polls) == 60
    assert rows < 200
