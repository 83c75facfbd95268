from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from apps.common import jsontext
from apps.common.durations import Duration
from apps.common.errors import ExecutionError
from apps.common.schema import misplaced
from apps.credentials.masking import secrets_in, unpack
from apps.expressions.coercion import as_number
from apps.expressions.templates import DataTemplate, Template, TemplateData
from apps.outbound.schema import Value
from apps.runs.models import MAX_STORE_KEY
from apps.runs.steps.base import BaseStep, Defer, Done, StepContext, without_secrets
from apps.runs.store import RESULT, StoreChange, StoreKey, as_json_number, read_values

MAX_VALUE_BYTES = 2**20


class StoreStep(BaseStep):
    """Remembers a value for later runs, or recalls one."""

    type: Literal["store"]
    op: Literal["get", "set", "add", "delete"]
    key: Value = Field(min_length=1)
    value: TemplateData = None
    ttl: Duration | None = Field(None, gt=0)
    scope: Literal["automation", "account"] = "automation"

    _no_secrets = field_validator("key", "value")(without_secrets)

    @model_validator(mode="after")
    def _keys_suit_the_op(self) -> Self:
        if self.op == "set" and self.value is None:
            raise misplaced((("value",), "`set` needs a value."))
        for name in ("value", "ttl"):
            if self.op in ("get", "delete") and getattr(self, name) is not None:
                raise misplaced(((name,), f"`{name}` is for `set` and `add`."))
        return self

    async def perform(self, context: StepContext) -> Done | Defer:
        if RESULT in context.state.memo:
            return Done(context.state.memo[RESULT])
        key = await self._key(context)
        if self.op == "get":
            return Done(await _read(key, context), is_repeatable=True)
        change = StoreChange(key, await self._value(context), adds=self.op == "add", ttl=self.ttl)
        size = len(jsontext.dumps(change.value))
        if size > MAX_VALUE_BYTES:
            raise ExecutionError(f"The value is larger than the limit of {MAX_VALUE_BYTES // 2**20} MB.")
        if context.run.claimed.is_test:
            result = context.run.test_values[key] = change.applied_to(await _read(key, context))
            return Done(result)
        if change.value is not None and not await context.run.has_room_for(size):
            return Defer(held=True)
        return Done(await context.run.change_store(context.path, change))

    async def _key(self, context: StepContext) -> StoreKey:
        key = jsontext.storable(await Template.parse(self.key).text(context.scope))
        if not key:
            raise ExecutionError("The key is empty. Check that the record has the field that `key` names.")
        if len(key) > MAX_STORE_KEY:
            raise ExecutionError(f"The key is longer than the limit of {MAX_STORE_KEY:,} characters. Use its $sha256.")
        if context.masker.text(key) != key:
            raise ExecutionError("The key holds a secret, which every member could read. Use its $sha256.")
        compiled = context.run.claimed.compiled
        return StoreKey(compiled.account_id if self.scope == "account" else compiled.automation_id, key)

    async def _value(self, context: StepContext) -> Any:
        if self.value is None:
            return 1 if self.op == "add" else None
        value = await DataTemplate.parse(self.value).value(context.scope)
        if self.op != "add":
            return value
        number = as_number(value)
        if number is None:
            raise ExecutionError("The value to add is not a number.")
        return as_json_number(number)


async def _read(key: StoreKey, context: StepContext) -> Any:
    if key in context.run.test_values:
        return context.run.test_values[key]
    packed = await context.run.batcher.submit(read_values, key)
    if packed is None:
        return None
    context.run.hide(list(secrets_in(packed)))
    return unpack(packed)
