"""The base of every part of an automation's document, and errors that name their place in it."""

import operator
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce
from typing import Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    GetCoreSchemaHandler,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)
from pydantic_core import CoreSchema, ErrorDetails, InitErrorDetails, PydanticCustomError, core_schema

from apps.common.errors import Invalid
from apps.common.wording import did_you_mean

Place = Sequence[str | int]


class StrictModel(BaseModel):
    """An immutable model that refuses unknown keys, and suggests the key that was meant."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, data: Any, *, at: Place = ()) -> Self:
        """The validated model. Raises Invalid, keyed by dotted paths such as `steps.0.url`."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            fields = defaultdict(list)
            for problem in _own_problems(error):
                fields[".".join(map(str, (*at, *problem["loc"])))].append(_sentence(problem))
            raise Invalid(dict(fields)) from None

    @model_validator(mode="before")
    @classmethod
    def _suggest_known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict) or cls.model_config.get("extra") != "forbid":
            return data
        known = _keys_of(cls)
        problems = []
        for key in data:
            if key in known:
                continue
            if hint := did_you_mean(str(key).lower(), known):
                problems.append(((str(key),), f"Unknown key. {hint}"))
        if problems:
            raise misplaced(*problems)
        return data


@cache
def _keys_of(model: type[StrictModel]) -> frozenset[str]:
    return frozenset(field.alias or name for name, field in model.model_fields.items())


def misplaced(*problems: tuple[Place, str]) -> ValidationError:
    """An error for a validator to raise about places below the value that it checks."""
    details = [
        InitErrorDetails(type=PydanticCustomError("invalid", "{text}", {"text": text}), loc=tuple(place), input=None)
        for place, text in problems
    ]
    return ValidationError.from_exception_data("document", details)


def checked_by(parse: Callable[[Any], object]) -> AfterValidator:
    """Annotates a field that `parse` must take, and that keeps its value as it was written."""

    def check(value: Any) -> Any:
        parse(value)
        return value

    return AfterValidator(check)


def as_list(value: Any) -> Any:
    """A BeforeValidator for fields that take one value or a list."""
    return value if isinstance(value, list | tuple) else [value]


_PLAINER = {
    "extra_forbidden": "Unknown key.",
    "missing": "This field is required.",
    "model_type": "Expected an object with keys and values.",
    "too_long": "At most {max_length:,} are allowed.",
    "too_short": "Give at least {min_length:,}.",
    "tuple_type": "Expected a list.",
}


def _own_problems(error: ValidationError) -> list[ErrorDetails]:
    """The problems, without pydantic's "too short" for a list whose items are what is wrong."""
    problems = error.errors()
    above = {problem["loc"][:depth] for problem in problems for depth in range(len(problem["loc"]))}
    return [problem for problem in problems if problem["type"] != "too_short" or problem["loc"] not in above]


def _sentence(problem: ErrorDetails) -> str:
    plainer = _PLAINER.get(problem["type"], "").format_map(problem.get("ctx", {}))
    message = plainer or problem["msg"].removeprefix("Value error, ")
    if not message.endswith((".", "?")):
        message += "."
    return message


class OneOf:
    """Annotates a field whose `type` key picks its class. A tagged union would put the tag in error paths."""

    def __init__(self, classes: Callable[[], Mapping[str, type[StrictModel]]], default: str | None = None) -> None:
        self.classes, self.default = classes, default

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        union = handler.generate_schema(reduce(operator.or_, self.classes().values()))
        return core_schema.no_info_plain_validator_function(self._pick, json_schema_input_schema=union)

    def _pick(self, data: Any) -> StrictModel:
        if isinstance(data, StrictModel):
            return data
        if not isinstance(data, dict):
            raise ValueError(_PLAINER["model_type"])
        name = data.get("type", self.default)
        if not isinstance(name, str) or name not in self.classes():
            raise misplaced((("type",), f"Expected one of: {', '.join(self.classes())}."))
        return self.classes()[name].model_validate(data)


def one_or_many(item: Any) -> WrapValidator:
    """Annotates a tuple field that also takes a single item, whose errors then name the field and no index."""

    def validate(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        if isinstance(value, list | tuple):
            return handler(value)
        return validate_as_list_of_one(value, handler)

    return WrapValidator(validate, json_schema_input_type=item | list[item])


def validate_as_list_of_one(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    try:
        return handler([value])
    except ValidationError as error:
        raise misplaced(*((problem["loc"][1:], _sentence(problem)) for problem in _own_problems(error))) from None
