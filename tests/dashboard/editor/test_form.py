import json
from typing import Literal

import pytest
from django.http import QueryDict
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from apps.automation_services import lifecycle
from apps.automations.document import TRIGGER_TYPES
from apps.automations.flow import all_steps
from apps.automations.models import Automation
from apps.automations.steps import Step, step_types
from apps.common.documents import read_document, write_yaml
from apps.common.durations import Duration
from apps.dashboard.editor.form import specs
from apps.dashboard.editor.form.inputs import JsonInput, ValueInput, as_in_browser
from apps.dashboard.editor.form.specs import Spec
from tests.dashboard.editor.support import URL, Editor, document

AWKWARD = ["", " ", "12", 12, 1.0, True, "true", None, "null", 2**70, "\na\r\nb\n", "\0\ud83d", "[x", '"q"', [], {}]
HTTP = {"id": "call", "type": "http", "url": URL}

EVERYTHING = document(
    {
        "type": "poll",
        "url": [URL, URL + "?page=2"],
        "method": "post",
        "headers": {"X-Count": 3, "X-Empty": "", "X-Null": None, "Authorization": "Bearer ${TOKEN.SECRET}"},
        "query": {"tag": ["a", 2, True], "one": ["x"], "none": [], "a.b": "dotted", "": "nameless"},
        "json": {"values": AWKWARD},
        "connection": "crm",
        "timeout": "1m30s",
        "success_codes": [404, 200],
        "format": "JSON",
        "items": "data.`odd.name`",
        "shape": "map",
        "key": ["id", "region"],
        "fires_on": ["updated", "created"],
        "watch": "state",
        "ignore": [],
        "first_poll": "run",
        "filter": [
            [{"field": "a", "op": "in", "value": [1, "2"]}, {"field": "b", "op": "is_empty", "value": ""}],
            [{"value": "12", "op": "equals", "field": "c"}, {"field": "d", "op": "matches", "value": "[a-z]+"}],
        ],
        "sort": "-id",
        "limit": "5",
        "hold_above": 0,
        "pagination": {"type": "cursor", "read": "all", "path": "next", "param": "after", "in": "json", "start": 3},
        "checkpoint": "token",
        "overlap": 0.5,
        "retries": 0,
        "include_body": "yes",
        "include_request": False,
        "output": "order",
    },
    [
        HTTP | {"body": "\n<a>\r\n</a>\n", "until": ["a = 1\nand b = 2", True], "needs": [], "fail_when": []},
        {"id": "ask", "type": "poll", "url": URL, "every": 2, "max_wait": "3 minutes", "if": True, "retry": {}},
        {"type": "webhook", "id": "hook", "url": URL, "form": {"a": [1, 2]}, "json": None, "needs": "call"},
        {"id": "mail", "type": "email", "to": "a@example.com", "subject": "", "text": "Hi\n\n{{ trigger.id }}\n"},
        {"id": "gate", "type": "condition", "when": "a > 1", "continue_to": [{"to": "nap", "when": False}]},
        {"id": "nap", "type": "delay", "for": 5, "on_error": "continue", "retry": {"backoff": 1.5}},
        {"id": "ok", "type": "wait", "timeout": None, "terminate_when": "true"},
        {
            "id": "outer",
            "type": "for_each",
            "items": [1, "2"],
            "steps": [{"id": "inner", "type": "for_each", "items": "item.lines", "steps": [HTTP]}],
        },
    ],
    schedule={"every": "1h30m", "timezone": "Europe/Berlin", "windows": [{"days": "Monday", "from": "9:00"}, {}]},
    batch={"cron": "0 9 * * 1", "every": "Hourly", "windows": {"to": "17:00"}},
    concurrency=1,
    context={str(index): value for index, value in enumerate(AWKWARD)},
)

DOCUMENTS = {
    "everything": EVERYTHING,
    "least": {"name": "Least", "trigger": {"url": URL}},
    "typed values": document(steps=[{"id": f"s{n}", "type": "set", "value": each} for n, each in enumerate(AWKWARD)]),
    "expression": document({"filter": "a = 1", "success_codes": 200, "pagination": None}, schedule={}, batch=None),
    "long lists": document({"query": {"id": list(range(150))}}, context={f"k{n}": n for n in range(150)}),
    **{kind: {"name": kind, "trigger": {"type": kind}, "schedule": {"every": 90}} for kind in ("schedule", "webhook")},
}


