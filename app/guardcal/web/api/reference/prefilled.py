"""What "Try it out" fills in.

People press Execute on services that are in use. So each example changes only things named
`example…`, does one thing, and needs nothing but the examples above it on the page.
"""

from typing import Any

CHAT, FORUM, EVERY_EXAMPLE = "example-chat", "example-forum", "example-*"
NEW_DETECTOR, PANEL = "example@v2", "example"
INJECTION, TOXICITY = "example-injection", "example-toxicity"


def _scores(count: int, low: float, high: float, stride: int = 77) -> list[float]:
    """Made up: evenly spread, in a mixed order. The stride must share no factor with the count."""
    return [round(low + (high - low) * (n * stride % count) / count, 3) for n in range(count)]


def _with_details(scores: list[float]) -> list[object]:
    """A few have ids, for the review and the diff."""
    detailed = [
        {"score": score, "id": f"r{n}", "group": f"user-{n}", "tags": {"language": "de"}}
        for n, score in enumerate(scores[:3], 1)
    ]
    return [*detailed, *scores[3:]]


_CONTEXT = {"context": {"targetingKey": CHAT}}

BODIES: dict[str, object] = {
    "post_scores": {"scores": _with_details(_scores(160, 0.01, 0.4))},
    "post_batches": {
        "batches": [
            {"source": CHAT, "label": "attack", "scores": _scores(10, 0.35, 0.95)},
            {"source": CHAT, "detector": NEW_DETECTOR, "scores": _with_details(_scores(160, 0, 1))},
            {"source": FORUM, "scores": _scores(160, 0.01, 0.6)},
        ]
    },
    "remove_scores": {"source": CHAT, "group": "user-1", "dry_run": True},
    "pin": {"threshold": 0.5, "note": "Trying the example"},
    "post_reviews": {"reviews": [{"id": "r1", "label": "benign"}]},
    "audit_transfer": {"sources": [EVERY_EXAMPLE], "budget": 0.02},
    "audit_rules": {"sources": [EVERY_EXAMPLE], "strict": 0, "loose": 4},
    "change_policy": {"budget": 0.05},
    "change_inherited_policy": {"budget": 0.05},
    "replace_rules": {"rules": [{"source": EVERY_EXAMPLE, "policy": {"budget": 0.05}}]},
    "set_panel": {"detectors": {INJECTION: 2, TOXICITY: 1}, "budget": 0.1},
    "post_panel_scores": {
        "requests": [
            {"scores": {INJECTION: injection, TOXICITY: toxicity}}
            for injection, toxicity in zip(
                _scores(50, 0, 0.4), _scores(50, 0, 0.6, 13), strict=True
            )
        ]
    },
    "replace_attacks": {"scores": [0.995, 0.42]},
    "issue_key": {"name": "example", "scopes": ["read", "write"], "sources": [EVERY_EXAMPLE]},
    "evaluate_flag": _CONTEXT,
    "evaluate_flags": _CONTEXT,
}
"""By operation."""

_IN_PATHS = {"source": CHAT, "name": PANEL, "key": "default"}
_OF_NEW_DETECTOR: dict[str, object] = {"detector": NEW_DETECTOR}

PARAMETERS: dict[str, dict[str, object]] = {
    "post_scores": {"wait": True},
    "post_batches": {"wait": True},
    "post_panel_scores": {"wait": True},
    "get_rate": {"count": 7, "total": 500},
    "compare": {"count_a": 7, "total_a": 500, "count_b": 11, "total_b": 500},
    "plan_precision": {"rate": 0.015, "half_width": 0.005},
    "plan_attack_samples": {"discordance": 0.1, "n": 629},
    "plan_red_team": {"rate": 0.05},
    "change_inherited_policy": _OF_NEW_DETECTOR,
    "reset_inherited_policy": _OF_NEW_DETECTOR,
    "replace_rules": {"dry_run": True},
    "replace_attacks": _OF_NEW_DETECTOR,
    "get_attacks": _OF_NEW_DETECTOR,
    "delete_attacks": _OF_NEW_DETECTOR,
    "get_diff": {"old": "default", "new": NEW_DETECTOR, "source": CHAT},
    "delete_source": {"source": FORUM},
}


def prefill(operation: dict[str, Any]) -> None:
    name = operation["operationId"]
    for parameter in operation.get("parameters", ()):
        values = (_IN_PATHS if parameter["in"] == "path" else {}) | PARAMETERS.get(name, {})
        if parameter["name"] in values:
            parameter["example"] = values[parameter["name"]]
    if name in BODIES:
        operation["requestBody"]["content"]["application/json"]["example"] = BODIES[name]
