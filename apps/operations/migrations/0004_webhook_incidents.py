from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("operations", "0003_stalled_incidents"),
    ]

    operations = [
        migrations.AlterField(
            model_name="incident",
            name="kind",
            field=models.CharField(
                choices=[
                    ("polls", "Polls"),
                    ("runs", "Runs"),
                    ("connection", "Connection"),
                    ("flood", "Flood"),
                    ("silence", "Silence"),
                    ("stalled", "Stalled"),
                    ("webhooks", "Webhooks"),
                ],
                max_length=10,
            ),
        ),
    ]
