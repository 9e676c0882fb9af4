"""Answers on loopback in the shape of OpenAI's `POST /v1/moderations`, for moderation_panel.py.

It moderates nothing. A text gets made-up scores, always the same ones, that rise and fall together
and have a different scale in each category. Naming a category in the text raises that one's score.
"""

import argparse
import json
import math
import random
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PANEL = json.loads(Path(__file__).with_name("moderation_panel.json").read_text())


def moderate(text: str) -> dict:
    rng, scores = random.Random(text), {}
    shared = rng.gauss()
    for place, category in enumerate(PANEL["detectors"]):
        log_odds = -6 - place / 2 + shared + rng.gauss() + 10 * (category in text.split())
        scores[category] = 1 / (1 + math.exp(-log_odds))
    verdicts = {category: score > 0.5 for category, score in scores.items()}
    return {
        "flagged": any(verdicts.values()),
        "categories": verdicts,
        "category_scores": scores,
        "category_applied_input_types": {category: ["text"] for category in scores},
    }


class Moderations(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path != "/v1/moderations":
            return self.send_error(404)
        reply = {"id": f"modr-{uuid.uuid4().hex}", "model": request["model"]}
        body = json.dumps(reply | {"results": [moderate(request["input"])]}).encode()
        self.send_response_only(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
        return None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--port", type=int, default=8200)
    ThreadingHTTPServer(("127.0.0.1", parser.parse_args().port), Moderations).serve_forever()
