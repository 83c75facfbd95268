"""Tools for the values that `store` steps keep."""

from typing import Any, Literal

from pydantic import Field

from apps.accounts.actors import Actor
from apps.automation_services import stored_values
from apps.automations.models import Automation
from apps.common.paging import page_of
from apps.runs.models import MAX_STORE_KEY
from apps.tools.base import AutomationTool, Before, Limit


class _StoreTool(AutomationTool):
    scope: Literal["automation", "account"] = Field("automation", description="All automations share `account`.")


class ListStoredValues(_StoreTool):
    """The keys and values that an automation's `store` steps have kept, newest key first."""

    search: str = Field("", pattern=r"^[^\x00]*$", max_length=200, description="Text in the key.")
    limit: Limit = 50
    before: Before = None

    def run_on(self, actor: Actor, automation: Automation) -> dict[str, Any]:
        entries = stored_values.entries_of(automation, self.scope, self.search)
        page, next_page = page_of(entries, self.limit, self.before)
        return {"results": [stored_values.entry_as_data(entry) for entry in page], "next": next_page}


class DeleteStoredValue(_StoreTool):
    """Deletes one key from an automation's store."""

    effect = "destroys"

    key: str = Field(pattern=r"^[^\x00]+$", max_length=MAX_STORE_KEY)

    def run_on(self, actor: Actor, automation: Automation) -> dict[str, int]:
        return {"count": stored_values.delete_value(actor, automation, self.scope, self.key)}


class ClearStore(_StoreTool):
    """Deletes every key from an automation's store."""

    effect = "destroys"

    def run_on(self, actor: Actor, automation: Automation) -> dict[str, int]:
        return {"count": stored_values.clear(actor, automation, self.scope)}


TOOLS = (ListStoredValues, DeleteStoredValue, ClearStore)
