import json
from urllib.parse import urlsplit

import pytest
from asgiref.sync import sync_to_async
from django.db import connection
from django.test import Client
from django.utils import timezone

from apps.automations import compiled, versions
from apps.common.durations import DAY
from apps.runs import state, stored_steps
from apps.runs.models import Run
from apps.runs.step_state import read_states
from apps.runs.tasks import prune_what_no_run_uses
from tests.support.driving import records, work
from tests.support.server import Answer, in_turn

WAIT = {"id": "wait", "type": "wait"}
PAUSE = {"id": "pause", "type": "delay", "for": "1h"}


def job(flow, **fields):
    return {"id": "job", "type": "poll", "url": f"{flow.server.url}/job"} | fields


def call_back(url, value):
    return Client().post(urlsplit(url).path, json.dumps(value), "application/json").status_code


def test_a_delay_ends_when_it_is_due_and_holds_no_place(flow, clock):
    flow.create({"first_poll": "run"}, [PAUSE, flow.step()], concurrency=1)
    flow.poll(records(1, 2, 3))
    clock.shift(3590)
    assert (len(flow.runs("waiting")), work()) == (3, {})
    clock.shift(11)
    work()
    assert flow.delivered() == records(1, 2, 3)


@pytest.mark.parametrize(("time", "status"), [("2001-01-01T00:00:00Z", "succeeded"), ("soon", "failed")])
def test_a_delay_until_a_time_from_the_record(flow, time, status):
    assert flow.run_steps([{"id": "a", "type": "delay", "until": "{{ trigger }}"}], time)["status"] == status


def test_a_poll_step_ends_at_max_wait_with_the_last_good_body(flow, clock):
    flow.routes["/job"] = in_turn({"percent": 5}, Answer({"error": "busy"}, 503))
    run = flow.run_steps([job(flow, every="40s")])
    while run["status"] == "waiting":
        clock.shift(46)
        run = flow.advance()
    output = run["steps"][0]["output"]
    assert (run["status"], run["actions"], output["done"], output["response"]) == (
        "succeeded",
        1,
        False,
        {"percent": 5},
    )
    assert run["steps"][0]["attempts"] == len(flow.server.requests) == 2


def test_a_poll_step_does_not_wait_for_a_request_that_hangs(flow):
    flow.routes["/job"] = Answer({"done": True}, delay=30)
    assert flow.run_steps([job(flow, max_wait="100ms")])["steps"][0]["output"]["done"] is False


def test_a_poll_step_fails_on_a_lasting_error_and_a_retry_has_the_whole_time_again(flow, api, clock):
    flow.routes["/job"] = in_turn(Answer("", 404), {"done": True})
    assert flow.run_steps([job(flow)])["status"] == "failed"
    clock.shift(DAY)
    api.post(f"/runs/{flow.run_id}/retry")
    assert flow.advance()["steps"][0]["output"]["done"] is True


def test_a_wait_times_out_and_then_takes_no_value(flow, api, clock):
    flow.run_steps([WAIT | {"timeout": "1m"}])
    clock.shift(61)
    assert flow.advance()["steps"][0]["output"] == {"done": False, "value": None}
    assert api.call("POST", f"/runs/{flow.run_id}/resume", {"value": 1})[0] == 409


def test_a_callback_that_comes_before_its_wait_is_kept_and_ends_no_delay(flow, clock):
    flow.run_steps([flow.step("start", json="${RESUME_URL}"), PAUSE, WAIT, flow.step(json="{{ results.wait }}")])
    url = flow.server.requests[0].json
    assert url[-20:] not in str(flow.advance())
    assert [call_back(each, {"n": n}) for n, each in enumerate([url[:-1] + "x", url, url])] == [404, 202, 409]
    assert flow.advance()["status"] == "waiting"
    clock.shift(3601)
    flow.advance()
    assert flow.delivered() == [{"done": True, "value": {"n": 1}}]


@pytest.mark.parametrize(("later", "can_approve"), [([WAIT], True), ([PAUSE, WAIT], True), ([PAUSE], False)])
def test_the_resume_page_offers_approval_only_if_the_run_would_take_it(flow, client, later, can_approve):
    flow.run_steps([flow.step("start", json="${RESUME_URL}"), *later])
    path = urlsplit(flow.server.requests[0].json).path
    assert ("Approve</button>" in client.get(path).text) == can_approve
    assert client.post(f"{path}?approve").status_code == (200 if can_approve else 409)
    assert "Approve</button>" not in client.get(path).text


@pytest.mark.parametrize("status", [200, 400])
def test_the_address_that_resumes_a_run_is_not_shown_although_it_is_echoed(flow, status):
    flow.routes["/start"] = lambda request: Answer({"url": request.json}, status)
    kept = {"id": "kept", "type": "set", "value": "${RESUME_URL}"}
    shown = str([flow.run_steps([kept, flow.step("start", json="{{ results.kept }}"), WAIT]), flow.runs()])
    address, _, token = flow.server.requests[0].json.rpartition("/")
    assert (len(token), address in shown, token[:12] in shown, token[-12:] in shown) == (40, True, False, False)


def test_a_resume_url_cannot_be_edited_to_end_another_wait(flow):
    first, second = (flow.step(id, json="${RESUME_URL}") for id in ("first", "second"))
    flow.run_steps([first, WAIT, second, WAIT | {"id": "last"}])
    url = flow.server.requests[0].json
    assert call_back(url, 1) == 202
    flow.advance()
    assert [call_back(url.replace("/first/", other), 2) for other in ("/second/", "/")] == [404, 404]
    assert call_back(flow.server.requests[1].json, 2) == 202


@pytest.mark.django_db(transaction=True)
def test_a_callback_that_outruns_the_answer_to_its_request_reaches_the_right_element(flow):
    def answer_after_calling_back(request):
        status = call_back(request.json["url"], {"for": request.json["item"]})
        connection.close()
        return status

    flow.routes["/start"] = answer_after_calling_back
    start = flow.step("start", json={"url": "${RESUME_URL}", "item": "{{ item }}"})
    run = flow.run_steps([{"id": "loop", "type": "for_each", "items": [1, 2, 3], "steps": [start, WAIT]}])
    assert [each["value"] for each in run["steps"][0]["output"]] == [{"for": 1}, {"for": 2}, {"for": 3}]


