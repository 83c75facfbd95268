"""CPU for the polls of nested sources, web pages and thresholds, with the runs that they start."""

from typing import Any

from apps.polling.models import Poller
from benchmarks.polls import cost
from benchmarks.rig import Rig, heading, show, wait_until

RECORDS_A_PARENT = 20
ROUNDS = 3
ITEMS = {"format": "html", "items": "li.order", "fields": {"id": "@id", "link": "a @href", "total": ".total"}}
# The stand-in counts up the total of one record, which so crosses this line on every poll.
IS_EVEN = {
    "fires_on": ["starts_matching", "stops_matching"],
    "filter": [[{"field": "total", "op": "matches", "value": "[02468]$"}]],
}

# For each workload: how its source behaves, and its trigger.
WORKLOADS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "one new item of a web page": ({"change": "new", "format": "html"}, ITEMS),
    "one changed line of a web page": (
        {"change": "edit", "format": "html"},
        {"format": "html", "items": None, "fires_on": ["updated"]},
    ),
    "one record crosses a threshold": ({"change": "edit"}, IS_EVEN),
}


def cost_of_a_parent(rig: Rig, parents: int, **source: Any) -> str:
    url = rig.source(RECORDS_A_PARENT, rig.name() + "PARENT", **source).replace("PARENT", "{{ parent.id }}")
    trigger = {"each": {"url": rig.source(parents), "items": "orders"}, "url": url, "items": "orders"}
    document = {"trigger": trigger, "schedule": {"every": "1s"}, "steps": [rig.post_step("parents")]}
    with rig.published([document], [rig.account()]) as made:
        wait_until(lambda: rig.polls(made) >= 2)
        before = rig.polls(made)
        with rig.spending() as spent:
            wait_until(lambda: rig.polls(made) >= before + ROUNDS)
        rounds = rig.polls(made) - before
        assert not Poller.unscoped.get(pk=made[0].pk).failures
    wait_until(lambda: not Poller.unscoped.exclude(lease="").exists())
    return f"{spent.cpu / rounds / parents * 1000:.2f} ms, {rig.peak_megabytes():.0f} MB"


def main(rig: Rig) -> None:
    heading("CPU a parent of `each`, and the largest process so far", "400 parents", "4,000 parents")
    for name, source in (("nothing new", {}), ("one new record each", {"change": "new"})):
        show(name, *(cost_of_a_parent(rig, parents, **source) for parents in (400, 4000)))
    heading("CPU a poll", "100 records a page", "1,000 records a page")
    for name, workload in WORKLOADS.items():
        show(name, cost(rig, 100, *workload, automations=100), cost(rig, 1000, *workload, automations=20))
