"""What every tool has in common.

A tool's fields are its arguments, and its docstring is what the model reads. When the assistant asks a person whether
to go ahead, it quotes the docstring's first sentence, so that one says plainly what happens.
"""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any, ClassVar, Literal

from django.db.models import QuerySet
from pydantic import Field
from pydantic.alias_generators import to_snake
from pydantic.json_schema import GenerateJsonSchema

from apps.accounts.actors import Actor
from apps.automation_services.scheduling import with_next_fire
from apps.automation_services.serializers import automations_as_data
from apps.automations import slugs
from apps.automations.models import Automation
from apps.automations.queries import named
from apps.common.errors import ServiceError
from apps.common.ids import PATTERN
from apps.common.schema import StrictModel

Id = Annotated[str, Field(pattern=f"^{PATTERN}$")]
AutomationId = Annotated[
    str, Field(pattern=f"^{slugs.PATTERN}$", description="The automation's id or slug, from list_automations.")
]
Name = Annotated[str, Field(pattern=r"^[^\x00]+$", max_length=200)]
Limit = Annotated[int, Field(ge=1, le=200)]
Before = Annotated[Id | None, Field(description="The `next` of the previous page.")]


class _SchemaForModels(GenerateJsonSchema):
    """Leaves out what a model does not need. The arguments are still checked in full."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def str_schema(self, schema: Any) -> dict[str, Any]:
        # llama.cpp turns a pattern or a length into a grammar, and gives up on all of it if one is too large.
        return {"type": "string"}


class Tool(StrictModel):
    # `drafts` touches nothing that is live. `changes` takes effect at once. `destroys` cannot be taken back, which
    # includes running steps against other systems.
    effect: ClassVar[Literal["reads", "drafts", "changes", "destroys"]] = "reads"
    # Whether it sends a request to another server, or lets an automation do so.
    reaches_out: ClassVar[bool] = False

    @classmethod
    def tool_name(cls) -> str:
        return to_snake(cls.__name__)

    @classmethod
    def tool_title(cls) -> str:
        return cls.tool_name().replace("_", " ").capitalize()

    @classmethod
    def tool_description(cls) -> str:
        return " ".join((cls.__doc__ or "").split())

    @classmethod
    @cache
    def input_schema(cls) -> dict[str, Any]:
        schema = cls.model_json_schema(schema_generator=_SchemaForModels)
        del schema["title"], schema["description"]
        return schema

    def takes_effect(self, actor: Actor) -> bool:
        """Whether this call sends a request or changes anything but a draft."""
        return self.reaches_out or self.effect not in ("reads", "drafts")

    def subject(self, actor: Actor) -> Automation | None:
        """The automation that this call is about. Raises ServiceError."""
        return None

    @abstractmethod
    def run(self, actor: Actor) -> Any:
        """Text, or anything that has a JSON form. Raises ServiceError."""


class AutomationTool(Tool):
    automation: AutomationId

    def subject(self, actor: Actor) -> Automation:
        return automation_of(actor, self.automation)

    def run(self, actor: Actor) -> Any:
        return self.run_on(actor, self.subject(actor))

    @abstractmethod
    def run_on(self, actor: Actor, automation: Automation) -> Any: ...


def automation_of(actor: Actor, id_or_slug: str) -> Automation:
    automation = named(Automation.objects.of(actor.account), id_or_slug).first()
    if automation is None:
        raise ServiceError(f"This account has no automation with the id or slug {id_or_slug}.")
    return automation


def found(rows: QuerySet, value: str, field: str = "id") -> Any:
    row = rows.filter(**{field: value}).first()
    if row is None:
        raise ServiceError(f"This account has no {rows.model._meta.verbose_name} with the {field} {value}.")
    return row


def shown(actor: Actor, automation: Automation, notices: Sequence[str] = ()) -> dict[str, Any]:
    """As the API shows it, less the signing secret, which has no business in a model's context."""
    automation = found(with_next_fire(Automation.objects.of(actor.account)), automation.pk)
    [data] = automations_as_data(actor, [automation], notices)
    return {key: value for key, value in data.items() if key != "signing_secret"} | {"draft_id": automation.draft_id}
