"""Sharing a worker among accounts, and work among workers.

A neighbour is a function that sets up some other accounts' worst, and yields while it lasts. `NEIGHBOURS=gzip,hanging`
chooses those that have one of these words in their titles.
"""

import base64
import json
import math
import os
import threading
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from apps.accounts.actors import Actor
from apps.automation_services import lifecycle
from apps.billing.services import find_plan, set_plan
from apps.runs.hook_urls import webhook_url
from apps.runs.models import Run, Status, woken
from benchmarks import runs
from benchmarks.rig import Rig, heading, show, wait_until
from tests.support.refusals import refusing

SECONDS = 6
WATCHED_SOURCES = 30
# A poll may come a tick earlier than the one that fires are counted from, if its fire is just after a tick.
EARLY = 0.6
EVERY_SECOND = {"every": "1s"}
RUNAWAY = "{{ ($spin := function($n) { $spin($n + 1) }; $spin(0)) }}"

Neighbour = Callable[[Rig], Iterator[None]]
NEIGHBOURS: dict[str, Callable[[Rig], AbstractContextManager[None]]] = {}


def neighbour(title: str) -> Callable[[Neighbour], Neighbour]:
    def register(function: Neighbour) -> Neighbour:
        NEIGHBOURS[title] = contextmanager(function)
        return function

    return register


@contextmanager
def running(rig: Rig, documents: list[dict[str, Any]], accounts: int = 1) -> Iterator[None]:
    with rig.published(documents, [rig.account() for _ in range(accounts)]):
        yield


@neighbour("Nothing")
def nothing(rig: Rig) -> Iterator[None]:
    yield


@neighbour("A burst of 100,000 records")
def burst(rig: Rig) -> Iterator[None]:
    with running(rig, [runs.burst(rig, 50_000, [rig.post_step("noise")], 1000) for _ in range(2)]):
        yield


@neighbour("Eight URLs that give 20 MB of `[{},{},…]` as gzip")
def enormous_listings(rig: Rig) -> Iterator[None]:
    urls = [f"{rig.standin.url}/empty?n={n}" for n in range(8)]
    with running(rig, [{"trigger": {"url": urls}, "schedule": EVERY_SECOND}]):
        yield


@neighbour("Eight listings of 18 MB, in four accounts")
def large_listings(rig: Rig) -> Iterator[None]:
    triggers = [{"url": rig.source(64_000, change="clock"), "items": "orders"} for _ in range(8)]
    with running(rig, [{"trigger": trigger, "schedule": EVERY_SECOND} for trigger in triggers], accounts=4):
        yield


@neighbour("Four feeds of 15 MB")
def large_feeds(rig: Rig) -> Iterator[None]:
    with running(rig, [{"trigger": {"url": rig.source(50_000, format="feed"), "format": "feed"}} for _ in range(4)]):
        yield


@neighbour("50,000 records that all change at every poll")
def changing_listing(rig: Rig) -> Iterator[None]:
    trigger = {"url": rig.source(50_000, change="all"), "items": "orders", "fires_on": ["updated"]}
    with running(rig, [{"trigger": trigger, "schedule": EVERY_SECOND}]):
        yield


@neighbour("A sorted pass of 20 pages of 10 MB")
def long_pass(rig: Rig) -> Iterator[None]:
    document = runs.burst(rig, 0, [])
    pagination = {"type": "page", "param": "page", "read": "all"}
    document["trigger"] |= {"url": rig.source(35_000, pages=20), "pagination": pagination, "sort": "id"}
    with running(rig, [document]):
        yield


@neighbour("100 steps that each fetch 18 MB")
def large_answers(rig: Rig) -> Iterator[None]:
    with running(rig, [runs.burst(rig, 100, [{"id": "fetch", "type": "http", "url": rig.source(64_000)}])]):
        yield


