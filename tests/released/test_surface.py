"""A program that was written against the release still finds all that it calls. More may be offered."""

import json
import signal
from importlib import import_module

import pytest
import requests
from released import surface
from released.stored import TEXTS
from servers import served
from support import read_jsonl

import lengthwise

RELEASED = json.loads(surface.LISTING.read_text())
CHANGED_DEFAULTS = set()  # keywords, each of which needs an upgrade step in CHANGELOG.md


def test_every_command_takes_its_arguments_and_flags_and_requires_no_more():
    offered = surface.commands()
    for name, then in RELEASED["commands"].items():
        now = offered[name]
        pairs = [(flag, traits, now["flags"].get(flag)) for flag, traits in then["flags"].items()]
        pairs += zip(
            range(len(then["arguments"])), then["arguments"], [*now["arguments"], None], strict=False
        )
        for which, old, new in pairs:
            assert new is not None and set(old) - {"required"} <= set(new), (name, which)
            assert "required" in old or "required" not in new, (name, which)
        added = [traits for flag, traits in now["flags"].items() if flag not in then["flags"]]
        assert not any("required" in traits for traits in added + now["arguments"][len(then["arguments"]) :])


def test_every_public_name_is_there():
    for module, names in RELEASED["names"].items():
        assert set(names) <= set(import_module(module).__all__)
    assert issubclass(lengthwise.UsageError, lengthwise.LengthwiseError)
    assert issubclass(lengthwise.UsageError, ValueError)


@pytest.mark.parametrize("name", RELEASED["signatures"])
def test_every_released_call_still_binds(name):
    then, now = RELEASED["signatures"][name], surface.signature(surface.named(name))
    assert now["positional"][: len(then["positional"])] == then["positional"]
    assert set(then["keywords"]) <= set(now["keywords"])
    for keyword, default in now["keywords"].items():
        before = then["keywords"].get(keyword, surface.UNSTATED)
        if before == surface.UNSTATED:
            assert default != surface.REQUIRED, keyword
        elif before != surface.REQUIRED and keyword not in CHANGED_DEFAULTS:
            assert default == before, keyword


def test_a_serve_config_file_keeps_its_args(answers):
    from ray.serve import Application

    from lengthwise.serve import build

    args = {
        "model": "encoder",
        "sentence_model": "encoder",
        "methods": ["attention", "guided"],
        "shortener": "guided",
        "classifier": "carrier",
        "generator": "generator",
        "long_text": "head",
        "half": False,
        "no_auth": False,
    }
    assert set(args) == set(RELEASED["build_args"])
    assert isinstance(build(args), Application)


@pytest.mark.slow
def test_the_server_keeps_its_routes_and_serves_the_released_models(answers):
    models = ["--classifier", "carrier", "--generator", "generator", "--shortener", "guided"]
    with served(*models, "--methods", "guided", "--json") as server:

        def post(route, **body):
            return requests.post(f"{server.url}/v1/{route}", json=body, timeout=60).json()["results"][0]

        assert all(requests.get(server.url + page, timeout=60).ok for page in RELEASED["pages"])
        offered = surface.routes(requests.get(f"{server.url}/openapi.json", timeout=60).json())
        for route, parts in RELEASED["routes"].items():
            asked, now = set(parts["request"]), set(offered[route]["request"])
            assert {field.rstrip("!") for field in asked} <= {field.rstrip("!") for field in now}, route
            assert {field for field in now if field.endswith("!")} <= asked, route
            for status in parts.keys() - {"request"}:
                assert set(parts[status]) <= set(offered[route][status]), (route, status)

        assert post("shorten", inputs=TEXTS)["text"] == answers["shortened"]["guided"]["text"]
        predicted = post("classify", inputs=[read_jsonl("test.jsonl")[0]["text"]])
        then = answers["rows"]["predict shortened"][0]
        assert predicted["label"] == then["prediction"]
        assert predicted["score"] == pytest.approx(then["score"], abs=1e-4)
        written = post(
            "generate", inputs=[{"keywords": "oven butter", "label": "cooking"}], max_new_tokens=12
        )
        assert written["text"] == answers["results"]["generate one text"]["generated_text"]
        server.process.send_signal(signal.SIGTERM)
        assert set(RELEASED["json"]["serve"]) <= set(json.loads(server.finish()[1]))
