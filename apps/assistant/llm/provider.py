"""Asking the operator's language model, through whichever API it speaks."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from asgiref.sync import async_to_sync
from django.conf import settings
from django.utils.module_loading import import_string

from apps.common.errors import ServiceError
from apps.tools.base import Tool

logger = logging.getLogger(__name__)

MAX_OUTPUT_TOKENS = 8192
_PROVIDERS = {
    "anthropic": "apps.assistant.llm.anthropic_api.AnthropicProvider",
    "openai": "apps.assistant.llm.openai_api.OpenAIProvider",
}

# In the provider's own form, because what a model has written must go back to it unchanged. Both APIs take plain text
# as `{"role": …, "content": …}`.
Message = dict[str, Any]


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: Any


class ToolResult(NamedTuple):
    call_id: str
    text: str
    is_error: bool = False


@dataclass(frozen=True)
class Completion:
    """One answer of the model."""

    message: Message
    text: str
    calls: list[ToolCall]
    # Read and written together. None if the server does not say.
    tokens: int | None
    is_cut_off: bool


class Provider(ABC):
    """One maker's API, spoken through its SDK."""

    sdk_error: ClassVar[type[Exception]]

    def complete(self, system: str, messages: list[Message], tools: Sequence[type[Tool]], seconds: float) -> Completion:
        """Raises TimeoutError after `seconds`, which covers the SDK's own retries, and ServiceError."""

        async def in_time() -> Completion:
            async with asyncio.timeout(seconds):
                return await self.request(system, messages, tools)

        try:
            return async_to_sync(in_time)()
        # The SDKs do not check an answer's shape, and a server that only claims to be compatible may send anything.
        except (self.sdk_error, AttributeError, LookupError, TypeError, ValueError) as error:
            logger.error("The language model at %s failed: %.500r", settings.LLM_HOST, error)
            raise ServiceError("The language model did not answer. Try again, or tell the operator.") from None

    @abstractmethod
    async def request(self, system: str, messages: list[Message], tools: Sequence[type[Tool]]) -> Completion: ...

    @abstractmethod
    def result_messages(self, results: Sequence[ToolResult]) -> list[Message]:
        """The messages that answer all the calls of one completion."""


def configured_provider() -> Provider:
    return import_string(_PROVIDERS[settings.LLM_API])()
