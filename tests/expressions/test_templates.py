import asyncio
from contextlib import suppress

import pytest
from hypothesis import given

from apps.common.errors import ExecutionError, Invalid
from apps.common.schema import StrictModel
from apps.expressions.conditions import Condition
from apps.expressions.filters import StepCondition
from apps.expressions.jsonata import Expression
from apps.expressions.paths import MISSING
from apps.expressions.scope import Scope
from apps.expressions.templates import (
    DataTemplate,
    Placeholder,
    SecretPlaceholder,
    Template,
    TemplateData,
    TemplateText,
    expressions_in,
    secret_names_in,
)
from tests.expressions.support import scope_of, seeded, texts_made_of

RECORD = {"id": 7, "ok": True, "none": None, "tags": ["é"], "text": "${TOKEN.SECRET} {{ 1 }}"}
SCOPE = Scope("tenant", {"trigger": RECORD}, {"RUN_ID": "run_1"}, {"TOKEN": "a/b"})


class Step(StrictModel):
    url: TemplateText = ""
    value: TemplateData = None
    when: StepCondition | None = None


def text_of(source):
    return asyncio.run(Template.parse(source).text(SCOPE))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("{{trigger.id}}|{{ trigger.ok }}|{{ trigger.none }}|{{ trigger.nope }}|{{ trigger.tags }}", '7|true|||["é"]'),
        ("${TOKEN.SECRET} ${RUN_ID} ${RESUME_URL}.", "a/b run_1 ."),
        ("{{ trigger.text }}", RECORD["text"]),
        ('{{ {"a": {"b": 1}} }}', '{"a":{"b":1}}'),
        ('{"a":{"b":{{trigger.id}}}}', '{"a":{"b":7}}'),
        ('{{ "}}" & \'{\' & "\\"}}" /* }} */ }}', '}}{"}}'),
        ("{{ $replace('a\"b', /\"{1}/, '') }} {{ 6 / 2 }} {{ 8 / 2 }}", "ab 3 4"),
        ("{{ '{{' }} {{ '${' }}HOME} {{ '${TOKEN.SECRET}' }}", "{{ ${HOME} ${TOKEN.SECRET}"),
        ("${{ trigger.id }}", "$7"),
    ],
)
def test_text(source, expected):
    assert text_of(source) == expected


@pytest.mark.parametrize("source", ["", "query($id: ID) { a(id: $id) { b }}", '{"a": {"b": "$5"}}', "${a + b}"])
def test_single_braces_are_plain_text(source):
    assert Template.parse(source).is_constant
    assert text_of(source) == source


def test_each_piece_comes_with_its_value():
    assert asyncio.run(Template.parse("a${RUN_ID}${TOKEN.SECRET}{{ nope }}").resolve(SCOPE)) == [
        ("a", "a"),
        (Placeholder("RUN_ID"), "run_1"),
        (SecretPlaceholder("TOKEN"), "a/b"),
        (Expression.parse("nope"), MISSING),
    ]


def test_exactly_one_expression_keeps_its_type():
    data = {"n": "{{ trigger.id }}", "text": " {{ trigger.id }}", "list": ["{{ nope }}", 1], "k{{ trigger.id }}": {}}
    assert asyncio.run(DataTemplate.parse(data).value(SCOPE)) == {"n": 7, "text": " 7", "list": [None, 1], "k7": {}}
    assert asyncio.run(Template.parse("{{ nope }}").value(SCOPE)) is MISSING


def test_data_is_not_expanded_again():
    scope = scope_of(a="{{ b }}", b={"c": "{{ a }}"})
    assert asyncio.run(DataTemplate.parse(["{{ a }}", "{{ b }}"]).value(scope)) == ["{{ b }}", {"c": "{{ a }}"}]


def test_an_unknown_secret_is_named():
    with pytest.raises(ExecutionError, match="OTHER"):
        text_of("${OTHER.SECRET}")


@pytest.mark.parametrize("data", ["{{ a }}" * 1000, ["{{ a }}"] * 1000], ids=["text", "list"])
def test_a_small_template_cannot_make_a_huge_value(data):
    with pytest.raises(ExecutionError, match="20 MB"):
        asyncio.run(DataTemplate.parse(data).value(scope_of(a=["x" * 1_000_000])))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{{ a", "not closed"),
        ("{{ a }", "not closed"),
        ("{{ 'a }}", "not closed"),
        ("{{ }}", "empty"),
        ("{{ a b }}", "not valid JSONata"),
        *[(typo, "not a placeholder") for typo in ("${TOKEN.secret}", "${TOKEN}", "${ RUN_ID }", "${A.SECRET")],
    ],
)
def test_a_mistake_is_refused(source, message):
    with pytest.raises(ValueError, match=message):
        Template.parse(source)


def test_errors_name_their_place():
    with pytest.raises(Invalid) as caught:
        Step.parse({"url": "{{", "value": {"a": [1, "${x}"], "\ud83d": "{{ 1 \ud83d }}"}, "when": "{{ a }} = 1"})
    assert set(caught.value.fields) == {"url", "value.a.1", "value.?", "when"}


@seeded
@given(texts_made_of("{{", "}}", "${", *"{}()[]'\"`/\\*$.a1 \0\ud83d", "/*", "TOKEN.SECRET", "RUN_ID"))
def test_any_text_gives_text_or_a_readable_error(source):
    with suppress(ValueError, ExecutionError):
        assert isinstance(text_of(source), str)
    with suppress(Invalid):
        assert Step.parse({"value": [source], "when": source}).value == [source]


def test_a_document_can_be_scanned():
    document = {"name": "{{ unclosed", "headers": {"${A.SECRET}": ["${B.SECRET} {{ poll.checkpoint }}"]}}
    assert secret_names_in(document) == {"A", "B"}
    assert expressions_in(document) == [Expression.parse("poll.checkpoint")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("trigger.id = 7", True),
        (" {{ trigger.id > 7 }}\n", False),
        ("trigger.nope", False),
        ("trigger.nope != 1", False),
        ("trigger.nope > 1", False),
        ("status = 'done' and response.trigger = 1 and trigger.ok", True),
    ],
)
def test_conditions(text, expected):
    assert asyncio.run(Condition.parse(text).holds(SCOPE.with_response({"status": "done", "trigger": 1}))) is expected


@pytest.mark.parametrize("text", ["trigger.id", "trigger.text", "trigger.none", "trigger.tags"])
def test_a_condition_must_be_boolean(text):
    with pytest.raises(ExecutionError, match="boolean"):
        asyncio.run(Condition.parse(text).holds(SCOPE))


def test_a_condition_may_be_a_yaml_boolean():
    assert Step.parse({"when": False}).when == "false"