@neighbour("200 runs that each wake with an output of 3 MB")
def waking_runs(rig: Rig) -> Iterator[None]:
    steps = [
        {"id": "fetch", "type": "http", "url": rig.source(10_000)},
        {"id": "rest", "type": "delay", "for": "1h"},
        rig.post_step("noise"),
    ]
    with rig.published([runs.burst(rig, 200, steps, 1000)], [rig.account()]) as [automation]:
        asleep = Run.unscoped.filter(automation=automation, status=Status.WAITING)
        wait_until(lambda: asleep.count() == 200)
        asleep.update(**woken())
        yield


@neighbour("Ten polls that the database refuses to commit")
def uncommittable_polls(rig: Rig) -> Iterator[None]:
    actor = rig.account()
    documents = [{"trigger": {"url": rig.source(100), "items": "orders"}, "schedule": EVERY_SECOND} for _ in range(10)]
    with rig.published(documents, [actor]) as automations:
        ids = ", ".join(f"'{automation.pk}'" for automation in automations)
        with refusing("INSERT", "polling_poll", f"NEW.automation_id IN ({ids})"):
            yield


@neighbour("Eight accounts with runaway expressions")
def runaway_expressions(rig: Rig) -> Iterator[None]:
    steps = [{"id": "spin", "type": "set", "value": RUNAWAY}]
    with running(rig, [runs.burst(rig, 60, steps) for _ in range(8)], accounts=8):
        yield


@neighbour("5,000 hanging sources")
def hanging_sources(rig: Rig) -> Iterator[None]:
    trigger = {"url": [f"{rig.standin.url}/hang?n={n}" for n in range(50)], "timeout": "20s"}
    with running(rig, [{"trigger": trigger}] * 100):
        yield


@contextmanager
def receiving_webhooks(
    rig: Rig, actor: Actor, steps: Callable[[str], list[dict[str, Any]]], body: Any
) -> Iterator[None]:
    """An automation whose steps are made from its own URL, and two senders that post to it without a pause."""
    done = threading.Event()
    document = {"name": "Benchmark", "trigger": {"type": "webhook"}, "concurrency": 1000}
    content = json.dumps(body).encode()
    with rig.published([document], [actor]) as [automation], rig.client() as client, ThreadPoolExecutor() as pool:
        url = str(client.base_url.join("/hooks/" + webhook_url(automation).partition("/hooks/")[2]))
        lifecycle.save_draft(actor, automation, document | {"steps": steps(url)})
        lifecycle.publish(actor, automation)

        def send() -> None:
            while not done.is_set():
                client.post(url, content=content)

        senders = [pool.submit(send) for _ in range(2)]
        try:
            yield
        finally:
            done.set()
        for sender in senders:
            sender.result()


def out_of_actions(rig: Rig) -> Actor:
    actor = rig.account("free")
    set_plan(actor.account, find_plan("free"), actions=0)
    return actor


def noise() -> dict[str, str]:
    return {"text": base64.b64encode(os.urandom(750_000)).decode()}


@neighbour("Webhooks of 1 MB to a free account with no actions")
def large_webhooks(rig: Rig) -> Iterator[None]:
    with receiving_webhooks(rig, out_of_actions(rig), lambda url: [rig.post_step("noise")], noise()):
        yield


@neighbour("50 `set` steps of 1 MB in each run of such an account")
def large_outputs(rig: Rig) -> Iterator[None]:
    steps = [{"id": f"copy{n}", "type": "set", "value": "{{ trigger }}"} for n in range(50)]
    with receiving_webhooks(rig, out_of_actions(rig), lambda url: steps, noise()):
        yield


@neighbour("Webhook steps that call their own trigger twice")
def calling_itself(rig: Rig) -> Iterator[None]:
    def steps(url: str) -> list[dict[str, Any]]:
        return [{"id": name, "type": "webhook", "url": url, "json": {}} for name in ("first", "second")]

    with receiving_webhooks(rig, rig.account("free"), steps, {}):
        yield


