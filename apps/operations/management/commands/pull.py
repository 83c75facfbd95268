import os
from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from apps.automations.slugs import ending_of, id_ending, stand_in_slug, without_slug
from apps.common.documents import same_document
from apps.operations.as_code.client import ApiClient
from apps.operations.as_code.files import BadFiles, LocalFile, read_files, write_file
from apps.operations.management import base


class Command(base.Command):
    help = "Writes the automations of the account at POLLWRIGHT_URL as files."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("folder", type=Path)

    def handle(self, *args: Any, folder: Path, **options: Any) -> None:
        files, problems = read_files([folder] if folder.exists() else [])
        if problems:
            # It cannot be told whose file this is, and it may be someone's unfinished work.
            raise BadFiles(problems)
        # The settings keep new files private, which is right for the database and not for a working copy.
        os.umask(0o022)
        try:
            with ApiClient() as client:
                self._pull(client, folder, files)
        except OSError as error:
            raise CommandError(f"Cannot write {error.filename}: {error.strerror}.") from None

    def _pull(self, client: ApiClient, folder: Path, files: list[LocalFile]) -> None:
        automations = list(client.results("/automations"))
        folder.mkdir(parents=True, exist_ok=True)
        by_slug = {file.slug: file for file in files}
        by_ending = {ending_of(file.default_slug): file for file in files}
        without_automation = {file.path for file in files}
        written = 0
        for automation in reversed(automations):
            slug = automation["slug"]
            file = by_slug.get(slug) or by_ending.get(id_ending(automation["id"]))
            content = self._current_content(client, automation)
            if file:
                without_automation.discard(file.path)
                if same_document(content, without_slug(file.definition)):
                    continue
                path, slug = file.path, file.definition.get("slug")
            else:
                path = _free_path(folder, slug or stand_in_slug(automation["name"], automation["id"]))
            write_file(path, {"slug": slug} | content if slug else content, f"{client.url}/schema/automation.json")
            self.stdout.write(f"{path}: written")
            written += 1
        for path in sorted(without_automation):
            self.stderr.write(f"{path}: The server has no such automation, so `apply` would create it.")
        self.stdout.write(f"{written:,} written, {len(automations) - written:,} unchanged.")

    def _current_content(self, client: ApiClient, automation: dict[str, Any]) -> dict[str, Any]:
        """The published document, or the draft if there is none. It is what `apply` compares a file with."""
        if automation["version"] is None or not automation["has_unpublished_changes"]:
            return without_slug(automation["definition"])
        self.stderr.write(f"{automation['name']}: Its file has the published version, not the draft.")
        versions = client.results(f"/automations/{automation['id']}/versions")
        return next(version["definition"] for version in versions if version["number"] == automation["version"])


def _free_path(folder: Path, slug: str) -> Path:
    """A file of the same name may be there, and have another slug written in it."""
    path, number = folder / f"{slug}.yaml", 1
    while path.exists():
        number += 1
        path = folder / f"{slug}-{number}.yaml"
    return path
