import os
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandError, CommandParser
from django.db import connection

from apps.operations.backups import back_up
from apps.operations.management import base


class Command(base.Command):
    help = "Copies the SQLite database, its key and its files into a new folder, while Pollwright runs or not."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("folder", type=Path)
        parser.add_argument("--without-key", action="store_true", help="Leave secret.key out, to keep it elsewhere.")

    def handle(self, *args: Any, folder: Path, without_key: bool, **options: Any) -> None:
        if connection.vendor == "sqlite" and not Path(connection.settings_dict["NAME"]).exists():
            raise CommandError(f"There is no database in {settings.DATA_DIR}. Check POLLWRIGHT_DATA_DIR.")
        with_key = not without_key and "POLLWRIGHT_SECRET_KEY" not in os.environ
        back_up(folder, with_key=with_key)
        note = "and the key that opens it" if with_key else "but not the secret key, which a restore needs"
        self.stdout.write(f"{folder} holds the database, {note}.")