@neighbour("500 `poll` steps of a free account, each set to 100 ms")
def eager_poll_steps(rig: Rig) -> Iterator[None]:
    step = {"id": "ask", "type": "poll", "url": rig.source(1), "every": "100ms"}
    with rig.published([runs.burst(rig, 500, [step], 1000)], [rig.account("free")]):
        yield


@neighbour("100 parallel steps that hang, in each run of a free account")
def wide_runs(rig: Rig) -> Iterator[None]:
    steps = [{"id": f"s{n}", "type": "http", "url": f"{rig.standin.url}/hang", "needs": []} for n in range(100)]
    with rig.published([runs.burst(rig, 100, steps)], [rig.account("free")]):
        yield


def fairness(rig: Rig) -> None:
    heading("Beside", "polls, p99", "deliveries, p99", "worst of either", "largest process")
    words = os.environ.get("NEIGHBOURS", "").split(",")
    for title, misbehaving in NEIGHBOURS.items():
        if not any(word in title for word in words):
            continue
        polls, deliveries = _lateness_beside(rig, misbehaving)
        figures = [_p99(polls), _p99(deliveries), max(polls + deliveries)]
        show(title, *(f"{seconds:.2f} s" for seconds in figures), f"{rig.peak_megabytes():.0f} MB")
        rig.restart_at_once()


def _lateness_beside(
    rig: Rig, misbehaving: Callable[[Rig], AbstractContextManager[None]]
) -> tuple[list[float], list[float]]:
    """Of an account that finds and posts a record each second: from fire to poll, and from poll to delivery."""
    prefix = rig.name("watched")
    names = [f"{prefix}{n}" for n in range(WATCHED_SOURCES)]
    documents = [
        {
            "trigger": {"url": f"{rig.bystander.url}/list/{name}?size=100&change=new", "items": "orders"},
            "schedule": EVERY_SECOND,
            "steps": [rig.post_step(name, url=f"{rig.bystander.url}/sink/{name}-sink", json=runs.SUMMARY)],
        }
        for name in names
    ]
    with running(rig, documents):
        wait_until(lambda: rig.bystander.count(prefix) >= 3 * len(names))
        last_calm = {name: times[-1] for name, times in rig.bystander.arrivals(prefix).items()}
        with misbehaving(rig):
            # Setting up is left out: it writes without a pause, as no client of the API could.
            start = time.time()
            time.sleep(SECONDS)
            arrivals, end = rig.bystander.arrivals(prefix), time.time()

    def wait_for(name: str, since: float) -> float:
        """The first arrival from then on. One that has not come counts as coming now."""
        times = [*arrivals.get(name, ()), end]
        return times[bisect_left(times, since)]

    polls, deliveries = [], []
    for name in names:
        first_fire = last_calm[name] + math.ceil(start - last_calm[name])
        for fire in (first_fire + second for second in range(SECONDS - 2)):
            polled_at = wait_for(name, fire - EARLY)
            polls.append(max(polled_at - fire, 0))
            deliveries.append(wait_for(f"{name}-sink", polled_at) - polled_at)
    return polls, deliveries


def _p99(values: list[float]) -> float:
    return sorted(values)[len(values) * 99 // 100]


def workers(rig: Rig, automations: int = 20, size: int = 1500) -> None:
    heading("Draining 30,000 runs of 20 automations", "runs a second", "CPU a run")
    for count in (1, 2):
        rig.stop()
        rig.start(count)
        sink, total = rig.name(), automations * size
        documents = [runs.burst(rig, size, [rig.post_step(sink)], 20) for _ in range(automations)]
        with rig.spending() as spent, rig.published(documents, [rig.account()]):
            wait_until(lambda: rig.standin.count(sink) >= total)  # noqa: B023
        show(f"`--workers {count}`", f"{total / spent.seconds:,.0f}", f"{spent.cpu / total * 1000:.2f} ms")
