import itertools
import threading
import tracemalloc

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils import timezone

from apps.billing.models import Plan
from apps.polling.models import Poller, Seen, Source
from apps.polling.readers import parents
from apps.runs.models import Run
from tests.polling.support import DOWN, Shelf, tagged
from tests.support.driving import records, work, work_for
from tests.support.server import Answer, in_turn
from tests.support.site import client_of

GONE = Answer("gone", 404)


class Repositories:
    """An automation on the comments of every repository. `comments` maps each name to its ids, or to any route."""

    def __init__(self, flow):
        self.flow, self.comments, self.requested = flow, {}, []
        self.each = {"url": f"{flow.server.url}/repos", "key": "name"}
        flow.routes |= {"/repos": self.listing, "/source": self.answer}

    def listing(self, request):
        return [{"name": name, "stars": len(self.requested)} for name in self.comments]

    def answer(self, request):
        self.requested.append(request.query["repo"])
        route = self.comments.get(request.query["repo"], GONE)
        return records(*route) if isinstance(route, list) else route

    def create(self, comments, each=None, top=None, **trigger):
        self.comments |= comments
        trigger = {"each": self.each | (each or {}), "query": {"repo": "{{ parent.name }}"}} | trigger
        steps = [self.flow.step(json={"id": "{{ parent.name & trigger.id }}"})]
        self.flow.create(trigger, steps, schedule={"every": "1h"}, **(top or {}))

    def fires(self, **comments):
        self.comments |= comments
        return self.flow.fires()

    def delivered(self):
        return sorted(body["id"] for body in self.flow.delivered())

    def health(self):
        return self.flow.api.get(self.flow.path)["health"]

    def publish_edit(self, **trigger):
        self.flow.edit(trigger or {"query": {"repo": "{{ parent.name }}", "v": 2}})
        self.flow.do("publish")
        work()


@pytest.fixture
def repos(flow):
    return Repositories(flow)


def many(count, ids):
    return {f"r{number}": list(ids) for number in range(count)}


def test_identity_is_per_parent_and_all_of_a_later_parent_is_new(repos, flow, owner):
    repos.create({"a": [1], "b": [2]})
    assert (flow.poll()["baseline"], flow.delivered()) == (True, [])
    assert repos.fires(a=[2, 1], b=[1, 2], c=[1, 2]) == ["a2", "b1", "c1", "c2"]
    assert repos.fires() == []
    run = next(run for run in flow.runs() if run["event"]["key"] == '["b","1"]')
    assert (run["trigger"], run["parent"]["name"]) == ({"id": 1}, "b")
    assert "Parent</h2>" in client_of(owner).get(reverse("dashboard:run", args=[run["id"]])).text
    flow.api.post(f"/runs/{run['id']}/replay")
    work()
    assert repos.delivered() == ["b1"]


def test_a_failing_parent_stops_no_other_shows_in_health_and_catches_up(repos, flow, clock):
    repos.create({"a": [1], "b": [1]})
    flow.do("publish")
    work()
    repos.comments["a"] = DOWN
    for number in range(2, 12):
        repos.comments["b"].append(number)
        work_for(clock, 3600, 3600)
        assert repos.delivered() == [f"b{number}"]
    assert Poller.unscoped.get().not_before is None
    assert repos.health()["state"] == "failing"
    assert "1 parent could not be read. a: 127.0.0.1 answered 503" in repos.health()["reason"]
    assert repos.fires(a=[2, 1]) == ["a2"]
    assert repos.health()["state"] == "ok"


@pytest.mark.parametrize("failure", [DOWN, GONE])
def test_a_parent_that_failed_in_the_baseline_floods_nothing_but_a_later_one_loses_nothing(repos, failure):
    repos.create({"old": failure, "b": []})
    assert repos.fires() == repos.fires(new=failure) == []
    assert repos.fires(old=[1, 2], new=[1, 2]) == ["new1", "new2"]
    assert repos.fires(old=[1, 2, 3]) == ["old3"]


def test_a_creation_time_saves_what_came_while_a_parent_failed_in_the_baseline(repos, clock):
    old = {"id": 1, "at": "2020-01-01T09:00:00Z"}
    repos.create({"a": DOWN}, created_at="at")
    repos.fires()
    clock.shift(60)
    new = {"id": 2, "at": timezone.now().isoformat()}
    clock.shift(60)
    assert repos.fires(a=Answer([new, old])) == ["a2"]


def test_a_later_parent_is_asked_for_changes_since_the_baseline(repos, flow, clock):
    repos.create({"a": []}, query={"repo": "{{ parent.name }}", "since": "{{ poll.last_success_at }}"})
    repos.fires()
    clock.shift(3600)
    repos.fires()
    repos.fires(b=[])
    since = {each.query["repo"]: each.query["since"] for each in flow.server.received("/source")}
    assert since["b"] == flow.server.received("/source")[0].query["since"] < since["a"]


