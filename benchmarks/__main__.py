"""Runs the named benchmarks, or all, and prints Markdown tables.

For PostgreSQL, with its CPU counted: `python -m tests.support.postgres python -m benchmarks`.
"""

import os
import subprocess
import sys
import tempfile

import django

from benchmarks.standin import StandIn

# These set up what they need themselves.
SEPARATE = ("requests", "pages", "assistant")


def main(names: list[str]) -> None:
    standin, bystander = StandIn(), StandIn()
    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
    os.environ["POLLWRIGHT_ALLOWED_NETWORKS"] = "127.0.0.1/32"
    django.setup()
    from apps.operations.database import prepare_database
    from benchmarks import (
        app_parts,
        as_code,
        digests,
        interfaces,
        openapi,
        polls,
        runs,
        sharing,
        signatures,
        sources,
        store_and_files,
    )
    from benchmarks.rig import Rig

    benchmarks = {
        "waiting": runs.waiting,
        "commands": interfaces.commands,
        "as_code": as_code.main,
        "openapi": openapi.main,
        "api": interfaces.api,
        "polls": polls.main,
        "sources": sources.main,
        "runs": runs.main,
        "apps": app_parts.main,
        "signatures": signatures.main,
        "store": store_and_files.store,
        "files": store_and_files.files,
        "digests": digests.main,
        "fairness": sharing.fairness,
        "workers": sharing.workers,
    }
    if unknown := set(names) - {*benchmarks, *SEPARATE}:
        sys.exit(f"There is no benchmark {unknown.pop()}. Choose from: {', '.join([*benchmarks, *SEPARATE])}.")
    prepare_database()
    rig = Rig(standin, bystander)
    for name in names or [*benchmarks, *SEPARATE]:
        if name in SEPARATE:
            subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
            continue
        try:
            rig.start()
            benchmarks[name](rig)
        finally:
            rig.stop()


with tempfile.TemporaryDirectory(prefix="pollwright-bench-") as folder:
    os.environ["POLLWRIGHT_DATA_DIR"] = folder
    main(sys.argv[1:])
