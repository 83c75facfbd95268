"""The forms that lead to a new automation: from a source or a file."""

from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile

from apps.accounts.models import Account
from apps.common.documents import MAX_BYTES
from apps.credentials.models import Connection


class SourceForm(forms.Form):
    """A URL or curl command to inspect."""

    source = forms.CharField(
        label="URL or curl command",
        help_text="We send it once and show what it lists. Keys and tokens in it are stored as secrets.",
        widget=forms.Textarea({"rows": 3, "placeholder": "https://api.example.com/orders", "class": "font-monospace"}),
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
