"""Today's code takes over a database that the released version filled, and everything stored in it goes on working.

A case is a generator. Up to its `yield` it drives the release, which is then killed. After the `yield` it drives
today's code, which has migrated the same data. To guard a new migration, add a function with `@case`. It gets a `flow`
with a loopback server of its own, and the `installation`. Cases run side by side, in one account.
"""

import base64
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import parse_qs

import pytest
from django.utils.module_loading import autodiscover_modules, import_string
from standardwebhooks import Webhook

from apps.common import periodic
from tests.support.driving import records
from tests.support.processes import wait_for
from tests.support.server import Answer, Server
from tests.support.upgrade import RELEASE_FOLDER, Installation, ServedFlow, empty_database, history_has_release, send

CASES = []


def case(function):
    CASES.append(function)
    return function


@pytest.mark.skipif(not history_has_release(), reason="The release comes from git's history, which this copy lacks.")
def test_what_the_release_stored_goes_on_working(tmp_path, subtests):
    assert RELEASE_FOLDER.exists(), "The release is not installed. `make test` installs it."
    with empty_database() as database_url, ExitStack() as servers:
        installation = Installation(tmp_path / "data", database_url)
        with installation.serving():
            api = installation.create_account("shop")
            cases = [each(ServedFlow(api, servers.enter_context(Server())), installation) for each in CASES]
            for first_half in advance(cases):
                first_half.result()

        # Saves waiting ten seconds for the killed worker's heartbeat to lapse.
        installation.sql("UPDATE engine_holder SET beat_at = '2020-01-01 00:00:00'")
        installation.is_upgraded = True

        with installation.serving() as service:
            second_halves = advance(cases)

    for each, second_half in zip(CASES, second_halves, strict=True):
        with subtests.test(each.__name__):
            second_half.result()
    assert [entry for entry in service.log() if entry["level"] in ("error", "critical")] == []


def advance(cases):
    """Takes every case to its `yield` or its end, and returns a finished future for each."""
    with ThreadPoolExecutor(len(cases)) as threads:
        return [threads.submit(next, each, None) for each in cases]


def until_upgraded(installation, answer):
    """A route that gives the release this answer, and today's code a success."""

    def route(request):
        if installation.is_upgraded:
            return {"done": True}
        return answer

    return route


def idempotency_keys(flow):
    return {request.headers["Idempotency-Key"] for request in flow.server.received("/sink")}


def stored_fields(before, after):
    """`after`, without the fields that the API has gained since it gave `before`."""
    if isinstance(before, dict) and isinstance(after, dict):
        return {name: stored_fields(before[name], after[name]) for name in before.keys() & after.keys()}
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        return [stored_fields(*pair) for pair in zip(before, after, strict=True)]
    return after


# Runs


@case
def a_running_run_is_sent_again_and_a_queued_one_follows_it(flow, installation):
    flow.routes["/sink"] = until_upgraded(installation, Answer(delay=300))
    flow.start([flow.step("first"), flow.step(timeout="5m")], {"id": 1}, concurrency=1)
    wait_for(lambda: flow.server.received("/sink"))
    flow.do("run", {"input": {"id": 2}})
    flow.wait_until("running", "queued")
    yield
    flow.wait_until("succeeded", "succeeded")
    assert flow.delivered() == records(1, 1, 2)
    assert len(idempotency_keys(flow)) == 2
    assert [request.json for request in flow.server.received("/first")] == records(1, 2)


@case
def a_run_waiting_for_a_retry_is_tried_again(flow, installation):
    flow.routes["/sink"] = until_upgraded(installation, Answer(status=503))
    flow.start([flow.step("first"), flow.step(retry={"max_attempts": 1000, "initial_interval": "2s", "backoff": 1})])
    flow.wait_until("waiting")
    yield
    flow.wait_until("succeeded")
    assert flow.run()["steps"][1]["log"][0]["response"]["status"] == 503
    assert len(flow.server.received("/first")) == len(idempotency_keys(flow)) == 1


