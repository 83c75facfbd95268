from decimal import Decimal

from django.core.validators import MinValueValidator
from django.db import models

from apps.accounts.models import Account
from apps.accounts.tenancy import ScopedModel, TenantModel
from apps.common.ids import KeyField, id_field


def _limit(help_text: str) -> models.PositiveIntegerField:
    return models.PositiveIntegerField(null=True, blank=True, help_text=f"{help_text} Empty means no limit.")


class Plan(models.Model):
    slug = models.SlugField(primary_key=True)
    name = models.CharField(max_length=50)
    price = models.DecimalField(
        max_digits=10,
        decimal_places=2,
        null=True,
        blank=True,
        validators=[MinValueValidator(Decimal("0.01"))],
        help_text="For a month. Empty means not for sale. After a change, run `pollwright setup_stripe`.",
    )
    min_interval = models.PositiveIntegerField(validators=[MinValueValidator(1)], help_text="Seconds between polls.")
    actions = _limit("Actions in a month.")
    automations = _limit("Automations in an account.")
    members = _limit("People in an account.")
    api_rate = _limit("API calls in a minute.")
    in_flight = _limit("Requests that an account has in flight at once, across all workers.")
    storage_mb = _limit("Megabytes that an account stores.")
    tokens = _limit("Tokens that the assistant's language model reads and writes in a month.")
    retention_days = models.PositiveIntegerField(help_text="How long finished runs are kept.")
    memory_size = models.PositiveIntegerField(default=10_000, help_text="Identities remembered for each source.")
    poll_cost = models.PositiveIntegerField(default=1, help_text="Actions that one poll costs.")

    def __str__(self) -> str:
        return self.name


class Subscription(ScopedModel):
    """An account's plan and its one meter. Whoever charges an action locks this row first."""

    account = models.OneToOneField(Account, models.CASCADE, primary_key=True)
    plan = models.ForeignKey(Plan, models.PROTECT)
    actions_override = models.PositiveBigIntegerField(null=True, blank=True, help_text="In place of the plan's.")
    overage_actions = models.PositiveBigIntegerField(default=0, help_text="Paid actions allowed beyond the allowance.")
    period_start = models.DateTimeField()
    period_end = models.DateTimeField()
    used = models.PositiveBigIntegerField(default=0)
    overage_used = models.PositiveBigIntegerField(default=0, db_default=0, help_text="The paid part of `used`.")
    exhausted_at = models.DateTimeField(null=True, blank=True, help_text="Since when actions have been refused.")
    holds_runs = models.BooleanField(db_default=False, help_text="Because of a suspension or a lack of storage.")
    measured_at = models.DateTimeField(null=True, blank=True, help_text="When its stored bytes were last measured.")
    storage_credit = models.PositiveBigIntegerField(
        db_default=0, editable=False, help_text="Bytes of history from a larger plan, which the limit leaves out."
    )

    class Meta:
        indexes = [
            models.Index(fields=["exhausted_at"], condition=models.Q(exhausted_at__isnull=False), name="exhausted"),
            models.Index(fields=["account"], condition=models.Q(holds_runs=True), name="holding_runs"),
        ]

    def __str__(self) -> str:
        return f"{self.account} on {self.plan}"

    @property
    def allowance(self) -> int | None:
        return self.plan.actions if self.actions_override is None else self.actions_override


class FormerRetention(TenantModel):
    """A longer retention that an account had until `ended_at`. It goes on protecting the runs made before then."""

    days = models.PositiveIntegerField()
    ended_at = models.DateTimeField()


class DailyUsage(TenantModel):
    """The meter broken down. A period's rows add up to its `used`, even after an automation is deleted."""

    pk = models.CompositePrimaryKey("account", "period_start", "automation_id", "day")
    account = models.ForeignKey(Account, models.CASCADE, related_name="+", db_index=False)
    period_start = models.DateTimeField()
    automation_id = KeyField()
    day = models.DateField()
    actions = models.PositiveBigIntegerField()


class TokenUsage(TenantModel):
    """What the assistant's language model has read and written in one period."""

    period_start = models.DateTimeField()
    tokens = models.PositiveBigIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["account", "period_start"], name="one_token_count_a_period")]


class StoredBytes(TenantModel):
    """A part of the count of an account's stored bytes.

    Each database connection adds to a row of its own, so counting takes no lock that another transaction wants.
    """

    pk = models.CompositePrimaryKey("account", "writer")
    account = models.ForeignKey(Account, models.CASCADE, related_name="+", db_index=False)
    writer = models.BigIntegerField()
    size = models.BigIntegerField()