def tour(editor, definition):
    """Opens every panel, and renames the automation in the YAML, so that all of that is read too."""
    for panel in ("settings", *(place for place, _ in all_steps(definition.get("steps", []))), "trigger", "yaml"):
        editor.open(panel)
    editor.fill({"yaml": editor.values["yaml"][0].replace(f"name: {definition['name']}", "name: Renamed", 1)})
    assert editor.open("trigger").press("save").errors == {}
    # As text, so that 1, 1.0 and true differ, and so does the order of keys.
    assert json.dumps(editor.saved) == json.dumps(definition | {"name": "Renamed"})


@pytest.mark.parametrize("definition", DOCUMENTS.values(), ids=DOCUMENTS)
def test_saving_changes_only_what_was_edited(as_owner, owner, definition):
    tour(Editor.of(as_owner, owner, definition), definition)


def test_an_edit_leaves_its_neighbours_as_they_were_spelled(as_owner, owner):
    editor = Editor.of(as_owner, owner, EVERYTHING).fill({"trigger.headers.1.value": "x"})
    editor.open("steps.7.steps.0.steps.0").fill({"steps.7.steps.0.steps.0.timeout": "5"})
    editor.open("settings").fill({"context.0.value": "1"}).press("save")
    expected = json.loads(json.dumps(EVERYTHING))
    expected["trigger"]["headers"]["X-Empty"] = "x"
    expected["steps"][7]["steps"][0]["steps"][0]["timeout"] = 5
    expected["context"]["0"] = 1
    assert json.dumps(editor.saved) == json.dumps(expected)


TEXTS = st.text('a1e.-"{}[],: \n', max_size=6) | st.sampled_from(["true", "null", "NaN", "1.10", "{{ a }}"])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=5)


@settings(max_examples=200)
@given(VALUES, st.sampled_from([ValueInput, JsonInput]))
def test_typing_what_a_field_shows_gives_the_same_value(value, kind):
    field = kind(Spec(lines=3), "value", None, QueryDict())
    assert json.dumps(field.parse(as_in_browser(field.show(value)))) == json.dumps(value)
    assert field.errors == []


# Text of any script, and all that YAML or a browser might take for something else.
WORDS = st.text(st.characters(exclude_characters="{"), max_size=8) | st.sampled_from(
    [
        "no",
        "~",
        "1e3",
        "0o7",
        "1_0",
        "2027-01-02",
        "<<",
        "=",
        "- a",
        "a: b",
        "#",
        " a\t",
        "a\r\n",
        "\x85",
        "{{ trigger.a }}",
    ]
)
DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=3,
)
RULES = st.fixed_dictionaries({"field": st.just("trigger.a"), "op": st.just("equals"), "value": WORDS | st.integers()})
GROUPS = st.lists(st.lists(RULES, min_size=1, max_size=2), min_size=1, max_size=2)
CONDITIONS = GROUPS | st.booleans() | st.sampled_from(["a = 1", "{{ trigger.a }}", " a\n> 2"])
PAIRS = st.dictionaries(WORDS, WORDS | st.lists(WORDS | st.integers(), max_size=2), max_size=2)
DURATIONS = st.sampled_from([5, 0.5, "90s", "1 minute"])


def keys(required, **optional):
    required = {key: each if isinstance(each, st.SearchStrategy) else st.just(each) for key, each in required.items()}
    return st.fixed_dictionaries(required, optional=optional)


def requests(required, **optional):
    method = st.sampled_from(["GET", "post", "PUT", "BREW"])
    return st.one_of(
        keys(required | {"url": URL}, method=method, query=PAIRS, timeout=DURATIONS, **optional, **{name: body})
        for name, body in {"json": DATA, "body": WORDS, "form": PAIRS}.items()
    )


