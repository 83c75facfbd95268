import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from apps.common.errors import ExecutionError
from apps.common.jsontext import dumps
from apps.expressions.changes import changes
from apps.expressions.paths import MISSING, Path, format_path, only, without
from tests.expressions.support import json_values, seeded, texts_made_of

ORDER = {"id": 1, "note": None, "name": "abc", "lines": [{"sku": "a", "views": 1}, {"sku": "b", "views": 2}]}


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("data[-1].id", ("data", -1, "id")),
        ("[0][1]", (0, 1)),
        ("`@odata.nextLink`", ("@odata.nextLink",)),
        ("order.@id.#text", ("order", "@id", "#text")),
        ("media:thumbnail.First Name", ("media:thumbnail", "First Name")),
        ("`a``b`.``", ("a`b", "")),
    ],
)
def test_spelling(text, parts):
    assert Path.parse(text).parts == parts
    assert format_path(parts) == text


@pytest.mark.parametrize("text", ["", " ", "a.", ".a", "a..b", "a[", "a[x]", "a[*].b", "`a", "a[0]b", "a." * 300 + "a"])
def test_a_bad_path_is_refused(text):
    with pytest.raises(ValueError, match="path"):
        Path.parse(text)


@seeded
@given(st.lists(st.integers(-9, 9) | texts_made_of(*"a.[]` 0\n"), min_size=1, max_size=4))
def test_any_parts_survive_formatting(parts):
    assert Path.parse(format_path(parts)).parts == tuple(parts)


@seeded
@given(texts_made_of(*"a.[]`-0 \0\ud83d"), json_values)
def test_any_text_is_a_usable_path_or_is_refused(text, data):
    try:
        path = Path.parse(text)
    except ValueError:
        return
    assert Path.parse(str(path)).get(data) == path.get(data)


@pytest.mark.parametrize("text", ["nope", "note.x", "name[0]", "name.x", "id[0]", "lines[2]", "lines.sku", "[0]"])
def test_what_is_not_there_is_missing(text):
    assert Path.parse(text).get(ORDER) is MISSING


def test_get_and_gather():
    assert Path.parse("note").get(ORDER) is None
    assert Path.parse("lines[-1].sku").get(ORDER) == "b"
    assert Path.parse("lines.sku").gather(ORDER) == ["a", "b"]
    assert Path.parse("lines.nope").gather(ORDER) is MISSING


def test_set_makes_a_copy():
    body = {"variables": {"first": 5}, "pages": [{}]}
    assert Path.parse("variables.after").set(body, "x")["variables"] == {"first": 5, "after": "x"}
    assert Path.parse("pages[0].at.n").set(body, 2)["pages"] == [{"at": {"n": 2}}]
    assert body == {"variables": {"first": 5}, "pages": [{}]}
    with pytest.raises(ExecutionError, match=r"pages\[1\]"):
        Path.parse("pages[1]").set(body, 2)


def test_only_and_without_reach_into_lists():
    order = copy.deepcopy(ORDER)
    assert only(order, ["note", "lines.sku", "nope.x"]) == {"note": None, "lines": [{"sku": "a"}, {"sku": "b"}]}
    assert only(order, ["lines[-1].views"]) == {"lines": [{"views": 2}]}
    assert without(order, ["id", "note", "name.x", "lines.views"]) == {
        "name": "abc",
        "lines": [{"sku": "a"}, {"sku": "b"}],
    }
    assert without(order["lines"], ["[0]", "sku"]) == [{"views": 2}]
    assert order == ORDER


def test_changes_name_each_field():
    old = {"same": {"a": 1, "b": 2.0}, "user": {"a.b": 1}, "tags": [1], "flag": True, "gone": None}
    new = {"same": {"b": 2, "a": 1}, "user": {"a.b": 2}, "tags": [True], "flag": 1, "new": 0}
    assert changes(old, new) == {
        "user.`a.b`": {"from": 1, "to": 2},
        "tags": {"from": [1], "to": [True]},
        "flag": {"from": True, "to": 1},
        "gone": {"from": None, "to": None},
        "new": {"from": None, "to": 0},
    }


@seeded
@given(json_values, json_values)
def test_records_have_changes_exactly_when_they_differ(old, new):
    assert bool(changes(old, new)) == (dumps(old, sort_keys=True) != dumps(new, sort_keys=True))


def test_a_star_stands_for_every_field_of_an_object():
    record = {"id": 1, "fields": {"name": "Acme", "photos": [{"url": "a", "size": 1}], "logo": {"url": "b"}}}
    assert without(record, ["fields.*.url"]) == {
        "id": 1,
        "fields": {"name": "Acme", "photos": [{"size": 1}], "logo": {}},
    }
    assert only(record, ["fields.*.url", "fields.name"]) == {
        "fields": {"name": "Acme", "photos": [{"url": "a"}], "logo": {"url": "b"}}
    }
