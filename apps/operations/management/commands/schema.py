import json
from typing import Any

from apps.automations.json_schema import document_schema
from apps.operations.management import base


class Command(base.Command):
    help = "Prints the JSON Schema of an automation file, for editors."

    def handle(self, *args: Any, **options: Any) -> None:
        self.stdout.write(json.dumps(document_schema(), indent=2))
