"""The forms under Manage account: its settings, members, API keys, MCP clients and alerts."""

from typing import Any

from django import forms

from apps.accounts.models import Member, Role
from apps.schedules.zones import DEFAULT_ZONE, zone_names

ROLES = (
    (Role.VIEWER, "Viewer: sees automations, polls and runs"),
    (Role.EDITOR, "Editor: also changes and runs them, and sets secrets"),
    (Role.OWNER, "Owner: also manages people, API keys and billing"),
)


def zone_field(*, detected: bool = False) -> forms.ChoiceField:
    return forms.ChoiceField(
        label="Time zone",
        choices=lambda: [(name, name.replace("_", " ")) for name in zone_names()],
        initial=DEFAULT_ZONE,
        help_text="Schedules run in this zone, and times are shown in it.",
        widget=forms.Select({"data-detect-zone": detected}),
    )


def role_field() -> forms.ChoiceField:
    return forms.ChoiceField(choices=ROLES, initial=Role.EDITOR, widget=forms.RadioSelect)


class AccountForm(forms.Form):
    name = forms.CharField(label="Account name", max_length=100)
    timezone = zone_field()


class NewAccountForm(AccountForm):
    timezone = zone_field(detected=True)


class DeletionForm(forms.Form):
    name = forms.CharField(label="Type the account's name to confirm", widget=forms.TextInput({"autocomplete": "off"}))

    def __init__(self, data: Any, account_name: str) -> None:
        super().__init__(data)
        self.account_name = account_name

    def clean_name(self) -> str:
        if self.cleaned_data["name"].split() != self.account_name.split():
            raise forms.ValidationError("That is not this account's name.")
        return self.account_name


class LoginDeletionForm(forms.Form):
    understood = forms.BooleanField(label="I understand that this cannot be undone")


class InvitationForm(forms.Form):
    email = forms.EmailField(max_length=254)
    role = role_field()


class RoleForm(forms.Form):
    role = role_field()


class ApiKeyForm(forms.Form):
    name = forms.CharField(max_length=100, help_text="What will use it. The audit log shows this name.")
    role = role_field()


class ConsentForm(forms.Form):
    """The account and the role that a person gives an MCP client."""

    ROLES = (
        (Role.VIEWER, "Viewer: sees automations, polls and runs, with their records"),
        (Role.EDITOR, "Editor: also changes, runs and deletes them"),
        (Role.OWNER, "Owner: also changes the account's name, time zone and alerts"),
    )

    def __init__(self, data: Any, memberships: list[Member], current: Member) -> None:
        super().__init__(data)
        self.members = {member.account_id: member for member in memberships}
        highest = max(Role.values.index(member.role) for member in memberships)
        self.fields["account"] = forms.ChoiceField(
            choices=[(member.account_id, member.account.name) for member in memberships], initial=current.account_id
        )
        self.fields["role"] = forms.ChoiceField(
            choices=self.ROLES[: highest + 1],
            initial=min(current.role, Role.EDITOR, key=Role.values.index),
            widget=forms.RadioSelect,
        )

    @property
    def member(self) -> Member:
        return self.members[self.cleaned_data["account"]]


class AlertsForm(forms.Form):
    email = forms.BooleanField(label="Email this account's owners", required=False)
    webhook_url = forms.CharField(
        label="Webhook URL",
        max_length=2000,
        required=False,
        help_text="Optional. Each alert is also posted here as JSON, with the message in its text field.",
        widget=forms.URLInput,
    )
