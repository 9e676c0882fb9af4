"""Record the API docs' example replies from a real service, and rewrite the OpenAPI snapshot.

Run from the repository's root after changing a route: python -m scripts.record_api
"""

import csv
import json
import tempfile

from guardcal.web.app import create_api
from tests.support.needs import ROOT
from tests.support.server import Server

EXAMPLES = ROOT / "app/guardcal/web/api/reference/examples.json"
SNAPSHOT = ROOT / "docs/openapi.json"
SCORES = ROOT / "app/guardcal/runtime/demo_data/profanity.csv"

CHAT, FORUM = "/v1/sources/support-chat", "/v1/sources/forum"
CONTEXT = {"context": {"targetingKey": "support-chat"}}
BATCHES = [{"source": "support-chat", "scores": [0.0730258]}, {"source": "forum", "scores": []}]
CALLS = [
    ("get_threshold", f"{CHAT}/threshold", None),
    ("list_thresholds", "/v1/thresholds?source=support-chat", None),
    ("get_history", f"{CHAT}/history?limit=1", None),
    ("export_scores", f"{CHAT}/scores?limit=2", None),
    ("get_interval", f"{FORUM}/interval?threshold=0.5&by=language&daily_requests=40000", None),
    ("get_drift", f"{FORUM}/drift", None),
    ("list_alerts", "/v1/alerts?limit=1", None),
    ("list_sources", "/v1/sources?source=forum", None),
    ("get_review_sample", f"{CHAT}/review-sample?n=3", None),
    ("evaluate_flag", "/ofrep/v1/evaluate/flags/default", CONTEXT),
    ("evaluate_flags", "/ofrep/v1/evaluate/flags", CONTEXT),
    ("audit_transfer", "/v1/audits/transfer", {"detector": "default"}),
    ("get_rate", "/v1/rate?count=7&total=500&daily_requests=40000", None),
    ("compare", "/v1/rate/compare?count_a=7&total_a=500&count_b=11&total_b=500", None),
    ("plan_benign_samples", "/v1/plan/benign-samples", None),
    ("plan_precision", "/v1/plan/precision?rate=0.015&half_width=0.005", None),
    ("plan_attack_samples", "/v1/plan/attack-samples?discordance=0.05&n=629", None),
    ("plan_red_team", "/v1/plan/red-team?rate=0.05", None),
    ("post_scores", f"{CHAT}/scores", {"scores": [0.0730258, 0.0169643, 0.4563751]}),
    ("post_batches", "/v1/scores", {"batches": BATCHES}),
    ("remove_scores", "/v1/scores/remove", {"ids": ["en-7"], "dry_run": True}),
    ("change_policy", f"{CHAT}/policy", {"budget": 0.05}),
    ("get_policy", f"{CHAT}/policy", None),
    ("pin", f"{CHAT}/pin", {"threshold": 0.5, "note": "during the launch"}),
    ("unpin", f"{CHAT}/pin", None),
    ("accept_traffic", f"{FORUM}/baseline", None),
    ("list_events", "/v1/events?limit=2", None),
]


def load_scores(server):
    """English on both sources, and then German on one."""
    with SCORES.open() as file:
        scores = [
            {
                "score": float(row["score"]),
                "id": f"{row['language']}-{number}",
                "tags": {"language": row["language"]},
            }
            for number, row in enumerate(csv.DictReader(file))
        ]
    english, german = ([s for s in scores if s["tags"]["language"] == x] for x in ("en", "de"))
    server.stream("support-chat").post_in(500, english[:3000])
    server.stream("forum").post_in(500, english[3000:] + german)


def record(server):
    paths = server.call("GET", "/openapi.json")["paths"].values()
    methods = {op["operationId"]: method for path in paths for method, op in path.items()}
    return {
        name: server.http.request(methods[name], url, json=body).raise_for_status().json()
        for name, url, body in CALLS
    }


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(f"sqlite:///{folder}/guardcal.db", public_url="http://127.0.0.1:8000") as server,
    ):
        load_scores(server)
        EXAMPLES.write_text(json.dumps(record(server), indent=1) + "\n")
    SNAPSHOT.write_text(json.dumps(create_api().openapi(), indent=1) + "\n")


if __name__ == "__main__":
    main()