def test_only_the_parent_whose_baseline_failed_is_tried_again_before_the_next_fire(repos, flow, clock):
    repos.create({"a": in_turn(DOWN, records(1)), "b": []})
    flow.do("publish")
    work()
    assert (Poller.unscoped.get().is_taking_baseline, repos.health()["state"]) == (False, "failing")
    work_for(clock, 5)
    assert (sorted(repos.requested), len(flow.server.received("/repos"))) == (["a", "a", "b"], 1)
    assert (Poller.unscoped.get().is_taking_baseline, repos.health()["state"]) == (False, "ok")


def test_many_failing_parents_are_counted_and_the_cause_is_kept(repos, flow):
    repos.create(dict.fromkeys(many(30, []), GONE) | {"z": []})
    flow.poll()
    assert repos.fires(z=[1]) == ["z1"]
    assert "30 parents could not be read" in repos.health()["reason"]
    assert repos.health()["reason"].count("answered 404") == 5


def test_a_round_that_breaks_off_between_commits_loses_and_repeats_nothing(repos, flow, monkeypatch):
    monkeypatch.setattr(parents, "PARENTS_A_COMMIT", 3)
    repos.create(many(40, [1]))
    flow.poll()
    collect, collected = parents.ParentsReader._collect, itertools.count()

    def collect_or_break(reader, child):
        assert next(collected) != 20, "a planted fault"
        collect(reader, child)

    monkeypatch.setattr(parents.ParentsReader, "_collect", collect_or_break)
    before = repos.fires(**many(41, [2, 1]))
    assert 0 < len(before) < 40
    assert sorted(before + repos.fires()) == sorted([*(f"r{number}2" for number in range(41)), "r401"])


def test_a_flood_is_counted_over_all_parents(repos, flow, monkeypatch):
    monkeypatch.setattr(parents, "PARENTS_A_COMMIT", 3)
    repos.create(many(20, [1]), first_poll="run", hold_above=15)
    assert (flow.poll()["fired"], len(flow.runs("held"))) == (20, 20)


def test_a_threshold_can_be_each_parents_own(repos, flow):
    repos.create({"a": [5], "b": [5]}, fires_on=["starts_matching"], filter="id > parent.limit")
    flow.routes["/repos"] = in_turn(*([{"name": "a", "limit": limit}, {"name": "b", "limit": 9}] for limit in (9, 1)))
    assert [repos.fires(), repos.fires(), repos.fires()] == [[], ["a5"], []]


def test_a_list_that_fails_loses_nothing(repos, flow):
    repos.create({"a": [1]})
    flow.routes["/repos"] = in_turn(DOWN, repos.listing, DOWN, repos.listing)
    assert flow.poll()["error"].startswith("`each` could not list the parents. 127.0.0.1 answered 503")
    assert repos.fires() == repos.fires(a=[2, 1], b=[1]) == []
    assert repos.fires() == ["a2", "b1"]


def test_a_parent_that_returns_repeats_nothing(repos):
    repos.create({"a": [1]}, first_poll="run")
    assert repos.fires() == ["a1"]
    del repos.comments["a"]
    assert repos.fires() == []
    assert repos.fires(a=[2, 1]) == ["a2"]


def test_a_parent_with_no_key_is_known_by_what_the_request_reads(repos):
    repos.create({"a": [1]}, {"key": []})
    assert repos.fires() == repos.fires() == []


def test_both_requests_have_pages_and_an_unchanged_list_is_still_followed(flow):
    shelves = {"1": Shelf([2, 1]), "2": Shelf(), "3": Shelf([1])}
    flow.routes |= {"/repos": Shelf([1, 2, 3]), "/source": lambda request: shelves[request.query["repo"]]}
    each = {"url": f"{flow.server.url}/repos"} | Shelf.trigger("page", "all")
    flow.create({"each": each, "query": {"repo": "{{ parent.id }}"}} | Shelf.trigger("offset"))
    flow.poll()
    assert shelves["3"].add(5) == flow.fires()

    flow.routes["/repos"] = tagged("v1", {"data": records(3)})
    flow.edit({"each": {"url": each["url"], "items": "data"}})
    flow.poll()
    assert shelves["3"].add(1) == flow.fires()
    assert flow.server.received("/repos")[-1].headers["If-None-Match"] == "v1"


def test_filters_choose_parents_and_read_them(repos, flow):
    repos.create({"a": [], "b": [], "closed": GONE}, {"filter": "name != 'closed'"}, filter="parent.name = 'a'")
    flow.poll()
    assert repos.fires(a=[1], b=[1]) == ["a1"]
    assert (repos.health()["state"], Poller.unscoped.get().is_taking_baseline) == ("ok", False)
    assert flow.polls()[0]["rejections"][0]["key"] == '["b","1"]'


