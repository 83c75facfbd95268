"""The forms that lead to a new automation: from a source, a template or a file."""

from copy import deepcopy
from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.forms.utils import pretty_name

from apps.accounts.models import Account
from apps.automations.gallery import GalleryTemplate, NeededConnection
from apps.common.documents import MAX_BYTES
from apps.credentials.models import Connection, Secret
from apps.dashboard.forms.credentials import CONNECTION_FORMS


class SourceForm(forms.Form):
    """A URL or curl command to inspect."""

    source = forms.CharField(
        label="URL or curl command",
        help_text="We send it once and show what it lists. Keys and tokens in it are stored as secrets.",
        widget=forms.Textarea(
            {"rows": 3, "placeholder": "https://api.example.com/orders", "class": "font-monospace", "autofocus": True}
        ),
    )
    connection = forms.ChoiceField(label="Sign in with", required=False)

    def __init__(self, account: Account, data: Any) -> None:
        super().__init__(data)
        names = Connection.objects.of(account).order_by("name").values_list("name", "name")
        if names:
            self.fields["connection"].choices = [("", "No connection"), *names]  # type: ignore[attr-defined]
        else:
            del self.fields["connection"]


class DraftForm(forms.Form):
    """The name for a proposed automation, with the signed proposal."""

    name = forms.CharField(max_length=200)
    proposal = forms.CharField(widget=forms.HiddenInput)


class TemplateForm(forms.Form):
    """A template's blanks, and those of its secrets and connections that the account does not have yet."""

    def __init__(self, account: Account, template: GalleryTemplate, data: Any) -> None:
        super().__init__(data)
        for blank in template.blanks:
            widget = forms.TextInput({"placeholder": blank.example})
            self.fields[blank.name] = forms.CharField(label=blank.label, max_length=2000, widget=widget)
        stored = set(Secret.objects.of(account).values_list("name", flat=True))
        self.missing_secrets = [each for each in template.secrets if each.name not in stored]
        for secret in self.missing_secrets:
            self.fields[secret.name] = forms.CharField(
                label=f"Secret {secret.name}",
                required=False,
                help_text=f"{secret.help} It is stored encrypted. You can also add it later, under Secrets.",
                widget=forms.PasswordInput({"autocomplete": "new-password"}),
            )
        connected = set(Connection.objects.of(account).values_list("name", flat=True))
        self.missing_connections = [each for each in template.connections if each.name not in connected]
        for connection in self.missing_connections:
            self._add_connection_fields(connection)

    def _add_connection_fields(self, connection: NeededConnection) -> None:
        given = {"name", "hosts", "refresh_token", *connection.settings, *CONNECTION_FORMS[connection.type].advanced}
        hint = f"{connection.help} You can also add the connection {connection.name} later, under Connections."
        for name, field in deepcopy(CONNECTION_FORMS[connection.type].base_fields).items():
            if name not in given:
                field.label = field.label or pretty_name(name)
                field.required = False
                # Only the first field says it.
                field.help_text, hint = hint, ""
                self.fields[f"{connection.name}.{name}"] = field

    def connection_document(self, connection: NeededConnection) -> dict[str, Any] | None:
        """The connection as its service takes it, or None if its fields were left empty."""
        start = f"{connection.name}."
        typed = {name.removeprefix(start): text for name, text in self.cleaned_data.items() if name.startswith(start)}
        if not any(typed.values()):
            return None
        given = {"name": connection.name, "type": connection.type, "hosts": list(connection.hosts)}
        return given | connection.settings | {name: text for name, text in typed.items() if text}


class ImportForm(forms.Form):
    """A file to import, uploaded or pasted."""

    file = forms.FileField(
        required=False, help_text="An Actionsflow workflow, a Graph Compose graph, or a file exported from Pollwright."
    )
    text = forms.CharField(
        label="Or paste it", required=False, strip=False, widget=forms.Textarea({"rows": 8, "class": "font-monospace"})
    )

    def clean(self) -> dict[str, Any]:
        if not self.errors and bool(self.cleaned_data["file"]) == bool(self.cleaned_data["text"].strip()):
            raise forms.ValidationError(
                f"Choose a file of up to {MAX_BYTES // 1024} KB or paste its text, one or the other."
            )
        return self.cleaned_data

    def content(self, limit: int) -> bytes:
        """The file or the text, read only far enough to tell that it is over the limit."""
        file: UploadedFile | None = self.cleaned_data["file"]
        if file:
            return file.read(limit + 1)
        return self.cleaned_data["text"].encode()
