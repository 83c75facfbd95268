import re

import pytest
from lxml import html

from apps.automation_services import lifecycle
from apps.automations.models import Automation
from apps.dashboard.editor.signed_state import unsign
from tests.catalogue.support import desk_definition, install
from tests.dashboard.editor.support import URL, Editor, document
from tests.support.site import client_of

HOOK = {"id": "hook", "type": "webhook", "url": URL}
LOOP = {"id": "loop", "type": "for_each", "items": "trigger.lines", "steps": [HOOK | {"id": "inner"}]}
START = document(
    {"headers": {"A": "1", "B": "2"}, "filter": [[{"field": "total", "op": "at_least", "value": 5}]]},
    [HOOK, LOOP],
    schedule={"every": "5m", "windows": [{"from": "09:00"}]},
)


def panel_with(name):
    step = re.match(r"steps(\.\d\.steps)*\.\d", name)
    return step[0] if step else "trigger" if name.startswith(("trigger", "schedule")) else "settings"


@pytest.fixture
def editing(as_owner, owner):
    return Editor.of(as_owner, owner, START)


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("name", "", "required"),
        ("trigger.url.0", "example", "starts with http"),
        ("trigger.timeout", "soon", "number of seconds"),
        ("trigger.headers.1.name", "A", "has this name already"),
        ("trigger.headers.1.name", "", "Give this value a name"),
        ("trigger.success_codes.other", "2xx", "integer"),
        ("trigger.filter.rules.0.0.value", "", "needs a value"),
        ("schedule.every.amount", "0", "longer than zero"),
        ("schedule.cron", "0 0 30 2 *", "never fires"),
        ("schedule.windows.0.from", "25:00", "24-hour time"),
        ("steps.0.json", '{"id": {{ trigger.id }}}', "line 1, column 9. An expression goes in quotes"),
        ("steps.0.json", "{{ results.nothing }}", "no step called nothing"),
        ("steps.1.id", "hook", "called hook already"),
        ("steps.1.steps.0.retry.max_attempts", "0", "greater than or equal to 1"),
        ("batch.timezone", "Mars/Olympus", "time zone"),
    ],
)
def test_an_error_stands_beside_its_field_and_keeps_what_was_typed(editing, name, text, complaint):
    editing.fill({"trigger.items": "typed.too"}).open(panel_with(name)).fill({name: text}).press("publish")
    assert list(editing.errors) == [name]
    assert complaint in editing.errors[name]
    assert editing.values[name] == [text]
    assert unsign(editing.values["opened"][0])["trigger"]["items"] == "typed.too"
    assert editing.page.get("data-unsaved") is not None
    assert editing.saved == START


def test_saving_opens_the_step_that_needs_a_fix_and_marks_the_others(editing):
    editing.press("insert 0 2 email").press("insert 0 3 http").open("trigger").press("save")
    assert editing.errors.keys() == {"steps.2.to.n0", "steps.2.subject"}
    assert editing.marks == {"steps.2": "error", "steps.3": "error"}


def test_a_panel_that_cannot_be_read_is_not_left(editing):
    editing.open("steps.0").fill({"steps.0.json": '{"a": '}).open("trigger")
    assert list(editing.errors) == ["steps.0.json"]
    assert editing.press("remove").press("save").saved["steps"] == [LOOP]


def test_an_error_follows_its_row_when_rows_are_left_blank(editing):
    editing.add("trigger.url")
    second_url = editing.add("trigger.url")
    assert editing.fill({second_url: "nowhere"}).press("save").errors.keys() == {second_url}


def test_rows_are_added_and_removed(editing):
    first, second = editing.add("trigger.query"), editing.add("trigger.query")
    editing.add("trigger.headers")
    editing.fill({f"{first}.name": "tag", f"{first}.value": "a", f"{second}.name": "tag", f"{second}.value": "b"})
    editing.fill({"trigger.headers": ["", "1"], "trigger.filter.rules": [""]}).press("save")
    assert editing.saved["trigger"] == {"url": URL, "headers": {"B": "2"}, "query": {"tag": ["a", "b"]}}


@pytest.mark.parametrize("edit", ["remove", "move steps.0 1 0", "use_trigger webhook"])
def test_what_takes_something_away_can_be_undone_with_what_was_typed(editing, edit):
    editing.open("steps.0").fill({"steps.0.timeout": "5"}).press(edit)
    [undo] = editing.page.xpath(".//button[contains(., 'Undo')]/@value")
    assert editing.press("save").saved != START
    assert editing.press(undo).press("save").saved == START | {"steps": [HOOK | {"timeout": 5}, LOOP]}


@pytest.mark.parametrize(
    "button", ["insert 9 0 set", "insert 0 x set", "insert 0 0", "insert_action 0 0 no no", "nope"]
)
def test_a_button_that_the_page_does_not_have_is_refused(editing, button):
    assert editing.post("edit", do=button).status_code == 204


def test_another_trigger_starts_empty(editing):
    assert editing.press("use_trigger poll").press("save").saved == START
    saved = editing.press("use_trigger webhook").press("save").saved
    assert (saved["trigger"], "schedule" in saved) == ({"type": "webhook"}, False)


