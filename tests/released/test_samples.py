"""What users stored with the release opens, continues and answers as it did."""

import json
import re
import shlex
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import torch
from released.stored import ASKING, MAKING, OTHERS, SHORTENERS, TEXTS, UNFINISHED, key_paths
from released.surface import LISTING
from safetensors.numpy import load_file
from support import cli, cli_json, read_jsonl

from lengthwise import Shortener

COMPARISONS = {"shortenings": "attention", "remedies": "windows"}  # with a run to do again
CAPABILITIES = torch.cpu.get_capabilities()
_VARYING = re.compile("second|workers|recommended")


def assert_same(now, then, place=""):
    """Later releases may add keys."""
    if isinstance(then, dict):
        for key in then:
            if not _VARYING.search(key):
                assert_same(now[key], then[key], f"{place}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), place
        for number, pair in enumerate(zip(now, then, strict=True)):
            assert_same(*pair, f"{place}[{number}]")
    else:
        assert now == (pytest.approx(then, abs=1e-4) if isinstance(then, float) else then), place


def assert_keys(result, name):
    assert not set(json.loads(LISTING.read_text())["json"][name]) - key_paths(result)


def assert_same_weights(folder, other):
    now, then = (load_file(Path(name, "model.safetensors")) for name in (folder, other))
    assert now.keys() == then.keys()
    # A key's bias has no gradient but rounding noise, which Adam scales up, and which differs by processor.
    for name in (name for name in then if "key.bias" not in name):
        np.testing.assert_allclose(now[name], then[name], atol=1e-3, err_msg=name)


@pytest.mark.parametrize("name", SHORTENERS)
def test_a_shortener_keeps_the_same_words(answers, name):
    (result,) = Shortener.load(name).shorten(TEXTS)
    assert_same(json.loads(json.dumps(asdict(result))), answers["shortened"][name])


@pytest.mark.parametrize("name", ASKING)
def test_a_sample_gives_the_same_answer(answers, name):
    result = cli_json(*shlex.split(ASKING[name]))
    assert_keys(result, name)
    assert_same(result, answers["results"][name])
    if name in answers["rows"]:
        assert_same(read_jsonl("out.jsonl"), answers["rows"][name])


@pytest.mark.parametrize("name", [name for name in MAKING | OTHERS if name not in COMPARISONS])
def test_a_command_prints_its_released_keys_and_replaces_its_released_output(answers, name):
    words = shlex.split((MAKING | OTHERS)[name]) + ["--overwrite"] * (name in MAKING)
    assert_keys(cli_json(*words), name)


@pytest.fixture(params=["local", pytest.param("ray", marks=pytest.mark.slow)])
def engine(request):
    if request.param == "ray":
        request.getfixturevalue("cluster")
    return ["--engine", request.param]


def test_an_unfinished_shortening_is_continued(answers, engine):
    ran = cli(*shlex.split(UNFINISHED["file"]), *engine, "--json")
    assert "32 of 64 rows are done" in ran.stderr
    assert Path("resumed.jsonl").read_bytes() == Path("short.jsonl").read_bytes()
    assert_same(json.loads(ran.stdout) | {"output": "short.jsonl"}, answers["results"]["file"])


def test_an_unfinished_training_is_continued(answers, engine):
    result, then = cli_json(*shlex.split(UNFINISHED["classifier"]), *engine), answers["results"]["classifier"]
    assert (result["resumed_from_step"], result["steps"], result["tokens"]) == (
        11,
        then["steps"],
        then["tokens"],
    )
    if "ray" in engine and any("bf16" in name and has for name, has in CAPABILITIES.items()):
        return  # its workers go on in bfloat16
    assert_same_weights("resumed", "classifier")
    # Its length split comes from the record beside the rebalanced file.
    assert_same(cli_json("evaluate", "resumed", "test.jsonl"), answers["results"]["evaluate"])


@pytest.mark.parametrize("name", COMPARISONS)
def test_a_comparison_trains_only_the_run_that_it_lacks(answers, name):
    (lost,) = Path(name, "runs").glob(f"{COMPARISONS[name]}*")
    lost.unlink()
    kept = {path: path.stat().st_mtime_ns for path in Path(name).glob("[rc]*/*")}
    result = cli_json(*shlex.split(MAKING[name]))
    assert {path: path.stat().st_mtime_ns for path in Path(name).glob("[rc]*/*") if path in kept} == kept
    assert lost.exists()
    then = [entry["name"] for entry in answers["results"][name]["variants"]]
    added = [entry["name"] for entry in result["variants"] if entry["name"] not in then]
    assert added == (["cascade 0.1", "linear"] if name == "shortenings" else [])
    result["variants"] = [entry for entry in result["variants"] if entry["name"] in then]
    assert_keys(result, name)
    assert_same(result, answers["results"][name])
