from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("operations", "0004_webhook_incidents"),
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
                    ("no_items", "No poll has found a record"),
                    ("empty_body", "The source gives no listing"),
                    ("missing_fields", "Records lack a field that is in use"),
                    ("overflow", "Records may have been missed"),
                    ("shared_key", "Records were passed over"),
                ],
                max_length=20,
            ),
        ),
    ]