def test_an_event_of_an_app_has_its_inputs_as_fields(editing, owner, server):
    install(owner, desk_definition(server))
    server.routes["/queues"] = lambda request: [] if "page=2" in request.target else [{"id": "s", "name": "Sales"}]
    assert "New ticket" in editing.open("triggers").fill({"search": "desk tick"}).preview().text
    assert editing.press("use_event desk new_ticket").press("save").errors.keys() == {"trigger.with.queue"}
    assert editing.post("choices", choices_for="queue").json()["offers"][0]["label"] == "Sales"
    editing.fill({"trigger.with.queue": "s", "trigger.with.changed[after]": "May"}).press("save")
    assert editing.saved["trigger"]["with"] == {"queue": "s", "changed[after]": "May"}


@pytest.mark.parametrize(
    ("start", "choice"),
    [
        ({"filter": [[{"field": "a", "op": "is_true"}]]}, {"trigger.filter.mode": "expression"}),
        ({"filter": "a = 1"}, {"trigger.filter.mode": "rules"}),
        ({"method": "POST", "json": {"a": 1}}, {"trigger.body_type": "form"}),
        ({"method": "POST", "form": {"a": 1}}, {"trigger.body_type": "body"}),
    ],
)
def test_a_look_at_another_way_to_write_it_erases_nothing(as_owner, owner, start, choice):
    editing = Editor.of(as_owner, owner, document(start)).fill(choice)
    assert "stays in use" in editing.preview().notes(*choice)
    assert editing.open("yaml").open("trigger").press("save").saved == document(start)


def test_a_new_post_sends_the_record_unless_its_body_is_cleared(editing):
    editing.press("insert 0 0 http").fill({"steps.0.url": URL})
    assert "json" not in editing.press("save").saved["steps"][0]
    assert editing.fill({"steps.0.method": "POST"}).press("save").saved["steps"][0]["json"] == "{{ trigger }}"
    assert "json" not in editing.fill({"steps.0.json": ""}).press("save").press("save").saved["steps"][0]


def test_a_name_gives_the_id_unless_one_is_typed(as_owner, owner):
    steps = [HOOK, {"id": "note", "type": "set", "value": "{{ results.hook.ok }}"}]
    editing = Editor.of(as_owner, owner, document(steps=steps)).open("steps.0")
    first, second = editing.fill({"steps.0.name": "Note!"}).press("save").saved["steps"]
    assert (first["name"], first["id"], second["value"]) == ("Note!", "note_2", "{{ results.note_2.ok }}")
    editing.fill({"steps.0.name": "Other", "steps.0.id": "my-id"}).press("save")
    assert editing.saved["steps"][1]["value"] == "{{ results.`my-id`.ok }}"


def test_a_wait_follows_the_new_id_of_a_step_in_another_loop(as_owner, owner):
    start = LOOP | {"steps": [HOOK | {"json": "${RESUME_URL}"}]}
    collect = LOOP | {"id": "collect", "steps": [{"id": "done", "type": "wait"}]}
    editing = Editor.of(as_owner, owner, document(steps=[start, collect]))
    editing.open("steps.1.steps.0").fill({"steps.1.steps.0.from": "hook"})
    editing.open("steps.0.steps.0").fill({"steps.0.steps.0.name": "Print"}).press("save")
    assert editing.saved["steps"][1]["steps"] == [{"id": "done", "type": "wait", "from": "print"}]


@pytest.mark.parametrize(
    ("typed", "changed"),
    [
        ({"method": "POST", "body_type": "body", "body": "<a/>", "json": "{"}, {"method": "POST", "body": "<a/>"}),
        ({"json": "{}", "items": "data"}, {"items": "data"}),
        ({"success_codes.usual": ["200", "304"], "success_codes.other": "404"}, {"success_codes": [200, 304, 404]}),
        ({"filter.mode": "expression", "filter.expression": "a = 1"}, {"filter": "a = 1"}),
        ({"filter.rules.0.0.op": "is_empty"}, {"filter": [[{"field": "total", "op": "is_empty"}]]}),
        (
            {"pagination.type": "link", "pagination.read": "all", "pagination.param": "page"},
            {"pagination": {"type": "link", "read": "all"}},
        ),
    ],
)
def test_only_the_fields_that_apply_are_saved(editing, typed, changed):
    editing.fill({f"trigger.{name}": text for name, text in typed.items()}).press("save")
    assert editing.saved["trigger"] == START["trigger"] | changed


@pytest.mark.parametrize(
    ("start", "typed", "trigger"),
    [
        ({"method": "POST", "json": {"a": 1}}, {"method": "GET"}, {"url": URL, "method": "GET"}),
        ({"pagination": {"type": "page", "read": "all", "param": "p"}}, {"pagination.type": ""}, {"url": URL}),
    ],
)
def test_what_no_longer_applies_is_left_out_with_a_warning_and_an_undo(as_owner, owner, start, typed, trigger):
    editing = Editor.of(as_owner, owner, document(start))
    editing.fill({f"trigger.{name}": text for name, text in typed.items()})
    assert "This choice leaves out" in editing.preview().text
    [undo] = editing.open("yaml").page.xpath(".//button[contains(., 'Undo')]/@value")
    assert editing.press("save").saved["trigger"] == trigger
    assert editing.press(undo).press("save").saved == document(start)


