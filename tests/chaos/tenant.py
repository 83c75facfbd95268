"""An account whose automations read the world's sources, and the traffic that it gets."""

import math
import threading
import time
from contextlib import suppress

import httpx

from tests.chaos.mirrors import Mirror
from tests.chaos.world import Source

STEPS = {
    "whole": ["only"],
    "checkpoint": ["only"],
    "pages": ["first", "second"],
    "nested": ["only"],
    "mirror": ["only"],
    "webhook": ["only"],
}
_CHANGE = {"type": "{{ event.type }}", "id": "{{ trigger.id }}", "version": "{{ trigger.version }}"}
_PATIENT = {"timeout": "3s", "retry": {"max_attempts": 1000, "initial_interval": "200ms", "max_interval": "1s"}}
_COUNT = {"id": "count", "type": "store", "op": "add", "key": "runs"}
_READINGS = {
    "nested": {"query": {"parent": "{{ parent.id }}"}},
    "whole": {},
    "mirror": {"fires_on": ["created", "updated", "removed"]},
    "checkpoint": {"checkpoint": "checkpoint", "query": {"after": "{{ poll.checkpoint }}"}},
    "pages": {"pagination": {"type": "cursor", "path": "before", "param": "before", "read": "until_known"}},
}


def sources():
    styles = ["whole", "checkpoint", "pages", "nested"] * 3
    # The last takes longer than its interval, so it is always due while a poll of it is in flight.
    growing = [Source(f"{style}-{n}", style) for n, style in enumerate(styles)] + [Source("slow", "checkpoint", 1.2)]
    return growing + [Source(f"mirror-{n}", "mirror", mirror=Mirror()) for n in range(2)]


class Tenant:
    def __init__(self, world, url, api_key):
        self.world, self.polled = world, list(world.sources.values())
        self.growing = [source for source in self.polled if not source.mirror]
        self.mirrors = [source.mirror for source in self.polled if source.mirror]
        self.client = httpx.Client(base_url=f"{url}/api/v1", timeout=60, trust_env=False)
        self.client.headers["Authorization"] = f"Bearer {api_key}"
        self.hook = world.sources["hook"] = Source("hook", "webhook")
        # Only a webhook that was answered 202 is promised.
        self.acknowledged = []
        self.stopping = threading.Event()
        self.automations = {name: self._publish(source) for name, source in world.sources.items()}

    def get(self, path):
        return self.client.get(path).raise_for_status().json()

    def post(self, path, body=None):
        return self.client.post(path, json=body).raise_for_status().json()

    def _publish(self, source):
        trigger = {"type": "webhook"} if source is self.hook else self._trigger(source)
        body = _CHANGE if source.mirror else "{{ trigger }}"
        steps = [
            {"id": step, "type": "webhook" if step == "second" else "http", "method": "POST", "json": body}
            | {"url": f"{self.world.url}/receiver/{source.name}/{step}", **_PATIENT}
            for step in STEPS[source.style]
        ]
        if source.style == "nested":
            steps.insert(0, _COUNT)
        schedule = {} if source is self.hook else {"schedule": {"every": "1s"}}
        made = self.post("/automations", {"name": source.name, "trigger": trigger, "steps": steps} | schedule)
        return self.post(f"/automations/{made['id']}/publish")

    def _trigger(self, source):
        request = {"url": f"{self.world.url}/sources/{source.name}", "headers": {"X-Session": "${SESSION_ID}"}}
        reading = {"type": "poll", "items": "items", "first_poll": "run", "timeout": "3s"}
        if source.style == "nested":
            reading["each"] = request | {"items": "items", "timeout": "3s"}
        return request | reading | _READINGS[source.style]

    @property
    def produced(self):
        return sum(source.produced for source in self.growing)

    def start_traffic(self, per_second, records=math.inf):
        self._threads = [
            threading.Thread(target=self._produce, args=[per_second, records], daemon=True),
            threading.Thread(target=self._send_webhooks, daemon=True),
            threading.Thread(target=self._press_run_now, daemon=True),
        ]
        for thread in self._threads:
            thread.start()

    def stop_traffic(self):
        self.stopping.set()
        for thread in self._threads:
            thread.join()

    def _produce(self, per_second, records):
        """Past `records` it is a trickle, so that a slow machine is not given more and more."""
        started = time.monotonic()
        while not self.stopping.wait(0.05):
            seconds = time.monotonic() - started
            self.produce_up_to(int(min(seconds * per_second, records) + seconds * 2 * len(self.growing)))
            for mirror in self.mirrors:
                mirror.change(self.world.random)

    def produce_up_to(self, total):
        for source in self.growing:
            source.produced = max(source.produced, -(-total // len(self.growing)))

    def _send_webhooks(self):
        url = self.automations["hook"]["webhook_url"]
        while not self.stopping.wait(0.2):
            self.hook.produced += 1
            with suppress(httpx.HTTPError):
                if self.client.post(url, json={"id": self.hook.produced}, timeout=5).status_code == 202:
                    self.acknowledged.append(self.hook.produced)

    def _press_run_now(self):
        """So that the web process holds leases too when it is killed."""
        while not self.stopping.wait(1):
            with suppress(httpx.HTTPError):
                self.client.post(f"/automations/{self.automations[self.polled[0].name]['id']}/run", timeout=5)

    def counter_error(self):
        """How far the stores are from having counted each record once."""
        error = 0
        for source in (each for each in self.polled if each.style == "nested"):
            entries = self.get(f"/automations/{self.automations[source.name]['id']}/store")["results"]
            error += abs(sum(entry["value"] for entry in entries) - source.produced)
        return error

    def promised(self):
        """Each delivery that must arrive."""
        ids = {source.name: range(1, source.produced + 1) for source in self.growing} | {"hook": self.acknowledged}
        return {(name, step, id) for name in ids for step in STEPS[self.world.sources[name].style] for id in ids[name]}
