import pytest

from apps.automations.renaming import id_for, renamed

OLD = {"id": "old", "type": "set", "value": 1}


@pytest.mark.parametrize(
    ("key", "before", "after"),
    [
        ("url", "https://a.example/{{results.old.id}}/results.old", "https://a.example/{{results.new.id}}/results.old"),
        (
            "json",
            {"{{ steps.old.status }}": ["{{ results.`old` }}"]},
            {"{{ steps.new.status }}": ["{{ results.new }}"]},
        ),
        (
            "if",
            "results . old.a = 'results.old' or $$.results.old",
            "results . new.a = 'results.old' or $$.results.new",
        ),
        ("if", "trigger.results.old = results.older.old", "trigger.results.old = results.older.old"),
        ("until", ["{{ results.old }}", True], ["{{ results.new }}", True]),
        ("items", "results.old.lines", "results.new.lines"),
        (
            "fail_when",
            [[{"field": "results.old.a[0]", "op": "equals", "value": "results.old {{ results.old }}"}]],
            [[{"field": "results.new.a[0]", "op": "equals", "value": "results.old {{ results.new }}"}]],
        ),
        ("continue_to", [{"to": "old", "when": "results.old"}, {}], [{"to": "new", "when": "results.new"}, {}]),
        ("needs", "old", "new"),
        ("needs", ["a", "old"], ["a", "new"]),
    ],
)
def test_what_names_the_step_follows_and_nothing_else(key, before, after):
    reader = {"id": "reader", "type": "http"}
    assert renamed([OLD, reader | {key: before}], "old", "new") == [OLD | {"id": "new"}, reader | {key: after}]


def test_a_loop_follows_unless_it_has_a_step_of_that_id():
    reader = {"id": "reader", "type": "set", "value": "{{ results.old }}"}
    loops = [
        {"id": "a", "type": "for_each", "steps": [reader]},
        {"id": "b", "type": "for_each", "steps": [OLD, reader]},
    ]
    _, following, own = renamed([OLD, *loops], "old", "new")
    assert (following["steps"][0]["value"], own) == ("{{ results.new }}", loops[1])


@pytest.mark.parametrize(
    ("name", "step_id"),
    [
        ("Tell the café", "tell_the_cafe"),
        ("Taken", "taken_2"),
        ("2nd try", "step_2nd_try"),
        ("In", "step_in"),
        ("步", "step"),
    ],
)
def test_an_id_reads_like_the_name_and_needs_no_backticks(name, step_id):
    assert id_for(name, {"taken"}) == step_id
