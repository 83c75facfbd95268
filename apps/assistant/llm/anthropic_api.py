"""Anthropic's Messages API."""

from collections.abc import Sequence
from typing import cast

import anthropic
from anthropic.types import MessageParam, ToolParam
from django.conf import settings

from apps.assistant.llm.provider import MAX_OUTPUT_TOKENS, Completion, Message, Provider, ToolCall, ToolResult
from apps.tools.base import Tool

_UNUSABLE_ENDINGS = ("max_tokens", "model_context_window_exceeded", "refusal", "schema_enforcement_failed")


class AnthropicProvider(Provider):
    sdk_error = anthropic.AnthropicError

    async def request(self, system: str, messages: list[Message], tools: Sequence[type[Tool]]) -> Completion:
        described = [
            ToolParam(name=tool.tool_name(), description=tool.tool_description(), input_schema=tool.input_schema())
            for tool in tools
        ]
        # The tools are the same for every message, and each turn begins with all of the last one.
        described[-1]["cache_control"] = {"type": "ephemeral"}
        async with anthropic.AsyncAnthropic(api_key=settings.LLM_KEY, base_url=settings.LLM_URL) as client:
            answer = await client.messages.create(
                model=settings.LLM_MODEL,
                max_tokens=MAX_OUTPUT_TOKENS,
                system=system,
                messages=cast(list[MessageParam], messages),
                tools=described,
                cache_control={"type": "ephemeral"},
            )
        usage = answer.usage
        cached = (usage.cache_creation_input_tokens or 0) + (usage.cache_read_input_tokens or 0)
        return Completion(
            message={"role": "assistant", "content": [block.to_dict() for block in answer.content]},
            text="".join(block.text for block in answer.content if block.type == "text"),
            calls=[ToolCall(block.id, block.name, block.input) for block in answer.content if block.type == "tool_use"],
            tokens=usage.input_tokens + cached + usage.output_tokens,
            is_cut_off=answer.stop_reason in _UNUSABLE_ENDINGS,
        )

    def result_messages(self, results: Sequence[ToolResult]) -> list[Message]:
        blocks = [
            {"type": "tool_result", "tool_use_id": result.call_id, "content": result.text, "is_error": result.is_error}
            for result in results
        ]
        return [{"role": "user", "content": blocks}]
