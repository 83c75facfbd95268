from typing import Any, NamedTuple

from django.db import models

from apps.accounts.tenancy import ScopedModel, TenantModel
from apps.automations.models import Automation, Version
from apps.common.ids import KeyField, id_field
from apps.credentials.fields import EncryptedField


class Status(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    HELD = "held"
    SUCCEEDED = "succeeded"
    STOPPED = "stopped"
    FAILED = "failed"
    CANCELLED = "cancelled"


UNDER_WAY = (Status.QUEUED, Status.RUNNING, Status.WAITING)
UNFINISHED = (*UNDER_WAY, Status.HELD)
FINISHED = (Status.SUCCEEDED, Status.STOPPED, Status.FAILED, Status.CANCELLED)


class HeldReason(models.TextChoices):
    ALLOWANCE = "allowance"
    LIMIT = "limit"
    FLOOD = "flood"
    BATCH = "batch"
    SUSPENDED = "suspended"
    STORAGE = "storage"


class WaitingReason(models.TextChoices):
    RETRY = "retry", "Another attempt"
    TIMER = "timer", "A delay"
    JOB = "job", "A job"
    VALUE = "value", "A value"
    TURN = "turn", "An earlier run"
    RATE = "rate", "Its rate"


class Admission(models.TextChoices):
    """Why a run was queued ahead of its own time. Its waiting steps are then tried at once."""

    # With all the others of its automation, and like a new run as far as lanes go.
    RETRY = "retry"
    # It has waited for its turn, and goes ahead of a lane's queue.
    TURN = "turn"
    # It also passes an open circuit breaker.
    PROBE = "probe"
    # Someone asked for this very run, so only a `rate` holds it back.
    ASKED = "asked"


# The runs that a later run of the same record must wait for, or supersede.
IS_OPEN = models.Q(finished_at=None, is_sleeping=False) | models.Q(failing_since__isnull=False)


class Run(TenantModel):
    """One event on its way through the steps. The row holds the record, so the source need not list it again."""

    id = id_field("run")
    # Checking the automation is enough: it implies the account, and no version that a run uses is deleted before it.
    automation = models.ForeignKey(Automation, models.CASCADE, related_name="runs", db_index=False)
    account = models.ForeignKey(
        "accounts.Account", models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False
    )
    version = models.ForeignKey(Version, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)
    is_test = models.BooleanField(db_default=False)

    event_type = models.CharField(max_length=20)
    key = KeyField(max_length=200)
    # Names the URL that the event came from; empty if it came from no poll.
    origin = KeyField()
    poll_id = KeyField()
    payload = models.BinaryField()
    page_id = KeyField()
    # Its place in a chain of runs that start each other through webhooks.
    depth = models.PositiveSmallIntegerField(db_default=1)

    status = KeyField(max_length=10, choices=Status)
    held_reason = models.CharField(max_length=10, choices=HeldReason, blank=True)
    # Null unless the run is waiting. Optional columns are null where that keeps other runs out of an index.
    waiting_reason = models.CharField(max_length=10, choices=WaitingReason, null=True)  # noqa: DJ001
    # In a `delay`, `wait` or `poll` step, during which later runs of its record go ahead.
    is_sleeping = models.BooleanField(db_default=False)
    # The id of the earlier run or the lane that will wake it.
    blocked_by = KeyField(null=True)
    has_followers = models.BooleanField(db_default=False)
    admission = models.CharField(max_length=10, choices=Admission, db_default="")
    lease = KeyField(max_length=48, db_default="")
    # How many requests it may have in flight under that lease.
    request_slots = models.PositiveSmallIntegerField(db_default=1)
    due_at = models.DateTimeField(null=True)
    has_steps = models.BooleanField(db_default=False)
    actions = models.PositiveIntegerField(db_default=0)
    # How many values it has accepted for its `wait` steps, including those that they have taken.
    answers_given = models.PositiveIntegerField(db_default=0)
    # The last failure, for as long as the run has failed or is retrying.
    error = models.TextField(db_default="")
    # When its present series of failures began. Set while the run is retrying, or has failed and is not superseded.
    failing_since = models.DateTimeField(null=True)
    replay_of = KeyField(db_default="")
    # The later run or the replay that made this one obsolete. Only a retry of this very run sends it again.
    superseded_by = KeyField(db_default="")
    auto_retries = models.PositiveIntegerField(db_default=0)
    auto_retry_at = models.DateTimeField(null=True)
    created_at = models.DateTimeField()
    finished_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["status", "automation", "id"], name="runs_by_status"),
            models.Index(fields=["automation", "id"], name="runs_by_automation"),
            models.Index(fields=["account", "id"], name="runs_by_account"),
            models.Index(fields=["due_at"], condition=models.Q(due_at__isnull=False), name="runs_waiting"),
            models.Index(
                fields=["automation", "waiting_reason", "id"],
                condition=models.Q(waiting_reason__isnull=False),
                name="runs_by_waiting_reason",
            ),
            models.Index(fields=["replay_of"], condition=models.Q(replay_of__gt=""), name="runs_replays"),
            # It has all the columns that an automation's health is counted from, so that no row is read.
            models.Index(
                fields=["automation", "status", "failing_since", "due_at", "id", "is_test"],
                condition=models.Q(failing_since__isnull=False),
                name="runs_failing",
            ),
            models.Index(fields=["automation", "key", "id"], condition=IS_OPEN, name="runs_open_by_record"),
            models.Index(
                fields=["automation", "id"],
                condition=models.Q(waiting_reason__isnull=False, is_sleeping=False),
                name="runs_waiting_in_line",
            ),
            models.Index(
                fields=["blocked_by", "automation", "id"],
                condition=models.Q(blocked_by__isnull=False),
                name="runs_blocked",
            ),
            models.Index(
                fields=["automation", "auto_retry_at"],
                condition=models.Q(auto_retry_at__isnull=False),
                name="runs_to_auto_retry",
            ),
        ]


