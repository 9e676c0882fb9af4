"""Send harmless sentences, from Python's own help pages, to profanity_app.py.

Prints each new threshold that the app uses.
"""

import argparse
import random
import re
import time
from pydoc_data.topics import topics

import httpx


def sentences() -> list[str]:
    text = " ".join(" ".join(topics.values()).split())
    found = sorted(set(re.findall(r"[A-Z][a-z][A-Za-z ,]{30,200}\.", text)))
    random.Random(0).shuffle(found)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="such as http://127.0.0.1:8100/chat")
    parser.add_argument("--count", type=int, default=500)
    args = parser.parse_args()

    last = None
    with httpx.Client() as http:
        for sent, text in enumerate(sentences()[: args.count]):
            reply = http.post(args.url, json={"text": text}).json()
            if (current := (reply["status"], reply["threshold"])) != last:
                print(f"after {sent} messages:", *current)
                last = current
            time.sleep(0.025)


if __name__ == "__main__":
    main()
