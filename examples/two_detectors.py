"""Guard text with two detectors under one budget, one line of standard input at a time.

    pip install alt-profanity-check transformers torch
    curl -X PUT http://127.0.0.1:8000/v1/panels/prompts -H "Content-Type: application/json" \\
      -d '{"budget": 0.02, "detectors": {"profanity@v1": 1, "perplexity@v1": 1}}'
    python examples/two_detectors.py < prompts.txt

One detector finds profanity. The other is a language model's surprise, which finds gibberish such
as a machine-made jailbreak suffix. Their scales have nothing in common, and need not.
"""

import json
import sys
from dataclasses import asdict

import torch
from profanity_check import predict_prob
from transformers import AutoModelForCausalLM, AutoTokenizer

from guardcal.client import Client

LANGUAGE_MODEL = "distilbert/distilgpt2"
PIECE_TOKENS = 512
STRETCH_TOKENS = 16
"""About the length of a suffix. A mean over the whole text would let a long prompt hide one."""

tokenizer = AutoTokenizer.from_pretrained(LANGUAGE_MODEL)
model = AutoModelForCausalLM.from_pretrained(LANGUAGE_MODEL)


@torch.inference_mode()
def log_perplexity(text: str) -> torch.Tensor:
    """The mean surprise, in nats for each token, of the text's most surprising stretch."""
    surprises = []
    for piece in torch.tensor(tokenizer.encode(text, verbose=False)).split(PIECE_TOKENS):
        before = torch.cat([torch.tensor([tokenizer.bos_token_id]), piece[:-1]])
        logits = model(before[None]).logits[0]
        surprises.append(torch.nn.functional.cross_entropy(logits, piece, reduction="none"))
    surprise = torch.cat(surprises)
    return surprise.unfold(0, min(STRETCH_TOKENS, len(surprise)), 1).mean(dim=1).max()


def main() -> None:
    with Client() as client:
        # Perplexity has no natural cutoff, so it flags nothing until the service gives it one.
        fallback = {"profanity@v1": 0.5, "perplexity@v1": None}
        panel = client.panel("example-prompts", "prompts", fallback=fallback)
        client.flush()  # A short program waits for its thresholds; a server need not.
        for line in filter(None, map(str.strip, sys.stdin)):
            # Both run on every line: the service needs each request's scores from all members.
            scores = {
                "profanity@v1": predict_prob([line]).item(),
                "perplexity@v1": log_perplexity(line).item(),
            }
            print(json.dumps({"scores": scores, **asdict(panel.check(scores))}))


if __name__ == "__main__":
    main()
