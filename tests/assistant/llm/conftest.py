"""A scripted model on a loopback server, which the makers' own SDKs talk to."""

import json
from dataclasses import dataclass

import pytest

from tests.assistant.conftest import Chat
from tests.support.server import Answer, Server

# Nothing that the grammar can account for.
REQUEST = "Kindly sort out the wombat situation"
TOKENS_A_TURN = 1000
KEY = "the operator's key"


@dataclass
class Call:
    name: str
    arguments: object


def call(name, /, **arguments):
    return Call(name, arguments)


class ScriptedModel:
    """Each turn of `script` is text, calls, a raw Answer, or a function of the last result that gives one of these."""

    def __init__(self, server, api):
        self.server, self.api, self.script = server, api, []
        server.routes |= {"/v1/messages": self.answer, "/v1/chat/completions": self.answer}

    def will(self, *turns):
        self.script = list(turns)

    @property
    def sent(self):
        return "\n".join(json.dumps(request.json, ensure_ascii=False) for request in self.server.requests)

    @property
    def results(self):
        """The texts of the tools' results in the latest request."""
        messages = self.server.requests[-1].json["messages"]
        if self.api == "openai":
            return [message["content"] for message in messages if message["role"] == "tool"]
        blocks = [block for message in messages if isinstance(message["content"], list) for block in message["content"]]
        return [block["content"] for block in blocks if block["type"] == "tool_result"]

    def answer(self, request):
        turn = self.script.pop(0) if self.script else "That is all."
        if callable(turn):
            turn = turn(json.loads(self.results[-1]) if self.results else None)
        if isinstance(turn, Answer):
            return turn
        parts = turn if isinstance(turn, list) else [turn]
        text = "".join(part for part in parts if isinstance(part, str))
        calls = {
            f"call_{len(self.server.requests)}_{n}": part for n, part in enumerate(parts) if isinstance(part, Call)
        }
        return (anthropic_answer if self.api == "anthropic" else openai_answer)(text, calls)


def anthropic_answer(text, calls, stop_reason=None):
    content = [{"type": "thinking", "thinking": "Hm.", "signature": "signed"}]
    content += [{"type": "text", "text": text}] if text else []
    content += [
        {"type": "tool_use", "id": id, "name": each.name, "input": each.arguments} for id, each in calls.items()
    ]
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "small",
        "content": content,
        "stop_reason": stop_reason or ("tool_use" if calls else "end_turn"),
        "usage": {"input_tokens": 300, "cache_read_input_tokens": 600, "output_tokens": TOKENS_A_TURN - 900},
    }


def openai_answer(text, calls, stop_reason=None):
    message = {"role": "assistant", "content": text or None}
    for id, each in calls.items():
        arguments = each.arguments if isinstance(each.arguments, str) else json.dumps(each.arguments)
        described = {"id": id, "type": "function", "function": {"name": each.name, "arguments": arguments}}
        message.setdefault("tool_calls", []).append(described)
    choice = {"index": 0, "message": message, "finish_reason": stop_reason or ("tool_calls" if calls else "stop")}
    usage = {"prompt_tokens": 900, "completion_tokens": TOKENS_A_TURN - 900, "total_tokens": TOKENS_A_TURN}
    return {"id": "1", "object": "chat.completion", "created": 0, "model": "small", "choices": [choice], "usage": usage}


def configure(settings, api, url):
    settings.LLM_API, settings.LLM_MODEL, settings.LLM_KEY, settings.LLM_HOST = api, "small", KEY, "127.0.0.1"
    settings.LLM_URL = url if api == "anthropic" else f"{url}/v1"


@pytest.fixture
def model(request, settings):
    api = getattr(request, "param", "openai")
    with Server() as server:
        configure(settings, api, server.url)
        yield ScriptedModel(server, api)


through_both_sdks = pytest.mark.parametrize("model", ["anthropic", "openai"], indirect=True)


@pytest.fixture
def chat(api, flow):
    """About `flow`, which is published and has its baseline."""
    flow.create(name="Orders")
    flow.do("publish")
    flow.poll([{"id": 1}])
    return Chat(api, flow.id)


def edit(**changes):
    """The turn after get_automation."""

    def turn(read):
        return call(
            "edit_automation", automation=read["id"], draft_id=read["draft_id"], definition=read["definition"] | changes
        )

    return turn
