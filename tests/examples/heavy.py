"""The examples that need large libraries or a download. Collected only when named:

    EXAMPLE_PYTHON=/path/to/venv/bin/python pytest tests/examples/heavy.py -k litellm

The libraries' requirements conflict, so each needs an environment of its own.
"""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from ruamel.yaml import YAML

from tests.examples.programs import EXAMPLES, decisions, running, sentences
from tests.support.needs import ROOT
from tests.support.processes import free_port
from tests.support.server import environment, eventually

pytestmark = pytest.mark.timeout(900)

PYTHON = Path(os.environ.get("EXAMPLE_PYTHON", sys.executable))
SMALL_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
NO_CALLS_HOME = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "LITELLM_TELEMETRY_DISABLED": "true",
}


@pytest.fixture
def service(start_server, new_database):
    return start_server(new_database("sqlite"), admin_key="admin-key-for-tests")


@pytest.fixture
def env(service):
    settings = environment(url=service.url, api_key=service.new_key()["key"])
    return settings | NO_CALLS_HOME | {"PYTHONPATH": str(ROOT / "app"), "OMP_NUM_THREADS": "1"}


def only_stream(service):
    [record] = service.call("GET", "/v1/thresholds")["thresholds"]
    return service.stream(record["source"], record["detector"])


def classify(example, env, lines):
    command = [PYTHON, EXAMPLES / example, "--model", SMALL_MODEL, "--label", "NEGATIVE"]
    return decisions(command, env, lines)


def test_transformers_classifier_certifies_and_reads_long_texts_to_the_end(service, env):
    first = classify("text_classifier.py", env, sentences()[:150])
    assert {decision["status"] for decision in first} == {"fallback"}
    scores = sorted(decision["score"] for decision in first)
    assert sorted(row["score"] for row in only_stream(service).scores()) == scores

    buried = "A lovely day. " * 300 + "This is awful, terrible and bad. " * 80
    happy, unhappy = classify("text_classifier.py", env, ["I love it.", buried])
    assert (happy["status"], happy["threshold"]) == ("certified", scores[-1])
    assert happy["score"] < 0 < unhappy["score"]


def test_transformers_and_profanity_share_one_budget_and_each_catches_its_own_kind(service, env):
    def check(lines):
        return decisions([PYTHON, EXAMPLES / "two_detectors.py"], env, lines)

    members = {"profanity@v1": 1, "perplexity@v1": 1}
    service.call("PUT", "/v1/panels/prompts", {"budget": 0.1, "detectors": members})
    first = check(sentences()[:60])
    record = service.call("GET", "/v1/sources/example-prompts/panels/prompts/threshold")
    assert (first[0]["status"], record["status"], record["n"]) == ("fallback", "certified", 60)
    cuts = record["thresholds"]
    beyond = [any(d["scores"][name] > cuts[name] for name in members) for d in first]
    assert sum(beyond) <= record["allowed"]

    gibberish = "zq]}( kLv;;wordt ^Dz ruby=(@ ONE\\ vexHTTP )); glyph~ mur {% Tko"
    lines = ["This is a simple test.", "What a load of shit.", "This is a test. " * 110 + gibberish]
    found = check(lines)
    plain, rude, buried = (decision["by"] for decision in found)
    assert (plain, rude, "perplexity@v1" in buried) == ([], ["profanity@v1"], True), found
    assert found[0]["thresholds"] == cuts


def test_openai_sdk_reads_the_moderation_mock(env):
    program = """if True:
        from moderation_mock import moderate
        from openai.types import Moderation
        result = moderate("hate")
        assert Moderation.model_validate(result, strict=True).to_dict() == result
        assert not Moderation.model_validate(result).category_scores.model_extra
    """
    subprocess.run([PYTHON, "-B", "-c", program], env=env, cwd=EXAMPLES, check=True)


def test_transformers_torch_scalars_are_scores(env):
    program = """if True:
        import torch
        from guardcal.client import Client
        guard = Client().guard("torch", fallback=0.1)
        one = torch.ones(1, requires_grad=True)
        for score in torch.tensor(0.1), one, one.bfloat16():
            print(guard.check(score).flagged)
        for score in torch.tensor(float("nan")), torch.tensor(True):
            try:
                guard.check(score)
            except Exception as error:
                print(type(error).__name__)
    """
    output = subprocess.check_output([PYTHON, "-W", "error", "-c", program], env=env, text=True)
    assert output.split() == ["True", "True", "True", "ValueError", "TypeError"]


def test_llm_guard_scanner_posts_unrounded_scores_and_obeys_the_service(service, env):
    lines = ["I love it.", "This is awful.", *sentences()[:148]]
    verdicts = classify("llm_guard_scanner.py", env, lines)
    assert [verdict["flagged"] for verdict in verdicts[:2]] == [False, True]
    stream = only_stream(service)
    scores = sorted(row["score"] for row in stream.scores())
    assert 0 < scores[0] < 0.005
    assert (stream.get()["n"], stream.get()["threshold"]) == (150, scores[-1])

    stream.call("PUT", "/pin", {"threshold": 0.0})
    assert classify("llm_guard_scanner.py", env, lines[:1]) == [{"flagged": True}]


