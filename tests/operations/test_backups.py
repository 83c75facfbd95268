"""Restoring one is among the tests of the processes."""

from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.db import connection

sqlite_only = pytest.mark.skipif(connection.vendor != "sqlite", reason="The command is for SQLite.")


def back_up(*arguments):
    call_command("backup", *map(str, arguments), stdout=StringIO())


@sqlite_only
def test_the_key_can_be_left_out_and_nothing_is_overwritten(transactional_db, tmp_path):
    back_up(tmp_path / "monday", "--without-key")
    with pytest.raises(CommandError, match="exists already"):
        back_up(tmp_path / "monday")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["monday", "pollwright.sqlite3"]


@sqlite_only
def test_a_place_that_cannot_be_written_is_one_line(transactional_db, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(CommandError, match="could not be written"):
        back_up(tmp_path / "file" / "monday")


@pytest.mark.skipif(connection.vendor == "sqlite", reason="This is about PostgreSQL.")
def test_postgresql_is_sent_to_its_own_tool(tmp_path):
    with pytest.raises(CommandError, match="pg_dump"):
        back_up(tmp_path / "monday")


@sqlite_only
def test_the_files_of_runs_are_copied(transactional_db, tmp_path, flow, server, owner):
    server.routes["/logo"] = b"\x89PNG"
    [file] = flow.run_steps([{"id": "get", "type": "http", "url": f"{server.url}/logo"}])["files"]
    back_up(tmp_path / "monday")
    assert (tmp_path / "monday" / "files" / owner.account.pk / file["file"]).read_bytes() == b"\x89PNG"
