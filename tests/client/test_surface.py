import dataclasses
import inspect
import pickle
import subprocess
import sys

import pytest

import guardcal.client
from guardcal.client import Client, Decision, Guard, Panel, PanelDecision, Stats


def signature(function):
    full = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in full.parameters.values() if p.name != "self"]
    return str(inspect.Signature(bare))


def public(thing):
    return sorted(name for name in dir(thing) if not name.startswith("_"))


def test_the_public_surface_is_exactly_this(stand_in, connect):
    client = connect(stand_in.url)
    assert public(guardcal.client) == guardcal.client.__all__
    assert " ".join(guardcal.client.__all__) == "Client Decision Guard Panel PanelDecision Stats"
    assert public(client) == ["close", "flush", "guard", "panel", "stats"]
    assert public(client.guard("chat", fallback=None)) == ["check"]
    assert signature(Client) == (
        "(url=None, *, api_key=None, cache_dir=None, refresh_seconds=5, timeout=5, "
        "max_queue=100000)"
    )
    assert signature(Client.guard) == (
        "(source, *, detector='default', fallback, flag=None, sample_rate=1, enforced=True)"
    )
    assert signature(Client.flush) == signature(Client.close) == "(timeout=None)"
    assert signature(Guard.check) == "(score, *, id=None, group=None, tags=None)"
    assert [field.name for field in dataclasses.fields(Stats)] == ["queued", "sent", "dropped"]
    assert " ".join(field.name for field in dataclasses.fields(Decision)) == (
        "flagged threshold status version age_seconds enforced level"
    )
    assert public(client.panel("chat", "input", fallback=None)) == ["check"]
    assert signature(Client.panel) == (
        "(source, name, *, fallback, flag=None, sample_rate=1, enforced=True)"
    )
    assert signature(Panel.check) == "(scores, *, id=None, group=None, tags=None)"
    assert " ".join(field.name for field in dataclasses.fields(PanelDecision)) == (
        "flagged by thresholds status version age_seconds enforced"
    )


def test_decisions_are_frozen_instances_of_the_public_classes(down, connect):
    client = connect(down.url)
    one = client.guard("chat", fallback=0.5).check(1)
    many = client.panel("chat", "input", fallback={"a": 0.5}).check({"a": 1})
    assert one == Decision(True, 0.5, "fallback", None, None)
    assert many == PanelDecision(True, ("a",), {"a": 0.5}, "fallback", None, None)
    for decision in (one, many):
        assert pickle.loads(pickle.dumps(decision)) == decision
        with pytest.raises(dataclasses.FrozenInstanceError):
            decision.flagged = False


def test_importing_it_loads_only_the_standard_library():
    program = (
        "import sys; old = set(sys.modules); import guardcal.client; print(*set(sys.modules) - old)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    foreign = {name for name in loaded if name.split(".")[0] not in sys.stdlib_module_names}
    assert "guardcal.client" in foreign
    assert {name for name in foreign if not name.startswith("guardcal.client")} == {"guardcal"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"url": "127.0.0.1:8000"}, "http://host:8000"),
        ({"url": "ftp://127.0.0.1"}, "http://host:8000"),
        ({"url": "http://"}, "http://host:8000"),
        ({"url": "http://127.0.0.1/?a=b"}, "http://host:8000"),
        ({"url": "http://127.0.0.1:port"}, "not valid"),
        ({"url": "http://me:secret@127.0.0.1"}, "credentials"),
        ({"api_key": "secret\r\nX-Other: 1"}, "API key"),
        ({"timeout": 0}, "timeout"),
        ({"refresh_seconds": float("nan")}, "refresh_seconds"),
        ({"max_queue": -1}, "max_queue"),
    ],
)
def test_a_bad_option_is_refused_at_once_without_showing_secrets(down, options, words):
    with pytest.raises(ValueError, match=words) as raised:
        Client(**{"url": down.url, **options})
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    "option",
    [
        {"source": "a/b"},
        {"source": "chat\n"},
        {"source": ""},
        {"source": "a" * 129},
        {"detector": ""},
        {"detector": "a\0"},
        {"fallback": float("nan")},
        {"flag": "over"},
        {"sample_rate": 10},
        {"enforced": "false"},
    ],
)
def test_a_bad_guard_is_refused_by_name(down, connect, option):
    with pytest.raises(ValueError, match=f"^{next(iter(option))} must"):
        connect(down.url).guard(**{"source": "chat", "fallback": 0.5, **option})


def test_the_environment_gives_the_url_and_key_as_people_paste_them(stand_in, monkeypatch):
    monkeypatch.setenv("GUARDCAL_URL", f" {stand_in.url}/behind/proxy/\n")
    monkeypatch.setenv("GUARDCAL_API_KEY", "secret\n")
    with Client() as client:
        client.guard("chat", fallback=None)
    assert stand_in.requests[0].path == "/behind/proxy/v1/thresholds"
    assert stand_in.requests[0].headers["Authorization"] == "Bearer secret"
    assert "secret" not in repr(client) + repr(vars(client))