def test_a_callback_that_is_a_file_is_refused(flow, client):
    flow.run_steps([ask(flow, "start"), WAIT])
    response = client.post(urlsplit(url_of(flow, "start")).path, b"%PDF\xff\0", "application/pdf")
    assert (response.status_code, flow.advance()["status"]) == (400, "waiting")


def ask(flow, id, **fields):
    return flow.step(id, json="${RESUME_URL}", **fields)


def url_of(flow, id):
    return flow.server.received(f"/{id}")[-1].json


def wait(id, **fields):
    return WAIT | {"id": id} | fields


def values(run):
    return {each["id"]: each["output"]["value"] for each in run["steps"] if each["type"] == "wait" and each["output"]}


def test_an_approval_that_is_sent_again_does_not_approve_the_next_wait(flow, client):
    flow.run_steps([ask(flow, "manager"), wait("first"), ask(flow, "finance"), wait("second")])
    path = urlsplit(url_of(flow, "manager")).path
    assert client.post(f"{path}?approve").status_code == 200
    flow.advance()
    assert "Approve</button>" not in client.get(path).text
    assert client.post(f"{path}?approve").status_code == 409
    assert call_back(url_of(flow, "finance"), "no") == 202
    assert values(flow.advance()) == {"first": {"approved": True}, "second": "no"}


def test_a_late_callback_does_not_reach_the_next_element(flow, clock):
    steps = [ask(flow, "start"), WAIT | {"timeout": "1m"}]
    flow.run_steps([{"id": "loop", "type": "for_each", "items": [1, 2], "steps": steps}])
    late = url_of(flow, "start")
    clock.shift(61)
    flow.advance()
    assert [call_back(late, 1), call_back(url_of(flow, "start"), 2)] == [409, 202]
    assert [each["value"] for each in flow.advance()["steps"][0]["output"]] == [None, 2]


@pytest.mark.parametrize("order", ["ab", "ba"])
@pytest.mark.parametrize("needs", [[], ["a"]])
def test_waits_side_by_side_each_get_their_own_value(flow, order, needs):
    flow.run_steps([ask(flow, "a"), ask(flow, "b", needs=needs), wait("for_a", needs="a"), wait("for_b", needs="b")])
    for id in order:
        assert call_back(url_of(flow, id), id) == 202
        run = flow.advance()
    assert values(run) == {"for_a": "a", "for_b": "b"}


@pytest.mark.parametrize("first_steps", [[], [PAUSE | {"needs": []}]])
def test_values_that_arrive_together_for_waits_side_by_side_are_all_kept(flow, clock, first_steps):
    earlier = [step["id"] for step in first_steps]
    asks = [ask(flow, id, needs=[]) for id in "abc"]
    flow.run_steps([*first_steps, *asks, *(wait(f"for_{id}", needs=[id, *earlier]) for id in "abc")])
    assert [call_back(url_of(flow, id), f"{id}{n}") for n, id in enumerate("cabb")] == [202, 202, 202, 409]
    flow.advance()
    clock.shift(3601)
    assert values(flow.advance()) == {"for_a": "a1", "for_b": "b2", "for_c": "c0"}
    assert not Run.unscoped.get().answers.exists()


def test_a_value_is_kept_while_the_run_needs_another_first(flow):
    flow.run_steps([ask(flow, "a"), wait("for_a"), ask(flow, "b", needs=[]), wait("for_b", needs=["for_a", "b"])])
    assert call_back(url_of(flow, "b"), "b") == 202
    assert values(flow.advance()) == {}
    assert call_back(url_of(flow, "a"), "a") == 202
    assert values(flow.advance()) == {"for_a": "a", "for_b": "b"}


@pytest.mark.django_db(transaction=True)
def test_a_value_that_is_accepted_while_the_run_executes_outlasts_the_timeout(flow, clock, monkeypatch):
    statuses, load_steps = [], state.RunState.load_steps

    async def load_then_call_back(run, work):
        await load_steps(run, work)
        statuses.append(await sync_to_async(call_back)(url_of(flow, "start"), "yes"))

    flow.run_steps([ask(flow, "start"), wait("answer", timeout="1m")])
    monkeypatch.setattr(state.RunState, "load_steps", load_then_call_back)
    clock.shift(61)
    assert (values(flow.advance()), statuses) == ({"answer": "yes"}, [202])


@pytest.mark.django_db(transaction=True)
def test_a_wait_that_is_timing_out_accepts_no_more_values(flow, clock, monkeypatch):
    statuses, save = [], state.RunState.save

    async def save_then_call_back(run):
        await save(run)
        statuses.append(await sync_to_async(call_back)(url_of(flow, "start"), "yes"))

    flow.run_steps([ask(flow, "start"), wait("answer", timeout="1m")])
    monkeypatch.setattr(state.RunState, "save", save_then_call_back)
    clock.shift(61)
    assert (values(flow.advance()), statuses) == ({"answer": None}, [409])


def test_a_wait_that_failed_at_its_timeout_takes_a_value_when_it_is_retried(flow, api, clock):
    flow.run_steps([ask(flow, "start"), wait("answer", timeout="1m", fail_when="done = false")])
    clock.shift(61)
    assert flow.advance()["status"] == "failed"
    api.post(f"/runs/{flow.run_id}/retry")
    flow.advance()
    assert call_back(url_of(flow, "start"), "yes") == 202
    assert values(flow.advance()) == {"answer": "yes"}


def fail_at_a_value(flow):
    steps = [ask(flow, "start"), wait("answer", timeout="1m", fail_when="value = 'broken'"), flow.step(json="sent")]
    flow.run_steps(steps)
    assert call_back(url_of(flow, "start"), "broken") == 202
    assert flow.advance()["status"] == "failed"
    return steps


