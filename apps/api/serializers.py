"""Polls and runs, as the API returns them."""

from rest_framework import serializers

from apps.api.views.base import AnyJson
from apps.polling.models import Poll
from apps.runs.models import HeldReason, Status, WaitingReason


class RejectionSerializer(serializers.Serializer):
    key = serializers.CharField(allow_blank=True)
    reason = serializers.CharField()


class PollSerializer(serializers.Serializer):
    id = serializers.CharField(help_text="The poll's ${SESSION_ID}.")
    started_at = serializers.DateTimeField()
    milliseconds = serializers.IntegerField()
    status_code = serializers.IntegerField(allow_null=True)
    result = serializers.ChoiceField(Poll.Result.choices)
    error = serializers.CharField(allow_null=True)
    warnings = serializers.ListField(child=serializers.CharField())
    baseline = serializers.BooleanField()
    records = serializers.IntegerField(help_text="How many the source listed.")
    fired = serializers.IntegerField(help_text="How many runs were made.")
    retried = serializers.IntegerField(help_text="How many failed runs it tried again.")
    rejected = serializers.IntegerField(help_text="How many the filter rejected.")
    rejections = RejectionSerializer(many=True, help_text="The first few of those.")
    body = serializers.CharField(allow_blank=True)
    truncated = serializers.BooleanField()


class RunSerializer(serializers.Serializer):
    id = serializers.CharField()
    automation = serializers.CharField()
    status = serializers.ChoiceField(Status.choices)
    held_reason = serializers.ChoiceField(HeldReason.choices, allow_null=True)
    waiting_reason = serializers.ChoiceField(WaitingReason.choices, allow_null=True)
    test = serializers.BooleanField()
    poll = serializers.CharField(allow_null=True)
    title = serializers.CharField(allow_null=True, help_text="The record's title or name, if it has one.")
    trigger = AnyJson()
    parent = serializers.DictField(  # type: ignore[assignment]  # Declared fields are taken off the class.
        allow_null=True, help_text="What the trigger's `each` listed for this record."
    )
    event = serializers.DictField()
    error = serializers.CharField(allow_null=True, help_text="Its last failure, also while it retries.")
    failing_since = serializers.DateTimeField(allow_null=True)
    replay_of = serializers.CharField(allow_null=True, help_text="The run that this one replays.")
    superseded_by = serializers.CharField(allow_null=True, help_text="The later run or replay that took its place.")
    actions = serializers.IntegerField()
    created_at = serializers.DateTimeField()
    due_at = serializers.DateTimeField(allow_null=True, help_text="When its wait ends.")
    finished_at = serializers.DateTimeField(allow_null=True)


class AttemptSerializer(serializers.Serializer):
    number = serializers.IntegerField()
    started_at = serializers.DateTimeField()
    seconds = serializers.FloatField()
    request = AnyJson()
    response = AnyJson()
    error = serializers.CharField(allow_null=True)


class StepStateSerializer(serializers.Serializer):
    id = serializers.CharField()
    type = serializers.CharField(allow_null=True)
    state = serializers.CharField()
    attempts = serializers.IntegerField()
    output = AnyJson()
    error = serializers.CharField(allow_null=True)
    name = serializers.CharField(allow_null=True)
    timed_out = serializers.BooleanField(help_text="A `poll` or `wait` step ran out of time.")
    status = serializers.IntegerField(allow_null=True)
    started_at = serializers.DateTimeField(allow_null=True)
    finished_at = serializers.DateTimeField(allow_null=True)
    due_at = serializers.DateTimeField(allow_null=True)
    log = AttemptSerializer(many=True)


class FileSerializer(serializers.Serializer):
    file = serializers.CharField(help_text="Its id, for `GET /files/{id}`.")
    name = serializers.CharField()
    content_type = serializers.CharField()
    size = serializers.IntegerField(help_text="In bytes.")
    sha256 = serializers.CharField()


class RunDetailSerializer(RunSerializer):
    replays = serializers.ListField(child=serializers.CharField())
    steps = StepStateSerializer(many=True)
    files = FileSerializer(many=True)


class CountSerializer(serializers.Serializer):
    count = serializers.IntegerField()
