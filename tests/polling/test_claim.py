from collections import Counter

import pytest
from django.utils import timezone

from apps.common.concurrency import AccountSlots
from apps.common.db.batcher import DbBatcher
from apps.credentials.sending import run_with_client
from apps.polling import claim
from apps.polling.models import Poller
from apps.polling.poll import poll
from tests.support.driving import Api, Flow


@pytest.mark.parametrize("in_flight", [0, 4, 5])
def test_a_backlog_longer_than_a_batch_hides_nobody_elses_poll(flow, outsider, server, monkeypatch, in_flight):
    monkeypatch.setattr(claim, "BATCH", 3)
    for _ in range(7):
        flow.create()
        flow.do("publish")
    neighbour = Flow(Api(outsider), server)
    neighbour.create()
    neighbour.do("publish")

    slots = AccountSlots(10, Counter({flow.api.actor.account.pk: in_flight}))
    claimed = claim.claim_due_polls("lease", slots, timezone.now())
    assert neighbour.id in [claimed.compiled.automation_id for claimed in claimed]


def test_a_poll_that_starts_long_after_its_claim_sends_nothing_without_its_lease(flow):
    flow.create()
    flow.do("publish")
    [claimed] = claim.claim_due_polls("lease", AccountSlots(10), timezone.now())
    claimed.claimed_at -= 14
    Poller.unscoped.update(lease="successor")
    assert run_with_client(lambda http_client: poll(claimed, http_client, DbBatcher())) is None
    assert flow.server.requests == []
