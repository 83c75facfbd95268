import pytest

from tests.support.driving import Flow

ORDERS = [
    {"id": 1, "status": "open", "total": 120, "signupDate": "2026-01-05"},
    {"id": 2, "status": "closed", "total": 8, "signupDate": "2026-02-01"},
]


class Chat:
    """One conversation through the API."""

    def __init__(self, api, automation=None):
        self.api, self.automation, self.conversation = api, automation, None

    def say(self, message):
        body = {"message": message, "automation": self.automation, "conversation": self.conversation}
        answer = self.api.post("/assistant", body)
        self.conversation = answer["conversation"]
        return answer

    def does(self, message):
        answer = self.say(message)
        assert answer["applied"], answer["reply"]
        return answer["reply"]

    def only_says(self, message):
        answer = self.say(message)
        assert not answer["applied"], answer["reply"]
        return answer["reply"]


def another(flow, name, url="/source"):
    other = Flow(flow.api, flow.server)
    other.create({"url": flow.server.url + url}, name=name)
    other.do("publish")
    return other


@pytest.fixture
def chat(api, flow):
    """About `flow`, which is published and has its baseline."""
    flow.create(schedule={"every": "20m"})
    flow.do("publish")
    flow.poll(ORDERS)
    return Chat(api, flow.id)