@pytest.mark.parametrize("id", ["answer", "renamed"])
def test_a_retry_does_not_turn_a_job_that_failed_into_one_that_timed_out(flow, api, clock, id):
    start, answer, send = fail_at_a_value(flow)
    flow.edit(steps=[start, answer | {"id": id}, send])
    api.post(f"/runs/{flow.run_id}/retry")
    assert call_back(url_of(flow, "start"), "fine") == 409
    flow.advance()
    clock.shift(61)
    run = flow.advance()
    assert (run["status"], values(run), flow.delivered()) == ("failed", {"answer": "broken"}, [])


def test_a_corrected_fail_when_is_given_the_value_that_the_wait_took(flow, api):
    start, answer, send = fail_at_a_value(flow)
    flow.edit(steps=[start, answer | {"fail_when": "value = 'lost'"}, send])
    api.post(f"/runs/{flow.run_id}/retry")
    assert (values(flow.advance()), flow.delivered()) == ({"answer": "broken"}, ["sent"])


def test_a_url_from_before_a_loop_ends_none_of_the_waits_that_the_loop_asks_for(flow):
    flow.run_steps([ask(flow, "start"), loop("loop", [1, 2], wait("first"), ask(flow, "again"), wait("second"))])
    assert call_back(url_of(flow, "start"), 1) == 202
    flow.advance()
    assert [call_back(url_of(flow, id), id) for id in ("start", "again")] == [202, 202]
    assert values(flow.advance()) == {"loop/0/first": 1, "loop/0/second": "again", "loop/1/first": "start"}


def test_a_url_that_no_wait_is_for_says_so(flow, client):
    flow.run_steps([ask(flow, "start"), ask(flow, "other"), wait_for("other")])
    response = client.post(urlsplit(url_of(flow, "start")).path, {}, "application/json")
    assert (response.status_code, response.json()["error"]["message"]) == (409, "No wait step is for this URL.")


def start_three_jobs(flow, items, steps=(WAIT,)):
    """Starts them in one loop, waits for them in another, and returns their URLs."""
    start = {"id": "jobs", "type": "for_each", "items": "{{ trigger }}", "steps": [ask(flow, "start")]}
    flow.run_steps([start, {"id": "collect", "type": "for_each", "items": items, "steps": list(steps)}], [7, 8, 9])
    return [request.json for request in flow.server.received("/start")]


@pytest.mark.parametrize("items", ["{{ trigger }}", "trigger", "[trigger]", "{{results.jobs}}", "[results.jobs]"])
def test_a_later_loop_over_the_same_list_gives_each_element_its_own_value(flow, items):
    urls = start_three_jobs(flow, items)
    assert [call_back(urls[n], n) for n in (2, 2, 0)] == [202, 409, 202]
    assert values(flow.advance()) == {"collect/0/wait": 0}
    assert [call_back(urls[n], n) for n in (0, 1)] == [409, 202]
    assert values(flow.advance()) == {f"collect/{n}/wait": n for n in range(3)}


def test_a_later_loop_over_a_field_of_the_results_gives_each_element_its_own_value(flow):
    flow.routes["/start"] = in_turn({"job": "a"}, {"job": "b"}, {"job": "c"})
    report = flow.step(json=["{{ item }}", "{{ results.wait.value }}"])
    urls = start_three_jobs(flow, "results.jobs.job", [WAIT, report])
    assert [call_back(urls[n], n) for n in (2, 0, 1)] == [202, 202, 202]
    flow.advance()
    assert flow.delivered() == [["a", 0], ["b", 1], ["c", 2]]


@pytest.mark.parametrize(
    ("id", "items", "elements"),
    [
        ("start-jobs", "results.`start-jobs`.job", ["a", "b", "c"]),
        ("jobs", "results.jobs.`job-id`", ["a", "b", "c"]),
        ("jobs", "{{ [ results.jobs.job ] }}", ["a", "b", "c"]),
        ("jobs", "results.jobs.job[]", ["a", "b", "c"]),
        ("jobs", "results.jobs.parts[0].id", ["a", "b", "c"]),
        ("jobs", "results.jobs.{'id': job}", [{"id": "a"}, {"id": "b"}, {"id": "c"}]),
        ("jobs", "results.jobs.(job & '.pdf')", ["a.pdf", "b.pdf", "c.pdf"]),
    ],
)
def test_jobs_are_paired_however_the_field_of_their_results_is_spelled(flow, id, items, elements):
    flow.routes["/start"] = in_turn(*({"job": job, "job-id": job, "parts": [{"id": job}, {"id": 0}]} for job in "abc"))
    report = flow.step(json=["{{ item }}", "{{ results.wait.value }}"])
    flow.run_steps([loop(id, [7, 8, 9], ask(flow, "start")), loop("collect", items, WAIT, report)])
    assert [call_back(urls_of(flow, "start")[n], n) for n in (2, 0, 1)] == [202, 202, 202]
    flow.advance()
    assert flow.delivered() == [[element, n] for n, element in enumerate(elements)]


def start_jobs_for_lines(flow, items, *between):
    """Starts job 3 for line 1, job 1 for line 2, none for line 3 and job 2 for line 4. Each sends back its line."""
    flow.routes["/start"] = in_turn({"job": 3}, {"job": 1}, {}, {"job": 2})
    report = flow.step(json=["{{ item }}", "{{ results.wait.value }}"])
    steps = [loop("jobs", "trigger.lines", ask(flow, "start")), *between, loop("collect", items, WAIT, report)]
    flow.run_steps(steps, {"lines": [1, 2, 3, 4]})
    urls = urls_of(flow, "start")
    assert [call_back(urls[line - 1], line) for line in (4, 4, 2, 1)] == [202, 409, 202, 202]
    return flow.advance()


