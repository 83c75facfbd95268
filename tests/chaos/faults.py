"""What goes wrong. Each fault is followed until Pollwright has recovered from it."""

import signal
import time
from collections import Counter
from dataclasses import dataclass
from itertools import cycle, islice

import httpx
from aiohttp import web

from tests.support.processes import wait_for

# Both longer than a lease.
FREEZE_SECONDS = 14
LONG_OUTAGE_SECONDS = 12
GIVE_UP_SECONDS = 90
FREEZE_TRIES = 40
REFUSING_SECONDS = 8
LIMIT_A_SECOND = 50


@dataclass
class Incident:
    name: str
    is_kill: bool = False
    # Until every automation has polled and delivered again, and no lease of that moment is still held.
    recovery: float = 0
    # Until other machines had freed all that a dead or frozen one held.
    takeover: float | None = None


class Faults:
    def __init__(self, site, world, random):
        self.site, self.world, self.random = site, world, random

    def plan(self, kills):
        worker_process, cluster, web = (
            self.kill_worker_process,
            self.kill_cluster_process,
            [self.kill_web_worker, self.kill_web],
        )
        # One of each kind first, and then mostly those that are quick to recover from.
        turns = [
            worker_process,
            cluster,
            *web,
            self.kill_machine,
            self.kill_supervisor,
            *[worker_process] * 8,
            cluster,
            *web,
        ]
        others = [self.freeze_worker, self.long_outage, self.bad_sources, self.bad_receiver]
        others += [self.receiver_outage, self.named_rate_limit, self.unnamed_rate_limit]
        more = [self.freeze_worker, self.short_outage] * (kills // 40)
        plan = [*islice(cycle(turns), kills), *others, *more]
        self.random.shuffle(plan)
        return plan

    def kill_worker_process(self):
        worker = self._busy_worker()
        worker.signal(signal.SIGKILL, worker.worker_pids()[-1:])
        return self._follow(Incident("a worker process is killed", is_kill=True))

    def kill_cluster_process(self):
        """django-q2's sentinel, pusher, monitor or an idle worker."""
        worker = self._busy_worker()
        others = worker.family().keys() - {worker.process.pid, *worker.worker_pids()}
        worker.signal(signal.SIGKILL, [self.random.choice(sorted(others))])
        return self._follow(Incident("another process of a cluster is killed", is_kill=True))

    def kill_supervisor(self):
        worker = self._busy_worker()
        worker.process.kill()
        wait_for(lambda: not worker.family(), 10)
        return self._follow_with_restart(worker, Incident("a worker's main process is killed", is_kill=True))

    def kill_machine(self):
        return self._follow_with_restart(self._busy_worker(), Incident("a whole worker is killed", is_kill=True))

    def kill_web_worker(self):
        family = self.site.web.family()
        self.site.web.signal(signal.SIGKILL, family.keys() - family.values())
        return self._follow(Incident("a web process is killed", is_kill=True))

    def kill_web(self):
        self.site.web.kill()
        self.site.web.start()
        # How long Python takes to start is the machine's doing.
        wait_for(self._web_answers, GIVE_UP_SECONDS)
        return self._follow(Incident("the web server is killed and started", is_kill=True))

    def freeze_worker(self):
        worker, incident = self._busy_worker(), Incident("a worker freezes past its lease")
        # At the worst moment, if that can be caught: inside a transaction, with its locks held.
        for _ in range(FREEZE_TRIES):
            worker.signal(signal.SIGCONT)
            time.sleep(self.random.random() / 20)
            worker.signal(signal.SIGSTOP)
            if self.site.has_stuck_transaction():
                incident.name += ", in a transaction"
                break
        thaw_at = time.monotonic() + FREEZE_SECONDS
        # On SQLite it may hold the one write lock, and then nobody can take over.
        if self.site.name == "PostgreSQL":
            incident.takeover = self._seconds_until_freed()
        time.sleep(max(thaw_at - time.monotonic(), 0))
        self.world.thawed_at = time.monotonic()
        worker.signal(signal.SIGCONT)
        return self._follow(incident)

    def short_outage(self):
        return self._outage(2)

    def long_outage(self):
        return self._outage(LONG_OUTAGE_SECONDS)

    def bad_sources(self):
        return self._mistreat("sources")

    def bad_receiver(self):
        return self._mistreat("receiver")

    def receiver_outage(self):
        return self._refuse("the receiver is down", lambda: web.Response(status=503))

    def named_rate_limit(self):
        return self._limit("the receiver limits the rate, with Retry-After", {"Retry-After": "1"})

    def unnamed_rate_limit(self):
        return self._limit("the receiver limits the rate, and names no time", {})

    def _limit(self, name, headers):
        requests = Counter()

        def refusal():
            second = int(time.monotonic())
            requests[second] += 1
            return web.Response(status=429, headers=headers) if requests[second] > LIMIT_A_SECOND else None

        return self._refuse(name, refusal)

    def _refuse(self, name, refusal):
        self.world.refusal = refusal
        time.sleep(REFUSING_SECONDS)
        self.world.refusal = None
        return self._follow(Incident(name))

    def _outage(self, seconds):
        with self.site.outage() as name:
            time.sleep(seconds)
        return self._follow(Incident(name))

    def _mistreat(self, side):
        usual, self.world.trouble[side] = self.world.trouble[side], 0.9
        time.sleep(3)
        self.world.trouble[side] = usual
        return self._follow(Incident(f"9 in 10 requests to the {side} fail"))

    def _busy_worker(self):
        worker = self.random.choice(self.site.workers)
        wait_for(lambda: set(worker.worker_pids()[-1:]) & worker.family().keys(), GIVE_UP_SECONDS)
        # A slow receiver leaves many deliveries taken and not yet answered when the blow falls.
        usual, self.world.receiver_delay = self.world.receiver_delay, 0.8
        time.sleep(0.4 + self.random.random() / 4)
        self.world.receiver_delay = usual
        return worker

    def _follow_with_restart(self, worker, incident):
        """It stays down until the others have taken over."""
        worker.kill()
        killed_at = time.monotonic()
        incident.takeover = self._seconds_until_freed()
        worker.start()
        return self._follow(incident, killed_at)

    def _seconds_until_freed(self):
        since, held = time.monotonic(), self.site.leases()
        while held := held & self.site.leases():
            assert time.monotonic() - since < GIVE_UP_SECONDS, f"These leases were never freed: {held}"
            time.sleep(0.2)
        return time.monotonic() - since

    def _follow(self, incident, since=None):
        since = since or time.monotonic()
        if incident.takeover is None:
            self._seconds_until_freed()
        wait_for(self._web_answers, GIVE_UP_SECONDS)
        for source in self.world.sources.values():
            wait_for(lambda source=source: _has_worked(source, since), GIVE_UP_SECONDS)
        incident.recovery = time.monotonic() - since
        return incident

    def _web_answers(self):
        try:
            return httpx.get(f"{self.site.url}/readyz", trust_env=False, verify=False).is_success
        except httpx.HTTPError:
            return False


def _has_worked(source, since):
    return source.delivered_at > since and (source.style == "webhook" or source.polled_at > since)