@case
def waiting_runs_say_why_and_a_later_event_waits_for_a_retry(flow, installation):
    flow.routes["/sink"] = until_upgraded(installation, Answer(status=503))
    approval = {"id": "approval", "type": "wait", "if": "trigger.id = 2"}
    flow.create({"fires_on": ["created", "updated"]}, [approval, flow.step(retry={"initial_interval": "1h"})])
    for listing in ([], records(1), records(1, 2)):
        flow.poll(listing)
    flow.wait_until("waiting", "waiting")
    flow.delivered()
    yield
    flow.poll([{"id": 1, "paid": True}, {"id": 2}])
    later, approved, retrying = flow.runs()
    assert [run["waiting_reason"] for run in (retrying, approved, later)] == ["retry", "value", "turn"]
    assert retrying["error"] == "sink: 127.0.0.1 answered 503."
    flow.do("runs/retry")
    flow.wait_until("succeeded", "waiting", "succeeded")
    assert flow.delivered() == [{"id": 1}, {"id": 1, "paid": True}]


@case
def runs_that_a_later_delivery_overtook_are_superseded(flow, installation):
    flow.routes["/sink"] = lambda request: Answer(status=200 if installation.is_upgraded else request.json["status"])
    flow.create({"fires_on": ["updated"]}, [flow.step(retry={"initial_interval": "1h"})])
    for statuses in ([0, 0, 0], [422, 503, 422], [200, 200, 422]):
        flow.poll([{"id": id, "status": status} for id, status in enumerate(statuses)])
    flow.delivered()
    yield
    assert flow.do("runs/retry")["count"] == 1
    flow.poll()
    assert flow.delivered() == [{"id": 2, "status": 422}]
    assert sorted(run["trigger"]["id"] for run in flow.runs("failed") if run["superseded_by"]) == [0, 1]


@case
def a_run_waiting_for_a_timer_wakes(flow, installation):
    flow.routes["/sink"] = until_upgraded(installation, {"done": False})
    pause = {"id": "pause", "type": "delay", "for": "2s"}
    deliver = flow.step(json="{{ item }}", terminate_when="response.done = true")
    flow.start([{"id": "each", "type": "for_each", "items": "{{ [1..500] }}", "steps": [pause, deliver]}])
    flow.wait_until("waiting")
    yield
    flow.wait_until("stopped")
    sent = set(flow.delivered())
    assert sent == set(range(1, len(sent) + 1))


@case
def a_run_waiting_for_a_job_asks_again(flow, installation):
    flow.routes["/job"] = until_upgraded(installation, {"done": False})
    job = {"id": "job", "type": "poll", "url": f"{flow.server.url}/job", "every": "2s", "max_wait": "1h"}
    flow.start([job, flow.step(json="{{ results.job.done }}")])
    flow.wait_until("waiting")
    yield
    flow.wait_until("succeeded")
    assert flow.delivered() == [True]


@case
def long_waits_keep_their_due_times(flow, installation):
    flow.routes["/sink"] = Answer(status=503)
    pause = {"id": "pause", "type": "delay", "for": "1h", "if": "trigger.pauses"}
    flow.start([pause, flow.step(retry={"initial_interval": "1h"})], {"pauses": True})
    flow.do("run", {"input": {"pauses": False}})
    flow.wait_until("waiting", "waiting")
    due_times = [run["due_at"] for run in flow.runs()]
    yield
    assert [run["due_at"] for run in flow.runs("waiting")] == due_times
    assert flow.delivered() == [{"pauses": False}]


@case
def a_run_waiting_for_a_value_takes_it_at_its_resume_url(flow, installation):
    steps = [
        flow.step("ask", json={"answer_to": "${RESUME_URL}"}),
        {"id": "answer", "type": "wait"},
        flow.step(json="{{ results.answer.value }}"),
    ]
    flow.start(steps)
    flow.wait_until("waiting")
    yield
    [question] = flow.server.received("/ask")
    send("POST", question.json["answer_to"], json={"approved": True}).raise_for_status()
    flow.wait_until("succeeded")
    assert flow.delivered() == [{"approved": True}]


