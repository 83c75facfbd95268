"""How long `validate`, `apply` and `pull` take, with few files and with many."""

import os
import resource
import subprocess
import tempfile
from pathlib import Path

from apps.accounts.api_keys import issue_key
from apps.accounts.models import Role
from apps.common.documents import write_yaml
from benchmarks.rig import COMMAND, Rig, heading, show

SIZES = (10, 1000)


def main(rig: Rig) -> None:
    columns = [_times(rig, size) for size in SIZES]
    heading("Command: time (CPU of the command + the server)", *(f"{size:,} files" for size in SIZES))
    for name in columns[0]:
        show(name, *(column[name] for column in columns))


def _times(rig: Rig, size: int) -> dict[str, str]:
    key = issue_key(rig.account(), "Benchmark", Role.EDITOR)
    environment = os.environ | {"POLLWRIGHT_URL": rig.url, "POLLWRIGHT_API_KEY": key}

    def timed(*arguments: str | Path) -> str:
        cpu_before = _cpu_of_commands()
        with rig.spending() as server:
            subprocess.run([*COMMAND, *arguments], env=environment, capture_output=True, check=True)
        return f"{server.seconds:.1f} s ({_cpu_of_commands() - cpu_before:.1f} + {server.cpu:.1f})"

    def write(number: int, name: str) -> None:
        steps = [rig.post_step("as-code", f"step{each}") for each in range(3)]
        # A webhook trigger, so that the server's time is not that of a thousand first polls.
        document = {"name": name, "trigger": {"type": "webhook"}, "steps": steps}
        (folder / f"orders-{number}.yaml").write_text(write_yaml(document))

    with tempfile.TemporaryDirectory() as written, tempfile.TemporaryDirectory() as pulled:
        folder = Path(written)
        for number in range(size):
            write(number, f"Orders {number}")
        times = {
            "`validate`": timed("validate", folder),
            "`apply --dry-run`, all new": timed("apply", folder, "--dry-run"),
            "`apply`, all new": timed("apply", folder),
        }
        write(0, "Renamed")
        return times | {"`apply`, one changed": timed("apply", folder, "--prune"), "`pull`": timed("pull", pulled)}


def _cpu_of_commands() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
