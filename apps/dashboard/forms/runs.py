"""The forms for runs: filtering, retrying, approving and replaying."""

from typing import Any

from django import forms

from apps.automations.models import Automation
from apps.common import jsontext
from apps.common.documents import plain
from apps.common.errors import Invalid
from apps.common.ids import PATTERN
from apps.dashboard.templatetags.ui import pretty_json
from apps.runs.create import read_events
from apps.runs.models import Run, Status, WaitingReason
from apps.runs.queries import RunQuery

MAX_EDITABLE_LENGTH = 100_000


class JsonField(forms.CharField):
    """A JSON value. Unlike Django's field, it keeps `{}` and `null` as values, and says where a mistake is."""

    widget = forms.Textarea({"class": "font-monospace", "rows": 8, "spellcheck": "false"})

    def clean(self, value: Any) -> Any:
        text = super().clean(value)
        try:
            return plain(jsontext.loads(text)) if text else None
        except Invalid as error:
            raise forms.ValidationError(str(error)) from None
        except (ValueError, RecursionError) as error:
            raise forms.ValidationError(f"This is not valid JSON. {error}.") from None


class RunFilterForm(forms.Form):
    """The filters of a list of runs. One control offers the statuses, and the waits that people look for."""

    status = forms.ChoiceField(
        choices=[
            *Status.choices,
            (WaitingReason.RETRY, "Waiting to retry"),
            (WaitingReason.VALUE, "Waiting for an answer"),
        ],
        required=False,
    )
    search = forms.CharField(max_length=200, required=False)
    before = forms.RegexField(f"^{PATTERN}$", required=False)

    def query(self, account_id: str, automation: Automation | None) -> RunQuery:
        chosen, before = self.cleaned_data["status"], self.cleaned_data["before"]
        if chosen in WaitingReason.values:
            return RunQuery(account_id, automation, waiting_reason=chosen, before=before)
        return RunQuery(account_id, automation, status=chosen, before=before)


class RetryForm(forms.Form):
    since = forms.DateTimeField(
        label="Only those that failed since",
        required=False,
        help_text="In the account’s time zone. Leave it empty to retry them all.",
        widget=forms.DateTimeInput({"type": "datetime-local"}),
    )


class ApproveForm(forms.Form):
    value = JsonField(initial='{"approved": true}', help_text="JSON, which becomes the value of the waiting step.")


class ReplayForm(forms.Form):
    record = JsonField(help_text="Edit it if you like. The first run keeps its own.")

    def __init__(self, data: Any, run: Run) -> None:
        shown = read_events([run], masked=True)[0].record
        super().__init__(data, initial={"record": pretty_json(shown)})
        if len(self.initial["record"]) > MAX_EDITABLE_LENGTH:
            del self.fields["record"]
