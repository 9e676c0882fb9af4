import re
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from guardcal.cli.common import remote
from guardcal.cli.importing import sending
from guardcal.domain.errors import GuardcalError
from tests.support.nginx import nginx
from tests.support.processes import free_port


@pytest.fixture
def engine():
    return "sqlite"


@pytest.fixture
def behind(monkeypatch):
    """Points the command at an nginx, and gives a function for the statuses of its posts."""
    with ExitStack() as stack:

        def start(directives):
            url, log = stack.enter_context(nginx(directives))
            monkeypatch.setenv("GUARDCAL_URL", url)
            return lambda: re.findall(r'"POST [^"]*" (\d+)', log.read_text())

        yield start


def rows(count):
    return "id,group,score\n" + "".join(f"{i:0200},{'語' * 100},{i}\n" for i in range(count))


def test_a_file_of_several_megabytes_passes_the_default_limit(run_import, server, stream, behind):
    statuses = behind(f"location / {{ proxy_pass {server.url}; }}")
    assert "imported 5,000 benign scores." in run_import(rows(5_000), "--source", stream.source)
    assert sorted(row["score"] for row in stream.scores()) == list(range(5_000))
    assert set(statuses()) == {"200"}


def test_a_lower_limit_halves_the_requests_alike_in_every_run(run_import, server, stream, behind):
    statuses = behind(f"client_max_body_size 1k; location /x/ {{ proxy_pass {server.url}/; }}")
    content = "".join(f"{i / 7}\n" for i in range(200))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GUARDCAL_URL", f"{remote.connect().base_url}/x")
        assert "imported 200 benign scores." in run_import(content, "--source", stream.source)
        assert "skipped 200 that an earlier" in run_import(content, "--source", stream.source)
    assert len(stream.scores()) == 200
    assert "413" in statuses()


def test_a_502_is_waited_out(run_import, server, stream, behind, monkeypatch, tmp_path):
    back = tmp_path / "back"
    statuses = behind(
        f"location / {{ if (-f {back}) {{ proxy_pass {server.url}; }} "
        f"proxy_pass http://127.0.0.1:{free_port()}; }}"
    )
    monkeypatch.setattr(sending, "time", SimpleNamespace(sleep=lambda _: back.touch()))
    output = run_import(rows(10), "--source", stream.source)
    assert "502 Bad Gateway. A proxy cannot reach guardcal" in output
    assert "imported 10 benign scores." in output
    assert statuses()[0] == "502"


@pytest.mark.parametrize(
    ("directives", "cause"),
    [
        ("client_max_body_size 10;", "413 Request Entity Too Large. .* client_max_body_size"),
        ("return 504;", "504 .* proxy_read_timeout"),
        ("return 403;", "403 Forbidden. That is not guardcal's own answer"),
        ("return 301 /elsewhere;", "pointing to http://127.0.0.1:[0-9]+/elsewhere"),
        ("return 200 '<html>Welcome</html>';", "that is not guardcal"),
    ],
)
def test_a_proxys_own_page_becomes_a_clear_error(
    run_import, behind, monkeypatch, directives, cause
):
    behind(directives)
    monkeypatch.setattr(sending, "PAUSES", (0,))
    with pytest.raises(GuardcalError, match=cause) as caught:
        run_import(rows(2), "--source", "s")
    assert "<" not in str(caught.value)
