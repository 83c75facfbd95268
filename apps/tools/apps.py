"""Tools for the apps that triggers and steps can name."""

from typing import Any

from pydantic import Field

from apps.accounts.actors import Actor
from apps.automation_services import app_lists, imported_apps
from apps.catalogue.describing import LISTED_OPERATIONS, describe_app
from apps.catalogue.lookup import Catalogue
from apps.catalogue.schema import Kind, Slug
from apps.tools.base import Name, Tool


class ListApps(Tool):
    """Lists the apps that triggers and steps can name, such as github and slack."""

    search: str = ""

    def run(self, actor: Actor) -> Any:
        apps = (entry.app for entry in Catalogue(actor.account.pk).entries(self.search))
        return [{"slug": app.slug, "name": app.name, "summary": app.summary} for app in apps]


class GetApp(Tool):
    """Shows an app's events and actions, each with the inputs that its `with` takes and a sample record.

    It gives the first 50 of each. Use `search` to find others in an imported app.
    """

    app: Slug
    search: str = ""

    def run(self, actor: Actor) -> Any:
        return describe_app(Catalogue(actor.account.pk).get(self.app), self.search, LISTED_OPERATIONS)


class FetchChoices(Tool):
    """Asks an app's service for the values that an input can take, such as its channels or repositories.

    It is for inputs marked `x-has-choices`. Give `event` or `action`.
    """

    effect = "drafts"
    reaches_out = True

    app: Slug
    event: str | None = None
    action: str | None = None
    input: str
    connection: Name | None = None
    with_: dict[str, Any] = Field({}, alias="with", description="The inputs so far.")

    def run(self, actor: Actor) -> Any:
        kind, id = (Kind.ACTION, self.action) if self.action else (Kind.EVENT, self.event or "")
        choices = app_lists.fetch_choices(actor, self.app, kind, id, self.input, self.connection, self.with_)
        return [each._asdict() for each in choices]


class TryConnection(Tool):
    """Asks an app's service whether it accepts a connection."""

    effect = "drafts"
    reaches_out = True

    app: Slug
    connection: Name

    def run(self, actor: Actor) -> Any:
        return {"signed_in_as": app_lists.try_connection(actor, self.app, self.connection)}


class DeleteApp(Tool):
    """Deletes an imported app that no automation uses."""

    effect = "destroys"

    app: Slug

    def run(self, actor: Actor) -> Any:
        imported_apps.delete_app(actor, self.app)
        return "Deleted."


TOOLS = (ListApps, GetApp, FetchChoices, TryConnection, DeleteApp)
