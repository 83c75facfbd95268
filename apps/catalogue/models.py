"""The apps that accounts have imported."""

from functools import cached_property
from typing import Any

from django.db import models

from apps.accounts.tenancy import ScopedModel, TenantModel
from apps.catalogue.schema import MAX_OPERATION_ID
from apps.common import jsontext
from apps.common.ids import KeyField, id_field


class ImportedApp(TenantModel):
    """An account's own app. Importing it again makes a new row, so what was compiled from one id is never stale."""

    id = id_field("app")
    slug = models.CharField(max_length=64)
    source = models.BinaryField()
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["account", "slug"], name="one_app_of_a_slug")]

    def __str__(self) -> str:
        return self.slug

    @cached_property
    def definition(self) -> dict[str, Any]:
        return jsontext.loads(bytes(self.source))


class ImportedOperation(ScopedModel):
    """One event or action of an imported app, in a row of its own so that it can be read without the others."""

    account_lookup = "app__account"

    app = models.ForeignKey(ImportedApp, models.CASCADE, related_name="operations", db_index=False)
    kind = models.CharField(max_length=10)
    name = KeyField(max_length=MAX_OPERATION_ID)
    # What a search looks through, in lower case.
    words = models.TextField()
    source = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["app", "kind", "name"], name="one_operation_of_a_name")]

    @cached_property
    def definition(self) -> dict[str, Any]:
        return jsontext.loads(bytes(self.source))
