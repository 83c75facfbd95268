"""App triggers and app steps, from saving to the requests that they make."""

import pytest

from apps.automations.compiled import compiled_version
from apps.automations.models import Automation
from apps.automations.versions import check_definition
from apps.common.errors import Invalid
from tests.catalogue.support import AppFlow, add_note, install, new_ticket
from tests.support.driving import Api, records
from tests.support.server import Answer

pytestmark = pytest.mark.usefixtures("desk")
TICKETS = "/queues/sales/tickets"


def fires(flow, *tickets, path=TICKETS):
    flow.routes[path] = {"tickets": list(tickets)}
    return flow.fires()


def test_an_event_is_polled_and_an_action_is_sent(flow, server):
    flow.create(new_ticket(), [add_note()])
    for ids in ([1], [2, 1]):
        flow.routes[TICKETS] = {"tickets": records(*ids)}
        flow.poll()
    assert [(each.target, each.headers["X-Version"]) for each in server.requests] == [
        (TICKETS, "2"),
        (TICKETS, "2"),
        ("/tickets/2/notes", "2"),
    ]
    assert server.requests[-1].json == {"text": "Seen", "via": "api"}
    assert flow.api.get(flow.path)["definition"] == flow.document


def test_inputs_take_their_types_and_one_that_finds_nothing_is_left_out(flow, server):
    given = {"text": "{{ trigger.id }}", "urgent": "{{ trigger.hot }}", "tags": "a, b", "agent": "{{ trigger.none }}"}
    flow.run_steps([add_note(given)], {"id": 7.0, "hot": "yes"})
    [request] = server.requests
    assert (request.target, request.json["tags"]) == ("/tickets/7/notes?urgent=true", ["a", "b"])
    assert isinstance(request.json["text"], str)
    assert "assignee" not in request.json


@pytest.mark.parametrize(
    ("written", "tags"),
    [
        ("{{ trigger.text }}", ["a", "b"]),
        ("new, {{ trigger.text }}!", ["new", "a, b!"]),
        ('["new", "{{ trigger.text }}"]', ["new", "a, b"]),
        (["new", "{{ trigger.list }}", "{{ trigger.none }}"], ["new", "1", "2"]),
    ],
)
def test_a_list_of_plain_values_is_written_as_text_or_as_a_list(flow, server, written, tags):
    flow.run_steps([add_note({"tags": written})], {"id": 1, "text": "a, b", "list": [1, 2]})
    assert server.requests[0].json["tags"] == tags


def test_a_record_adds_no_field_to_an_object_that_is_written_as_text(flow, server):
    text = '", "Admin": "yes'
    fields = '{"Name": "{{ trigger.text }}", "Size": {{ trigger.size }} }'
    airtable = AppFlow(flow, "airtable", server.url)
    airtable.run("create_record", {"text": text, "size": 3}, base="app1", table="Leads", fields=fields)
    assert server.requests[0].json["fields"] == {"Name": text, "Size": 3}


def test_markup_is_escaped_in_what_is_inserted_and_not_in_what_the_author_wrote(flow, server):
    flow.run_steps([add_note({"text": "<!here> {{ trigger.title }}"})], {"id": 1, "title": "<!channel> & {{ 1 }}"})
    assert server.requests[0].json["text"] == "<!here> &lt;!channel&gt; &amp; {{ 1 }}"


@pytest.mark.parametrize(
    ("record", "error"),
    [
        ({}, "The input `ticket` is required, and its expression found nothing."),
        ({"id": ""}, "The input `ticket` is required, and its expression found nothing."),
        ({"id": "../users"}, "The input `ticket` has a value that it cannot take. Expected a whole number."),
    ],
)
def test_a_step_whose_input_is_missing_or_wrong_sends_nothing(flow, server, record, error):
    run = flow.run_steps([add_note()], record)
    assert (run["status"], run["error"], server.requests) == ("failed", f"note: {error}", [])


def test_an_app_step_works_in_a_loop_and_takes_the_keys_of_every_step(flow, server):
    note = add_note({"ticket": "{{ item }}"}, retry={"max_attempts": 1}, on_error="continue", **{"if": "item != 2"})
    flow.routes["/tickets/1/notes"] = Answer(status=500)
    run = flow.run_steps([{"id": "each", "type": "for_each", "items": [1, 2, 3], "steps": [note]}])
    assert run["status"] == "succeeded"
    assert [each.path for each in server.requests] == ["/tickets/1/notes", "/tickets/3/notes"]


@pytest.mark.parametrize(("id", "paths"), [(1, []), (2, ["/tickets/2/notes"])])
def test_an_app_step_takes_a_name_and_rules_as_its_condition(flow, server, id, paths):
    rules = [[{"field": "trigger.id", "op": "greater_than", "value": 1}]]
    flow.run_steps([add_note(name="Say that it is seen", **{"if": rules})], {"id": id})
    assert [each.path for each in server.requests] == paths


@pytest.mark.parametrize("keys", [{}, {"fail_when": "response.other = 1"}])
def test_an_action_fails_when_the_service_says_so_with_a_200(flow, keys):
    flow.routes["/tickets/1/notes"] = {"problem": {"text": "Locked"}}
    assert flow.run_steps([add_note(**keys)], {"id": 1})["error"] == "note: Desk reports a problem. (Locked)"


def test_a_refused_log_in_that_lists_nothing_is_no_baseline(flow):
    flow.create(new_ticket())
    flow.routes[TICKETS] = Answer({"tickets": []}, headers={"X-Login": "AUTHENTICATED_FAILED"})
    assert flow.poll()["error"] == "Desk refused the log-in. (AUTHENTICATED_FAILED)"
    assert fires(flow, *records(1, 2)) == []


