from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from apps.common.wording import counted
from apps.operations.as_code.files import read_valid_files
from apps.operations.management import base


class Command(base.Command):
    help = "Checks automation files, with no server or database."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("paths", type=Path, nargs="+", metavar="PATH", help="A file, or a folder of them.")

    def handle(self, *args: Any, paths: list[Path], **options: Any) -> None:
        files = read_valid_files(paths)
        if not files:
            raise CommandError("There is no .yaml, .yml or .json file there.")
        self.stdout.write(f"Checked {counted(len(files), 'file')} and found no problem.")