@pytest.mark.parametrize(
    ("items", "delivered"),
    [
        ("results.jobs.job", [[3, 1], [1, 2], [2, 4]]),
        ("results.jobs[job < 3].job", [[1, 2], [2, 4]]),
        ("$sort(results.jobs.job)", [[1, 2], [2, 4], [3, 1]]),
        ("results.jobs[-1]", [[{"job": 2}, 4]]),
        ("results.jobs[[1, 3]]", [[{"job": 1}, 2], [{"job": 2}, 4]]),
        ("results.jobs[job > $average($$.results.jobs.job)]", [[{"job": 3}, 1]]),
        ("trigger.lines[$ != 3]", [[1, 1], [2, 2], [4, 4]]),
        ("$reverse(trigger.lines[$ != 3])", [[4, 4], [2, 2], [1, 1]]),
        ([4, 1], [[4, 4], [1, 1]]),
        ("results.kept", [[{"job": 1}, 2]]),
    ],
)
def test_a_list_that_is_filtered_or_sorted_gives_each_element_its_own_value(flow, items, delivered):
    run = start_jobs_for_lines(flow, items, {"id": "kept", "type": "set", "value": "{{ results.jobs[job = 1] }}"})
    assert (run["status"], flow.delivered()) == ("succeeded", delivered)


def test_a_filter_may_leave_no_job_to_wait_for(flow):
    start_three_jobs(flow, "results.jobs[job > 3]")
    assert flow.advance()["status"] == "succeeded"


def test_a_sorted_loop_that_sleeps_at_each_element_repeats_none(flow):
    report = flow.step(json=["{{ item }}", "{{ results.wait.value }}"])
    urls = start_three_jobs(flow, "$reverse(trigger)", [WAIT, report])
    for n in (2, 1, 0):
        assert call_back(urls[n], n) == 202
        run = flow.advance()
        assert call_back(urls[n], "again") == 409
    assert (run["status"], run["actions"], flow.delivered()) == ("succeeded", 6, [[9, 2], [8, 1], [7, 0]])


def test_an_element_is_matched_although_a_filter_respells_its_numbers(flow):
    lines = [{"price": 10.0, "id": 2**63 + 1, "sent": True}, {"price": 10.0, "id": 2**63 + 1, "sent": 1}]
    flow.run_steps([loop("jobs", "trigger", ask(flow, "start")), loop("collect", "trigger[sent = 1]", WAIT)], lines)
    assert [call_back(url, n) for n, url in enumerate(urls_of(flow, "start"))] == [202, 202]
    assert values(flow.advance()) == {"collect/1/wait": 1}


@pytest.mark.parametrize(
    "items",
    [["a", "b", "c"], [1, 1], "results.jobs[[1, 3]].job", "results.jobs.[job, job]", "[1..$count(results.jobs)]"],
)
def test_a_list_that_cannot_be_matched_with_the_jobs_fails_and_keeps_their_values(flow, api, items):
    run = start_jobs_for_lines(flow, items)
    assert (run["status"], flow.delivered()) == ("failed", [])
    assert "cannot be matched with the jobs that “jobs” started" in run["error"]
    jobs, collect = flow.document["steps"]
    flow.edit(steps=[jobs, collect | {"items": "results.jobs.job"}])
    api.post(f"/runs/{flow.run_id}/retry")
    assert (flow.advance()["status"], flow.delivered()) == ("succeeded", [[3, 1], [1, 2], [2, 4]])


def test_job_ids_that_a_later_step_lists_are_not_taken_for_the_items_that_they_equal(flow):
    run = start_jobs_for_lines(flow, "results.ids", {"id": "ids", "type": "set", "value": "{{ results.jobs.job }}"})
    assert ("cannot be matched" in run["error"], flow.delivered()) == (True, [])


def test_job_ids_in_an_outer_loops_item_are_not_taken_for_the_items_that_they_equal(flow):
    flow.routes["/start"] = in_turn({"job": 2}, {"job": 1})
    ids = {"id": "ids", "type": "set", "value": {"ids": "{{ results.lines.job }}"}}
    start = loop("orders", "trigger", loop("lines", "item", ask(flow, "start")), ids)
    run = flow.run_steps([start, loop("collect", "results.orders", loop("jobs", "item.ids", WAIT))], [[1, 2]])
    assert "cannot be matched with the jobs that “lines” started" in run["error"]


@pytest.mark.parametrize(("lines", "position"), [([7, 8], 0), ([{"id": 7}, {"id": 8}], 1)])
def test_a_step_may_pick_the_items_to_wait_for(flow, lines, position):
    steps = [loop("jobs", "trigger", ask(flow, "start")), loop("collect", "results.picked", WAIT)]
    steps.insert(position, {"id": "picked", "type": "set", "value": "{{ trigger[1] }}"})
    flow.run_steps(steps, lines)
    assert [call_back(url, n) for n, url in enumerate(urls_of(flow, "start"))] == [202, 202]
    assert values(flow.advance()) == {"collect/1/wait": 1}


@pytest.mark.parametrize("branch", ["all", "some"])
def test_one_loop_waits_for_the_jobs_of_whichever_branch_was_taken(flow, branch):
    choose = {"id": "choose", "type": "branch", "continue_to": [{"to": branch}, {"to": "all"}, {"to": "some"}]}
    starts = [loop("all", "trigger", ask(flow, "a")), loop("some", "trigger[$ > 7]", ask(flow, "b"))]
    collect = loop("collect", "trigger[$ > 7]", WAIT) | {"needs": ["all", "some"]}
    flow.run_steps([choose, *(each | {"needs": "choose"} for each in starts), collect], [7, 8])
    assert call_back(flow.server.requests[-1].json, 8) == 202
    assert list(values(flow.advance()).values()) == [8]


def test_a_filtered_loop_that_begins_before_the_jobs_says_so(flow):
    collect = loop("collect", "trigger[$ > 7]", WAIT) | {"needs": []}
    run = flow.run_steps([PAUSE, loop("jobs", "trigger", ask(flow, "start")), collect], [7, 8])
    assert "“jobs” has still to start its jobs" in run["error"]


def test_one_of_several_equal_results_cannot_be_matched(flow):
    start_three_jobs(flow, "results.jobs[-1]")
    assert "cannot be matched" in flow.advance()["error"]


