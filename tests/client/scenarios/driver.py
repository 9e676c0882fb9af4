"""Works the Python client for the scenarios: a JSON call on each line in, a JSON result out."""

import dataclasses
import json
import logging
import sys

from guardcal.client import Client

warnings, checkers = [], []


class Collect(logging.Handler):
    def emit(self, record):
        warnings.append(record.getMessage())


def keep(checker):
    checkers.append(checker)
    return len(checkers) - 1


def main():
    logging.getLogger("guardcal.client").addHandler(Collect(logging.WARNING))
    client = Client(**json.loads(sys.argv[1]))
    calls = {
        "guard": lambda source, options: keep(client.guard(source, **options)),
        "panel": lambda source, name, options: keep(client.panel(source, name, **options)),
        "check": lambda which, scores, details: [
            checkers[which].check(score, **details) for score in scores
        ],
        "spread": lambda sources, scores: len(
            [client.guard(name, fallback=None).check(score) for name in sources for score in scores]
        ),
        "flush": client.flush,
        "close": client.close,
        "stats": client.stats,
        "warnings": lambda: warnings,
    }
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        try:
            reply = {"result": calls[name](*arguments)}
        except (TypeError, ValueError) as error:
            reply = {"error": str(error)}
        print(json.dumps(reply, default=dataclasses.asdict), flush=True)


if __name__ == "__main__":
    main()