def test_updates_and_removals_are_per_parent(repos, flow):
    repos.create({"a": [1], "b": [1]}, fires_on=["updated", "removed"])
    flow.poll()
    assert repos.fires(a=Answer([{"id": 1, "text": "edited"}]), b=[]) == ["a1"]
    assert repos.fires() == ["b1"]


def test_a_batch_gives_each_record_its_parent(repos, flow):
    repos.create({"a": [1], "b": [1]}, top={"batch": {"every": "1d"}}, first_poll="run", sort="id")
    flow.poll()
    assert sorted(each["_parent"]["name"] for each in flow.runs()[0]["trigger"]) == ["a", "b"]


def test_a_failed_run_is_retried_only_while_its_own_parent_lists_it(repos, flow):
    repos.create({"a": [1], "b": [1]}, first_poll="run")
    flow.routes["/sink"] = GONE
    assert repos.fires() == ["a1", "b1"]
    flow.routes["/sink"] = {}
    assert repos.fires(b=[]) == ["a1"]


def test_a_test_reads_only_enough_parents_and_remembers_none(repos, flow):
    repos.create(many(100, [1]))
    assert flow.do("test", {"records": 2})["fired"] == 2
    work()
    assert (len(repos.delivered()), Source.unscoped.count()) == (2, 0)
    assert len(repos.requested) < 20


def test_explain_takes_a_key_with_or_without_its_parent(repos, flow):
    repos.create({"a": [1], "b": [2]})
    flow.poll()
    repos.fires(b=[1, 2])

    def explain(key):
        return flow.api.get(f"{flow.path}/runs/explain?key={key}")

    verdicts = [explain(key)["verdict"] for key in ("a, 1", "b, 1", '["b","1"]', "2", "a, 2")]
    assert verdicts == ["baseline", "fired", "fired", "baseline", "unknown"]
    assert explain("1")["message"].startswith("This is about the record of `b`. For that of 1 other parent")


def test_a_slow_parent_holds_up_no_other_parents_runs(repos, flow, monkeypatch):
    monkeypatch.setattr(parents, "SECONDS_BETWEEN_COMMITS", 0.01)
    repos.create({"slow": [], **many(60, [])})
    flow.poll()
    committed, commit = threading.Event(), parents.ParentsReader._commit_progress

    async def noting_commit(reader):
        has_committed = await commit(reader)
        if reader.committed == 60:
            committed.set()
        return has_committed

    monkeypatch.setattr(parents.ParentsReader, "_commit_progress", noting_commit)
    assert len(repos.fires(slow=lambda request: records(1) if committed.wait(30) else DOWN, **many(60, [1]))) == 61


def test_a_long_round_goes_on_at_once_and_keeps_showing_a_failure(repos, flow, clock, monkeypatch):
    monkeypatch.setattr(parents, "PARENTS_A_POLL", 4)
    repos.create({"broken": GONE} | many(10, [1]))
    flow.do("publish")
    work_for(clock, 5)
    assert (sorted(repos.requested), len(flow.polls())) == (sorted(repos.comments), 3)
    assert repos.health()["state"] == "failing"
    repos.comments |= many(10, [2, 1])
    work_for(clock, 3600, 3600)
    work_for(clock, 5)
    assert len(repos.delivered()) == 10


def test_a_rate_limit_ends_the_poll_and_the_round_goes_on_after_it(repos, flow, clock):
    repos.create(many(60, []))
    flow.do("publish")
    work()
    repos.comments |= dict.fromkeys(repos.comments, Answer("", 429, {"Retry-After": "600"}))
    work_for(clock, 3600, 3600)
    work_for(clock, 300, 100)
    assert len(repos.requested) <= 60 + 16
    repos.comments |= many(60, [1])
    work_for(clock, 400, 100)
    assert (len(repos.delivered()), repos.health()["state"]) == (60, "ok")


def test_a_quiet_round_writes_no_source_and_asks_for_parents_by_the_dozen(repos, flow):
    repos.create(many(200, [1]))
    flow.routes["/repos"] = [{"name": name} for name in repos.comments]
    flow.do("publish")
    work()
    Poller.unscoped.update(due_at="2000-01-01T00:00Z")
    with CaptureQueriesContext(connection) as queries:
        assert work() == {"polls": 1}
    assert len(queries) < 60
    assert not [each for each in queries if "INTO" in each["sql"] and "polling_source" in each["sql"]]


def test_memory_does_not_grow_with_the_records_of_all_parents(repos, flow):
    def peak(count):
        repos.comments = dict.fromkeys(many(count, []), Answer([{"id": n, "text": "x" * 500} for n in range(100)]))
        repos.create({}, fires_on=["updated"])
        tracemalloc.start()
        try:
            assert flow.do("run")["records"] == 100 * count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(200) < 2 * peak(50)


