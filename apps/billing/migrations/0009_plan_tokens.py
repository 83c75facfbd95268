"""Gives the built-in plans their allowance of tokens."""

from typing import Any

from django.db import migrations

TOKENS = {"free": 500_000, "starter": 5_000_000, "pro": 20_000_000, "business": 100_000_000}


def limit_plans(apps: Any, schema_editor: Any) -> None:
    for slug, tokens in TOKENS.items():
        apps.get_model("billing", "Plan").objects.filter(slug=slug).update(tokens=tokens)


class Migration(migrations.Migration):
    dependencies = [("billing", "0008_tokens")]
    operations = [migrations.RunPython(limit_plans, migrations.RunPython.noop)]