@case
def a_value_that_came_before_its_wait_is_still_kept(flow, installation):
    steps = [flow.step("down"), {"id": "answer", "type": "wait"}, flow.step(json="{{ results.answer.value }}")]
    steps[0]["retry"] = {"initial_interval": "1h"}
    flow.routes["/down"] = Answer(status=503)
    flow.start(steps)
    flow.wait_until("waiting")
    [run] = flow.runs()
    flow.api.post(f"/runs/{run['id']}/resume", {"value": "early"})
    flow.wait_until("waiting")
    yield
    flow.routes["/down"] = {}
    flow.api.post(f"/runs/{run['id']}/retry")
    flow.wait_until("succeeded")
    assert flow.delivered() == ["early"]


@case
def runs_held_by_a_limit_take_their_turns(flow, installation):
    flow.create({"limit": 1, "first_poll": "run", "sort": "id"})
    assert flow.fires(records(1, 2, 3)) == [1]
    assert [run["held_reason"] for run in flow.runs("held")] == ["limit"] * 2
    yield
    assert [flow.fires([]), flow.fires([]), flow.fires([])] == [[2], [3], []]


@case
def runs_held_as_a_flood_can_be_released(flow, installation):
    flow.create({"hold_above": 1, "first_poll": "run"})
    assert flow.fires(records(1, 2)) == []
    yield
    assert [run["held_reason"] for run in flow.runs("held")] == ["flood"] * 2
    flow.do("runs/release")
    assert flow.fires() == [1, 2]


@case
def runs_held_for_a_batch_go_out_together(flow, installation):
    flow.create({"type": "webhook"}, batch={"every": "300 days"})
    webhook_url = flow.do("publish")["webhook_url"]
    for record in records(1, 2):
        send("POST", webhook_url, json=record).raise_for_status()
    assert [run["held_reason"] for run in flow.runs("held")] == ["batch"] * 2
    yield
    flow.edit(batch=None)
    flow.do("publish")
    assert wait_for(flow.delivered, 30) == [records(1, 2)]


@case
def a_run_held_by_the_allowance_starts_when_there_is_room(flow, installation):
    flow.api = installation.create_account("stall")
    installation.command("set_plan", flow.api.account_id, "free", "--actions=1")
    flow.start([flow.step()], {"id": 1})
    flow.wait_until("succeeded")
    flow.do("run", {"input": {"id": 2}})
    flow.wait_until("succeeded", "held")
    yield
    assert flow.runs("held")[0]["held_reason"] == "allowance"
    installation.command("set_plan", flow.api.account_id, "free", "--actions=5")
    flow.wait_until("succeeded", "succeeded")
    assert flow.delivered() == records(1, 2)
    assert flow.api.get("/usage")["actions"] == 2


@case
def stored_runs_count_against_the_plans_storage(flow, installation):
    flow.api = installation.create_account("hoard")
    installation.command("set_plan", flow.api.account_id, "free")
    flow.start([flow.step(json={})], {"text": os.urandom(100_000).hex()})
    flow.wait_until("succeeded")
    yield
    usage = flow.api.get("/usage")
    assert usage["storage_limit"] == 100 * 2**20
    assert 100_000 < usage["stored_bytes"] < 220_000


@case
def the_built_in_plans_limit_tokens(flow, installation):
    yield
    code = "assert list(Plan.objects.filter(tokens=None).values_list('slug', flat=True)) == ['unlimited']"
    installation.command("shell", "-c", code)


@case
def finished_runs_read_as_they_did(flow, installation):
    flow.routes["/sink"] = lambda request: Answer({"got": request.json["id"]}, request.json["status"])
    steps = [
        {"id": "wanted", "type": "condition", "when": "trigger.id != 2"},
        flow.step(),
        {"id": "answer", "type": "wait", "if": "trigger.id = 4"},
    ]
    flow.create({"type": "manual"}, steps)
    for id, status in [(1, 200), (2, 200), (3, 400), (4, 200)]:
        last = flow.do("run", {"input": {"id": id, "status": status, "long enough to be compressed": "é" * 2000}})
    flow.wait_until("succeeded", "stopped", "failed", "waiting")
    flow.api.post(f"/runs/{last['id']}/cancel")
    flow.wait_until("succeeded", "stopped", "failed", "cancelled")
    before = [flow.api.get(f"/runs/{run['id']}") for run in flow.runs()]
    yield
    after = [flow.api.get(f"/runs/{run['id']}") for run in flow.runs()]
    assert stored_fields(before, after) == before