def test_a_forgotten_parent_takes_its_source_along(repos, flow, clock):
    Plan.objects.update(memory_size=1)
    repos.create({})
    for name in "abcde":
        repos.comments = {name: [1]}
        clock.shift(1)
        flow.poll()
    assert sorted(Source.unscoped.values_list("parent_key", flat=True)) == ["", "c", "d", "e"]
    flow.do("reset")
    assert (Source.unscoped.count(), Seen.unscoped.count()) == (0, 0)


class TestEdits:
    @pytest.fixture(autouse=True)
    def _published(self, repos, flow):
        repos.create({"a": [1], "b": [1]})
        flow.do("publish")
        work()

    def test_what_came_since_the_last_poll_fires_once(self, repos, flow):
        repos.comments |= {"a": [2, 1], "c": [1]}
        repos.publish_edit()
        assert repos.delivered() == ["a2", "c1"]
        assert repos.fires(b=[2, 1]) == ["b2"]
        assert Source.unscoped.count() == 4

    @pytest.mark.parametrize("key", ["name", "stars"])
    def test_what_comes_between_the_two_readings_fires_once(self, repos, flow, key):
        before, after = [{"name": "a", "stars": 1}], [{"name": "a", "stars": 1}, {"name": "c", "stars": 2}]
        flow.routes["/repos"] = in_turn(before, after)
        repos.comments |= {"a": in_turn(records(1), records(2, 1)), "c": [1]}
        repos.publish_edit(each=repos.each | {"key": key, "query": {"v": 2}})
        assert repos.delivered() == ["a2", "c1"]
        assert repos.fires() == repos.fires() == []

    def test_a_parent_that_is_down_meanwhile_loses_nothing_and_delays_no_other(self, repos, flow):
        repos.comments |= {"a": DOWN, "b": [2, 1]}
        repos.publish_edit()
        assert repos.delivered() == ["b2"]
        assert [repos.fires(b=[*range(1, n + 1)]) for n in range(3, 10)] == [[f"b{n}"] for n in range(3, 10)]
        assert repos.fires(a=[2, 1]) == ["a2"]
        assert (repos.fires(), Source.unscoped.count()) == ([], 3)

    def test_each_can_be_taken_out_and_put_back(self, repos, flow):
        with_each = flow.document["trigger"]
        repos.comments["a"] = in_turn(records(2, 1), records(3, 2, 1))
        repos.publish_edit(each=None, query={"repo": "a"})
        assert (repos.delivered(), repos.fires(), Source.unscoped.count()) == (["a2", "a3"], [], 1)

        repos.comments["a"] = in_turn(records(4, 3, 2, 1), records(5, 4, 3, 2, 1))
        repos.publish_edit(**with_each)
        assert repos.delivered() == ["4", "5"]
        assert repos.fires(b=Answer([{"id": 5, "text": "another"}, {"id": 1}])) == ["b5"]

    def test_an_edit_to_the_steps_takes_no_baseline(self, repos, flow):
        repos.comments["a"] = [2, 1]
        flow.edit(name="Comments")
        flow.do("publish")
        assert (flow.poll()["baseline"], Run.unscoped.count()) == (False, 1)


@pytest.mark.parametrize(
    ("each", "trigger", "place"),
    [
        ({"pagination": {"type": "link", "read": "until_known"}}, {}, "each.pagination.read"),
        ({"query": {"since": "{{ poll.last_success_at }}"}}, {}, "each"),
        ({"filter": "$nosuch(name)"}, {}, "each.filter"),
        ({"shape": "rows"}, {}, "each.key"),
        ({}, {"fires_on": "status_changed"}, "each"),
        ({}, {"url": ["https://a.example", "https://b.example"]}, "url"),
        ({}, {"output": "parent"}, "output"),
    ],
)
def test_a_mistake_is_named_on_saving(api, each, trigger, place):
    trigger = {"url": "https://a.example", "each": {"url": "https://a.example/all"} | each} | trigger
    answer = api.call("POST", "/automations", {"name": "A", "trigger": trigger})[1]
    assert list(answer["error"]["fields"]) == [f"trigger.{place}"]


def test_without_each_parent_is_a_name_like_any_other(flow):
    assert "`parent` is not a variable" in flow.create(steps=[flow.step(json="{{ parent.id }}")])["notices"][0]
    flow.create({"first_poll": "run", "filter": "parent = 7", "output": "order"})
    assert flow.fires([{"id": 1, "parent": 7}, {"id": 2, "parent": 8}]) == [1]
    flow.create({"first_poll": "run", "output": "parent"}, [flow.step(json="{{ parent }}")])
    assert flow.fires() == [1, 2]