@st.composite
def step_lists(draw, depth=0):
    """Steps of several types, each of which may need any above it and lead to any below it."""
    ids = [f"s{depth}{number}" for number in range(draw(st.integers(1, 4 - 2 * depth)))]
    kinds = [
        requests({"type": st.sampled_from(["http", "webhook"])}),
        keys({"type": "poll", "url": URL}, until=CONDITIONS | st.just(["a", True]), every=DURATIONS),
        keys({"type": "email", "to": WORDS | st.lists(WORDS, min_size=1, max_size=2), "subject": WORDS}, text=WORDS),
        keys({"type": "set", "value": DATA}),
        keys({"type": "store", "op": "get", "key": "a"}),
        keys({"type": "condition", "when": CONDITIONS}),
        keys({"type": "delay", "for": DURATIONS}),
        keys({"type": "wait"}, timeout=st.none() | DURATIONS),
        keys({"type": "branch", "continue_to": [{}]}),
        *([] if depth else [keys({"type": "for_each", "items": "trigger.a", "steps": step_lists(1)})]),
    ]
    steps = []
    for index, step_id in enumerate(ids):
        paths = keys({}, to=st.sampled_from([None, *ids[index + 1 :]]), when=CONDITIONS, name=st.just("A path"))
        shared = keys(
            {"id": step_id},
            name=st.sampled_from(["A step", " 步骤 "]),
            needs=st.lists(st.sampled_from(ids[:index]), max_size=2) if index else st.just([]),
            continue_to=st.lists(paths, min_size=1, max_size=2),
            fail_when=CONDITIONS | st.just([]),
            **{"if": CONDITIONS},
        )
        steps.append(draw(st.one_of(kinds)) | draw(shared))
    return steps


TRIGGERS = st.one_of(
    requests({}, filter=GROUPS | st.just("a > 1"), fires_on=st.sampled_from(["updated", ["removed", "created"]])),
    keys({"type": "webhook"}, filter=GROUPS | st.just([])),
    keys({"type": "manual"}),
)
VALID_DOCUMENTS = keys(
    {"name": "Any", "trigger": TRIGGERS, "steps": step_lists()},
    context=st.dictionaries(WORDS, DATA, max_size=3),
    schedule=keys({}, every=st.sampled_from([90, "1h30m", "Daily"]), windows=st.just({"from": "9:00"})),
)


@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(definition=VALID_DOCUMENTS)
def test_any_valid_document_survives_the_editor_and_yaml_unchanged(as_owner, owner, definition):
    editor = Editor.of(as_owner, owner, definition)
    tour(editor, definition)
    lifecycle.erase(Automation.unscoped.get(pk=editor.automation.pk))


@settings(max_examples=200)
@given(DATA)
def test_any_value_survives_being_shown_as_yaml(value):
    assert json.dumps(read_document(as_in_browser(write_yaml({"a": value})))) == json.dumps({"a": value})


def test_every_field_of_the_schema_has_a_control():
    for models, forms in ((TRIGGER_TYPES, specs.trigger_specs()), (step_types(), specs.step_specs())):
        for name, model in models.items():
            keys = {field.alias or key for key, field in model.model_fields.items()}
            assert keys - {"type", "steps"} <= forms[name].fields.keys()


def test_a_new_step_type_needs_no_editor_code(as_owner, owner, monkeypatch):
    class TextMessageStep(Step):
        """Sends a text message."""

        type: Literal["text_message"]
        numbers: tuple[str, ...]
        urgency: Literal["low", "high"] = "low"
        expires_in: Duration = 60
        flash: bool = False

    monkeypatch.setitem(step_types(), "text_message", TextMessageStep)
    monkeypatch.setitem(specs._schemas(), "TextMessageStep", TextMessageStep.model_json_schema())
    specs.step_specs.cache_clear()
    try:
        editor = Editor.of(as_owner, owner, document())
        assert "Text messageSends a text message." in editor.open("add 0 0").text
        editor.press("insert 0 0 text_message")
        step = "steps.0"
        typed = {editor.add(f"{step}.numbers"): "555", f"{step}.urgency": "high", f"{step}.flash": "on"}
        editor.fill(typed | {f"{step}.expires_in": "5m"}).press("save")
    finally:
        specs.step_specs.cache_clear()
    fields = {"numbers": ["555"], "urgency": "high", "expires_in": "5m", "flash": True}
    assert editor.saved["steps"] == [{"type": "text_message", "id": "text_message", **fields}]
