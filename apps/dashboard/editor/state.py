"""The editor's state, rebuilt for each request from what the page posts.

The page holds the document as it was when the panel opened, and the panel's controls. Whatever draws another panel
first takes the typed values into the document.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

from django.http import QueryDict

from apps.accounts.actors import Actor
from apps.automation_services import lifecycle
from apps.automations.flow import Flow, all_steps, check_outline, loops_around
from apps.automations.models import Automation
from apps.automations.renaming import id_for, renamed, with_asker_renamed
from apps.catalogue.lookup import Catalogue
from apps.common.documents import plain, read_document, same_document, write_yaml
from apps.common.errors import Invalid
from apps.dashboard.editor.diagram import title_of
from apps.dashboard.editor.form import Form, document_form, step_form
from apps.dashboard.editor.form.base import Field
from apps.dashboard.editor.form.groups import Group
from apps.dashboard.editor.form.inputs import as_in_browser
from apps.dashboard.editor.form.specs import trigger_specs
from apps.dashboard.editor.signed_state import sign, unsign

Definition = dict[str, Any]

# What a panel shows, unless it is a step's place. The last three take arguments, as in `add 0 2`.
TRIGGER, SETTINGS, YAML, ADD, TRIGGERS, MOVE = "trigger", "settings", "yaml", "add", "triggers", "move"


class EditorState:
    """One person's unsaved edit of an automation."""

    def __init__(self, automation: Automation, posted: QueryDict, panel: str = TRIGGER) -> None:
        self.automation = automation
        self.catalogue = Catalogue(automation.account_id)
        self.search = as_in_browser(posted.get("search", ""))
        self.typed_sample = as_in_browser(posted.get("input", ""))
        self.draft_id = posted.get("draft") or automation.draft_id
        if posted:
            self.open(unsign(posted.get("opened", "")), posted.get("panel", panel), posted)
        else:
            self.open(automation.definition, panel)

    def open(self, definition: Definition, panel: str, posted: QueryDict | None = None) -> None:
        """Starts from this document, with what has been typed over it since. Raises Invalid if it has no flow."""
        check_shape(definition)
        posted = posted or QueryDict()
        self.__dict__.pop("_typed", None)
        self.opened = definition
        self.steps = dict(all_steps(definition.get("steps", [])))
        self.panel, *self.arguments = panel.split() or [TRIGGER]
        if self.panel not in (TRIGGER, SETTINGS, YAML, ADD, TRIGGERS, MOVE, *self.steps):
            self.panel = TRIGGER
        self.form = document_form(definition, posted, self.catalogue)
        self.step_form = self._step_form(posted) if self.panel in self.steps else None
        self.opening_yaml = write_yaml(definition) if self.panel == YAML else ""
        self.yaml = as_in_browser(posted.get("yaml", self.opening_yaml))

    def _step_form(self, posted: QueryDict) -> Form:
        flow, _, node = Flow(self.opened["steps"]).find(self.panel)
        others = {step["id"]: title_of(step) for step in self._list_around(self.opened) if step is not node.step}
        return step_form(node, flow, others, posted, self.catalogue)

    def _list_around(self, definition: Definition) -> list[dict[str, Any]]:
        """The list that the open step is in."""
        loops = loops_around(self.panel)
        return (dict(all_steps(definition["steps"]))[loops[-1]] if loops else definition)["steps"]

    @property
    def view(self) -> str:
        """The panel with its arguments, as `open` takes it."""
        return " ".join([self.panel, *self.arguments])

    @property
    def signed_opened(self) -> str:
        return sign(self.opened)

    @property
    def fields(self) -> list[Field]:
        """All that apply, in both forms."""
        return [field for form in (self.form, self.step_form) if form for field in form.walk()]

    def definition(self) -> Definition:
        """The document as it stands, valid or not. Raises Invalid if it cannot be read. A field says why itself."""
        definition = self._typed
        if any(field.errors for field in self.fields):
            raise Invalid({})
        return definition

    def best_guess(self) -> Definition:
        """The document as far as it can be read, for previews, which go on while a field is half typed."""
        with suppress(Invalid):
            return self._typed
        return self.opened

    @cached_property
    def _typed(self) -> Definition:
        if self.panel == YAML:
            definition = self.opened if self.yaml == self.opening_yaml else read_document(self.yaml)
        else:
            definition = plain(self.form.value)
            if self.step_form and self.step_form.changed:
                self._put_typed_step(definition, self.step_form)
        check_shape(definition)
        return plain(definition)

    def _put_typed_step(self, definition: Definition, form: Form) -> None:
        """Puts the open step in as it is typed. A new name gives it a new id, unless one is typed too."""
        steps = self._list_around(definition)
        old_id, typed = form.initial["id"], form.value
        new_id = typed.get("id", "")
        if not new_id or (form.fields["name"].changed and "name" in typed and new_id == old_id):
            taken = {step["id"] for step in self.steps.values()} - {old_id}
            new_id = id_for(str(typed.get("name", typed["type"])), taken)
        others = [step for step in steps if step["id"] != old_id]
        try:
            check_outline([*others, {"id": new_id, "type": typed["type"]}])
        except Invalid as error:
            form.fields["id"].errors = [message for messages in error.fields.values() for message in messages]
            new_id = old_id
        steps[:] = [typed | {"id": old_id} if step["id"] == old_id else step for step in steps]
        if new_id != old_id:
            steps[:] = renamed(steps, old_id, new_id)
            definition["steps"] = with_asker_renamed(definition["steps"], old_id, new_id)

    @property
    def left_out(self) -> list[str]:
        """The labels of the values that the panel opened with, and that a choice has since left out."""
        self.best_guess()
        return [label for field in self.fields if isinstance(field, Group) for label in field.left_out]

    @property
    def is_readable(self) -> bool:
        try:
            self.definition()
        except Invalid:
            return False
        return True

    @property
    def is_unsaved(self) -> bool:
        return not (self.is_readable and same_document(self.definition(), self.automation.definition))

    def show(self, panel: str) -> None:
        self.search = ""
        self.open(self.definition(), panel)

    def save(self, actor: Actor) -> list[str]:
        """Saves the draft and returns its notices. Raises Conflict if someone else has saved since."""
        definition = self.definition()
        notices = lifecycle.save_draft(actor, self.automation, definition, replacing=self.draft_id)
        self.draft_id = self.automation.draft_id
        # Saving may have moved a token into a secret. Otherwise YAML is left as it was typed.
        saved = self.automation.definition
        if self.panel != YAML or saved != definition:
            self.open(saved, self.view)
        return notices

    def field_at(self, path: str) -> tuple[Field, str] | None:
        """The field for a place and the rest of its path, if the open panel has it."""
        if panel_of(path, self.steps) != self.panel:
            return None
        if self.step_form:
            return self.step_form.locate(path.removeprefix(self.panel).removeprefix("."))
        return self.form.locate(path)


def panel_of(path: str, step_places: Iterable[str]) -> str:
    """The panel that has the field for a place in the document."""
    around = [place for place in step_places if f"{path}.".startswith(f"{place}.")]
    if around:
        return max(around, key=len)
    return TRIGGER if path.partition(".")[0] in ("trigger", "schedule") else SETTINGS


def check_shape(definition: Any) -> None:
    """Raises Invalid unless the document has enough of a shape to be drawn."""
    if not isinstance(definition, dict):
        raise Invalid.at("", "An automation is a set of keys, such as `name`, `trigger` and `steps`.")
    if not isinstance(definition.get("trigger"), dict):
        raise Invalid.at("trigger", "An automation needs a `trigger`, with keys such as `type` and `url`.")
    if definition["trigger"].get("type", "poll") not in list(trigger_specs()):
        raise Invalid.at("trigger.type", f"Expected one of: {', '.join(trigger_specs())}.")
    check_outline(definition.get("steps", []))
