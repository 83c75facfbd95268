"""The editor's state, rebuilt for each request from what the page posts."""

from contextlib import suppress
from functools import cached_property
from typing import Any

from django.http import QueryDict

from apps.accounts.actors import Actor
from apps.automation_services import lifecycle
from apps.automations.models import Automation
from apps.common.documents import plain, read_document, write_yaml
from apps.common.errors import Invalid
from apps.dashboard.editor.form import DocumentForm
from apps.dashboard.editor.form.inputs import as_in_browser
from apps.dashboard.editor.signed_state import sign, unsign

FORMS, YAML = "forms", "yaml"


class EditorState:
    """One person's unsaved edit of an automation, in the forms or as YAML."""

    def __init__(self, automation: Automation, posted: QueryDict, tab: str = FORMS) -> None:
        self.automation = automation
        self.draft_id = posted.get("draft") or automation.draft_id
        self.signed_samples = posted.get("samples", "")
        self.input = posted.get("input", "")
        if posted:
            self._open(unsign(posted.get("opened", "")), posted.get("tab", tab), posted)
        else:
            self._open(automation.definition, tab)

    def _open(self, definition: dict[str, Any], tab: str, posted: QueryDict | None = None) -> None:
        """Starts from this document, with what has been typed over it since."""
        self.opened = definition
        self.tab = YAML if tab == YAML else FORMS
        self.form = DocumentForm(definition, posted)
        self.yaml_errors: list[str] = []
        self.opening_yaml = write_yaml(definition) if self.tab == YAML else ""
        typed = posted or QueryDict()
        self.yaml = as_in_browser(typed.get("yaml", self.opening_yaml))

    @property
    def signed_opened(self) -> str:
        return sign(self.opened)

    @cached_property
    def samples(self) -> list[Any] | None:
        return unsign(self.signed_samples) if self.signed_samples else None

    def definition(self) -> dict[str, Any]:
        """The document as it stands, valid or not. Raises Invalid if it cannot be read at all."""
        if self.tab == FORMS:
            return plain(self.form.definition())
        if self.yaml == self.opening_yaml:
            return self.opened
        definition = read_document(self.yaml)
        if not isinstance(definition, dict):
            raise Invalid.at("", "An automation is a set of keys, such as `name`, `trigger` and `steps`.")
        return definition

    def best_guess(self) -> dict[str, Any]:
        """The document as far as it can be read, for previews, which go on while a field is half typed."""
        with suppress(Invalid):
            if self.tab == FORMS:
                return self.form.value
            return self.definition()
        return self.opened

    def test_input(self) -> Any:
        if not self.input.strip():
            return None
        try:
            return read_document(self.input)
        except Invalid as error:
            raise Invalid.at("", f"The test input cannot be read. {error}") from None

    @property
    def is_unsaved(self) -> bool:
        return self.has_errors or self.best_guess() != self.automation.definition

    @property
    def has_errors(self) -> bool:
        return bool(self.yaml_errors) or self.form.has_errors

    def switch_to(self, tab: str) -> None:
        self._open(self.definition(), tab)

    def save(self, actor: Actor) -> list[str]:
        """Saves the draft and returns its notices. Raises Conflict if someone else has saved since."""
        definition = self.definition()
        notices = lifecycle.save_draft(actor, self.automation, definition, replacing=self.draft_id)
        self.draft_id = self.automation.draft_id
        # Saving may have moved a token into a secret. Otherwise YAML is left as it was typed.
        saved = self.automation.definition
        if self.tab == FORMS or saved != definition:
            self._open(saved, self.tab)
        return notices

    def show_errors(self, error: Invalid) -> None:
        if self.tab == FORMS:
            self.form.show_errors(error)
        else:
            for path, messages in error.fields.items():
                prefix = f"`{path}`: " if path else ""
                self.yaml_errors += [prefix + message for message in messages]