def test_a_filtered_loop_can_start_jobs_for_a_third(flow):
    flow.routes["/again"] = in_turn({"job": "x"}, {"job": "y"})
    second = loop("second", "trigger[$ > 7]", WAIT, ask(flow, "again"))
    report = flow.step(json=["{{ item }}", "{{ results.wait.value }}"])
    third = loop("third", "$reverse(results.second.job)", WAIT, report)
    flow.run_steps([loop("jobs", "trigger", ask(flow, "start")), second, third], [7, 8, 9])
    assert {call_back(url, None) for url in urls_of(flow, "start")} == {202}
    flow.advance()
    assert [call_back(url, job) for url, job in zip(urls_of(flow, "again"), "xy", strict=True)] == [202, 202]
    assert (flow.advance()["status"], flow.delivered()) == ("succeeded", [["y", "y"], ["x", "x"]])


def test_a_loop_edited_to_go_over_the_results_does_not_get_the_first_loops_items(flow, api):
    def steps(items):
        report = flow.step(json=["{{ item }}", "{{ results.wait.value }}"])
        return [loop("jobs", "trigger", ask(flow, "start")), flow.step("between"), loop("collect", items, WAIT, report)]

    flow.routes["/start"] = in_turn({"job": "a"}, {"job": "b"})
    flow.routes["/between"] = in_turn(Answer(status=401), {})
    assert flow.run_steps(steps("trigger"), [7, 8])["status"] == "failed"
    assert [call_back(urls_of(flow, "start")[n], n) for n in (1, 0)] == [202, 202]
    flow.edit(steps=steps("results.jobs.job"))
    api.post(f"/runs/{flow.run_id}/retry")
    flow.advance()
    assert flow.delivered() == [["a", 0], ["b", 1]]


def start_jobs_for_each_line(flow, orders, items):
    report = flow.step(json=["{{ item }}", "{{ results.wait.value }}"])
    start = loop("orders", "trigger", loop("lines", "item.lines", ask(flow, "start")))
    flow.run_steps([start, loop("collect", "results.orders", loop("jobs", items, WAIT, report))], orders)
    return urls_of(flow, "start")


@pytest.mark.parametrize("items", ["item", "item.job"])
@pytest.mark.parametrize("lines", [[[1, 2], [], [3], [4, 5]], [[1, 2, 3, 4, 5]]])
def test_loops_over_the_results_of_nested_loops_give_each_element_its_own_value(flow, lines, items):
    flow.routes["/start"] = in_turn(*({"job": job} for job in "abcde"))
    urls = start_jobs_for_each_line(flow, [{"lines": each} for each in lines], items)
    assert [call_back(urls[n], n) for n in (4, 4, 1, 3, 2, 0)] == [202, 409, 202, 202, 202, 202]
    assert flow.advance()["status"] == "succeeded"
    assert flow.delivered() == [[{"job": job} if items == "item" else job, n] for n, job in enumerate("abcde")]


def test_an_inner_loop_is_matched_with_jobs_that_were_started_before_the_run_slept(flow, clock):
    flow.routes["/start"] = in_turn({}, {"job": "b"}, {"job": "c"})
    report = flow.step(json=["{{ item }}", "{{ results.wait.value }}"])
    start = loop("orders", "trigger", PAUSE, loop("lines", "item", ask(flow, "start")))
    flow.run_steps([start, loop("collect", "results.orders", loop("jobs", "item.job", WAIT, report))], [[1, 2], [3]])
    for _ in range(2):
        clock.shift(3601)
        flow.advance()
    assert [call_back(urls_of(flow, "start")[n], n) for n in (2, 0, 1)] == [202, 202, 202]
    assert (flow.advance()["status"], flow.delivered()) == ("succeeded", [["b", 1], ["c", 2]])


def test_one_loop_over_the_jobs_of_nested_loops_fails(flow):
    flow.routes["/start"] = in_turn({"job": "a"}, {"job": "b"})
    start = loop("orders", "trigger", loop("lines", "item", ask(flow, "start")))
    run = flow.run_steps([start, loop("collect", "results.orders.job", WAIT)], [[1, 2]])
    assert "cannot be matched with the jobs that “orders” started" in run["error"]


def wait_for(asker):
    return wait(f"for_{asker}", **{"from": asker})


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_waits_that_name_their_steps_each_get_their_own_value(flow, order):
    flow.run_steps([ask(flow, "a"), ask(flow, "b"), wait_for("b"), wait_for("a")])
    assert [call_back(url_of(flow, id), id) for id in order * 2] == [202, 202, 409, 409]
    assert values(flow.advance()) == {"for_a": "a", "for_b": "b"}


def test_two_jobs_that_one_element_starts_reach_the_waits_that_name_them(flow):
    start = loop("jobs", [1, 2], ask(flow, "a"), ask(flow, "b"))
    flow.run_steps([start, loop("collect", [1, 2], wait_for("a"), wait_for("b"))])
    for n, id in [(1, "b"), (1, "a"), (0, "b"), (0, "a")]:
        assert call_back(urls_of(flow, id)[n], f"{id}{n}") == 202
    assert list(values(flow.advance()).values()) == ["a0", "b0", "a1", "b1"]


def test_a_job_that_calls_back_in_its_loop_and_again_later(flow):
    flow.run_steps([loop("jobs", [1, 2], ask(flow, "start"), WAIT), loop("over", [1, 2], WAIT)])
    for value, n in enumerate([0, 0, 1, 1]):
        assert call_back(urls_of(flow, "start")[n], value) == 202
        run = flow.advance()
    assert values(run) == {"jobs/0/wait": 0, "jobs/1/wait": 2, "over/0/wait": 1, "over/1/wait": 3}


def test_a_stored_version_whose_waits_are_unclear_starts_no_job_until_it_is_mended(flow, api, monkeypatch):
    asks = [ask(flow, "a"), ask(flow, "b")]
    with monkeypatch.context() as unchecked:
        unchecked.setattr(versions, "check_waits", lambda steps, written: None)
        run = flow.run_steps([*asks, wait("for_a"), wait("for_b")])
    assert (run["status"], "Give each wait a `from`" in run["error"], flow.server.requests) == ("failed", True, [])
    flow.edit(steps=[*asks, wait_for("a"), wait_for("b")])
    api.post(f"/runs/{flow.run_id}/retry")
    flow.advance()
    assert [call_back(url_of(flow, id), id) for id in "ba"] == [202, 202]
    assert values(flow.advance()) == {"for_a": "a", "for_b": "b"}


