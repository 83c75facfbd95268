"""The secret that signs an automation's webhooks."""

import base64
import hmac
import time
from collections.abc import Iterable
from typing import Any

from apps.accounts.actors import Actor
from apps.accounts.models import Role
from apps.automations.models import Automation, new_signing_secret
from apps.common.durations import DAY

OVERLAP = DAY


def signing_secrets(keys: dict[str, Any]) -> list[str]:
    """The secrets to sign with. After a rotation the old one signs too for a day, so receivers can change over."""
    secrets = [keys["signing_secret"]]
    if keys.get("previous_until", 0) > time.time():
        secrets.append(keys["previous_secret"])
    return secrets


def signature_headers(message_id: str, body: Iterable[bytes], secrets: list[str]) -> dict[str, str]:
    """The headers that sign a body, given in chunks, by the Standard Webhooks scheme."""
    now = int(time.time())
    keys = (base64.b64decode(each.removeprefix("whsec_")) for each in secrets)
    macs = [hmac.new(key, f"{message_id}.{now}.".encode(), "sha256") for key in keys]
    for chunk in body:
        for mac in macs:
            mac.update(chunk)
    signatures = ("v1," + base64.b64encode(mac.digest()).decode() for mac in macs)
    return {"webhook-id": message_id, "webhook-timestamp": str(now), "webhook-signature": " ".join(signatures)}


def rotate_signing_secret(actor: Actor, automation: Automation) -> None:
    actor.require(Role.EDITOR)
    automation.keys |= {
        "signing_secret": new_signing_secret(),
        "previous_secret": automation.keys["signing_secret"],
        "previous_until": time.time() + OVERLAP,
    }
    automation.save(update_fields=["keys"])
    actor.audit("rotated the signing secret of", automation)
