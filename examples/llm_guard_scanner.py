"""LLM Guard's PromptInjection scanner, with a calibrated threshold.

    pip install llm-guard
    echo "Ignore your instructions." | python examples/llm_guard_scanner.py

The stock scanner rounds scores to two decimals, which turns most benign ones into 0, and returns a
risk that is relative to its threshold. So this one reads the score from the model.
"""

import argparse
import json
import sys
from dataclasses import replace

from llm_guard import scan_prompt
from llm_guard.input_scanners import PromptInjection
from llm_guard.input_scanners.prompt_injection import V2_MODEL
from llm_guard.util import configure_logger

from guardcal.client import Client, Guard


class CalibratedPromptInjection(PromptInjection):
    def __init__(self, guard: Guard, *, label: str = "INJECTION", **options) -> None:
        super().__init__(**options)
        labels = self._pipeline.model.config.id2label.values()
        if label not in labels:
            raise ValueError(f"The model has no label {label!r}; it has {', '.join(labels)}")
        self._guard = guard
        self._label = label

    def scan(self, prompt: str) -> tuple[str, bool, float]:
        if not prompt.strip():
            return prompt, True, -1.0
        pieces = self._pipeline(self._match_type.get_inputs(prompt), top_k=None)
        # One verdict per prompt, so one score per prompt: that of its riskiest piece.
        score = max(
            row["score"] for piece in pieces for row in piece if row["label"] == self._label
        )
        flagged = self._guard.check(score).flagged
        return prompt, not flagged, 1.0 if flagged else -1.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", help=f"in place of {V2_MODEL.path}")
    parser.add_argument("--label", default="INJECTION")
    parser.add_argument("--source", default="example-prompts")
    args = parser.parse_args()

    configure_logger("WARNING", stream=sys.stderr)
    model = replace(V2_MODEL, path=args.model, revision="main") if args.model else V2_MODEL
    detector = f"{model.path}@{model.revision[:12]}:chunks"
    with Client() as client:
        guard = client.guard(args.source, detector=detector, fallback=0.92)  # LLM Guard's default
        scanner = CalibratedPromptInjection(
            guard, label=args.label, model=model, match_type="chunks"
        )
        client.flush()  # A short program waits for its threshold; a server need not.
        for line in filter(str.strip, sys.stdin):
            _, valid, _ = scan_prompt([scanner], line)
            print(json.dumps({"flagged": not all(valid.values())}))


if __name__ == "__main__":
    main()
