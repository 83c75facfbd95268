from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("polling", "0011_shared_key_problems"),
    ]

    operations = [
        migrations.AlterField(
            model_name="sourceproblem",
            name="kind",
            field=models.CharField(
                choices=[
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