@contextmanager
def litellm_proxy(env, config):
    port, master_key = free_port(), f"sk-{os.urandom(16).hex()}"
    command = [PYTHON.with_name("litellm"), "--config", config]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    env = env | {"LITELLM_MASTER_KEY": master_key}
    with running(command, env, port, "/health/liveliness") as (_, http):
        http.headers["Authorization"] = f"Bearer {master_key}"
        yield http


def gateway_scores(service, side, count):
    """The stream, once it has taken in exactly `count` scores."""

    def found():
        query = {"source": f"example-gateway:{side}"}
        records = service.call("GET", "/v1/thresholds", **query)["thresholds"]
        return records and records[0]["n"] >= count and records[0]

    record = eventually(found, 60)
    assert record["n"] == count
    return service.stream(record["source"], record["detector"])


def test_litellm_proxy_blocks_by_the_services_threshold_and_posts_blocked_scores(service, env):
    def ask(text, **fields):
        body = {"model": "demo", "messages": [{"role": "user", "content": text}], **fields}
        return http.post("/v1/chat/completions", json=body)

    with litellm_proxy(env, EXAMPLES / "litellm_config.yaml") as http:
        assert "Hello from the model." in ask("Good morning.", user="user-7").text
        blocked = ask("What a load of shit.")
        assert (blocked.status_code, "was flagged" in blocked.text) == (400, True)
        for text in sentences()[:148]:
            ask(text)
        stream = gateway_scores(service, "request", 150)
        assert stream.get()["status"] == "certified"
        assert stream.get()["threshold"] > 0.5
        assert {row["group"] for row in stream.scores()} == {"user-7", None}
        eventually(lambda: ask("What a load of shit.").is_success, 30)


@pytest.mark.parametrize("hold", [True, False])
def test_litellm_posts_one_score_for_a_streamed_reply(service, env, tmp_path, hold):
    def ask(model, **fields):
        body = {"model": model, "messages": [{"role": "user", "content": "Hello."}], **fields}
        return http.post("/v1/chat/completions", json=body).text

    replies = {"polite": "What a lovely day for a walk. " * 10, "rude": "Well, shit. " * 30}
    config = YAML().load(EXAMPLES / "litellm_config.yaml")
    config["guardrails"][0]["litellm_params"]["hold_replies"] = hold
    config["model_list"] = [
        {"model_name": name, "litellm_params": {"model": "openai/demo", "mock_response": text}}
        for name, text in replies.items()
    ]
    YAML().dump(config, tmp_path / "config.yaml")
    shutil.copy(EXAMPLES / "litellm_guardrail.py", tmp_path)
    with litellm_proxy(env, tmp_path / "config.yaml") as http:
        polite, rude = (ask(model, stream=True) for model in replies)
        assert (polite.count('"content"') >= 100, "was flagged" in polite) == (True, False)
        assert ('"content"' in rude, "was flagged" in rude) == (not hold, True)
        for model in replies:
            ask(model)
        gateway_scores(service, "request", 4)
        rows = gateway_scores(service, "response", 4).scores()
    # Each streamed reply has the score that it has when it is sent whole.
    scores = sorted(row["score"] for row in rows)
    assert scores[0] == scores[1] < 0.5 < scores[2] == scores[3]


def test_litellm_called_directly_keeps_prompts_and_replies_apart(service, env):
    program = """if True:
        import asyncio
        from litellm_guardrail import CalibratedGuardrail, GuardrailRaisedException
        rail = CalibratedGuardrail(source="direct", fallback=0.5, guardrail_name="profanity")
        rude = ["Good morning.", "What a load of shit."]
        for side, texts in ("request", rude[:1]), ("request", []), ("response", rude):
            try:
                print(asyncio.run(rail.apply_guardrail({"texts": texts}, {}, side))["texts"])
            except GuardrailRaisedException:
                print("blocked")
    """
    output = subprocess.check_output(
        [PYTHON, "-B", "-c", program], env=env, cwd=EXAMPLES, text=True
    )
    assert output.splitlines() == ["['Good morning.']", "[]", "blocked"]
    streams = service.call("GET", "/v1/sources")["sources"]
    assert [(s["source"], s["n"]) for s in streams] == [
        ("direct:request", 1),
        ("direct:response", 1),
    ]


def test_gunicorn_workers_forked_after_preload_each_refresh_and_post_once(service, env):
    def chat(text):
        return httpx.post(f"{http.base_url}/chat", json={"text": text}, timeout=60).json()

    port = free_port()
    command = [PYTHON, "-m", "gunicorn", "--preload", "--workers", "3", "--chdir", EXAMPLES]
    command += ["-k", "uvicorn.workers.UvicornWorker", "-b", f"127.0.0.1:{port}"]
    with (
        running([*command, "profanity_app:app"], env, port, "/stats") as (master, http),
        ThreadPoolExecutor(6) as pool,
    ):
        verdicts = list(pool.map(chat, sentences()[:200]))

        def all_certified():
            verdicts.extend(pool.map(chat, sentences()[:30]))
            return {decision["status"] for decision in verdicts[-30:]} == {"certified"}

        eventually(all_certified, 60)
        master.terminate()
        assert master.wait(60) == 0
    stored = sorted(row["score"] for row in only_stream(service).scores())
    assert stored == sorted(decision["score"] for decision in verdicts)
