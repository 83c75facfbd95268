"""A source changes and fails while its user pauses, edits and restores. No record may be lost, repeated or invented.

`MODEL_EXAMPLES=2000 pytest tests/polling/test_poll_model.py` makes a long run, and `MODEL_SEED=7` another one.
"""

import os
from datetime import timedelta

import pytest
from django.utils import timezone
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from apps.common.db.chunking import CHUNK
from apps.polling.models import Poller
from apps.polling.readers import records as record_reader
from apps.runs.create import read_events
from apps.runs.models import Run
from tests.polling.simulation import PAGINATIONS, Oracle, SimulatedSource
from tests.support.driving import work

INTERVAL = timedelta(hours=1)
positions = st.integers(0, 30)


class Polling(RuleBasedStateMachine):
    def __init__(self, flow, clock):
        super().__init__()
        self.flow, self.clock = flow, clock
        self.versions, self.rounds = [], 0

    @initialize(
        paging=st.sampled_from(list(PAGINATIONS)),
        reading=st.sampled_from(
            [
                ("newest first", "until_known"),
                ("last change first", "until_known"),
                ("newest first", "all"),
                ("oldest first", "all"),
                ("last change first", "all"),
                ("any", "all"),
            ]
        ),
        page_size=st.integers(2, 4),
        max_pages=st.sampled_from([None, None, 1, 2, 4]),
        has_created_at=st.booleans(),
        has_parent=st.sampled_from([False, False, True]),
        existing=st.integers(0, 9),
        starts_quiet=st.sampled_from([True, True, True, False]),
    )
    def start(self, paging, reading, page_size, max_pages, has_created_at, has_parent, existing, starts_quiet):
        order, read = reading
        trigger = {"items": "data", "query": {"team": "all"}}
        if PAGINATIONS[paging]:
            trigger["pagination"] = PAGINATIONS[paging] | {"read": read, "max_pages": max_pages}
        if has_parent:
            self.flow.routes["/parents"] = [{"id": "only"}]
            trigger["each"] = {"url": f"{self.flow.server.url}/parents"}
        if has_created_at:
            trigger["created_at"] = "created_at"
        # `until_known` sees a change only where the source moves the record to the top, and never a removal.
        trigger["fires_on"] = ["created", "updated", "removed"]
        if read == "until_known":
            trigger["fires_on"] = ["created", "updated"] if order == "last change first" else ["created"]

        self.oracle = Oracle(trigger["fires_on"])
        self.source = SimulatedSource(paging, order, page_size, lambda record: self.oracle.arrived(record.id))
        for _ in range(existing):
            self.source.add()
        self.oracle.existing = set(self.source.records)
        self.clock.shift(1)
        self.flow.routes["/source"] = self.source
        self.flow.create(trigger, [{"id": "note", "type": "set", "value": 1}], schedule={"every": "1h"})
        self.flow.do("publish")
        self.versions = [trigger["query"]]
        self.can_shift_in_baseline = has_created_at or not PAGINATIONS[paging]
        self.is_baseline_open, self.shifts = True, 0
        if starts_quiet:
            self.things_go_quiet()

    # One rule does a little of everything, so that even a short run has changes falling between polls and edits.
    @rule(
        arrivals=st.sampled_from([0, 1, 2, 5, 9]),
        arrivals_during_requests=st.sampled_from([0, 0, 2, 5]),
        edited=st.lists(positions, max_size=6),
        deleted=st.lists(positions, max_size=2),
        swapped=st.tuples(positions, positions),
        failures=st.just([]) | st.lists(st.sampled_from([None, None, 500, 503, 410]), max_size=4),
        action=st.sampled_from([None, None, None, "pause", "resume", "run", "edit", "narrow", "restore"]),
        version=positions,
        polls=st.integers(0, 2),
    )
    def time_passes(
        self, arrivals, arrivals_during_requests, edited, deleted, swapped, failures, action, version, polls
    ):
        for _ in range(arrivals):
            self.source.add()
        for position in edited:
            self.edit(position)
        for position in deleted:
            self.delete(position)
        self.swap(*swapped)
        self.source.arrivals_during_requests = arrivals_during_requests
        self.source.failing_requests = list(failures)
        self.rounds += 1
        self.act(action, version)
        for _ in range(polls):
            self.make_next_poll()

    # The source

    def can_shift(self):
        """Whether pages may shift. No reader can tell a record that slipped past a baseline from a new one without
        `created_at`, or follow more than a page of deletions between two requests."""
        is_safe = self.can_shift_in_baseline or not self.is_baseline_open
        return bool(self.source.records) and is_safe and self.shifts < self.source.page_size

    def record_at(self, position):
        records = list(self.source.records.values())
        return records[-1 - position % len(records)]

    def edit(self, position):
        if self.source.records and (self.source.order != "last change first" or self.can_shift()):
            record = self.record_at(position)
            self.source.edit(record)
            self.oracle.edited(record.id)

    def delete(self, position):
        if self.can_shift():
            record = self.source.records.pop(self.record_at(position).id)
            self.oracle.deleted(record.id)
            self.shifts += 1

    def swap(self, one, other):
        if self.source.order == "any" and self.can_shift():
            one, other = self.record_at(one), self.record_at(other)
            one.rank, other.rank = other.rank, one.rank

    # The user

    def act(self, action, version):
        if action in ("edit", "narrow"):
            self.publish({"team": "all" if action == "edit" else "even", "edition": len(self.versions)})
        elif action == "restore":
            self.publish(self.versions[version % len(self.versions)])
        elif action:
            self.flow.do(action)

    def publish(self, query):
        self.flow.edit({"query": query})
        self.versions.append(query)
        self.oracle.published(query["team"])
        self.is_baseline_open = True
        self.flow.do("publish")

    # The worker

    def time_to_next_poll(self):
        due_at = Poller.unscoped.get(pk=self.flow.id).due_at
        return max(due_at - timezone.now(), timedelta()) if due_at else timedelta()

    def make_next_poll(self):
        self.clock.shift(self.time_to_next_poll())
        work()

    @precondition(lambda self: self.rounds >= 3)
    @rule()
    def things_go_quiet(self):
        self.source.failing_requests, self.source.arrivals_during_requests = [], 0
        self.flow.do("resume")
        # A removal takes two whole passes, after the one that is under way.
        fires = 0
        for _ in range(500):
            fires += self.time_to_next_poll() > INTERVAL / 60
            if fires > 3:
                break
            self.make_next_poll()
        assert fires > 3, "it never stops carrying on"
        events = read_events(list(Run.unscoped.filter(automation=self.flow.id).order_by("pk")))
        self.oracle.check_nothing_is_invented(events, self.source.records)
        self.oracle.check_nothing_is_lost(events, self.source.records)
        self.oracle.quiet(self.source.records)
        self.rounds = 0
        self.is_baseline_open, self.shifts = False, 0

    def teardown(self):
        if self.versions:
            try:
                self.things_go_quiet()
            finally:
                self.flow.api.ok("DELETE", self.flow.path)
                self.flow.server.requests.clear()


@pytest.mark.parametrize("records_a_commit", [CHUNK, 1])
def test_no_record_is_lost_repeated_or_invented(flow, clock, monkeypatch, records_a_commit):
    monkeypatch.setattr(record_reader, "CHUNK", records_a_commit)
    machine = seed(int(os.environ.get("MODEL_SEED", 0)))(lambda: Polling(flow, clock))
    run_state_machine_as_test(
        machine,
        settings=settings(
            max_examples=int(os.environ.get("MODEL_EXAMPLES", 15)),
            stateful_step_count=10,
            report_multiple_bugs=False,
            # Shrinking takes minutes, so it is done on request.
            phases=[Phase.generate, Phase.shrink] if os.environ.get("MODEL_SHRINK") else [Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )
