from django.db import models

from apps.accounts.tenancy import TenantModel
from apps.common.ids import KeyField, id_field
from apps.credentials.fields import EncryptedField
from apps.polling.models import SourceProblem


class Incident(TenantModel):
    """One trouble with one automation or connection, from when it is first seen until a few days after it ends."""

    class Kind(models.TextChoices):
        POLLS = "polls"
        RUNS = "runs"
        CONNECTION = "connection"
        FLOOD = "flood"
        SILENCE = "silence"
        STALLED = "stalled"
        WEBHOOKS = "webhooks"

    class State(models.TextChoices):
        """What the owners were last told: nothing yet, that it began, or that it is over."""

        NEW = "new"
        OPEN = "open"
        OVER = "over"

    kind = models.CharField(max_length=20, choices=Kind.choices + SourceProblem.Kind.choices)
    subject_id = KeyField()
    state = models.CharField(max_length=4, choices=State, default=State.NEW, db_index=True)
    # Whether the owners are owed word of the next state.
    has_news = models.BooleanField(default=True)
    seen_at = models.DateTimeField()
    relapses = models.PositiveIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["kind", "subject_id"], name="one_incident_of_a_kind")]


class Alert(TenantModel):
    """One message to an account's owners. It is stored before it is sent, so that a crash cannot lose it."""

    id = id_field("alr")
    summary = models.CharField(max_length=300)
    content = models.JSONField()
    created_at = models.DateTimeField()
    owes_email = models.BooleanField()
    owes_webhook = models.BooleanField()
    due_at = models.DateTimeField(null=True, db_index=True)
    error = models.TextField(blank=True)


class AlertSettings(TenantModel):
    """Where an account's alerts go."""

    id = id_field("als")
    email = models.BooleanField(default=True)
    # A chat service's webhook URL is a credential.
    webhook_url = EncryptedField(default=str)
    signing_secret = EncryptedField(default=str)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["account"], name="one_alert_setting")]
