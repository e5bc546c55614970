"""Comparing what today's code gives with what a release gave."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from released.stored import key_paths
from released.surface import LISTING
from safetensors.numpy import load_file

_VARYING = re.compile("second|workers|recommended")


def assert_same(now, then, tolerance=1e-4, place=""):
    """Later releases may add keys."""
    if isinstance(then, dict):
        for key in then:
            if not _VARYING.search(key):
                assert_same(now[key], then[key], tolerance, f"{place}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), place
        for number, pair in enumerate(zip(now, then, strict=True)):
            assert_same(*pair, tolerance, f"{place}[{number}]")
    else:
        assert now == (pytest.approx(then, abs=tolerance) if isinstance(then, float) else then), place


def assert_keys(result, name):
    missing = set(json.loads(LISTING.read_text())["json"][name]) - key_paths(result)
    assert not missing, sorted(missing)


def assert_same_weights(folder, other, but_for=()):
    now, then = (load_file(Path(name, "model.safetensors")) for name in (folder, other))
    assert now.keys() == then.keys()
    # A key's bias has no gradient but rounding noise, which Adam scales up, and which differs by processor.
    for name in then:
        if "key.bias" not in name and not name.startswith(but_for):
            np.testing.assert_allclose(now[name], then[name], atol=1e-3, err_msg=name)
