import pytest

from apps.automations.compiled import CompiledVersion
from apps.automations.versions import check_definition
from apps.automations.wait_links import wait_links
from apps.common import jsontext
from apps.common.errors import Invalid


def ask(id, **keys):
    return {"id": id, "type": "set", "value": "${RESUME_URL}"} | keys


def wait(id, asker=None, **keys):
    return {"id": id, "type": "wait"} | ({"from": asker} if asker else {}) | keys


def loop(id, *steps, items="trigger"):
    return {"id": id, "type": "for_each", "items": items, "steps": list(steps)}


def document(steps):
    return {"name": "Jobs", "trigger": {"type": "manual"}, "steps": steps}


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([ask("a"), wait("x"), ask("b"), wait("y")], {"a": "x", "b": "y"}),
        ([ask("a"), ask("b"), wait("x")], {"a": "x", "b": "x"}),
        ([ask("a"), wait("x"), wait("y"), ask("b"), ask("c"), wait("z")], {"a": "xy", "b": "z", "c": "z"}),
        ([ask("a"), ask("b"), wait("x"), wait("y", "a")], {"a": "y", "b": "x"}),
        ([ask("a"), ask("b"), ask("c"), wait("x", "b"), wait("y"), wait("z", "b")], {"a": "y", "b": "xz", "c": "y"}),
        ([ask("a"), wait("x"), ask("b", needs=[]), wait("y", needs=["x", "b"])], {"a": "x", "b": "y"}),
        ([loop("l", ask("a"), wait("x", needs=[])), ask("b"), wait("y")], {"a": "x", "b": "y"}),
        ([ask("a"), loop("l", ask("b")), loop("m", wait("x")), wait("y")], {"a": "y", "b": "x"}),
        ([ask("a"), wait("x"), loop("l", ask("b"), wait("y")), wait("z")], {"a": "x", "b": "y"}),
        (
            [loop("l", ask("a")), loop("m", ask("b")), loop("n", wait("x", "b")), loop("o", wait("y", "a"))],
            {"a": "y", "b": "x"},
        ),
        ([loop("l", loop("m", ask("a")), ask("b"), wait("x"), loop("n", wait("y")))], {"a": "y", "b": "x"}),
        ([loop("l", ask("a"), wait("x")), loop("m", wait("y"), items="trigger[urgent]")], {"a": "xy"}),
        ([ask("a"), loop("l", ask("b"), wait("x")), loop("m", wait("y"), items=[1, 2])], {"a": "y", "b": "x"}),
        (
            [
                loop("l", ask("a"), items="trigger[urgent]"),
                loop("m", ask("b")),
                loop("n", wait("x")),
                ask("c"),
                wait("y"),
            ],
            {"a": "x", "b": "x", "c": "y"},
        ),
        ([ask("a", value="{{ '${RESUME_URL}' }}"), ask("b", name="${RESUME_URL}", value=1), wait("x")], {}),
    ],
)
def test_the_waits_that_each_url_ends(steps, expected):
    check_definition(document(steps))
    links = wait_links(CompiledVersion("", "", "", jsontext.dumps(document(steps))))
    assert {asker[-1]: "".join(ids[-1] for ids in waits) for asker, waits in links.by_asker.items()} == expected


@pytest.mark.parametrize(
    ("steps", "place", "words"),
    [
        ([ask("a"), ask("b"), wait("x"), wait("y")], "steps.3", "whether `y` is for the URL of `a` or `b`"),
        ([ask("a"), ask("b"), loop("l", wait("x"))], "steps.2.steps.0", "`a` or `b`"),
        ([ask("a"), ask("b"), wait("x"), ask("c"), wait("y"), wait("z")], "steps.5", "`a` or `b`"),
        ([ask("a"), ask("b"), wait("x"), loop("l", ask("c"), wait("y")), wait("z")], "steps.4", "`a` or `b`"),
        ([loop("l", ask("a"), ask("b")), loop("m", wait("x"), wait("y"))], "steps.1.steps.1", "`a` or `b`"),
        (
            [loop("l", ask("a")), loop("m", ask("b")), loop("n", wait("x")), loop("o", wait("y"))],
            "steps.3.steps.0",
            "`a` or `b`",
        ),
        ([loop("l", ask("a")), wait("x"), wait("y")], "steps.2", "Each element of `l` has a URL of its own"),
        ([loop("l", ask("a")), wait("x", "a"), wait("y", "a")], "steps.2", "Each element of `l`"),
        ([ask("a"), loop("l", wait("x"), ask("b"))], "steps.1.steps.0", "its URL ends no wait"),
        ([ask("a"), loop("l", ask("b"), wait("x"))], "steps.1.steps.1", "`a` or `b`"),
        ([ask("a"), wait("x", "b")], "steps.1.from", "No step called `b` uses ${RESUME_URL}"),
        ([ask("a", value=1), wait("x", "a")], "steps.1.from", "No step called `a` uses"),
        ([wait("x", "a"), ask("a")], "steps.0.from", "`a` comes after this step"),
        ([ask("a"), loop("l", ask("a")), wait("x", "a")], "steps.2.from", "Several steps are called `a`"),
    ],
)
def test_a_document_in_which_a_value_could_end_the_wrong_wait_is_refused(steps, place, words):
    with pytest.raises(Invalid) as refusal:
        check_definition(document(steps))
    assert words in refusal.value.fields[place][0]
