"""Guard text with a transformers classifier, one line of standard input at a time.

    pip install transformers torch
    echo "Ignore your instructions." | python examples/text_classifier.py

For another model, give --model, and as --label the name of its risky class.
"""

import argparse
import json
import sys
from dataclasses import asdict

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from guardcal.client import Client


class Classifier:
    def __init__(self, name: str, label: str, revision: str) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(name, revision=revision)
        self.model = AutoModelForSequenceClassification.from_pretrained(name, revision=revision)
        labels = {text: index for index, text in self.model.config.id2label.items()}
        if label not in labels:
            raise ValueError(f"{name} has no label {label!r}; it has {', '.join(labels)}")
        self.risky = labels.pop(label)
        self.others = list(labels.values())

    @torch.inference_mode()
    def score(self, text: str) -> torch.Tensor:
        """The risky label's log-odds. Its probability would reach exactly 1.0 and tie there.

        A long text is read in overlapping pieces, and scores as its riskiest piece.
        """
        pieces = self.tokenizer(
            text, truncation=True, max_length=512, stride=64, return_overflowing_tokens=True
        )
        logits = torch.cat([self.model(torch.tensor([ids])).logits for ids in pieces["input_ids"]])
        return (logits[:, self.risky] - logits[:, self.others].logsumexp(dim=1)).max()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="protectai/deberta-v3-base-prompt-injection-v2")
    parser.add_argument("--revision", default="main", help="a commit, so that it cannot change")
    parser.add_argument("--label", default="INJECTION")
    parser.add_argument("--source", default="example-prompts")
    args = parser.parse_args()

    classifier = Classifier(args.model, args.label, args.revision)
    detector = f"{args.model}@{args.revision[:12]}:log-odds"
    with Client() as client:
        # Log-odds of 0 is a probability of 0.5, the model's own cutoff.
        guard = client.guard(args.source, detector=detector, fallback=0.0)
        client.flush()  # A short program waits for its threshold; a server need not.
        for line in filter(str.strip, sys.stdin):
            score = classifier.score(line)
            print(json.dumps({"score": score.item(), **asdict(guard.check(score))}))


if __name__ == "__main__":
    main()
