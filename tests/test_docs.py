"""Every YAML example in the docs is a valid automation. Those for made-up hosts also run, against a loopback server."""

import re
import textwrap
from pathlib import Path

import pytest

from apps.automations.document import Document
from apps.automations.triggers import PollTrigger
from apps.automations.versions import check_definition
from apps.common import jsontext
from apps.common.documents import read_document
from tests.support.driving import work
from tests.support.server import Answer

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^ *```ya?ml\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
MADE_UP_HOST = re.compile(r"https?://[\w.-]*\bexample(\.com)?(?=[/\"?])")
PLAIN = {
    "name": "Example",
    "trigger": {"url": "https://shop.example/orders", "items": "data"},
    "steps": [{"id": "tell", "type": "webhook", "url": "https://app.example/hook"}],
}
# Passes the examples' filters and conditions, as a record and as the answer to any step.
RECORD = {
    "id": 1,
    "status": "paid",
    "state": "printed",
    "total": 500,
    "tags": [{"name": "urgent"}],
    "lines": [{"sku": "a", "price": 2, "quantity": 1}, {"sku": "b", "price": 3, "quantity": 2}],
}

EXAMPLES = {
    f"{page.name}-{number}": textwrap.dedent(block)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    for number, block in enumerate(BLOCK.findall(page.read_text()), 1)
}


def completed(example):
    """A fragment is a list of steps, or some keys of a document, a trigger or an http step."""
    part = read_document(example)
    if isinstance(part, list):
        return PLAIN | {"steps": part}
    if part.keys() & Document.model_fields.keys():
        return PLAIN | part
    if "id" not in part and "json" not in part and part.keys() <= PollTrigger.model_fields.keys():
        return PLAIN | {"trigger": PLAIN["trigger"] | part}
    return PLAIN | {"steps": [{"id": "send", "type": "http", "method": "POST"} | part]}


def pointed_at(url, example):
    return MADE_UP_HOST.sub(url, jsontext.dumps(completed(example)).decode())


def can_run(example):
    document = completed(example)
    is_made_up = MADE_UP_HOST.match(str(document["trigger"].get("url")))
    return is_made_up and "connection" not in example and "://" not in pointed_at("", example)


def listing_for(trigger):
    names = trigger["items"].split(".") if "items" in trigger else []
    if trigger.get("format") == "xml":
        return f'<{names[0]}><{names[1]} number="1"/></{names[0]}>'
    if trigger.get("format") == "html":
        return '<li class="job"><h2><a href="/1">Cook</a></h2><span class="city">Oslo</span></li>'
    body = [RECORD]
    for name in reversed(names):
        body = {name: body}
    return body


def test_the_examples_are_found():
    assert sum(map(bool, map(can_run, EXAMPLES.values()))) >= 10


@pytest.mark.parametrize("place", EXAMPLES)
def test_an_example_is_valid(place):
    assert check_definition(completed(EXAMPLES[place])).name


# The jobs need sources that change, and have tests of their own.
@pytest.mark.parametrize(
    "place", [place for place, example in EXAMPLES.items() if can_run(example) and "jobs.md" not in place]
)
def test_an_example_takes_a_record_to_its_last_step(place, flow, api, server, settings, mailoutbox):
    settings.EMAIL_CONFIGURED, settings.EMAIL_DOMAINS = True, ["example.com"]
    document = jsontext.loads(pointed_at(server.url, EXAMPLES[place]))
    for name in re.findall(r"\$\{(\w+)\.SECRET\}", EXAMPLES[place]):
        api.ok("PUT", f"/secrets/{name}", {"value": "a made-up secret"})
    trigger = document.pop("trigger") | {"first_poll": "run"}
    flow.create(trigger, **document)
    server.answer = answering(server, listing_for(trigger))

    assert flow.poll()["error"] is None
    for _ in range(EXAMPLES[place].count("type: wait")):
        for run in flow.runs("waiting"):
            api.post(f"/runs/{run['id']}/resume", {"value": {"approved": True}})
        work()
    assert [(run["status"], run["error"]) for run in flow.runs()] == [("succeeded", None)]
    assert len(server.requests) + len(mailoutbox) > 1


def answering(server, listing):
    """Gives the listing at the path that was asked for first, which is the poll's."""

    def answer(request):
        server.requests.append(request)
        return Answer(listing if request.path == server.requests[0].path else RECORD)

    return answer
