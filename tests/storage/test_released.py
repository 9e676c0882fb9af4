"""Whatever a release stored opens, whole, in every later one. Never edit the stored files."""

import json
import lzma
import time

import numpy as np
import pytest

from scripts import fleet_streams
from tests.support import released
from tests.support.oracle import oracle_threshold
from tests.support.panels import RemotePanel, correlated
from tests.support.receiver import Receiver
from tests.support.server import eventually
from tests.support.simulate import benign
from tests.support.stories import FLOOD


def trimmed(now, then):
    """Today's reply without the fields that have been added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: trimmed(now[key], then[key]) for key in then.keys() & now.keys()}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(trimmed, now, then))
    # Intervals are computed on each read, and SciPy's last digits vary between builds.
    return pytest.approx(now, rel=1e-12, abs=0) if isinstance(now, float) else now


def restore(name, engine, database_url):
    """Gives what was recorded with the database."""
    folder = released.FOLDER / name
    released.restore(folder / f"{engine}.xz", database_url)
    return json.loads(lzma.decompress((folder / f"{engine}.json.xz").read_bytes()))


def assert_same_replies(server, then):
    for url, reply in then["replies"].items():
        assert trimmed(server.http.get(url).json(), reply) == reply, url


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_released_database_opens_whole_and_carries_on(
    release, engine, database_url, start_server
):
    then = restore(release, engine, database_url)
    with Receiver() as receiver:
        server = start_server(database_url, **released.SETTINGS, **receiver.settings)
        assert_same_replies(server, then)
        sent = receiver.accepted
        eventually(lambda: then["undelivered"] in [each.headers["webhook-id"] for each in sent], 60)
    with server.client(then["key"]) as reader:
        assert len(reader.get("/v1/thresholds").json()["thresholds"]) == 2
    assert server.http.post(**then["post"]).json()["threshold"]["n"] == 2

    rng, steady = np.random.default_rng(2), server.stream("steady")
    before, after = steady.get(), steady.post(benign(rng, 500))
    assert (after["n"], after["alerts"]) == (before["n"] + 500, [])
    assert after["threshold"] == oracle_threshold([s["score"] for s in steady.scores(window=True)])
    shifted = server.stream("shifted")
    before, after = shifted.get(), shifted.post(benign(rng, 100, shift=2))
    assert (after["status"], after["threshold"]) == ("held", before["threshold"])


@pytest.mark.parametrize("release", ["0.1.0-incidents"])
def test_an_upgrade_in_the_middle_of_incidents_changes_nothing_until_the_next_score(
    release, engine, database_url, start_server
):
    then = restore(release, engine, database_url)
    server = start_server(database_url, **released.SETTINGS)
    # The release counted censored scores in this rate. Only those since the mending count now.
    drift = then["replies"]["/v1/sources/censored-mended/drift?detector=default"]
    corrected = server.stream("censored-mended").get("/drift")["baseline_threshold_fpr"]
    assert (drift.pop("baseline_threshold_fpr")["total"], corrected["total"]) == (2_000, 1_093)
    assert_same_replies(server, then)
    # Several rounds of every background loop. There is no event to wait for: nothing may happen.
    time.sleep(3)
    assert_same_replies(server, then)
    for source, runs in then["windows"].items():
        assert released.window_runs(server.stream(source)) == runs, source

    rng = np.random.default_rng(3)
    flooded, censored = server.stream("flood-held"), server.stream("censored-firing")
    scores = benign(rng, 500)
    for stream, more, alert in [
        (flooded, benign(rng, 500, FLOOD), "median_drift"),
        (censored, scores[scores <= censored.get()["threshold"]], "censored_feed"),
    ]:
        before, after = stream.get(), stream.post_in(250, more)
        assert (after["status"], after["reason"]) == ("held", before["reason"])
        assert after["threshold"] == before["threshold"]
        assert alert in after["alerts"]

    mended = server.stream("censored-mended")
    before, after = mended.get(), mended.post(benign(rng, 250))
    assert (after["status"], after["n"], after["alerts"]) == ("certified", before["n"] + 250, [])


@pytest.mark.parametrize("release", ["0.2.0-fleet"])
def test_rules_loans_levels_and_panels_open_and_carry_on(
    release, engine, database_url, start_server
):
    then = restore(release, engine, database_url)
    server, rng = start_server(database_url, **released.SETTINGS), np.random.default_rng(5)
    assert_same_replies(server, then)
    assert server.stream("free:new").post(benign(rng, 5))["status"] == "borrowed"
    assert server.stream("levelled").post(benign(rng, 50))["levels"]["block"]["threshold"] == 0.9
    assert server.stream("abused").post(benign(rng, 50))["set_aside"]["groups"] == 1
    rows = correlated(rng, 50, 2)
    for name, more in ("panel-stuck", rows * [1, 0]), ("panel-flooded", rows + 3):
        panel = RemotePanel(server, name, fleet_streams.WEIGHTS)
        before, after = panel.record(), panel.post(more)
        assert (after["status"], after["thresholds"]) == ("held", before["thresholds"])
