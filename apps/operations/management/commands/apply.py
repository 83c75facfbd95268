from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from apps.common.errors import Invalid
from apps.operations.as_code.client import ApiClient
from apps.operations.as_code.files import BadFiles, LocalFile, read_valid_files
from apps.operations.management import base

# For each action: what it is called once it is done, and in a dry run.
WORDS = {
    "create": ("created", "to create"),
    "update": ("updated", "to update"),
    "pause": ("paused", "to pause"),
    "none": ("unchanged", "unchanged"),
}


class Command(base.Command):
    help = "Makes the server at POLLWRIGHT_URL match automation files, and publishes what changed."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("paths", type=Path, nargs="+", metavar="PATH", help="A file, or a folder of them.")
        parser.add_argument("--dry-run", action="store_true", help="Says what it would do, and changes nothing.")
        parser.add_argument(
            "--prune", action="store_true", help="Pauses what an earlier apply published and no file is for now."
        )

    def handle(self, *args: Any, paths: list[Path], dry_run: bool, prune: bool, **options: Any) -> None:
        files = read_valid_files(paths)
        if not files and not prune:
            raise CommandError("There is no .yaml, .yml or .json file there.")
        totals: Counter[str] = Counter()
        with ApiClient() as client:
            for change in _changes(client, files, dry_run=dry_run, prune=prune):
                outcome = "failed" if change["error"] else WORDS[change["action"]][dry_run]
                totals[outcome] += 1
                if change["action"] != "none":
                    self._show(change, outcome)
        summary = ", ".join(f"{count:,} {outcome}" for outcome, count in totals.items()) or "Nothing to do"
        if totals["failed"]:
            raise CommandError(f"{summary}.")
        self.stdout.write(f"{summary}. Nothing was changed." if dry_run else f"{summary}.")

    def _show(self, change: dict[str, Any], outcome: str) -> None:
        stays_paused = change["action"] == "update" and change["status"] == "paused"
        self.stdout.write(f"{change['slug']}: {outcome}{' (it stays paused)' if stays_paused else ''}")
        for line in filter(None, [change["error"], *change["notices"]]):
            self.stdout.write(f"  {line}")


def _changes(client: ApiClient, files: list[LocalFile], *, dry_run: bool, prune: bool) -> Iterator[dict[str, Any]]:
    """Each change once it is settled. The server works for a while in each call, so the rest is sent again."""
    while True:
        unsettled = set()
        for change in _send(client, files, dry_run=dry_run, prune=prune):
            if dry_run or change["done"] or change["error"]:
                yield change
            else:
                unsettled.add(change["slug"])
        if not unsettled:
            return
        # The first call has done all the pruning, and a later one lacks the files to judge by.
        files, prune = [file for file in files if file.slug in unsettled], False


def _send(client: ApiClient, files: list[LocalFile], **options: bool) -> list[dict[str, Any]]:
    entries = [{"default_slug": file.default_slug, "definition": file.definition} for file in files]
    try:
        return client.post("/automations/apply", {"files": entries} | options)["changes"]
    except Invalid as error:
        by_file: dict[int, dict[str, list[str]]] = defaultdict(dict)
        for path, messages in error.fields.items():
            index, _, place = path.partition(".")
            if not index.isdigit():
                raise
            by_file[int(index)][place] = messages
        raise BadFiles([each for index, fields in by_file.items() for each in files[index].problems(fields)]) from None
