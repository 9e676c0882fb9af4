import json

import pytest

from guardcal.client import _cache_file, _served
from guardcal.client._values import Name


@pytest.mark.parametrize("default", [True, False])
@pytest.mark.parametrize("threshold", [0.5, None])
@pytest.mark.parametrize("mode", ["enforce", "shadow", "retired", "one_from_the_future", None])
def test_a_cached_mode_decides_and_without_one_the_guard_does(
    down, connect, tmp_path, mode, threshold, default
):
    name = Name("chat", "default")
    _cache_file.save(tmp_path, name, _served.Served(threshold, "above", "certified", 1, mode))
    if mode is None:
        path = _cache_file.cache_path(tmp_path, name)
        as_released = {k: v for k, v in json.loads(path.read_text()).items() if k != "mode"}
        path.write_text(json.dumps(as_released))
    client = connect(down.url, cache_dir=tmp_path)
    decision = client.guard("chat", fallback=0.1, sample_rate=0, enforced=default).check(0.9)
    assert (decision.flagged, decision.threshold) == (True, threshold or 0.1)
    assert decision.enforced is (default if mode is None else mode == "enforce")