# The columns that end a wait.
AWAKE: dict[str, Any] = {"waiting_reason": None, "due_at": None, "is_sleeping": False, "blocked_by": None}


def woken(admission: str = "") -> dict[str, Any]:
    """The columns that queue a waiting run."""
    return {"status": Status.QUEUED, "admission": admission, **AWAKE}


class StepRecord(ScopedModel):
    """Where one step of a run stands: a packed `StepState`. Inside a loop its path is `loop/3/step`."""

    account_lookup = "run__account"

    pk = models.CompositePrimaryKey("run", "path")
    run = models.ForeignKey(Run, models.CASCADE, related_name="step_records", db_index=False, db_constraint=False)
    path = KeyField(max_length=500)
    is_settled = models.BooleanField(db_default=False)
    state = models.BinaryField()


class Answer(ScopedModel):
    """A value that a run keeps until a `wait` step takes it."""

    account_lookup = "run__account"

    pk = models.CompositePrimaryKey("run", "number")
    run = models.ForeignKey(Run, models.CASCADE, related_name="answers", db_index=False, db_constraint=False)
    number = models.PositiveIntegerField()
    # The path of the step whose resume URL it came to, or of the `wait` step itself. Empty if it is for any.
    to = KeyField(max_length=500)
    value = models.BinaryField()

    class Meta:
        indexes = [models.Index(fields=["run", "to", "number"], name="answers_by_asker")]


class Page(ScopedModel):
    """A response body that `include_body` adds to each of its records, stored once for all of them."""

    account_lookup = "automation__account"

    id = KeyField(primary_key=True)
    automation = models.ForeignKey(Automation, models.CASCADE, related_name="+")
    body = models.BinaryField()


class StoredFile(TenantModel):
    """A file that a step fetched or a webhook brought. Its bytes are in the `files` storage."""

    id = id_field("file")
    name = models.TextField()
    content_type = models.TextField()
    size = models.PositiveBigIntegerField()
    sha256 = models.CharField(max_length=64)
    # A file cannot be masked, so such a one is kept from people.
    holds_secret = models.BooleanField(default=False)
    # Such a file is stored encrypted, under this key of its own.
    key = EncryptedField(null=True)
    # Set while no run uses it.
    delete_after = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["delete_after"], condition=models.Q(delete_after__isnull=False), name="files_unused")
        ]

    @property
    def storage_name(self) -> str:
        return f"{self.account_id}/{self.pk}"


class RunFile(ScopedModel):
    """A run's right to a file. A replay or a batch shares the files of the events that it takes over."""

    account_lookup = "file__account"

    pk = models.CompositePrimaryKey("run", "file")
    # `files.release_files_of` deletes these rows, since it must know which files they led to.
    run = models.ForeignKey(Run, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)
    file = models.ForeignKey(StoredFile, models.CASCADE, related_name="uses")
    # The step that fetched it; empty if it came with the event.
    path = KeyField(max_length=500)


class StoreScope(models.TextChoices):
    AUTOMATION = "automation", "This automation"
    ACCOUNT = "account", "The whole account"


MAX_STORE_KEY = 1000


