import json
import subprocess

import jsonschema_rs

from guardcal.web.app import create_api
from tests.support.needs import ROOT
from tests.support.server import GUARDCAL

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]


def test_the_schema_is_the_checked_in_snapshot():
    """After `python -m scripts.record_api`, the snapshot's diff may add but never take away."""
    assert create_api().openapi() == json.loads((ROOT / "docs/openapi.json").read_bytes())


def test_every_example_reply_fits_its_schema():
    schema = create_api().openapi()
    replies = [
        media
        for path in schema["paths"].values()
        for operation in path.values()
        for media in operation["responses"].get("200", {}).get("content", {}).values()
        if "example" in media
    ]
    assert len(replies) > 20
    for media in replies:
        shape = media["schema"] | {"components": schema["components"]}
        jsonschema_rs.validate(shape, media["example"])


def test_schemathesis_finds_no_500_and_no_mismatch(start_server, new_database, tmp_path):
    """On Postgres, the stricter of the two about what it will store."""
    server = start_server(new_database("postgres"), admin_key="admin-key-for-tests")
    server.stream("fuzzed").post([{"score": i, "id": f"r{i}"} for i in range(500)])
    (tmp_path / "schemathesis.toml").write_text(
        # Most generated names would be a 404, so all but deletion go to a stream that exists.
        '[[operations]]\nexclude-operation-id = "delete_source"\n'
        'parameters = { "path.source" = "fuzzed", "query.detector" = "default" }\n'
    )
    command = [
        *(GUARDCAL.with_name("schemathesis"), "run", f"{server.url}/openapi.json"),
        *("--header", "Authorization: Bearer admin-key-for-tests", "--checks", ",".join(CHECKS)),
        *("--phases", "examples,fuzzing", "--max-examples", "12", "--seed", "1", "--no-shrink"),
        *("--suppress-health-check", "all"),
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Traceback" not in server.log
