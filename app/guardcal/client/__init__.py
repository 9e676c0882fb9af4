"""What runs inside a guardrail. It loads only the standard library.

with Client("http://localhost:8000") as client:
    guard = client.guard("support-chat", detector="prompt-guard-86m", fallback=0.003)
    if guard.check(score, group=user_id).flagged:
        ...

Its imports are relative because `clients/python` ships these modules under another name.
"""

from ._client import Client
from ._guard import Decision, Guard
from ._panel import Panel, PanelDecision
from ._queue import Stats

__all__ = ["Client", "Decision", "Guard", "Panel", "PanelDecision", "Stats"]
