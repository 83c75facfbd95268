from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("runs", "0016_answers")]
    operations = [migrations.RemoveField("run", "answer_to")]
