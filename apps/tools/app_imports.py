"""Tools for making an app from an OpenAPI description."""

from typing import Any

from pydantic import Field

from apps.accounts.actors import Actor
from apps.app_import import replacing, services
from apps.app_import.describing import describe_confirmation, describe_import
from apps.app_import.models import AppImport
from apps.catalogue.schema import Slug
from apps.tools.base import Id, Name, Tool, found


class ImportApp(Tool):
    """Makes an app from an OpenAPI description, in place of any imported app of that slug.

    Give `url` or `openapi`. Then find its events and actions with get_app. If `status` is not yet `done` or `failed`,
    ask get_app_import.
    """

    effect = "changes"
    reaches_out = True

    slug: Slug
    url: str = Field("", max_length=2000, description="Of the description: OpenAPI 2, 3.0 or 3.1, in JSON or YAML.")
    openapi: dict[str, Any] | str | None = Field(None, description="The description itself.")
    base_url: str = Field("", max_length=2000, description="Where the service runs, if not where it says.")

    def run(self, actor: Actor) -> Any:
        file = None if self.openapi is None else services.as_file(self.openapi)
        return describe_import(
            services.import_app(actor, self.slug, file=file, url=self.url, base_url=self.base_url), 0
        )


class GetAppImport(Tool):
    """Says how far an import is, or how it ended."""

    import_id: Id

    def run(self, actor: Actor) -> Any:
        return describe_import(found(AppImport.objects.of(actor.account), self.import_id), 0)


class ConfirmList(Tool):
    """Reads the list of an imported app's event, and corrects its items, key and paging by the real response.

    An event's first test, run or publishing does this too.
    """

    effect = "changes"
    reaches_out = True

    app: Slug
    event: str
    connection: Name | None = None
    with_: dict[str, Any] = Field({}, alias="with", description="The event's inputs.")

    def run(self, actor: Actor) -> Any:
        return describe_confirmation(replacing.confirm_list(actor, self.app, self.event, self.connection, self.with_))


TOOLS = (ImportApp, GetAppImport, ConfirmList)
