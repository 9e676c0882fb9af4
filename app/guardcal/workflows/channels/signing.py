"""Secrets and signatures, as Standard Webhooks describes them."""

import base64
import hmac
from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, SecretStr

SHORTEST_KEY_BYTES = 24


def signing_key(secret: SecretStr | None) -> bytes | None:
    try:
        encoded = secret.get_secret_value().removeprefix("whsec_") if secret else ""
        return base64.b64decode(encoded, validate=True) or None
    except ValueError:
        return None


def _decodable(secret: SecretStr) -> SecretStr:
    if secret and not signing_key(secret):
        raise ValueError("must be whsec_ followed by base64")
    return secret


SigningSecret = Annotated[SecretStr, AfterValidator(_decodable)]


def signed_headers(key: bytes | None, message_id: str, body: str, now: datetime) -> dict[str, str]:
    timestamp = str(int(now.timestamp()))
    headers = {"webhook-id": message_id, "webhook-timestamp": timestamp}
    if key:
        signature = hmac.digest(key, f"{message_id}.{timestamp}.{body}".encode(), "sha256")
        headers["webhook-signature"] = f"v1,{base64.b64encode(signature).decode()}"
    return headers