class StoreEntry(TenantModel):
    """A value that a `store` step has kept. Only inside the transaction that inserts it is a row without one."""

    # Of its owner and key.
    digest = KeyField(primary_key=True)
    # Orders a list of entries.
    id = KeyField(db_default="")
    # The automation or the account.
    owner_id = KeyField(db_default="")
    key = models.TextField(db_default="")
    value = models.BinaryField(null=True)
    updated_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["owner_id", "id"], name="store_by_owner"),
            models.Index(fields=["expires_at"], condition=models.Q(expires_at__isnull=False), name="store_expiring"),
        ]


class Timer(ScopedModel):
    """When a schedule trigger next fires, or a batch is next sent."""

    account_lookup = "automation__account"

    class Kind(models.TextChoices):
        SCHEDULE = "schedule"
        BATCH = "batch"

    automation = models.ForeignKey(Automation, models.CASCADE, related_name="timers", db_index=False)
    kind = models.CharField(max_length=10, choices=Kind)
    due_at = models.DateTimeField(db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["automation", "kind"], name="one_timer_of_a_kind")]


class WebhookKey(ScopedModel):
    """The `key` of an inbound webhook that started a run. It outlasts the run, so that a late repeat starts none."""

    account_lookup = "automation__account"

    pk = models.CompositePrimaryKey("automation", "digest")
    automation = models.ForeignKey(Automation, models.CASCADE, related_name="+", db_index=False)
    digest = KeyField(max_length=32)
    # Ids sort by time, so this also says when the key came.
    run_id = KeyField(db_index=True)
    deliveries = models.PositiveBigIntegerField()


class LaneKind(models.TextChoices):
    # A step's circuit breaker.
    FAILING = "failing"
    # A server's rate limit, as an origin, a step or a trigger has met it.
    LIMITED = "limited"
    # The `rate` of a step, a trigger or a connection.
    RATE = "rate"


class LaneKey(NamedTuple):
    """The columns that identify a lane."""

    id: str
    account_id: str
    owner_id: str


# How many runs must fail in a row before a breaker holds back retries, and before it holds back first tries too. The
# second is high, because a few records that fail by themselves look just like an outage.
FAILURES_TO_HOLD_RETRIES = 5
FAILURES_TO_HOLD_ALL = 25


class Lane(TenantModel):
    """What all workers know of a way out that is failing, limited or paced. Its times are seconds since the epoch."""

    # Its kind, and a digest of what it stands for.
    id = KeyField(primary_key=True)
    # The automation or, for an origin or a connection, the account.
    owner_id = KeyField(db_index=True)
    # In a row: the runs that have failed, for a breaker, or the pauses, for a limit.
    failures = models.PositiveIntegerField(db_default=0)
    since = models.FloatField(db_default=0)
    error = models.TextField(db_default="")
    paused_until = models.FloatField(db_default=0)
    interval = models.FloatField(db_default=0)
    last_sent_at = models.FloatField(db_default=0)
    # Zero if the breaker sends no probes.
    probe_at = models.FloatField(db_default=0)
    probes = models.PositiveIntegerField(db_default=0)
    # The run that was last probed, for a breaker, or last refused, for a limit.
    last_run_id = KeyField(db_default="")
    has_queue = models.BooleanField(db_default=False)
    # When it next lets a waiting run or poll through.
    release_at = models.FloatField(db_default=0)
    used_at = models.FloatField(db_default=0)
    due_at = models.DateTimeField(null=True, db_index=True)

    @property
    def kind(self) -> LaneKind:
        return LaneKind(self.pk.partition("_")[0])

    @property
    def key(self) -> LaneKey:
        return LaneKey(self.pk, self.account_id, self.owner_id)

    @property
    def is_tripped(self) -> bool:
        """Whether it is a breaker that holds runs back."""
        return self.kind == LaneKind.FAILING and self.failures >= FAILURES_TO_HOLD_RETRIES

    @property
    def is_healthy(self) -> bool:
        return not (self.failures or self.interval)

    @property
    def opens_at(self) -> float:
        """The earliest time for another request."""
        return max(self.paused_until, self.last_sent_at + self.interval)

    @property
    def next_turn_at(self) -> float:
        """When the next in its queue may go."""
        return self.probe_at if self.is_tripped else max(self.release_at, self.opens_at)


class LaneQueue(ScopedModel):
    """The place of one automation's runs, or of its poll, in the queue of a lane."""

    account_lookup = "lane__account"

    lane = models.ForeignKey(Lane, models.CASCADE, related_name="queue", db_index=False)
    automation = models.ForeignKey(Automation, models.CASCADE, related_name="+")
    is_poll = models.BooleanField()
    # The queue is in this order. Runs go to the back each time that some are let through.
    since = models.FloatField()
    # The poll's turn has come, and it has not taken it yet.
    is_called = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["lane", "automation", "is_poll"], name="one_place_in_a_lane")]