@case
def a_failed_run_is_found_by_its_record_and_shows_in_health(flow, installation):
    flow.routes["/sink"] = Answer(status=400)
    flow.start([flow.step()], {"customer": "Zoë Novak"})
    flow.wait_until("failed")
    yield
    assert [run["id"] for run in flow.api.get("/runs?search=zoe+NOVAK")["results"]] == [flow.run_id]
    assert flow.api.get(flow.path)["health"]["reason"].startswith("1 run has failed. sink: ")


@case
def a_failed_run_is_retried_from_its_failed_step(flow, installation):
    flow.routes |= {"/first": {"total": 2**70}, "/sink": until_upgraded(installation, Answer(status=400))}
    flow.start([flow.step("first"), flow.step(json="{{ results.first }}")])
    flow.wait_until("failed")
    yield
    flow.api.post(f"/runs/{flow.run_id}/retry")
    flow.wait_until("succeeded")
    assert flow.delivered() == [{"total": 2**70}] * 2
    assert len(flow.server.received("/first")) == len(idempotency_keys(flow)) == 1


@case
def a_failed_run_is_retried_by_a_poll_that_lists_its_record(flow, installation):
    flow.routes["/sink"] = until_upgraded(installation, Answer(status=400))
    flow.create({"first_poll": "run", "include_body": True, "items": "data"})
    flow.poll({"data": records(1), "page": 1})
    flow.wait_until("failed")
    yield
    flow.poll()
    flow.wait_until("succeeded")
    assert flow.delivered() == [{"id": 1, "raw__body": {"data": records(1), "page": 1}}] * 2


# What polls remember


@case
def remembered_records_fire_only_when_they_change(flow, installation):
    event = {"id": "{{ event.type & ' ' & trigger.id }}", "previous": "{{ event.previous }}"}
    flow.create({"fires_on": ["created", "updated", "removed"]}, [flow.step(json=event)])
    unchanged = [{"id": 1}, {"name": "It has no key"}]
    flow.poll([*unchanged, {"id": 2, "total": 5}, {"id": 3}])
    flow.poll([*unchanged, {"id": 2, "total": 5}])
    history = flow.polls()
    yield
    assert stored_fields(history, flow.polls()) == history
    flow.poll([*unchanged, {"id": 2, "total": 6}, {"id": 4}])
    events = {body["id"]: body.get("previous") for body in flow.delivered()}
    assert events.keys() == {"updated 2", "removed 3", "created 4"}
    assert events["updated 2"] == {"id": 2, "total": 5}


@case
def records_that_left_the_listing_are_still_known(flow, installation):
    flow.create()
    flow.poll(records(*range(300)))
    assert flow.fires(records("a")) == ["a"]
    yield
    assert flow.fires(records(0, 299, "a", "b")) == ["b"]


@case
def a_record_that_the_filter_rejected_fires_once_it_passes(flow, installation):
    flow.create({"filter": "total > 10"})
    flow.poll([])
    assert flow.fires([{"id": 1, "total": 5}, {"id": 2, "total": 50}]) == [2]
    yield
    assert flow.fires([{"id": 1, "total": 15}, {"id": 2, "total": 50}]) == [1]


@case
def feed_entries_are_still_known(flow, installation):
    def feed(*titles):
        items = "".join(f"<item><title>{t}</title><link>https://blog.example/{t}</link></item>" for t in titles)
        return f"<rss version='2.0'><channel>{items}<item><title>No link</title></item></channel></rss>"

    flow.create({"format": "feed", "fires_on": ["created", "updated"]})
    flow.poll(feed("a", "b"))
    yield
    assert flow.fires(feed("c", "a", "b"), "title") == ["c"]


