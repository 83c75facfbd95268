import pytest

from apps.billing.models import Plan, Subscription
from apps.credentials.services import put_secret
from apps.dashboard.editor.tables import Table
from apps.expressions.paths import Path
from apps.polling.models import Poll, Source
from apps.runs.create import read_events
from apps.runs.models import Run
from tests.dashboard.editor.support import Editor, document
from tests.support.driving import work
from tests.support.server import Answer


def test_samples_are_masked_unfiltered_and_start_nothing(as_owner, owner, server):
    put_secret(owner, "KEY", {"value": "open-sesame"})
    server.routes["/echo"] = lambda request: [{"id": 1, "key": request.headers["X-Key"]}, {"id": 2, "\0": "\ud83d"}]
    trigger = {"url": f"{server.url}/old", "headers": {"X-Key": "${KEY.SECRET}"}, "filter": "id = 2"}
    editing = Editor.of(as_owner, owner, document(trigger)).fill({"trigger.url.0": f"{server.url}/echo"})
    preview = editing.samples().text
    assert "1 of 2 pass" in preview
    assert "••••••" in preview
    assert "open-sesame" not in editing.post("preview").text
    assert [*Poll.unscoped.all(), *Source.unscoped.all(), *Run.unscoped.all()] == []


def test_a_filtered_field_shows_what_the_filter_reads():
    table = Table.of([{"labels": [{"name": "bug"}, {"name": "ui"}]}], first=[Path.parse("labels.name")])
    assert table.rows[0][0] == '["bug","ui"]'


def test_a_source_that_fails_is_explained(as_owner, owner, server):
    server.routes["/down"] = Answer("", 503)
    editing = Editor.of(as_owner, owner, document({"url": f"{server.url}/down"}))
    assert "503" in editing.post("samples")["X-Messages"]
    assert "starts with http" in editing.fill({"trigger.url.0": "nowhere"}).post("samples")["X-Messages"]


def test_the_cost_is_that_of_the_interval_that_the_plan_allows(as_owner, owner):
    Subscription.unscoped.update(plan=Plan.objects.get(slug="free"))
    preview = Editor.of(as_owner, owner, document()).fill({"schedule.every.amount": "1"}).preview().text
    assert "2,880 actions of your 20,000" in preview
    assert "Applied 15 minute interval instead." in preview


def test_a_typed_sample_reaches_the_run_and_the_picker(as_owner, owner):
    editing = Editor.of(as_owner, owner, {"name": "By hand", "trigger": {"type": "manual"}})
    assert editing.samples("typed", input='{"colour": "red"}').offers["1. Run now"]["trigger.colour"] == "red"
    assert "Test run" in editing.press("test").text
    assert read_events([Run.unscoped.get(is_test=True)])[0].record == {"colour": "red"}
    assert "not valid YAML or JSON" in editing.post("samples", samples="typed", input="{")["X-Messages"]


ORDERS = [{"id": 1, "total": 5, "lines": [{"sku": "a"}]}, {"id": 2, "total": 500, "coupon": "X", "lines": []}]


@pytest.fixture
def building(as_owner, owner, server):
    """Opens the editor, with samples, on some steps."""
    server.routes["/orders"] = ORDERS

    def build(*steps, **top):
        return Editor.of(as_owner, owner, document({"url": f"{server.url}/orders"}, steps, **top)).samples()

    return build


def note(step_id, value="", **keys):
    return {"id": step_id, "type": "set", "value": value} | keys


def test_insert_offers_only_the_steps_that_run_before(building):
    fork = {"id": "fork", "type": "branch", "continue_to": [{"to": "left", "when": "true"}, {"to": "right"}]}
    editing = building(
        note("first", {"a": 1}), fork, note("left"), note("right"), note("last", needs=["left", "right"])
    )
    editing.open("steps.0").press("test_step")
    work()
    offers = editing.open("steps.3").offers
    assert [title for title in offers if title[0].isdigit()] == ["1. Poll an API", "2. First"]
    assert offers["2. First"]["results.first.a"] == "1"
    assert offers["1. Poll an API"]["trigger.lines[0].sku"] == "a"
    assert {"4. Left", "5. Right"} < editing.open("steps.4").offers.keys()


