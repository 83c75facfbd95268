"""CPU for a poll and a run that name an app, beside the same written by hand, and for an app with many operations."""

from typing import Any

from apps.accounts.actors import Actor
from apps.automation_services.imported_apps import StoredOperation, save_app
from apps.catalogue.lookup import BuiltIn
from apps.catalogue.schema import Kind
from benchmarks.rig import Rig, heading, show, wait_until
from benchmarks.runs import burst

AUTOMATIONS = 200
RUNS = 3000
BODY = {"order": "{{ trigger.id }}", "text": "Order {{ trigger.id }} is {{ trigger.status }}"}


def with_app(rig: Rig, operations: int) -> Actor:
    """An account with the app `shop`."""
    text = {"title": "Text", "required": True}
    add_note = {
        "inputs": {"sink": text, "order": text, "text": text, "tag": {"title": "Tag"}},
        "request": {
            "method": "POST",
            "url": "/sink/{{ input.sink }}",
            "json": {name: "{{ input." + name + " }}" for name in ("order", "text", "tag")},
        },
    }
    new_order = {
        "inputs": {"list": text},
        "trigger": {"url": "/list/{{ $urlPath(input.list) }}?size=100", "items": "orders"},
    }
    actions = {f"note{number}": add_note for number in range(operations - 1)}
    app = BuiltIn("shop", {"name": "Shop", "url": rig.standin.url, "events": {"order": new_order}, "actions": actions})
    actor = rig.account()
    save_app(actor, app.app, [StoredOperation.of(kind, each) for kind in Kind for each in app.operations(kind)])
    return actor


def quiet_poll(rig: Rig, actor: Actor, *, names_app: bool) -> str:
    def trigger() -> dict[str, Any]:
        if names_app:
            return {"type": "app", "app": "shop", "event": "order", "with": {"list": rig.name()}}
        return {"url": rig.source(100), "items": "orders"}

    documents = [{"trigger": trigger(), "schedule": {"every": "1s"}} for _ in range(AUTOMATIONS)]
    with rig.published(documents, [actor]) as made:
        wait_until(lambda: rig.polls(made) >= 2 * AUTOMATIONS, pause=0.3)
        before = rig.polls(made)
        with rig.spending() as spent:
            wait_until(lambda: rig.polls(made) >= before + 5 * AUTOMATIONS, pause=0.3)
        return f"{spent.cpu / (rig.polls(made) - before) * 1000:.2f} ms"


def run(rig: Rig, actor: Actor, *, names_app: bool) -> str:
    sink = rig.name()
    step = rig.post_step(sink, json=BODY)
    if names_app:
        step = {"id": "send", "type": "app", "app": "shop", "action": "note0", "with": BODY | {"sink": sink}}
    with rig.spending() as spent, rig.published([burst(rig, RUNS, [step])], [actor]):
        wait_until(lambda: rig.standin.count(sink) >= RUNS)
    return f"{spent.cpu / RUNS * 1000:.2f} ms"


def main(rig: Rig) -> None:
    heading("CPU, by how the trigger and the step are written", "a poll with nothing new", "a run")
    for name, operations in (("by hand, to compare", 0), ("an app of 10 operations", 10), ("an app of 15,000", 15_000)):
        actor = with_app(rig, operations) if operations else rig.account()
        show(name, *(measure(rig, actor, names_app=bool(operations)) for measure in (quiet_poll, run)))