@case
def feed_entries_that_are_now_read_better_are_still_known(flow, installation):
    def feed(*names):
        date = "<pubDate>Fri, 01 Jan 2027 08:28:28 PM GMT+7</pubDate>"
        item = "<item><title><![CDATA[<b>{0}</b> &amp;]]></title><link>../{0}</link>{1}</item>"
        items = "".join(item.format(name, date) for name in names)
        return f"<rss version='2.0'><channel>{items}</channel></rss>"

    flow.create({"format": "feed", "fires_on": ["created", "updated", "removed"]})
    flow.poll(feed("a", "b"))
    yield
    assert flow.fires(feed("c", "a", "b"), "title") == ["c &"]


@case
def feed_entries_with_declared_entities_are_still_known(flow, installation):
    def feed(*names):
        items = "".join(f"<item><guid>&site;/{n}</guid></item><item><link>&site;/l{n}</link></item>" for n in names)
        return f"<!DOCTYPE rss [<!ENTITY site 'https://a.example'>]><rss><channel>{items}</channel></rss>"

    flow.create({"format": "feed"})
    flow.poll(feed(1))
    yield
    assert sorted(flow.fires(feed(11, 1), "link")) == ["https://a.example/11", "https://a.example/l11"]


@case
def csv_rows_in_windows_1252_are_still_known(flow, installation):
    flow.create({"format": "csv"})
    flow.poll(Answer("name\nZoë\n„groß“\n".encode("cp1252")))
    yield
    assert flow.fires(Answer("name\nZoë\n„groß“\nRenée\n".encode("cp1252")), "name") == ["Renée"]


@case
def csv_rows_are_still_known(flow, installation):
    flow.create({"format": "csv"})
    flow.poll("name,total\nx,1.50\ny,007\n")
    yield
    assert flow.fires("name,total\nx,1.50\ny,007\nz,2\n", "name") == ["z"]


@case
def equal_csv_rows_fire_only_once_there_are_more(flow, installation):
    flow.create({"format": "csv"})
    flow.poll("name,total\nx,1\nx,1\n")
    yield
    assert flow.fires("name,total\nx,1\nx,1\n", "name") == []
    assert flow.fires("name,total\nx,1\nx,1\nx,1\n", "name") == ["x"]


@case
def spreadsheet_rows_are_still_known(flow, installation):
    flow.create({"shape": "rows"})
    flow.poll([["name"], ["x"], ["y"]])
    yield
    assert flow.fires([["name"], ["x"], ["y"], ["z"]], "name") == ["z"]


@case
def pagination_goes_on_from_where_it_was_cut_short(flow, installation):
    def source(request):
        page = int(request.query.get("after", 0))
        if page == 2 and not installation.is_upgraded:
            return Answer(status=500)
        return {"data": records(page), "next": {0: 1, 1: 2}.get(page)}

    pagination = {"type": "cursor", "path": "next", "param": "after", "read": "all"}
    flow.create({"items": "data", "first_poll": "run", "pagination": pagination})
    assert flow.fires(source) == [0, 1]
    yield
    assert flow.fires() == [2]


@case
def sources_whose_ids_are_worked_out_differently_keep_their_memory(flow, installation):
    pagination = {"type": "link", "read": "all", "max_pages": 3}
    flow.create({"query": {"q": "{{ context.team }}"}, "pagination": pagination}, context={"team": "a", "text": "b"})
    flow.poll(records(1, 2))
    flow.poll(records(2))
    yield
    assert flow.fires(records(3, 2, 1)) == [3]


@case
def records_that_a_bad_byte_garbled_are_still_known(flow, installation):
    listing = '{"id": "café"}, {"id": 2, "name": "Zoë"}, {"name": "Ærø"}, '.encode() + b'{"id": 3, "name": "x\xe9"}'
    headers = {"Content-Type": "application/json; charset=utf-8"}
    flow.create({"fires_on": ["created", "updated"]})
    flow.poll(Answer(b"[%b]" % listing, headers=headers))
    yield
    assert flow.fires(Answer(b'[%b, {"id": 4}]' % listing, headers=headers)) == [4]


