"""Making the database refuse some rows."""

from contextlib import contextmanager

from django.db import connection


@contextmanager
def refusing(change, table, condition):
    """Has the database refuse the rows that meet the condition."""
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            check = f"NOT ({condition.replace('NEW.', '')})"
            cursor.execute(f"ALTER TABLE {table} ADD CONSTRAINT refusal CHECK ({check}) NOT VALID")
            undo = f"ALTER TABLE {table} DROP CONSTRAINT refusal"
        else:
            action = "BEGIN SELECT RAISE(ABORT, 'refused'); END"
            cursor.execute(f"CREATE TRIGGER refusal BEFORE {change} ON {table} WHEN {condition} {action}")
            undo = "DROP TRIGGER refusal"
        try:
            yield
        finally:
            cursor.execute(undo)
