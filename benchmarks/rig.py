"""A real `serve`, set up through the services and measured from outside."""

import itertools
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import psutil
from django.conf import settings
from django.db import transaction
from django.db.models import Sum

from apps.accounts.actors import Actor
from apps.accounts.models import Role, User
from apps.automation_services import lifecycle
from apps.automations.models import Automation
from apps.billing.services import open_account
from apps.engine.leases import live_workers
from apps.engine.models import WorkerHeartbeat
from apps.polling.models import Poller
from apps.runs.models import UNFINISHED, Run, Status
from benchmarks.standin import StandIn
from tests.support.postgres import free_port

COMMAND = [sys.executable, str(settings.BASE_DIR / "manage.py")]
LOG = settings.DATA_DIR / "server.log"


def wait_until(condition: Callable[[], Any], seconds: float = 300, pause: float = 0.1) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Still waiting after {seconds} s.")
        time.sleep(pause)


def show(name: str, *figures: str) -> None:
    print(f"| {name} | {' | '.join(figures)} |", flush=True)


def heading(*names: str) -> None:
    print()
    show(*names)
    print("|" + "---|" * len(names))


@dataclass
class Spent:
    cpu: float = 0
    seconds: float = 0


class Rig:
    def __init__(self, standin: StandIn, bystander: StandIn) -> None:
        # For requests whose times are measured while the first stand-in is kept busy.
        self.bystander = bystander
        self.standin, self._names = standin, itertools.count()
        self.process: subprocess.Popen | None = None

    def start(self, workers: int = 1) -> None:
        port, authority = free_port(), settings.DATA_DIR / "authority.pem"
        self.standin.authority.cert_pem.write_to_path(str(authority))
        self.url = f"http://127.0.0.1:{port}"
        with LOG.open("a") as log:
            self.process = subprocess.Popen(
                [*COMMAND, "serve", "--port", str(port), "--workers", str(workers)],
                env=os.environ | {"SSL_CERT_FILE": str(authority), "POLLWRIGHT_LOG_LEVEL": "warning"},
                stdout=subprocess.DEVNULL,
                stderr=log,
            )
        wait_until(lambda: live_workers().count() >= workers, 60, 0.02)

    def stop(self) -> None:
        if self.process:
            self.process.terminate()
            self.process.wait()
        if lines := LOG.read_text().splitlines():
            print(f"\nThe server logged {len(lines)} warnings or errors. The first: {lines[0][:200]}", file=sys.stderr)
            LOG.write_text("")

    def restart_at_once(self) -> None:
        """Gives work in flight no time to finish. The other processes end with the first."""
        assert self.process is not None
        self.process.kill()
        self.process.wait()
        WorkerHeartbeat.objects.all().delete()
        self.start()

    def client(self, key: str = "") -> httpx.Client:
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return httpx.Client(base_url=self.url, headers=headers, trust_env=False, timeout=300)

    def name(self, prefix: str = "n") -> str:
        return f"{prefix}-{next(self._names)}-"

    def account(self, plan: str = "unlimited") -> Actor:
        user = User.objects.create_user(f"{self.name()}@example.com")
        return Actor(open_account("Benchmark", user, plan=plan), Role.OWNER, user.email, user)

    def source(self, size: int, name: str = "", secure: bool = False, **query: Any) -> str:
        base = self.standin.secure_url if secure else self.standin.url
        return str(httpx.URL(f"{base}/list/{name or self.name()}", params={"size": size, **query}))

    def post_step(self, sink: str, id: str = "send", **fields: Any) -> dict[str, Any]:
        url = f"{self.standin.url}/sink/{sink}"
        return {"id": id, "type": "http", "method": "POST", "url": url, "json": "{{ trigger }}"} | fields

    @contextmanager
    def published(self, documents: list[dict[str, Any]], actors: list[Actor]) -> Iterator[list[Automation]]:
        """The automations, shared out among the accounts. Afterwards they are off, and their runs are cancelled."""
        made = []
        for actor, document in zip(itertools.cycle(actors), documents):
            made.append((actor, lifecycle.create(actor, {"name": "Benchmark"} | document)[0]))
        for start in range(0, len(made), 20):
            with transaction.atomic():
                for actor, automation in made[start : start + 20]:
                    lifecycle.publish(actor, automation)
        yield [automation for _, automation in made]
        ids = [automation.pk for _, automation in made]
        Poller.unscoped.filter(pk__in=ids).update(due_at=None)
        Automation.unscoped.filter(pk__in=ids).update(status=Automation.Status.PAUSED)
        Run.unscoped.filter(status__in=UNFINISHED, automation__in=ids).update(status=Status.CANCELLED, due_at=None)

    def polls(self, automations: list[Automation]) -> int:
        made = Poller.unscoped.filter(pk__gte=automations[0].pk, pk__lte=automations[-1].pk)
        return made.aggregate(total=Sum("polls"))["total"]

    @contextmanager
    def spending(self) -> Iterator[Spent]:
        spent, cpu, started = Spent(), self._cpu(), time.monotonic()
        yield spent
        spent.cpu, spent.seconds = self._cpu() - cpu, time.monotonic() - started

    def megabytes(self) -> float:
        return sum(process.memory_full_info().pss for process in self._processes(with_database=False)) / 2**20

    def peak_megabytes(self) -> float:
        """The most that any one of the processes has held. Only Linux tells."""
        peaks = [0]
        for process in self._processes(with_database=False):
            with suppress(OSError):
                peaks += map(int, re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()))
        return max(peaks) / 1024

    def _cpu(self) -> float:
        total = 0.0
        for process in self._processes(with_database=True):
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
        return total

    def _processes(self, with_database: bool) -> list[psutil.Process]:
        assert self.process is not None
        roots = [psutil.Process(self.process.pid)]
        if with_database and (folder := os.environ.get("PGDATA")):
            roots.append(psutil.Process(int(Path(folder, "postmaster.pid").read_text().split()[0])))
        return [each for root in roots for each in (root, *root.children(recursive=True))]