@case
def feed_entries_that_share_a_link_are_still_known(flow, installation):
    def feed(*titles):
        items = "".join(f"<item><title>{t}</title><link>https://site.example/status</link></item>" for t in titles)
        return f"<rss version='2.0'><channel>{items}</channel></rss>"

    flow.create({"format": "feed"})
    flow.poll(feed("b", "a"))
    yield
    assert flow.fires(feed("c", "b", "a"), "title") == ["c"]


@case
def a_row_inserted_during_the_upgrade_is_the_one_that_fires(flow, installation):
    flow.create({"shape": "rows", "fires_on": ["created", "updated"]})
    flow.poll([["name"], ["x"], ["y"]])
    yield
    assert flow.fires([["name"], ["w"], ["x"], ["y"]], "name") == ["w"]


@case
def a_checkpoint_is_sent_with_the_next_poll(flow, installation):
    flow.create({"items": "data", "checkpoint": "token", "query": {"sync": "{{ poll.checkpoint }}"}})
    flow.poll({"data": records(1), "token": "t1"})
    yield
    assert flow.fires({"data": records(2), "token": "t2"}) == [2]
    assert flow.server.received("/source")[-1].query == {"sync": "t1"}


@case
def a_response_fires_only_when_it_differs_from_the_last(flow, installation):
    flow.create({"fires_on": ["response_changed"]})
    flow.poll({"price": 1})
    yield
    assert flow.fires({"price": 1}, "body") == []
    assert flow.fires({"price": 2}, "body") == [{"price": 2}]


@case
def a_schedule_goes_on_polling_with_the_published_version(flow, installation):
    flow.routes["/source"] = records(1)
    flow.create(schedule={"every": "1s"})
    flow.do("publish")
    wait_for(lambda: len(flow.server.received("/source")) > 1)
    flow.edit(steps=[flow.step("draft")])
    yield
    flow.routes["/source"] = records(2, 1)
    assert wait_for(flow.delivered, 30) == records(2)


# Credentials


@case
def tokens_in_the_urls_of_all_versions_become_secrets_and_no_record_is_lost(flow, installation):
    source, old_hook, hook = "/token/Zk8fT2qLw9XbN4cRv7Ym", "/hooks/A1b2C3d4E5f6G7h8I9j0", "/hooks/K1l2M3n4O5p6Q7r8S9t0"
    flow.routes[source] = records(1)
    flow.routes[hook] = until_upgraded(installation, Answer(status=422))
    flow.create({"url": flow.server.url + source, "include_request": True}, [flow.step(url=flow.server.url + old_hook)])
    flow.edit(steps=[flow.step(url=flow.server.url + hook)])
    flow.poll()
    flow.routes[source] = [{"id": 1, "self": source}, {"id": 2}]
    flow.poll()
    flow.wait_until("failed")
    yield
    for stored in installation.sql(f"SELECT source FROM automations_version WHERE automation_id = '{flow.id}'"):
        assert bytes(stored).count(b".SECRET}") == 2
    shown = str([flow.api.get(f"/runs/{flow.runs()[0]['id']}"), flow.polls()])
    assert (source in shown, hook in shown, "/hooks/••••••" in shown) == (False, False, True)
    flow.routes[source] = records(1, 2, 3)
    flow.poll()
    flow.wait_until("succeeded", "succeeded")
    assert sorted(request.json["id"] for request in flow.server.received(hook)) == [2, 2, 3]


@case
def a_secret_is_sent_and_a_record_that_echoes_it_stays_masked(flow, installation):
    secret = "a token from before"
    flow.api.ok("PUT", "/secrets/SHOP", {"value": secret, "hosts": ["127.0.0.1"]})
    trigger = {"headers": {"X-Token": "${SHOP.SECRET}"}, "first_poll": "run"}
    flow.create(trigger, [{"id": "answer", "type": "wait"}, flow.step()])
    flow.poll([{"id": 1, "echo": secret}])
    flow.wait_until("waiting")
    [payload] = installation.sql(f"SELECT payload FROM runs_run WHERE automation_id = '{flow.id}'")
    assert payload.startswith(b"sgAAAAA"), "The payload should be a Fernet token."
    yield
    [run] = flow.runs()
    assert run["trigger"] == {"id": 1, "echo": "••••••"}
    flow.api.post(f"/runs/{run['id']}/resume", {"value": None})
    flow.wait_until("succeeded")
    assert flow.delivered() == [{"id": 1, "echo": secret}]
    assert flow.fires() == []
    assert flow.server.received("/source")[-1].headers["X-Token"] == secret