def test_a_later_loop_that_asks_too_gives_each_element_its_own_first_value(flow):
    urls = start_three_jobs(flow, "trigger", [wait("first"), ask(flow, "again"), wait("second")])
    assert [call_back(urls[n], n) for n in (1, 0)] == [202, 202]
    flow.advance()
    assert [call_back(url, "yes") for url in (urls[0], url_of(flow, "again"))] == [409, 202]
    assert values(flow.advance()) == {"collect/0/first": 0, "collect/0/second": "yes", "collect/1/first": 1}


def test_one_wait_after_a_loop_takes_the_first_elements_value_only(flow):
    flow.run_steps([{"id": "jobs", "type": "for_each", "items": [1, 2], "steps": [ask(flow, "start")]}, WAIT])
    assert [call_back(request.json, n) for n, request in enumerate(flow.server.received("/start"))] == [202, 409]
    assert values(flow.advance()) == {"wait": 0}


def loop(id, items, *steps):
    return {"id": id, "type": "for_each", "items": items, "steps": list(steps)}


def urls_of(flow, id):
    return [request.json for request in flow.server.received(f"/{id}")]


@pytest.mark.parametrize(
    "lists",
    [
        ("trigger.a", "trigger.b", "trigger.a", "trigger.b"),
        ("trigger.a", "trigger.a", "results.start_a", "results.start_b"),
        ("trigger.a", "results.start_a", "results.start_a", "results.start_b"),
    ],
)
def test_two_kinds_of_job_are_each_collected_by_their_own_loop(flow, lists):
    starts = [loop(f"start_{id}", items, ask(flow, id)) for id, items in zip("ab", lists[:2], strict=True)]
    waits = [loop(id, items, WAIT) for id, items in zip("ab", lists[2:], strict=True)]
    flow.run_steps([*starts, *waits], {"a": [1, 2], "b": [3, 4]})
    for id in "ba":
        for n, url in enumerate(urls_of(flow, id)):
            assert call_back(url, f"{id}{n}") == 202
            run = flow.advance()
    assert values(run) == {"a/0/wait": "a0", "a/1/wait": "a1", "b/0/wait": "b0", "b/1/wait": "b1"}


def test_two_loops_that_ask_for_the_same_values_share_the_loop_that_waits(flow):
    flow.run_steps([*(loop(f"by_{id}", [1, 2], ask(flow, id)) for id in ("mail", "chat")), loop("all", [1, 2], WAIT)])
    mail, chat = urls_of(flow, "mail"), urls_of(flow, "chat")
    assert [call_back(url, n) for n, url in enumerate([chat[1], mail[1], mail[0]])] == [202, 409, 202]
    assert values(flow.advance()) == {"all/0/wait": 2, "all/1/wait": 0}


def test_jobs_that_call_back_twice_are_collected_by_two_loops(flow):
    flow.run_steps([loop("jobs", [1, 2], ask(flow, "start")), loop("begun", [1, 2], WAIT), loop("over", [1, 2], WAIT)])
    for value, n in enumerate([1, 0, 1, 0]):
        assert call_back(urls_of(flow, "start")[n], value) == 202
        run = flow.advance()
    assert values(run) == {"begun/0/wait": 1, "begun/1/wait": 0, "over/0/wait": 3, "over/1/wait": 2}


@pytest.mark.parametrize("first_items", ["trigger", "results.jobs"])
def test_a_second_callback_reaches_a_second_loop_over_a_filtered_list(flow, first_items):
    collect = [loop("first", first_items, WAIT), loop("second", "trigger[$ > 7]", WAIT)]
    flow.run_steps([loop("jobs", "trigger", ask(flow, "start")), *collect], [7, 8])
    urls = urls_of(flow, "start")
    for n, value in [(1, "8 began"), (0, "7 began"), (1, "8 ended")]:
        assert call_back(urls[n], value) == 202
        run = flow.advance()
    assert values(run) == {"first/0/wait": "7 began", "first/1/wait": "8 began", "second/1/wait": "8 ended"}


def test_one_loop_for_the_jobs_of_two_different_lists_fails_until_each_has_its_own(flow, api):
    starts = [loop("all", "trigger", ask(flow, "a")), loop("some", "trigger[$ > 7]", ask(flow, "b"))]
    run = flow.run_steps([*starts, loop("collect", "trigger[$ > 7]", wait_for("a"), wait_for("b"))], [7, 8])
    assert "“all” and “some” started their jobs for different lists" in run["error"]
    assert [call_back(url_of(flow, id), id) for id in "ab"] == [202, 202]
    flow.edit(steps=[*starts, *(loop(f"collect_{id}", "trigger[$ > 7]", wait_for(id)) for id in "ab")])
    api.post(f"/runs/{flow.run_id}/retry")
    assert values(flow.advance()) == {"collect_a/1/for_a": "a", "collect_b/0/for_b": "b"}


@pytest.mark.parametrize(
    ("items", "status", "delivered"),
    [("trigger[$ < 9]", "succeeded", [[7, 7], [8, 8]]), ("trigger[$ > 7]", "failed", [])],
)
def test_a_wait_added_to_a_loop_that_has_begun_takes_no_other_elements_value(flow, api, items, status, delivered):
    jobs = loop("jobs", "trigger", ask(flow, "start"))
    flow.routes["/check"] = in_turn(Answer(status=401), {})
    assert flow.run_steps([jobs, loop("collect", items, flow.step("check"))], [7, 8, 9])["status"] == "failed"
    report = flow.step(json=["{{ item }}", "{{ results.wait.value }}"])
    flow.edit(steps=[jobs, loop("collect", items, flow.step("check"), WAIT, report)])
    api.post(f"/runs/{flow.run_id}/retry")
    flow.advance()
    for n, url in zip((7, 8, 9), urls_of(flow, "start"), strict=True):
        assert call_back(url, n) == 202
    run = flow.advance()
    assert (run["status"], flow.delivered()) == (status, delivered)
    assert ("Replay the run" in (run["error"] or "")) == (status == "failed")


