"""A backup is a data folder of its own, so restoring it is starting Pollwright on it."""

import os
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from django.conf import settings
from django.core.files.storage import storages
from django.db import connection

from apps.common.errors import Conflict
from apps.credentials.keyring import unwraps
from apps.credentials.models import DataKey
from apps.runs.file_storage import DurableFileSystemStorage
from apps.runs.models import StoredFile
from config import keys

DATABASE_FILE = "pollwright.sqlite3"


def back_up(folder: Path, *, with_key: bool) -> None:
    """The folder appears whole or not at all."""
    if connection.vendor != "sqlite":
        raise Conflict("This command is for SQLite. Back PostgreSQL up with pg_dump, and keep the secret key safe.")
    if folder.exists():
        raise Conflict(f"{folder} exists already. Name a new folder.")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent) as scratch:
            (draft := Path(scratch) / "backup").mkdir()
            _copy_database(draft / DATABASE_FILE)
            _copy_files(draft / DATABASE_FILE, draft / "files")
            if with_key:
                _check_key_opens(draft / DATABASE_FILE)
                with (draft / keys.KEY_FILE).open("w") as file:
                    print(settings.SECRET_KEY, end="", file=file, flush=True)
                    os.fsync(file.fileno())
            draft.rename(folder)
    except (OSError, sqlite3.Error) as error:
        raise Conflict(f"The backup could not be written: {error}") from None


def _copy_database(path: Path) -> None:
    connection.ensure_connection()
    with closing(sqlite3.connect(path)) as copy:
        # In one step, which reads one snapshot. In several, every write by a worker would start it again.
        connection.connection.backup(copy)
        if (verdict := copy.execute("PRAGMA quick_check").fetchone()[0]) != "ok":
            raise Conflict(f"The database is damaged, so no backup was kept: {verdict}")


def _copy_files(database: Path, folder: Path) -> None:
    """Those that the copy's runs use, if they are in the data folder. A file never changes, but it may be deleted."""
    if settings.FILES_URL:
        return
    with closing(sqlite3.connect(database)) as copy:
        table = StoredFile._meta.db_table
        # The database may be an earlier version's, which is backed up before an upgrade.
        if not copy.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [table]).fetchone():
            return
        rows = copy.execute(f"SELECT account_id, id FROM {table} WHERE delete_after IS NULL").fetchall()
    target = DurableFileSystemStorage(folder)
    for account_id, id in rows:
        name = StoredFile(account_id=account_id, id=id).storage_name
        with suppress(FileNotFoundError), storages["files"].open(name) as file:
            target.save(name, file)


def _check_key_opens(path: Path) -> None:
    with closing(sqlite3.connect(path)) as copy:
        wrapped_keys = [wrapped for [wrapped] in copy.execute(f"SELECT wrapped FROM {DataKey._meta.db_table}")]
    if not unwraps(settings.SECRET_KEY, wrapped_keys):
        raise Conflict("The secret key does not open this database, so no backup was kept. Let `rotate_keys` finish.")