@case
def connections_of_each_type_authenticate(flow, installation):
    connections = {
        "bearer": {"token": "t"},
        "basic": {"username": "u", "password": "p"},
        "header": {"key": "X-Key", "value": "h"},
        "query": {"key": "key", "value": "q"},
    }
    for kind, fields in connections.items():
        flow.api.post("/connections", {"name": kind, "type": kind, "hosts": ["127.0.0.1"]} | fields)
    flow.create({"type": "manual"}, [flow.step(kind, connection=kind) for kind in connections])
    yield
    flow.do("run", {"input": {}})
    flow.wait_until("succeeded")
    bearer, basic, header, query = flow.server.requests
    assert bearer.headers["Authorization"] == "Bearer t"
    assert basic.headers["Authorization"] == "Basic " + base64.b64encode(b"u:p").decode()
    assert header.headers["X-Key"] == "h"
    assert query.query == {"key": "q"}


@case
def an_oauth2_connection_keeps_its_latest_tokens(flow, installation):
    def token(request):
        [used] = parse_qs(request.body.decode())["refresh_token"]
        return {"access_token": f"from-{used}", "refresh_token": "second", "expires_in": 3600}

    def source(request):
        if installation.is_upgraded and request.headers["Authorization"] == "Bearer from-first":
            return Answer(status=401)
        return []

    flow.routes |= {"/token": token, "/source": source}
    client = {"token_url": f"{flow.server.url}/token", "client_id": "c", "client_secret": "s", "refresh_token": "first"}
    flow.api.post("/connections", {"name": "crm", "type": "oauth2", "hosts": ["127.0.0.1"]} | client)
    flow.create({"connection": "crm"})
    flow.poll()
    yield
    assert flow.poll()["error"] is None
    sent = [request.headers["Authorization"] for request in flow.server.received("/source")]
    assert sent == ["Bearer from-first", "Bearer from-first", "Bearer from-second"]


@case
def a_webhook_url_and_a_signing_secret_stay_the_same(flow, installation):
    flow.create({"type": "webhook"}, [{"id": "tell", "type": "webhook", "url": f"{flow.server.url}/sink"}])
    published = flow.do("publish")
    yield
    send("POST", published["webhook_url"], json={"id": 7}).raise_for_status()
    [request] = wait_for(lambda: flow.server.received("/sink"), 30)
    assert Webhook(published["signing_secret"]).verify(request.body, dict(request.headers))["record"] == {"id": 7}


# django-q2 and the periodic tasks


@case
def no_queued_task_or_schedule_names_a_function_that_is_gone(flow, installation):
    # A worker is a task, which stays in the queue while it runs.
    [old_queue] = set(wait_for(lambda: installation.sql("SELECT key FROM django_q_ormq")))
    assert installation.sql("SELECT func FROM django_q_schedule") == ["apps.engine.tasks.keep_house"]
    yield
    assert old_queue not in wait_for(lambda: installation.sql("SELECT key FROM django_q_ormq"))
    [scheduled] = installation.sql("SELECT func FROM django_q_schedule")
    assert callable(import_string(scheduled))


@case
def periodic_tasks_are_recorded_under_todays_names(flow, installation):
    recorded_names = "SELECT name FROM accounts_ratecount WHERE name LIKE 'apps.%'"
    wait_for(lambda: "apps.tenants.chores.drop_expired_invitations" in installation.sql(recorded_names))
    yield
    autodiscover_modules("tasks")
    assert set(installation.sql(recorded_names)) <= {task.name for task in periodic.registry}
