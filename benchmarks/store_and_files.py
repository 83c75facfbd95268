"""CPU for a run that uses the store, and for one that moves a file."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from apps.runs.hook_urls import webhook_url
from benchmarks.rig import Rig, heading, show, wait_until
from benchmarks.runs import Steps, burst, cost
from benchmarks.standin import record

MB = 2**20
KEY = "{{ event.key }}"

STORE_WORKLOADS: dict[str, Steps] = {
    "one `http` step alone": lambda rig, sink: [rig.post_step(sink)],
    "a mirror: `get`, `set` and `http`": lambda rig, sink: [
        {"id": "known", "type": "store", "op": "get", "key": KEY},
        {"id": "keep", "type": "store", "op": "set", "key": KEY, "value": "{{ trigger.id }}"},
        rig.post_step(sink),
    ],
    "a counter that all runs share: `add` and `http`": lambda rig, sink: [
        {"id": "number", "type": "store", "op": "add", "key": "invoice"},
        rig.post_step(sink),
    ],
}
BODIES: dict[str, dict[str, Any]] = {
    "fetched, and sent as a body": {"body": "{{ results.get }}"},
    "fetched, and sent as multipart": {"multipart": {"file": "{{ results.get }}"}},
}
# Each size in MB, with how many files of it are moved.
SIZES = {1: 100, 10: 20, 99: 3}


def store(rig: Rig) -> None:
    heading("CPU a run", "1,000 at once", "10,000 at once")
    for name, steps in STORE_WORKLOADS.items():
        show(name, *(cost(rig, size, steps) for size in (1000, 10_000)))


def fetched(rig: Rig, megabytes: int, count: int, body: dict[str, Any]) -> str:
    sink, url = rig.name(), rig.source(megabytes * MB // (len(record("json", 0)) + 1))
    steps = [{"id": "get", "type": "http", "url": url, "format": "binary"}, rig.post_step(sink, json=None, **body)]
    actor = rig.account()
    with rig.spending() as spent, rig.published([burst(rig, count, steps, concurrency=10)], [actor]):
        wait_until(lambda: rig.standin.count(sink) >= count)
    return f"{spent.cpu / count * 1000:.0f} ms"


def uploaded(rig: Rig, megabytes: int, count: int) -> str:
    sink, files = rig.name(), {"file": ("scan.bin", bytes(megabytes * MB))}
    document = {"trigger": {"type": "webhook"}, "steps": [rig.post_step(sink, json=None, body="{{ trigger.file }}")]}
    with rig.published([document], [rig.account()]) as [automation], rig.client() as client:
        path = "/hooks/" + webhook_url(automation).partition("/hooks/")[2]
        with rig.spending() as spent, ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: client.post(path, files=files).raise_for_status(), range(count)))
            wait_until(lambda: rig.standin.count(sink) >= count)
    return f"{spent.cpu / count * 1000:.0f} ms"


def files(rig: Rig) -> None:
    before = rig.peak_megabytes()
    heading("CPU a file", *(f"{megabytes} MB" for megabytes in SIZES))
    for name, body in BODIES.items():
        show(name, *(fetched(rig, *size, body) for size in SIZES.items()))
    show("uploaded to a webhook, and sent as a body", *(uploaded(rig, *size) for size in SIZES.items()))
    print(f"\nThe largest process had held {before:.0f} MB at most before, and {rig.peak_megabytes():.0f} MB after.")
