"""A run keeps a list of values for its `wait` steps, where it kept one."""

from typing import Any

import msgspec
from django.db import migrations


def put_in_lists(apps: Any, schema_editor: Any) -> None:
    runs = apps.get_model("runs", "Run")._base_manager
    for id in list(runs.filter(answers__isnull=False).values_list("pk", flat=True)):
        value = runs.values_list("answers", flat=True).get(pk=id)
        answer = {"id": id, "to": None, "packed_value": bytes(value)}
        runs.filter(pk=id).update(answers=msgspec.msgpack.encode([answer]))


class Migration(migrations.Migration):
    dependencies = [("runs", "0014_file_keys")]
    operations = [
        migrations.RenameField("run", "answer", "answers"),
        migrations.RunPython(put_in_lists, migrations.RunPython.noop),
    ]
