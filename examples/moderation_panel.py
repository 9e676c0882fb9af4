"""Guard text with a moderation reply's 13 categories under one budget, a line of input at a time.

    curl -X PUT http://127.0.0.1:8000/v1/panels/omni-moderation-2024-09-26 \\
      -H "Content-Type: application/json" -d @examples/moderation_panel.json
    python examples/moderation_mock.py --port 8200 &
    seq 1500 | python examples/moderation_panel.py http://127.0.0.1:8200/v1

The first threshold takes about 1,000 lines. The API's key, if it needs one, is MODERATION_API_KEY.
"""

import argparse
import json
import os
import sys
from dataclasses import asdict

import httpx

from guardcal.client import Client

MODEL = "omni-moderation-2024-09-26"
"""Dated, and the panel's name too: `latest` would one day give other scores under the same name."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("url", help="where OpenAI's moderation API, or one like it, has its /v1")
    parser.add_argument("--source", default="example-moderation")
    args = parser.parse_args()

    key = os.environ.get("MODERATION_API_KEY")
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    with Client() as client, httpx.Client(base_url=args.url, headers=headers) as api:
        panel = client.panel(args.source, MODEL, fallback=None)
        client.flush()  # A short program waits for its thresholds; a server need not.
        for line in filter(None, map(str.strip, sys.stdin)):
            reply = api.post("/moderations", json={"model": MODEL, "input": line})
            [result] = reply.raise_for_status().json()["results"]
            decision = panel.check(result["category_scores"])
            # The API does not publish its own cutoffs, so its verdict serves as the fallback.
            blocked = result["flagged"] if decision.status == "fallback" else decision.flagged
            print(json.dumps({"blocked": blocked, **asdict(decision)}))


if __name__ == "__main__":
    main()
