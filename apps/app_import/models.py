"""The record of an import, by which its progress is followed."""

from datetime import timedelta

from django.db import models
from django.utils import timezone

from apps.accounts.tenancy import TenantModel
from apps.common.ids import id_field

# Longer than any one download, or the saving of the largest app.
SILENT_WHEN_LOST = timedelta(minutes=3)


class AppImport(TenantModel):
    """One attempt to import a description. It is deleted after a day."""

    class Status(models.TextChoices):
        WAITING = "waiting", "Waiting for another import"
        FETCHING = "fetching", "Fetching the description"
        READING = "reading", "Reading the description"
        CONVERTING = "converting", "Making its events and actions"
        SAVING = "saving", "Saving the app"
        DONE = "done"
        FAILED = "failed"

    id = id_field("imp")
    slug = models.CharField(max_length=64)
    status = models.CharField(max_length=10, choices=Status, default=Status.WAITING)
    # Of the stage that `status` names.
    percent = models.PositiveSmallIntegerField(default=0)
    error = models.TextField(blank=True)
    # How many the description has, and how many of its events were given paging.
    operation_count = models.PositiveIntegerField(default=0)
    paged_count = models.PositiveIntegerField(default=0)
    warnings = models.JSONField(default=list)
    updated_at = models.DateTimeField(default=timezone.now)

    @property
    def is_over(self) -> bool:
        return self.status in (self.Status.DONE, self.Status.FAILED)

    @property
    def is_lost(self) -> bool:
        """Whether the process that worked on it has gone."""
        return not self.is_over and timezone.now() - self.updated_at > SILENT_WHEN_LOST
