from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("polling", "0012_source_problem_labels"),
    ]

    operations = [
        migrations.AddField(
            model_name="stagedevent",
            name="is_listed_in_reverse",
            field=models.BooleanField(default=False),
        ),
    ]
