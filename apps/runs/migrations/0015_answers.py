"""A run keeps a row for each value for its `wait` steps, where it kept one in a column."""

from typing import Any

import django.db.models.deletion
import django.db.models.manager
from django.db import migrations, models

import apps.common.ids


def move_values(apps: Any, schema_editor: Any) -> None:
    runs = apps.get_model("runs", "Run")._base_manager.filter(answer__isnull=False)
    answers = apps.get_model("runs", "Answer")._base_manager
    for id, value in runs.values_list("pk", "answer").iterator(chunk_size=20):
        answers.create(run_id=id, number=1, to="", value=value)
    runs.update(answers_given=1)


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0014_file_keys"),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="answers_given",
            field=models.PositiveIntegerField(db_default=0),
        ),
        migrations.CreateModel(
            name="Answer",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "run", "number", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                ("to", apps.common.ids.KeyField(max_length=500)),
                ("value", models.BinaryField()),
                (
                    "run",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="answers",
                        to="runs.run",
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["run", "to", "number"], name="answers_by_asker")],
            },
            managers=[
                ("unscoped", django.db.models.manager.Manager()),
            ],
        ),
        migrations.RunPython(move_values, migrations.RunPython.noop),
        migrations.RemoveField("run", "answer"),
    ]
