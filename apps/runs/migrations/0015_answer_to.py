from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0014_file_keys"),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="answer_to",
            field=models.TextField(null=True),
        ),
    ]