def test_a_late_job_does_not_end_a_wait_after_the_loop_that_collects(flow, clock):
    collect = loop("collect", [1], WAIT | {"timeout": "1m"})
    flow.run_steps([loop("jobs", [1], ask(flow, "start")), collect, wait("sign_off")])
    clock.shift(61)
    flow.advance()
    assert call_back(url_of(flow, "start"), "late") == 409
    assert values(flow.advance()) == {"collect/0/wait": None}


@pytest.mark.parametrize("approval_is_first", [True, False])
def test_jobs_and_an_approval_that_is_asked_for_meanwhile_keep_their_values_apart(flow, approval_is_first):
    waits = [wait("approval"), loop("collect", [1, 2], WAIT)]
    flow.run_steps(
        [loop("jobs", [1, 2], ask(flow, "start")), ask(flow, "boss"), *waits[:: 1 if approval_is_first else -1]]
    )
    first, second = urls_of(flow, "start")
    for url, value in [(second, 2), (url_of(flow, "boss"), "yes"), (first, 1)]:
        assert call_back(url, value) == 202
        run = flow.advance()
    assert values(run) == {"approval": "yes", "collect/0/wait": 1, "collect/1/wait": 2}


def test_loops_inside_loops_over_the_same_lists_give_each_element_its_own_value(flow):
    jobs = loop("jobs", "trigger", loop("lines", "item.lines", ask(flow, "start")))
    collect = loop("collect", "trigger", loop("each", "item.lines", WAIT))
    flow.run_steps([jobs, collect], [{"lines": [1, 2]}, {"lines": [3, 4]}])
    assert [call_back(urls_of(flow, "start")[n], n) for n in (3, 3, 2, 1, 0)] == [202, 409, 202, 202, 202]
    assert list(values(flow.advance()).values()) == [0, 1, 2, 3]


@pytest.mark.parametrize("api_is_first", [True, False])
def test_a_value_from_the_api_stands_in_for_one_job_and_shuts_out_no_other(flow, api, api_is_first):
    urls = start_three_jobs(flow, "trigger")
    calls = [lambda: api.post(f"/runs/{flow.run_id}/resume", {"value": "by hand"}), lambda: call_back(urls[1], 1)]
    for call in calls if api_is_first else reversed(calls):
        call()
    assert [call_back(urls[n], n) for n in (0, 2)] == [409, 202]
    assert list(values(flow.advance()).values()) == ["by hand", 1, 2]


def test_a_failed_run_keeps_the_callbacks_of_the_jobs_that_it_has_started(flow, api, client):
    flow.routes["/start"] = in_turn({}, {}, Answer(status=401), {})
    first, second, _ = start_three_jobs(flow, "trigger")
    assert [call_back(first, 0), call_back(first, "again")] == [202, 409]
    assert "kept for when it is retried" in client.post(f"{urlsplit(second).path}?approve").text
    assert flow.advance()["status"] == "failed"
    api.post(f"/runs/{flow.run_id}/retry")
    flow.advance()
    assert call_back(url_of(flow, "start"), 2) == 202
    assert list(values(flow.advance()).values()) == [0, {"approved": True}, 2]


def test_a_job_that_reports_failure_keeps_its_value_and_shuts_out_no_other(flow, api):
    urls = start_three_jobs(flow, "trigger", [WAIT | {"fail_when": "value = 0"}])
    assert call_back(urls[0], 0) == 202
    assert flow.advance()["status"] == "failed"
    assert [call_back(urls[n], n) for n in (1, 2)] == [202, 202]
    api.post(f"/runs/{flow.run_id}/retry")
    run = flow.advance()
    assert (run["status"], values(run)) == ("failed", {"collect/0/wait": 0})

    start, collect = flow.document["steps"]
    flow.edit(steps=[start, collect | {"steps": [WAIT]}])
    api.post(f"/runs/{flow.run_id}/retry")
    assert list(values(flow.advance()).values()) == [0, 1, 2]


@pytest.mark.parametrize("failing", ["start", "between"])
@pytest.mark.parametrize(("items", "jobs"), [("context.jobs", [8, 9]), ("context.jobs[$ > 7]", [7, 8, 9])])
def test_a_retry_on_an_edited_list_collects_the_jobs_that_were_started(flow, api, failing, items, jobs):
    def steps(items):
        report = flow.step(json=["{{ item }}", "{{ results.wait.value }}"])
        return [loop("jobs", items, ask(flow, "start")), flow.step("between"), loop("collect", items, WAIT, report)]

    flow.routes[f"/{failing}"] = in_turn(Answer(status=401), {})
    assert flow.run_steps(steps("context.jobs"), context={"jobs": [7, 8, 9]})["status"] == "failed"
    flow.edit(steps=steps(items), context={"jobs": jobs})
    api.post(f"/runs/{flow.run_id}/retry")
    flow.advance()
    for n, url in zip((7, 8, 9), urls_of(flow, "start")[-3:], strict=True):
        assert call_back(url, f"job {n}") == 202
    flow.advance()
    assert flow.delivered() == [[7, "job 7"], [8, "job 8"], [9, "job 9"]]


def test_two_loops_inside_a_third_share_the_list_of_their_own_element(flow):
    report = flow.step(json=["{{ item }}", "{{ results.wait.value }}"])
    inside = [loop("jobs", "item", ask(flow, "start")), loop("collect", "item", WAIT, report)]
    flow.run_steps([loop("orders", "trigger", *inside)], [[1, 2], [3, 4]])
    for n in (2, 1, 4, 3):
        assert call_back(urls_of(flow, "start")[n - 1], n) == 202
        flow.advance()
    assert flow.delivered() == [[n, n] for n in (1, 2, 3, 4)]


def test_a_failed_run_takes_no_value_for_the_wait_that_failed_and_none_once_it_is_replayed(flow, api, clock):
    urls = start_three_jobs(flow, "trigger", [WAIT | {"timeout": "1m", "fail_when": "done = false"}])
    clock.shift(61)
    assert flow.advance()["status"] == "failed"
    assert [call_back(urls[n], n) for n in (0, 1)] == [409, 202]
    api.post(f"/runs/{flow.run_id}/replay")
    assert call_back(urls[2], 2) == 409