def test_each_field_shows_what_it_would_become_on_the_chosen_sample(building):
    rules = [[{"field": "trigger.total", "op": "at_least", "value": 100}]]
    editing = building(note("note", "Order {{ trigger.id }}{{ context.end }}", **{"if": rules}), context={"end": "!"})
    editing.open("steps.0")
    assert (editing.notes("steps.0.value"), editing.notes("steps.0.if")) == (
        "Sample Order 1!",
        "Does not hold for this sample",
    )
    editing.samples("choose", sample="1")
    assert (editing.notes("steps.0.value"), editing.notes("steps.0.if")) == ("Sample Order 2!", "Holds for this sample")
    assert "would fail" in editing.fill({"steps.0.value": "{{ trigger.coupon + 1 }}"}).preview().notes("steps.0.value")


def test_what_reads_an_untested_step_has_no_preview(building):
    editing = building(note("first"), note("second", "{{ results.first.a }}")).open("steps.1")
    assert editing.notes("steps.1.value") == ""


@pytest.mark.parametrize(
    ("condition", "flag"),
    [
        ("results.poll.status = 'done'", "The samples have no results.poll.status. results.poll has response, done"),
        ("trigger.total = completed", "completed is read as a field. For the text, put it in quotes: 'completed'."),
        ("total > 1", "Did you mean trigger.total?"),
        ("trigger.totl > 1", "Did you mean trigger.total?"),
        ("results.later = 1", "No step called later runs before this one."),
        ([[{"field": "trigger.lines.skew", "op": "is_empty"}]], "The samples have no trigger.lines.skew."),
        ([[{"field": "trigger.id", "op": "equals", "value": "{{ trigger.di }}"}]], "The samples have no trigger.di."),
        ("trigger.coupon = 'X' and results.poll.response.status = 1 and trigger.lines[sku = 'a'].sku = 'a'", None),
        ("event.previous.total > 1 and steps.poll.status = 200 and trigger.total = null", None),
        ([[{"field": "trigger.Total", "op": "is_empty"}]], None),
    ],
)
def test_a_condition_that_names_what_the_samples_lack_is_flagged(building, condition, flag):
    ask = {"id": "poll", "type": "poll", "url": "https://example.com", "until": "state = 'done'"}
    editing = building(ask, {"id": "gate", "type": "condition", "when": condition}, note("later")).open("steps.1")
    assert editing.marks == ({"steps.1": "warning"} if flag else {})
    assert flag is None or flag in editing.text


def test_until_is_checked_against_the_tested_answer(building, server):
    server.routes["/job"] = {"state": "printing"}
    editing = building({"id": "job", "type": "poll", "url": f"{server.url}/job", "until": "status = 'done'"})
    assert editing.open("steps.0").press("test_step").marks == {}
    work()
    assert "The samples have no status." in editing.preview().text
    assert editing.offers["This step’s answer"]["response.state"] == "printing"


def test_a_filter_that_names_what_the_samples_lack_is_flagged(building):
    editing = building().fill({"trigger.filter.mode": "expression", "trigger.filter.expression": "totl > 1"})
    assert "Did you mean total?" in editing.preview().notes("trigger.filter.expression")


def test_a_nested_source_offers_its_parent(as_owner, owner, server):
    server.routes |= {"/shops": [{"id": "north"}], "/shops/north": ORDERS}
    trigger = {"url": server.url + "/shops/{{ parent.id }}", "each": {"url": f"{server.url}/shops"}}
    editing = Editor.of(
        as_owner, owner, document(trigger | {"filter": "parent.id = 'north'"}, [note("a", "{{ parent.id }}")])
    )
    assert "2 of 2 pass" in editing.samples().text
    assert editing.open("steps.0").offers["The record’s parent"]["parent.id"] == "north"
    assert editing.press("test_step").notes("steps.0.value") == "Sample north"
    work()
    assert 'Output"north"' in editing.preview().text
