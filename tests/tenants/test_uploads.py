import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.neighbours import MIB, Tenant, answered, head, locked
from tests.support.server import eventually

ONE_SCORE = b'{"scores": [1]}'


def upload(tenant, size):
    return head(tenant.begin("POST", f"{tenant.path}/scores", ONE_SCORE.ljust(size)))


def test_stalled_uploads_use_up_only_their_own_keys_share(quiet, noisy):
    stalled = [noisy.stall(MIB) for _ in range(5)]
    assert {head(each) for each in eventually(lambda: answered(stalled))} == {(429, "2")}
    assert upload(quiet, MIB) == (200, None)
    assert quiet.is_served()
    noisy.close()
    eventually(lambda: upload(noisy, MIB) == (200, None))


def test_with_keys_off_stalled_uploads_let_small_bodies_by_and_are_cut_off(open_server, source):
    with Tenant(open_server, source) as anyone:
        stalled = [anyone.stall(16 * MIB) for _ in range(5)]
        eventually(lambda: answered(stalled))
        assert anyone.is_served()
        eventually(lambda: len(answered(stalled)) == 5, 30)
        assert {head(each) for each in stalled} == {(503, "2")}
        assert upload(anyone, MIB) == (200, None)


def full_queue(server, tenant):
    return locked(
        server, "SELECT 1 FROM streams WHERE source = %s FOR NO KEY UPDATE", tenant.source
    )


@pytest.mark.parametrize("route", ["one stream", "many streams", "a panel"])
def test_a_key_that_fills_the_write_queue_gets_429_and_others_still_post(
    server, quiet, noisy, source, route
):
    path, body = f"{noisy.path}/scores", {"scores": [1] * 500}
    detector = f"panel:{source}" if route == "a panel" else "default"
    if route == "many streams":
        path, body = "/v1/scores", {"batches": [{"source": noisy.source, **body}]}
    elif route == "a panel":
        server.call("PUT", f"/v1/panels/{source}", {"detectors": {"a": 1, "b": 1}})
        request = {"scores": {"a": 1, "b": 1}}
        path, body = f"{noisy.path}/panels/{source}/scores", {"requests": [request] * 500}
        noisy.ask("POST", f"/panels/{source}/scores", {"requests": [request]}).raise_for_status()
    with full_queue(server, noisy):
        posts = [noisy.begin("POST", path, json.dumps(body).encode()) for _ in range(3)]
        (refused,) = eventually(lambda: answered(posts))
        assert head(refused) == (429, "2")
        assert quiet.is_served()
    assert [head(post)[0] for post in posts if post is not refused] == [200, 200]
    assert len(server.stream(noisy.source, detector).scores()) == 1_001


def test_import_waits_out_a_429(server, noisy, tmp_path):
    def refusals():
        lines = server.http.get("/metrics").text.splitlines()
        return [line for line in lines if "_count{" in line and 'status="429"' in line]

    file, before = tmp_path / "scores.csv", refusals()
    file.write_text("score\n0.1\n0.2\n")
    with ThreadPoolExecutor() as pool:
        with full_queue(server, noisy) as waiting:
            noisy.begin("POST", f"{noisy.path}/scores", b'{"scores":[%b1]}' % (b"1," * 999))
            eventually(waiting)
            run = pool.submit(server.cli, "import", file, "--source", noisy.source, key=noisy.key)
            eventually(lambda: refusals() != before or run.done(), 60)
        assert run.result().returncode == 0, run.result().stderr
    assert "for this key. Try again shortly. Trying again in 2 s." in run.result().stderr
    assert len(server.stream(noisy.source).scores()) == 1_003


def test_small_posts_neither_share_a_commit_with_bulk_ones_nor_wait_for_a_writer(
    start_server, new_database
):
    server = start_server(new_database("postgres"), admin_key="admin")
    with Tenant(server, "quiet") as quiet, Tenant(server, "noisy") as noisy:
        for detector in "abc":
            noisy.post([1], detector=detector).raise_for_status()
        body, posts = json.dumps({"scores": [1] * 10_000}).encode(), []
        with full_queue(server, noisy) as waiting:
            for detector in "abc":
                posts.append(noisy.begin("POST", f"{noisy.path}/scores?detector={detector}", body))
            eventually(lambda: waiting() == 2)
            assert quiet.is_served()
            assert (waiting(), answered(posts)) == (2, [])
        assert [head(post)[0] for post in posts] == [200] * 3
