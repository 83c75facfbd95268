import os
from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from apps.automation_services.trial import Trial, compile_trigger, try_trigger
from apps.common import jsontext
from apps.common.documents import read_document
from apps.credentials.loading import LoadedCredentials
from apps.credentials.models import Secret
from apps.operations.as_code.client import KEY_VARIABLE, ApiClient
from apps.operations.management import base


class Command(base.Command):
    help = "Polls an automation file's trigger once and prints each record as a JSON line. Stores nothing."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument(
            "--secret",
            action="append",
            default=[],
            metavar="NAME[=VALUE]",
            help="The value of ${NAME.SECRET}. Without a value, it is read from the environment variable NAME.",
        )
        parser.add_argument(
            "--on-server",
            action="store_true",
            help="Has the server at POLLWRIGHT_URL poll, with the account's secrets. A connection implies it.",
        )

    def handle(self, *args: Any, file: Path, secret: list[str], on_server: bool, **options: Any) -> None:
        definition = read_document(base.read_file(file))
        compiled = None if on_server else compile_trigger(definition)
        if compiled is None or not compiled.poll_trigger or compiled.credential_refs.connections:
            trial = _try_on_server(definition, secret)
        else:
            trial = try_trigger(compiled, LoadedCredentials.holding([_secret(each) for each in secret]))
        for record in trial.records:
            self.stdout.write(jsontext.dumps(record).decode())
        for warning in trial.warnings:
            self.stderr.write(warning)
        if trial.error:
            raise CommandError(trial.error)


def _try_on_server(definition: Any, secrets: list[str]) -> Trial:
    reason = "Connections and imported apps stay on their server, so the server polls."
    if secrets:
        raise CommandError(f"{reason} It uses the account's secrets, and takes no --secret.")
    if KEY_VARIABLE not in os.environ:
        raise CommandError(f"{reason} Set POLLWRIGHT_URL and {KEY_VARIABLE}.")
    with ApiClient() as client:
        answer = client.post("/sources/try", definition)
    return Trial(answer["records"], answer["warnings"], answer["error"])


def _secret(option: str) -> Secret:
    name, has_value, value = option.partition("=")
    if not has_value and name not in os.environ:
        raise CommandError(f"The environment has no variable {name}.")
    return Secret(name=name, value=value if has_value else os.environ[name])