def test_the_values_of_more_than_a_thousand_jobs_are_kept(flow):
    numbers = list(range(1002))
    start = {"id": "url", "type": "set", "value": "${RESUME_URL}"}
    steps = [loop("jobs", "trigger", start), flow.step("start", json="{{ results.jobs }}")]
    flow.run_steps([*steps, loop("collect", "trigger", WAIT)], numbers)
    urls = url_of(flow, "start")
    assert {call_back(urls[n], n) for n in reversed(numbers)} == {202}
    assert list(values(flow.advance()).values()) == numbers


def test_a_value_that_names_its_wait_ends_no_other(flow, api):
    flow.run_steps([wait("first"), wait("second")])
    path, body = f"/runs/{flow.run_id}/resume", {"wait": "first", "value": 1}
    api.post(path, body)
    flow.advance()
    assert api.call("POST", path, body)[0] == 409
    assert values(flow.advance()) == {"first": 1}


@pytest.mark.parametrize("id", ["mail", "chat"])
def test_steps_that_ask_one_after_another_share_the_next_wait(flow, id):
    flow.run_steps([ask(flow, "mail"), ask(flow, "chat"), wait("first"), ask(flow, "again"), wait("second")])
    assert call_back(url_of(flow, id), 1) == 202
    assert values(flow.advance()) == {"first": 1}
    assert call_back(url_of(flow, id), 2) == 409


@pytest.mark.parametrize("shape", ["asks once", "kept in a set step", "waits in a loop", "apart"])
def test_a_url_ends_every_wait_that_has_none_of_its_own(flow, shape):
    kept = {"id": "kept", "type": "set", "value": "${RESUME_URL}"}
    start, again = (flow.step(id, json="{{ results.kept }}") for id in ("start", "again"))
    steps = {
        "asks once": [ask(flow, "start"), wait("first"), wait("second")],
        "kept in a set step": [kept, start, wait("first"), again, wait("second")],
        "waits in a loop": [ask(flow, "start"), loop("loop", [1, 2], WAIT)],
        "apart": [ask(flow, "start"), wait("first", needs=[]), wait("second")],
    }
    flow.run_steps(steps[shape])
    for value in (1, 2):
        assert call_back(url_of(flow, "start"), value) == 202
        run = flow.advance()
    assert (run["status"], list(values(run).values())) == ("succeeded", [1, 2])


def test_an_early_value_whose_wait_is_skipped_neither_ends_nor_blocks_the_next(flow, clock):
    flow.run_steps([ask(flow, "a"), PAUSE, wait("for_a", **{"if": "false"}), ask(flow, "b"), wait("for_b")])
    assert call_back(url_of(flow, "a"), "a") == 202
    clock.shift(3601)
    assert flow.advance()["status"] == "waiting"
    assert call_back(url_of(flow, "b"), "b") == 202
    assert values(flow.advance()) == {"for_b": "b"}


@pytest.mark.django_db(transaction=True)
def test_a_value_that_replaces_an_unused_one_while_the_run_executes_is_taken(flow, clock):
    def answer_after_calling_back(request):
        status = call_back(request.json, "b")
        connection.close()
        return status

    flow.routes["/b"] = answer_after_calling_back
    flow.run_steps([ask(flow, "a"), PAUSE, wait("for_a", **{"if": "false"}), ask(flow, "b"), wait("for_b")])
    call_back(url_of(flow, "a"), "a")
    clock.shift(3601)
    assert values(flow.advance()) == {"for_b": "b"}


def test_a_loop_wakes_without_loading_the_elements_that_are_over(flow, clock, monkeypatch):
    loaded = []
    monkeypatch.setattr(stored_steps, "read_states", lambda rows: loaded.append(len(rows)) or read_states(rows))
    inner = {"id": "inner", "type": "for_each", "items": "item", "steps": [PAUSE, flow.step(json="{{ item }}")]}
    flow.routes["/sink"] = lambda request: {"got": request.json}
    pairs = [[n, n + 1] for n in range(1, 12, 2)]
    outer = {"id": "outer", "type": "for_each", "items": pairs, "steps": [inner]}
    run = flow.run_steps([outer, PAUSE, flow.step("last")])
    while run["status"] == "waiting":
        clock.shift(3601)
        run = flow.advance()

    assert (run["status"], run["actions"], flow.delivered()) == ("succeeded", 13, list(range(1, 13)))
    assert run["steps"][0]["output"] == [[{"got": n} for n in pair] for pair in pairs]
    assert [step["state"] for step in run["steps"]] == ["succeeded"] * 33
    assert max(loaded) <= 6


def test_the_limit_on_steps_counts_those_of_elements_that_are_over(flow, clock, monkeypatch):
    monkeypatch.setattr(state, "MAX_STEP_STATES", 8)
    loops = [{"id": name, "type": "for_each", "items": [1, 2, 3, 4], "steps": [PAUSE]} for name in ("a", "b")]
    run = flow.run_steps(loops)
    while run["status"] == "waiting":
        clock.shift(3601)
        run = flow.advance()
    assert "more than the limit of 2 for this loop" in run["error"]


def test_each_value_ends_one_wait_even_if_it_is_null(flow, api):
    flow.run_steps([WAIT, WAIT | {"id": "second"}])
    for value, status in [(None, "waiting"), (False, "succeeded")]:
        api.post(f"/runs/{flow.run_id}/resume", {"value": value})
        assert (run := flow.advance())["status"] == status
    assert [step["output"] for step in run["steps"]] == [{"done": True, "value": None}, {"done": True, "value": False}]


def test_a_cancelled_run_never_wakes(flow, api, clock):
    flow.run_steps([PAUSE, flow.step()])
    api.post(f"/runs/{flow.run_id}/cancel")
    clock.shift(DAY)
    assert (flow.advance()["status"], flow.delivered()) == ("cancelled", [])


def test_a_waiting_run_keeps_its_version(flow, clock):
    flow.run_steps([PAUSE, flow.step(json="old")])
    flow.edit(steps=[flow.step(json="new")])
    clock.shift(2 * DAY)
    prune_what_no_run_uses(timezone.now())
    compiled._cache.clear()
    flow.advance()
    assert flow.delivered() == ["old"]