def test_a_failure_in_a_header_shows_although_the_body_is_as_before(flow):
    flow.create(new_ticket())
    fires(flow)
    flow.routes[TICKETS] = Answer({"tickets": []}, headers={"X-Login": "FAILED"})
    assert flow.poll()["result"] == "error"


@pytest.mark.parametrize("filter", ["id > 1", [[{"field": "id", "op": "in", "value": each}] for each in ([2], [3])]])
def test_a_filter_narrows_what_the_event_lets_through(flow, filter):
    flow.create(new_ticket(filter=filter, first_poll="run"))
    assert fires(flow, {"id": 1}, {"id": 2}, {"id": 3, "spam": True}) == [2]


def test_a_trigger_s_inputs_can_read_context_and_earlier_polls(flow, server):
    given = {"queue": "{{ context.queue }}", "changed[after]": "{{ poll.last_success_at }}"}
    flow.create(new_ticket(**{"with": given}), context={"queue": "sales"})
    fires(flow)
    assert server.received(TICKETS)[0].query["since"].endswith("Z")
    assert "new baseline" in flow.edit(context={"queue": "billing"})["notices"][0]


def test_an_event_has_its_own_usual_interval(flow):
    flow.create(new_ticket())
    document = compiled_version(Automation.unscoped.get().draft_id).document
    assert document.effective_schedule == type(document.effective_schedule).parse({"every": "1h"})


def test_a_fix_to_an_app_reaches_a_live_automation_with_no_new_baseline(flow, owner, desk):
    flow.create(new_ticket())
    flow.do("publish")
    fires(flow, {"id": 1})
    desk["events"]["new_ticket"]["trigger"] |= {"url": "/v2/{{ input.queue }}", "query": {"all": True}}
    install(owner, desk)
    assert fires(flow, *records(2, 1), path="/v2/sales") == [2]


def test_a_fix_reads_again_a_response_that_has_not_changed(flow, owner, desk):
    flow.create(new_ticket())
    fires(flow)
    assert fires(flow, {"id": 1, "spam": False}) == []
    desk["events"]["new_ticket"]["only"] = []
    install(owner, desk)
    assert flow.fires() == [1]


def test_a_fix_that_gives_records_other_keys_repeats_none(flow, owner, desk):
    flow.create(new_ticket())
    fires(flow, {"id": 1, "uuid": "a"})
    desk["events"]["new_ticket"]["trigger"]["key"] = "uuid"
    install(owner, desk)
    assert flow.fires() == []
    assert fires(flow, {"id": 1, "uuid": "a"}, {"id": 2, "uuid": "b"}) == [2]


@pytest.mark.parametrize(
    ("trigger", "step", "problems"),
    [
        (new_ticket(app="dsk"), add_note(), {"trigger.app": "There is no app called `dsk`. Did you mean `desk`?"}),
        (
            new_ticket(event="closed"),
            add_note({"text": None, "urgnet": True, "via": "fax", "ticket": "one"}),
            {
                "trigger.event": "Desk has no event called `closed`. Its events are: new_ticket.",
                "steps.0.with.text": "This field is required.",
                "steps.0.with.urgnet": "Unknown input. Did you mean `urgent`?",
                "steps.0.with.via": "Expected one of: web, api.",
                "steps.0.with.ticket": "Expected a whole number.",
            },
        ),
        (
            new_ticket(app="gitea", event="new_issue", **{"with": {"repo": "shop"}}),
            add_note(),
            {
                "trigger.connection": "Gitea needs a connection.",
                "trigger.with.repo": "Expected a value such as acme/shop.",
            },
        ),
        (
            new_ticket(),
            add_note({"text": ["{{ trigger.title }}"]}),
            {"steps.0.with.text": "Expected one value, not a list or an object."},
        ),
        (
            new_ticket(),
            add_note({"text": "${KEY.SECRET}"}),
            {"steps.0.with.text": "An input cannot hold a secret. An app gets its credentials from its `connection`."},
        ),
        (
            new_ticket(),
            add_note({"text": "{{ results.other }}"}),
            {"steps.0.with": "There is no step called `other`. The steps are: note."},
        ),
    ],
)
def test_saving_names_each_problem(api, trigger, step, problems):
    status, answer = api.call("POST", "/automations", {"name": "Notes", "trigger": trigger, "steps": [step]})
    assert (status, answer["error"]["fields"]) == (400, {place: [each] for place, each in problems.items()})


def test_another_account_cannot_name_an_imported_app(outsider):
    status, answer = Api(outsider).call("POST", "/automations", {"name": "Notes", "trigger": new_ticket()})
    assert (status, list(answer["error"]["fields"])) == (400, ["trigger.app"])


def test_with_no_account_built_in_apps_are_checked_and_others_are_passed_over(django_assert_num_queries):
    send = {"id": "send", "type": "app", "app": "ntfy", "action": "send_notification", "with": {"topic": "a"}}
    with django_assert_num_queries(0), pytest.raises(Invalid) as refusal:
        check_definition({"name": "Notes", "trigger": new_ticket(), "steps": [add_note(), send]})
    assert list(refusal.value.fields) == ["steps.1.with.message"]


def test_only_a_version_that_uses_an_imported_app_costs_a_query_once_compiled(flow, django_assert_num_queries):
    send = {"id": "send", "type": "app", "app": "ntfy", "action": "send_notification"}
    for step, queries in ((send | {"with": {"topic": "a", "message": "b"}}, 0), (add_note(), 1)):
        flow.create({"type": "manual"}, [step])
        version_id = Automation.unscoped.get(pk=flow.id).draft_id
        with django_assert_num_queries(queries):
            compiled_version(version_id)
