from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0004_allows_language_model"),
        ("automations", "0005_draft_samples"),
    ]

    operations = [
        migrations.AddField(
            model_name="automation",
            name="drop_reason",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.AddField(
            model_name="automation",
            name="dropped_as",
            field=models.CharField(
                choices=[("refused", "Refused"), ("filtered", "Filtered")], db_default="", default="", max_length=10
            ),
        ),
        migrations.AddField(
            model_name="automation",
            name="dropped_count",
            field=models.IntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="automation",
            name="first_dropped_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="automation",
            name="last_dropped_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddIndex(
            model_name="automation",
            index=models.Index(
                condition=models.Q(("first_dropped_at__isnull", False)), fields=["id"], name="automations_dropping"
            ),
        ),
    ]
