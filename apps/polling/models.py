from django.db import models

from apps.accounts.tenancy import ScopedModel
from apps.automations.models import Automation
from apps.common.ids import KeyField

KEPT_POLLS = 50


class Poller(ScopedModel):
    """When an automation's trigger is next polled, and by whom just now. Narrow, because every poll writes it twice."""

    account_lookup = "account_id"

    automation = models.OneToOneField(Automation, models.CASCADE, primary_key=True)
    account_id = KeyField()
    # Empty while the automation is not active.
    due_at = models.DateTimeField(null=True)
    lease = KeyField(max_length=48, default="")
    # How many requests the poll may have in flight under that lease.
    request_slots = models.PositiveSmallIntegerField(db_default=1)
    # From Retry-After, or from backing off.
    not_before = models.DateTimeField(null=True)
    polls = models.PositiveBigIntegerField(default=0)
    bodies = models.PositiveBigIntegerField(default=0)
    body_digest = KeyField(default="")
    failures = models.PositiveIntegerField(default=0)
    failing_since = models.DateTimeField(null=True)
    # Whether runs may be held by `limit`.
    has_backlog = models.BooleanField(default=False)
    # Whether a poll has succeeded since the automation was made or reset.
    has_succeeded = models.BooleanField(default=False)
    is_taking_baseline = models.BooleanField(default=False)
    # When a poll last found an event.
    last_event_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [models.Index(fields=["lease", "due_at"], name="pollers_due")]


class Source(ScopedModel):
    """What is remembered about one URL, read in one way. Its id is a digest of both."""

    account_lookup = "automation__account"

    id = KeyField(primary_key=True)
    automation = models.ForeignKey(Automation, models.CASCADE, related_name="sources")
    # A packed `SourceState` and a packed `Listing`.
    state = models.BinaryField()
    listing = models.BinaryField()
    # Set once its version has been replaced, until that version has read it one last time.
    replaced_version_id = KeyField(db_default="")
    # Set when the connection that an app trigger reads it through is deleted: a digest of that one's base URL.
    former_base_url = KeyField(db_default="")
    # Under `each`: the source that lists the parents, and the key there of the parent whose records these are.
    parent_source = models.ForeignKey("self", models.CASCADE, null=True, related_name="+", db_constraint=False)
    parent_key = KeyField(max_length=200, db_default="")


class SourceProblem(ScopedModel):
    """Something that polls of a source have found amiss, although they succeeded. It may be as the owner means it."""

    account_lookup = "automation__account"

    class Kind(models.TextChoices):
        """The most pressing first. A label is the problem's message."""

        NO_ITEMS = "no_items", "No poll has found a record"
        EMPTY_BODY = "empty_body", "The source gives no listing"
        MISSING_FIELDS = "missing_fields", "Records lack a field that is in use"
        OVERFLOW = "overflow", "Records may have been missed"
        SHARED_KEY = "shared_key", "Records were passed over"

    pk = models.CompositePrimaryKey("source", "kind")
    source = models.ForeignKey(Source, models.CASCADE, related_name="+", db_index=False, db_constraint=False)
    kind = models.CharField(max_length=20, choices=Kind)
    automation = models.ForeignKey(Automation, models.CASCADE, related_name="+")
    cause = models.TextField()
    since = models.DateTimeField()
    # Empty for one that lasts until a poll finds it gone.
    until = models.DateTimeField(null=True)
    is_dismissed = models.BooleanField(default=False)


class Seen(ScopedModel):
    """An identity that a source has listed."""

    account_lookup = "source__automation__account"

    class How(models.TextChoices):
        BASELINE = "baseline"
        LISTED = "listed"
        REJECTED = "rejected"
        # The filter's last verdict, for `starts_matching` and `stops_matching`.
        MATCHING = "matching"
        UNMATCHED = "unmatched"

    pk = models.CompositePrimaryKey("source", "key")
    source = models.ForeignKey(Source, models.CASCADE, related_name="seen", db_index=False, db_constraint=False)
    key = KeyField(max_length=200)
    how = models.CharField(max_length=10, choices=How)
    # Why the filter rejected it.
    reason = models.TextField()
    seen_at = models.DateTimeField()
    # When it dropped out of the listing. The longest gone are forgotten first.
    left_at = models.DateTimeField(null=True)
    # Its last version, if it was rejected, or if an event or its hash depends on that.
    record = models.BinaryField(null=True)


class Poll(ScopedModel):
    """History is a ring: poll number n takes slot n % KEPT_POLLS, so there is never anything to prune."""

    account_lookup = "automation__account"

    class Result(models.TextChoices):
        SUCCESS = "success"
        NOT_MODIFIED = "not_modified"
        NOT_MATCHED = "not_matched"
        ERROR = "error"

    pk = models.CompositePrimaryKey("automation", "slot")
    automation = models.ForeignKey(Automation, models.CASCADE, related_name="polls", db_index=False)
    slot = models.PositiveSmallIntegerField()
    id = KeyField()
    started_at = models.DateTimeField()
    milliseconds = models.PositiveIntegerField()
    result = models.CharField(max_length=12, choices=Result)
    status_code = models.PositiveSmallIntegerField(null=True)
    baseline = models.BooleanField()
    records = models.PositiveIntegerField()
    fired = models.PositiveIntegerField()
    # The error, warnings and rejections, if there were any.
    diagnostics = models.BinaryField(null=True)
    body_slot = models.PositiveSmallIntegerField(null=True)
    truncated = models.BooleanField()


class PollBody(ScopedModel):
    """A second ring, which turns only when the body differs from the last. A poll adds one at most, so it suffices."""

    account_lookup = "automation__account"

    pk = models.CompositePrimaryKey("automation", "slot")
    automation = models.ForeignKey(Automation, models.CASCADE, related_name="+", db_index=False)
    slot = models.PositiveSmallIntegerField()
    body = models.BinaryField()


class StagedEvent(ScopedModel):
    """An event of a long poll, which gets its run once `sort` and `hold_above` can be applied to them all."""

    account_lookup = "automation__account"

    id = KeyField(primary_key=True)
    automation = models.ForeignKey(Automation, models.CASCADE, related_name="staged_events", db_index=False)
    event_type = models.CharField(max_length=20)
    key = KeyField(max_length=200)
    origin = KeyField()
    payload = models.BinaryField()
    page_id = KeyField()
    # As JSON, and masked.
    sort_value = models.BinaryField()
    is_listed_in_reverse = models.BooleanField(default=False)

    class Meta:
        indexes = [models.Index(fields=["automation", "id"], name="staged_events_in_order")]