def test_unfinished_work_goes_to_yaml_and_back(editing):
    editing.press("insert 0 2 email").fill({"steps.2.subject": "No recipient yet"}).open("yaml")
    assert "subject: No recipient yet" in editing.values["yaml"][0]
    editing.fill({"yaml": editing.values["yaml"][0] + "context: [not, a, map]\n"}).open("settings").press("save")
    assert editing.errors.keys() == {"context"}
    assert editing.open("steps.2").values["steps.2.subject"] == ["No recipient yet"]


@pytest.mark.parametrize(
    ("text", "button", "complaint"),
    [
        ("name: A\ntrigger: [", "open trigger", "Line 2: This is not valid YAML"),
        ("- a list", "open trigger", "set of keys"),
        ("trigger: {type: manual}\nnmae: A", "save", "Line 2: Unknown key. Did you mean name?"),
        ("trigger: {}\nsteps:\n- {id: a, type: set}\n- {id: a, type: set}", "open trigger", "Line 4: Another step"),
        ("trigger: {}\nsteps: [{id: a, type: nope}]", "open trigger", "Expected one of"),
        ("trigger: {type: [1]}", "open trigger", "Expected one of"),
        ("trigger: {}\nsteps: [{id: a, type: set, continue_to: 3}]", "open trigger", "Expected a list"),
    ],
)
def test_yaml_that_cannot_be_drawn_or_saved_stays_open(editing, text, button, complaint):
    editing.open("yaml").fill({"yaml": text}).press(button)
    assert complaint in editing.errors[""]
    assert editing.values["yaml"] == [text.replace("\n", "\r\n")]


@pytest.mark.parametrize(
    "text",
    [
        "trigger: {filter: {a: 1}, url: {a: 1}, success_codes: {a: 1}, headers: {a: [1]}, output: [1]}\ncontext: 1",
        "trigger: {type: app, app: [1], with: 3, filter: [[1, {field: [2]}], 3]}\nschedule: []\nbatch: 1",
        "trigger: {}\nschedule: {every: [1], windows: [{days: 3}]}\nname: [a]",
        "trigger: {}\nsteps: [{id: a, type: set, needs: [b], name: [1], if: {a: 1}, continue_to: [{when: 1}]}]",
        "trigger: {}\nsteps: [{id: a, type: for_each, items: {a: '{{'}}, {id: b, type: app, with: [1]}]",
        "trigger: {}\nsteps: [{id: a, type: poll, until: [[{}], a], needs: a}]",
    ],
)
def test_the_flow_opens_a_document_with_any_values(editing, text):
    editing.open("yaml").fill({"yaml": text}).open("settings").open("steps.0").open("steps.1")
    assert editing.press("save").errors
    assert editing.saved == START


def test_saving_over_a_newer_draft_asks_first(editing, editor):
    Editor(client_of(editor), editing.automation).fill({"trigger.items": "theirs"}).press("save")
    editing.open("settings").fill({"name": "Mine"}).press("publish")
    assert editor.name in editing.text
    assert "items: theirs" in editing.page.xpath("string(.//del[contains(., 'items')])")
    assert (editing.saved["name"], editing.values["name"]) == ("Orders", ["Mine"])
    assert Automation.unscoped.get().published is None

    lifecycle.save_draft(editor, editing.automation, START | {"name": "Theirs again"})
    assert editing.press("overwrite").saved["name"] == "Theirs again"
    assert editing.press("overwrite").saved == START | {"name": "Mine"}


def test_saving_twice_is_no_conflict(editing):
    editing.open("settings").fill({"name": "One"}).press("save").fill({"name": "Two"}).press("save")
    assert editing.saved["name"] == "Two"
    assert editing.page.get("data-unsaved") is None


def test_a_viewer_reads_but_cannot_save(editing, as_viewer):
    reading = Editor(as_viewer, editing.automation)
    step = html.fromstring(as_viewer.get(reading.page.get("action"), {"do": "open steps.1.steps.0"}).text)
    assert step.xpath("//fieldset[@disabled]//input[@name='steps.1.steps.0.url']/@value") == [URL]
    assert not step.find_class("plus")
    assert reading.post("edit", do="save").status_code == 403
    assert editing.saved == START


def test_a_pasted_webhook_url_is_shown_with_its_secret_once_saved(editing):
    hook = "https://hooks.slack.com/services/T0123ABCD/B0456EFGH/"
    editing.open("steps.0").fill({"steps.0.url": hook + "q7Wk2ZpL9xVb4NcR8tYh3MdF"}).press("save")
    assert editing.values["steps.0.url"] == [editing.saved["steps"][0]["url"]] == [hook + "${SLACK_TOKEN.SECRET}"]
