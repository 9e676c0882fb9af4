"""What runs inside a guardrail. It loads only the standard library.

with Client("http://localhost:8000") as client:
    guard = client.guard("support-chat", detector="prompt-guard-86m", fallback=0.003)
    if guard.check(score, group=user_id).flagged:
        ...
"""

from guardcal.client._client import Client
from guardcal.client._guard import Decision, Guard
from guardcal.client._queue import Stats

__all__ = ["Client", "Decision", "Guard", "Stats"]