class SentNotice(TenantModel):
    """An email that the owners have had. `occasion` tells one time that it was due from the next."""

    pk = models.CompositePrimaryKey("account", "kind", "occasion")
    account = models.ForeignKey(Account, models.CASCADE, related_name="+", db_index=False)
    kind = KeyField()
    occasion = KeyField(max_length=100)


class Withheld(models.TextChoices):
    """Why a subscription does not give its plan. A failed renewal is not among these: it has days of grace."""

    PENDING = "pending", "The first payment is on its way"
    DECLINED = "declined", "The first payment failed"
    REFUNDED = "refunded", "The payment was refunded"
    DISPUTED = "disputed", "A payment is disputed"
    CHARGED_BACK = "charged_back", "A payment was charged back"


# Nothing is left to pay or decide, so these end the subscription.
WITHHELD_FOR_GOOD = (Withheld.DECLINED, Withheld.REFUNDED, Withheld.CHARGED_BACK)


class Customer(ScopedModel):
    """What Stripe last said of an account, and the owner's spending cap."""

    account = models.OneToOneField(Account, models.CASCADE, primary_key=True)
    stripe_id = models.CharField(max_length=255, unique=True)
    is_missing = models.BooleanField(default=False, help_text="Deleted in Stripe, or unknown under this key.")
    subscription_id = models.CharField(max_length=255, blank=True, help_text="Empty when none is running.")
    paid_plan = models.ForeignKey(Plan, models.PROTECT, null=True, related_name="+")
    paid_price = models.DecimalField(max_digits=10, decimal_places=2, null=True, help_text="Of `paid_plan`.")
    next_plan = models.ForeignKey(Plan, models.PROTECT, null=True, related_name="+")
    # Only a change in this moves the account, so a plan that the operator has set by hand stays.
    granted_plan = models.ForeignKey(Plan, models.PROTECT, null=True, related_name="+")
    renews_at = models.DateTimeField(null=True)
    ends_at = models.DateTimeField(null=True)
    failing_since = models.DateTimeField(null=True)
    withheld = models.CharField(max_length=20, choices=Withheld, blank=True)
    withheld_since = models.DateTimeField(null=True)
    is_paused = models.BooleanField(default=False, help_text="Not charged, because of a suspension or a dispute.")
    overage_price = models.DecimalField(max_digits=15, decimal_places=6, null=True, help_text="For 1,000 actions.")
    spending_cap = models.DecimalField(max_digits=10, decimal_places=2, default=Decimal(0))
    # Fetches are numbered, so that a slow answer cannot overwrite a later one.
    fetches = models.PositiveBigIntegerField(default=0)
    applied_fetch = models.PositiveBigIntegerField(default=0)
    fetched_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.stripe_id


class Upgrade(TenantModel):
    """A move to a dearer plan within a period, and Stripe's invoice for the difference."""

    invoice_id = models.CharField(max_length=255)
    period_end = models.DateTimeField()
    old_plan = models.ForeignKey(Plan, models.PROTECT, related_name="+")
    old_price_id = models.CharField(max_length=255)
    plan = models.ForeignKey(Plan, models.PROTECT, related_name="+")
    price_id = models.CharField(max_length=255)
    is_applied = models.BooleanField(default=False)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        # Two requests at once must not both charge the difference.
        constraints = [models.UniqueConstraint(fields=["account", "period_end", "old_plan"], name="one_upgrade")]


class UnreportedOverage(TenantModel):
    """Paid actions that are in no report yet. Guarded by the meter's lock."""

    pk = models.CompositePrimaryKey("account", "period_end")
    account = models.ForeignKey(Account, models.CASCADE, related_name="+", db_index=False)
    period_end = models.DateTimeField()
    actions = models.PositiveBigIntegerField()


class OverageReport(TenantModel):
    """One meter event. Its id is the event's identifier, and its amount never changes."""

    id = id_field("use")
    period_end = models.DateTimeField()
    actions = models.PositiveBigIntegerField()
    in_doubt_since = models.DateTimeField(null=True)
    delivered = models.BooleanField(default=False)

    class Meta:
        indexes = [models.Index(fields=["account"], condition=models.Q(delivered=False), name="undelivered_overage")]
